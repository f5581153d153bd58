"""The commands, and the only place where objects are assembled."""

from .entry_point import main

__all__ = ["main"]
