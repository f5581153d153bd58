"""How the files that a load has looked for stood at the time, so that a running bot can tell when to load again."""

from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """Of the file that a path leads to, so a rename over it, or a link that is turned elsewhere, changes it too."""

    size: int
    inode: int
    modified: int
    changed: int


class Stamps(dict[Path, Stamp | None]):
    """None for a file that is not there."""

    def note(self, path: Path) -> Path:
        """Call before reading the file: a write in between then counts as a change."""
        self.setdefault(path, _stamp(path))
        return path

    def afresh(self) -> "Stamps":
        return Stamps((path, _stamp(path)) for path in self)


def _stamp(path: Path) -> Stamp | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return Stamp(found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns)
