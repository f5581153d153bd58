"""The copy of an agent's workspace that a worker shows as `workspace/`."""

import contextlib
import hashlib
import io
import os
import stat
import tarfile
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from threadcrew.config.skills import find_skills
from threadcrew.core.files.workdir import MAX_FILE_BYTES

MAX_ENTRIES = 2000
_SKIPPED = {".git", ".venv", "node_modules"}


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A list of a workspace's files, with a fingerprint that changes when they do."""

    files: dict[Path, Path]  # each with its place in the copy
    fingerprint: str

    @classmethod
    def scan(cls, workspace: Path, private: Collection[Path], cwd: Path | None = None) -> "Snapshot":
        """List the plain files that fit in `MAX_FILE_BYTES`: those nearest the top first, and then linked skills."""
        files, digest, remaining = {}, hashlib.sha256(), MAX_FILE_BYTES
        for place, root in ({Path(): workspace.resolve()} | find_skills(workspace, cwd).linked).items():
            for path in (
                root,
                *(Path(entry.path) for entry in islice(_walk_breadth_first(root, private), MAX_ENTRIES)),
            ):
                with contextlib.suppress(OSError):
                    if stat.S_ISREG((found := path.lstat()).st_mode) and found.st_size <= remaining:
                        remaining -= found.st_size
                        files[path] = place / path.relative_to(root)
                        digest.update(repr((files[path], found.st_size, found.st_ctime_ns)).encode())
        return cls(files, digest.hexdigest()[:16])

    def pack(self) -> bytes:
        """Return the files as a gzipped tar."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
            for path, place in self.files.items():
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    tar.add(path, place, recursive=False)
        return archive.getvalue()


def unpack_snapshot(archive: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")


def _walk_breadth_first(root: Path, private: Collection[Path]) -> Iterator[os.DirEntry[str]]:
    folders = deque([str(root)])
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if entry.name not in _SKIPPED and Path(entry.path) not in private:
                    yield entry
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
