"""A Discord bot that runs a crew of AI agents. Its interface is the `threadcrew` command; modules are internal."""
