"""Reads the config file and the environment into settings. Only the command line imports this."""
