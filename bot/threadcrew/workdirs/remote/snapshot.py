"""The copy of an agent's workspace that a worker shows as `workspace/`."""

import contextlib
import hashlib
import io
import os
import tarfile
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from threadcrew.core.workdir import MAX_FILE_BYTES

MAX_ENTRIES = 2000
_SKIPPED = {".git", ".venv", "node_modules"}


@dataclass(frozen=True, slots=True)
class Snapshot:
    root: Path
    files: list[Path]
    fingerprint: str

    @classmethod
    def of(cls, workspace: Path, private: Collection[Path]) -> "Snapshot":
        """The plain files that fit in `MAX_FILE_BYTES`, those nearest the top first."""
        root, files, digest, room = workspace.resolve(), [], hashlib.sha256(), MAX_FILE_BYTES
        for entry in islice(_entries(root, private), MAX_ENTRIES):
            with contextlib.suppress(OSError):
                if entry.is_file(follow_symlinks=False) and (found := entry.stat()).st_size <= room:
                    room -= found.st_size
                    files.append(Path(entry.path))
                    digest.update(repr((entry.path, found.st_size, found.st_ctime_ns)).encode())
        return cls(root, files, digest.hexdigest()[:16])

    def pack(self) -> bytes:
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
            for path in self.files:
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    tar.add(path, path.relative_to(self.root), recursive=False)
        return archive.getvalue()


def unpack(archive: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")


def _entries(root: Path, private: Collection[Path]) -> Iterator[os.DirEntry[str]]:
    folders = deque([str(root)])
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if entry.name not in _SKIPPED and Path(entry.path) not in private:
                    yield entry
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
