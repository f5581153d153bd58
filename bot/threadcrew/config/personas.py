"""An agent's persona files and skills, read afresh each time so that edits apply at once."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from .errors import ConfigError
from .settings import Agent
from .text import read_text

PERSONA_FILES = ("AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md")
MAX_FILE_BYTES = 100_000
MAX_DESCRIPTION = 300
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.S)
_DESCRIPTION = re.compile(r"^description:[ \t]*(?:[>|][+-]?)?(.*(?:\n(?:[ \t].*)?$)*)", re.M | re.I)


class Skill(NamedTuple):
    name: str
    description: str
    path: str  # relative to the workspace


def read_persona(agent: Agent) -> str:
    own = _names_in(agent.workspace)
    built_in = _names_in(agent.persona) if agent.persona else {}
    paths = (own.get(name.lower()) or built_in.get(name.lower()) for name in PERSONA_FILES)
    texts = (read_text(Path(path), MAX_FILE_BYTES).strip() for path in paths if path)
    return "\n\n".join(text for text in texts if text)


def list_skills(agent: Agent) -> list[Skill]:
    skills = []
    for folder in _entries(agent.workspace / "skills"):
        if found := _names_in(Path(folder.path)).get("skill.md"):
            path = Path(found)
            description = _describe(read_text(path, MAX_FILE_BYTES))
            skills.append(Skill(folder.name, description, path.relative_to(agent.workspace).as_posix()))
    return sorted(skills)


def _describe(text: str) -> str:
    """The front matter's description, else the first line of prose."""
    front = _FRONT_MATTER.match(text)
    if front and (field := _DESCRIPTION.search(front[1])):
        description = " ".join(field[1].split())
        if description[:1] in ("'", '"') and description.endswith(description[0]):
            description = description[1:-1]
    else:
        lines = (line.strip() for line in text[front.end() if front else 0 :].splitlines())
        description = next((line for line in lines if line and not line.startswith("#")), "")
    return description[:MAX_DESCRIPTION]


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
