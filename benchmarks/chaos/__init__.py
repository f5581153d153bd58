"""Mixed load through kill -9, lost replies, server errors and rate limits; then a count of what people can see."""
