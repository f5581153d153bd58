"""Thin discord.py extensions that hand Discord's events to the engine."""

COMMANDS_EXTENSION = f"{__name__}.interaction_events"
EXTENSIONS = (f"{__name__}.message_events", COMMANDS_EXTENSION, f"{__name__}.threads", f"{__name__}.reactions")
