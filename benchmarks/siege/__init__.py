"""Hostile loads under Discord's rate limits, each alone and then all together, while a moderator kills runs."""
