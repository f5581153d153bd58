"""A forum or channel in which the agent answers each new post unasked, from the documents."""
