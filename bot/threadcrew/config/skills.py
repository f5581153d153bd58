"""Finds an agent's skills and reads their front matter.

They are looked for at each use, so that edits apply at once.
"""

import os
import re
from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from .errors import ConfigError
from .text_files import read_text

MAX_FILE_BYTES = 100_000
MAX_DESCRIPTION = 1024  # the format's own limit
MAX_DEPTH = 6
MAX_FOLDERS = 2000
_SKIPPED_FOLDERS = (".git", ".venv", "node_modules")

_DELIMITER = re.compile(r"^[ \t]*(?:-{3,}|\.{3})[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""^([ \t]*)["']?([\w-]{1,40})["']?[ \t]*:""", re.MULTILINE)
_NOT_PROSE = re.compile(r"#|```|<|!?\[!|[\W_]*$")
_SINGLE_QUOTED = re.compile(r"'(.*)'(?:[ \t]+#[^\n']*)?", re.DOTALL)
_DOUBLE_QUOTED = re.compile(r'"(.*)"(?:[ \t]+#[^\n"]*)?', re.DOTALL)
_ESCAPE = re.compile(r'\\(?:[\\"nrt]|(?:x|u[\dA-Fa-f]{2}|U000[\dA-Fa-f]{3})[\dA-Fa-f]{2})', re.ASCII)
_MAX_HEADER_OFFSET = 1000  # characters: a title, a licence or a code fence may come first
_MAX_VALUE_CHARACTERS = 10_000


class Skill(NamedTuple):
    name: str
    description: str
    path: str  # relative to the workspace


@dataclass(slots=True)
class Skills:
    """The result of looking for skills in one workspace."""

    listed: list[Skill] = field(default_factory=list)  # those that the model is told of
    problems: list[str] = field(default_factory=list)  # why each of the others that was meant to be is not
    linked: dict[Path, Path] = field(default_factory=dict)  # where a skill really is, by its path in the workspace


def find_skills(workspace: Path, cwd: Path | None) -> Skills:
    """Find every SKILL.md under the workspace's `skills/`.

    `cwd` is where the agent can write: a link there may be its own making, and is not followed out of it.
    """
    if not os.access(f"{workspace}/skills", os.F_OK, follow_symlinks=False):
        return Skills()
    found, workspace = Skills(), Path(os.path.realpath(workspace))
    writable = cwd and Path(os.path.realpath(cwd))
    folders, seen = deque([(workspace / "skills", workspace, 0)]), set[Path]()
    while folders and len(seen) < MAX_FOLDERS:
        folder, real_parent, depth = folders.popleft()
        try:
            if not os.path.lexists(folder) or (real := _resolve_link(real_parent / folder.name, writable)) in seen:
                continue
            seen.add(real)
            with os.scandir(real) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
            if depth and (name := next((each.name for each in entries if each.name.lower() == "skill.md"), None)):
                _add_skill(
                    found, (folder / name).relative_to(workspace), workspace, real, _resolve_link(real / name, writable)
                )
            elif depth < MAX_DEPTH:
                inner = (
                    each
                    for each in entries
                    if each.name not in _SKIPPED_FOLDERS and (each.is_symlink() or each.is_dir())
                )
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


def _resolve_link(path: Path, writable: Path | None) -> Path:
    """Resolve a path whose last name may be a link, unless the link leads out of the `writable` folder."""
    if not path.is_symlink():
        return path
    real, written = Path(os.path.realpath(path)), Path(os.path.normpath(path.parent / path.readlink()))
    if writable and not real.is_relative_to(writable) and any(p.is_relative_to(writable) for p in (path, written)):
        raise ConfigError(f"{path}: is a link that leads out of the agent's cwd, where the agent can make links too.")
    return real


def _add_skill(found: Skills, path: Path, workspace: Path, real_folder: Path, real: Path) -> None:
    status = real.stat()
    if real.suffix.lower() != ".md" or not real.is_file():
        raise ConfigError(f"{workspace / path}: is not a Markdown file.")
    if not str(path).isprintable():
        raise ConfigError(f"{str(workspace / path)!r}: has a name that a model cannot write.")
    description = _read_description(real, (status.st_ctime_ns, status.st_mtime_ns, status.st_size))
    if real_folder != workspace / path.parent:
        found.linked[path.parent] = real_folder
    if real != real_folder / path.name:
        found.linked[path] = real
    if description is not None:
        found.listed.append(Skill(path.parent.name, description, path.as_posix()))


@lru_cache(maxsize=MAX_FOLDERS)
def _read_description(path: Path, version: object) -> str | None:
    """Return a skill's description, or None if it is not for the model to choose. `version` only keys the cache."""
    page = split_front_matter(read_text(path, MAX_FILE_BYTES))
    if page.field("disable-model-invocation").lower().partition(" ")[0] in ("true", "yes", "on", "1"):
        return None
    return (page.field("description") or page.first_prose_line)[:MAX_DESCRIPTION]


class SkillFile(NamedTuple):
    """A SKILL.md, split into its front matter and its body."""

    header: str
    body: str

    def field(self, name: str) -> str:
        """Return a front matter field's value on one line, or "".

        Of several with this name, the least indented counts.
        """
        keys = (key for key in _KEY.finditer(self.header) if key[2].lower().replace("_", "-") == name)
        if (key := min(keys, key=lambda key: len(key[1]), default=None)) is None:
            return ""
        first, *more = self.header[key.end() : key.end() + _MAX_VALUE_CHARACTERS].split("\n")
        lines = [first]
        for line in more:
            if (following := _KEY.match(line)) and len(following[1]) <= len(key[1]):
                break
            lines += [] if line.startswith("#") else [line]
        return " ".join(_parse_field_value("\n".join(lines).strip()).split())

    @property
    def first_prose_line(self) -> str:
        lines = (line.strip() for line in self.body.split("\n"))
        return next((line for line in lines if not _NOT_PROSE.match(line)), "")


def split_front_matter(text: str) -> SkillFile:
    """Split a SKILL.md into front matter and body.

    The `---` lines around the front matter may be missing, doubled, or not at the very top.
    """
    start = 0
    if not _KEY.match(text.lstrip()) and (opening := _DELIMITER.search(text)) and opening.start() < _MAX_HEADER_OFFSET:
        start = opening.end()
    rest = text[start:].lstrip("-\n")
    first = next((line for line in rest.split("\n", 20) if line.strip() and not line.startswith("#")), "")
    if not _KEY.match(first):
        return SkillFile("", text)
    end = _DELIMITER.search(rest) or re.search(r"\n\n|\Z", rest)
    assert end
    header = rest[: end.start()].removesuffix("---")
    is_header = start or re.search(r"^(?:name|description):", header, re.MULTILINE | re.IGNORECASE)
    return SkillFile(header, rest[end.end() :]) if is_header else SkillFile("", text)


def _parse_field_value(raw: str) -> str:
    """Unquote a front matter value.

    Much of what people write there is not quite YAML: a parser would cut `in #help` short, and refuse `Use when: asked`
    or a stray quote.
    """
    if quoted := _SINGLE_QUOTED.fullmatch(raw):
        return quoted[1].replace("''", "'")
    if quoted := _DOUBLE_QUOTED.fullmatch(raw):
        unfolded = re.sub(r"\\\n\s*(?:\\(?= ))?", "", quoted[1])
        text = _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), unfolded)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON's escapes come in pairs
    return re.sub(r"\A[>|][+\d-]{0,2}(?:[ \t]+#.*)?(?=\s|\Z)", "", raw)
