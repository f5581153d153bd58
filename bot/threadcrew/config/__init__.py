"""JSON5 and the environment, read into frozen settings."""
