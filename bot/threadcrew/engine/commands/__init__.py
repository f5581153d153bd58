"""Slash commands, typed commands, buttons and menus: how they are declared and dispatched, and the built-in ones."""
