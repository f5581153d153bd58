"""An agent's persona files, read afresh each time so that edits apply at once."""

import os
from pathlib import Path

from .errors import ConfigError
from .settings import Agent
from .text import read_text

PERSONA_FILES = ("AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md")
MAX_FILE_BYTES = 100_000


def read_persona(agent: Agent) -> str:
    own = _names_in(agent.workspace)
    built_in = _names_in(agent.persona) if agent.persona else {}
    paths = (own.get(name.lower()) or built_in.get(name.lower()) for name in PERSONA_FILES)
    texts = (read_text(Path(path), MAX_FILE_BYTES).strip() for path in paths if path)
    return "\n\n".join(text for text in texts if text)


def _names_in(folder: Path) -> dict[str, str]:
    """Paths by lower-case name. Of two that differ only in case, the one in capitals wins."""
    return {name.lower(): path for name, path in sorted(((e.name, e.path) for e in _entries(folder)), reverse=True)}


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise ConfigError(f"{folder}: cannot be read: {error.strerror}.") from None
