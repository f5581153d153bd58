"""The operator's configuration: a JSON5 file and the environment, read into frozen settings."""
