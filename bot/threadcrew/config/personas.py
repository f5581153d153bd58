"""Reads an agent's persona files. They are read at each use, so that edits apply at once."""

import os
from functools import cache
from pathlib import Path

from .errors import ConfigError
from .settings import Agent
from .text_files import read_text

PERSONA_FILES = ("AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md")
MAX_FILE_BYTES = 100_000


def read_persona(agent: Agent) -> str:
    """Return the agent's persona files as one text. A file in its workspace replaces the built-in one of that name."""
    texts = (_read_built_in_files(agent.persona) if agent.persona else {}) | _read_persona_files(agent.workspace)
    return "\n\n".join(filter(None, map(texts.get, PERSONA_FILES)))


def _read_persona_files(folder: Path) -> dict[str, str]:
    """Return the text of each persona file in a folder, by name.

    Of two names that differ only in case, the one in capitals wins.
    """
    try:
        found = {name.lower(): name for name in sorted(os.listdir(folder), reverse=True)}  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise ConfigError(f"{folder}: cannot be read: {error.strerror}.") from None
    names = ((name, found[name.lower()]) for name in PERSONA_FILES if name.lower() in found)
    return {name: read_text(folder / written, MAX_FILE_BYTES).strip() for name, written in names}


_read_built_in_files = cache(_read_persona_files)
