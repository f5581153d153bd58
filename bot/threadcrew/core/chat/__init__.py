"""Members, places, incoming messages, commands and posts, in a form that belongs to no surface."""
