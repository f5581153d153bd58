"""Measurements of the bot as a real process on the test rig. Each command prints JSON; see README.md."""
