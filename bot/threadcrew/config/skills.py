"""An agent's skills, looked for afresh each time so that edits apply at once."""

import os
from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from . import front_matter
from .errors import ConfigError
from .text import read_text

MAX_FILE_BYTES = 100_000
MAX_DESCRIPTION = 1024  # the format's own limit
MAX_DEPTH = 6
MAX_FOLDERS = 2000
_SKIPPED = (".git", ".venv", "node_modules")


class Skill(NamedTuple):
    name: str
    description: str
    path: str  # relative to the workspace


@dataclass(slots=True)
class Skills:
    listed: list[Skill] = field(default_factory=list)  # those that the model is told of
    problems: list[str] = field(default_factory=list)  # why each of the others that was meant to be is not
    linked: dict[Path, Path] = field(default_factory=dict)  # where a skill really is, by its path in the workspace


def find_skills(workspace: Path, cwd: Path | None) -> Skills:
    """`cwd` is where the agent can write. A link there may be its own making, and is not followed out of it."""
    if not os.path.lexists(workspace / "skills"):
        return Skills()
    found, workspace = Skills(), Path(os.path.realpath(workspace))
    writable = cwd and Path(os.path.realpath(cwd))
    folders, seen = deque([(workspace / "skills", workspace, 0)]), set[Path]()
    while folders and len(seen) < MAX_FOLDERS:
        folder, real_parent, depth = folders.popleft()
        try:
            if not os.path.lexists(folder) or (real := _followed(real_parent / folder.name, writable)) in seen:
                continue
            seen.add(real)
            with os.scandir(real) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
            if depth and (name := next((each.name for each in entries if each.name.lower() == "skill.md"), None)):
                _add(found, (folder / name).relative_to(workspace), workspace, real, _followed(real / name, writable))
            elif depth < MAX_DEPTH:
                inner = (each for each in entries if each.name not in _SKIPPED and (each.is_symlink() or each.is_dir()))
                folders += ((folder / each.name, real, depth + 1) for each in inner)
        except NotADirectoryError:
            continue
        except OSError as error:
            found.problems.append(f"{folder}: cannot be read: {error.strerror}.")
        except ConfigError as error:
            found.problems.append(str(error))
    if folders:
        found.problems.append(f"{workspace / 'skills'}: only its first {MAX_FOLDERS:,} folders are looked at.")
    found.listed.sort()
    return found


def _followed(path: Path, writable: Path | None) -> Path:
    """`path` has no link but perhaps its last name."""
    if not path.is_symlink():
        return path
    real, written = Path(os.path.realpath(path)), Path(os.path.normpath(path.parent / path.readlink()))
    if writable and not real.is_relative_to(writable) and any(p.is_relative_to(writable) for p in (path, written)):
        raise ConfigError(f"{path}: is a link that leads out of the agent's cwd, where the agent can make links too.")
    return real


def _add(found: Skills, path: Path, workspace: Path, real_folder: Path, real: Path) -> None:
    status = real.stat()
    if real.suffix.lower() != ".md" or not real.is_file():
        raise ConfigError(f"{workspace / path}: is not a Markdown file.")
    if not str(path).isprintable():
        raise ConfigError(f"{str(workspace / path)!r}: has a name that a model cannot write.")
    description = _description(real, (status.st_ctime_ns, status.st_mtime_ns, status.st_size))
    if real_folder != workspace / path.parent:
        found.linked[path.parent] = real_folder
    if real != real_folder / path.name:
        found.linked[path] = real
    if description is not None:
        found.listed.append(Skill(path.parent.name, description, path.as_posix()))


@lru_cache(maxsize=MAX_FOLDERS)
def _description(path: Path, version: object) -> str | None:
    """None if the skill is not for the model to choose."""
    page = front_matter.split(read_text(path, MAX_FILE_BYTES))
    if page.field("disable-model-invocation").lower().partition(" ")[0] in ("true", "yes", "on", "1"):
        return None
    return (page.field("description") or page.first_sentence)[:MAX_DESCRIPTION]
