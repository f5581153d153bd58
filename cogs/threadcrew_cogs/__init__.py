"""Thin discord.py extensions that hand Discord's events to the engine."""
