"""Thin discord.py extensions that hand Discord's events to the engine."""

EXTENSIONS = tuple(f"{__name__}.{name}" for name in ("mentions", "controls", "threads"))
