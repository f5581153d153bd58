"""The session tools: a model's twin of the commands."""
