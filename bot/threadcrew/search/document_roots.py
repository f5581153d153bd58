"""Lists the files that an entry of `extraPaths` stands for, and gives their names."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from threadcrew.config.settings import DocumentRoot
from threadcrew.store.database import DATABASE_FILE

SUFFIXES = (
    *(".md", ".markdown", ".mdx", ".rst", ".adoc", ".txt", ".text", ".csv", ".tsv", ".html", ".htm"),
    *(".pdf", ".docx", ".xlsx", ".pptx"),
)
_MAX_DEPTH = 100
_PRIVATE_NOTES = ("memory.md", "memory")  # of an OpenClaw workspace, in any letter case


def root_key(root: DocumentRoot) -> str:
    """Return a root's name in the index. Entries that differ only in `url` share their files."""
    return ascii((str(root.path), root.pattern))


def list_files(root: DocumentRoot, home: Path) -> Iterator[tuple[str, str]]:
    """Yield each file's path inside the root, with a stamp that changes when the file does.

    A root that is one file gives the path "".
    """
    if os.path.isfile(root.path):  # noqa: PTH113 - false, not an error, where unreadable
        yield "", _file_stamp(root.path.stat())
        return
    pattern = root.pattern and root.pattern.removeprefix("./").split("/")
    names_endings = pattern and not pattern[-1].endswith("*")
    for name, entry in _walk(os.path.realpath(root.path), "", os.path.realpath(home)):
        if (names_endings or name.lower().endswith(SUFFIXES)) and (
            not pattern or _matches_glob(name.split("/"), pattern)
        ):
            try:
                yield name, _file_stamp(entry.stat())
            except OSError:  # deleted meanwhile
                continue


def label_roots(roots: Iterable[DocumentRoot]) -> dict[str, DocumentRoot]:
    """Return the roots by the label that their paths start with.

    It is the folder's own name, so that no answer shows where it lies on the machine.
    """
    seen: Counter[str] = Counter()
    labels = {}
    for root in roots:
        seen[name := root.path.name] += 1
        labels[name if seen[name] == 1 else f"{name}~{seen[name]}"] = root
    return labels


def _walk(folder: str, prefix: str, home: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the files under a folder. It neither follows links nor enters a home, where members' files lie."""
    if folder == home or prefix.count("/") > _MAX_DEPTH:
        return
    try:
        entries = {entry.name: entry for entry in os.scandir(folder)}
    except OSError:
        return
    if DATABASE_FILE in entries:  # `chat` has a home of its own, inside the bot's
        return
    if "MEMORY.md" in entries or "SOUL.md" in entries:
        entries = {name: entry for name, entry in entries.items() if name.lower() not in _PRIVATE_NOTES}
    for name, entry in entries.items():
        if name.startswith((".", "~$")) or name == "node_modules" or name.encode(errors="replace").decode() != name:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, f"{prefix}{name}/", home)
        elif entry.is_file(follow_symlinks=False):
            yield prefix + name, entry


def _matches_glob(parts: list[str], pattern: list[str]) -> bool:
    if not (parts and pattern):
        return not (parts or pattern)
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_matches_glob(parts[skip:], pattern[1:]) for skip in range(len(parts)))
    return any(fnmatchcase(parts[0], one) for one in _expand_braces(pattern[0])) and _matches_glob(
        parts[1:], pattern[1:]
    )


def _expand_braces(pattern: str) -> list[str]:
    """Expand a glob such as `*.{md,txt}` into its alternatives."""
    before, _, rest = pattern.partition("{")
    inside, closed, after = rest.partition("}")
    return [before + one + tail for one in inside.split(",") for tail in _expand_braces(after)] if closed else [pattern]


def _file_stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
