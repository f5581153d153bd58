"""The commands, and the only place where objects are assembled."""

from .group import main

__all__ = ["main"]
