"""Loopback stand-ins for Discord and a model provider, to run a bot process as a black box. See README.md."""

from .api import ANNOUNCEMENT, DM, FORUM, PRIVATE_THREAD, TEXT, THREAD, VOICE
from .crew import COMMAND, YIELD, Crew, spawn
from .faults import Fault, carrying
from .permissions import bits
from .prompts import Prompt
from .scripts import Failure, Gate, Stream, Tool, steps
from .world import PNG, World

__all__ = [
    "ANNOUNCEMENT", "COMMAND", "DM", "FORUM", "PNG", "PRIVATE_THREAD", "TEXT", "THREAD", "VOICE", "YIELD", "Crew",
    "Failure", "Fault", "Gate", "Prompt", "Stream", "Tool", "World", "bits", "carrying", "spawn", "steps",
]  # fmt: skip
