"""Thin discord.py extensions that hand Discord's events to the engine."""

COMMANDS = f"{__name__}.controls"
EXTENSIONS = (f"{__name__}.mentions", COMMANDS, f"{__name__}.threads")
