"""Long outputs, kept whole beside a session's files: out of every patch, and out of an agent's shared `cwd`."""

import hashlib
import uuid
from contextlib import suppress
from pathlib import Path

from threadcrew.core.errors import Refusal


class Spool:
    """One output on its way to disk. It is named for its content, so that a call in a loop repeats its result."""

    def __init__(self, folder: Path, shown: Path, room: float) -> None:
        """The oldest outputs go when all take more than `room` bytes, since no command can delete them."""
        self._draft, self._shown = folder / f".{uuid.uuid4().hex}", shown
        self._room = room
        self._digest = hashlib.sha256()
        self._failure: str | None = None

    def add(self, chunk: bytes) -> None:
        if self._failure:
            return
        self._digest.update(chunk)
        try:
            self._draft.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._draft.open("ab") as file:
                file.write(chunk)
        except OSError as error:
            self._failure = error.strerror
            self.discard()

    def finish(self) -> str:
        """The path by which tools reach it."""
        name = f"{self._digest.hexdigest()[:10]}.txt"
        try:
            self._draft.replace(self._draft.with_name(name))
        except OSError as error:
            raise Refusal(f"{self._failure or error.strerror}.") from None
        with suppress(OSError):
            self._make_room(name)
        return str(self._shown / name)

    def discard(self) -> None:
        with suppress(OSError):
            self._draft.unlink()

    def _make_room(self, newest: str) -> None:
        saved = {path: path.stat() for path in self._draft.parent.glob("*.txt")}
        excess = sum(found.st_size for found in saved.values()) - self._room
        for path in sorted(saved, key=lambda path: saved[path].st_mtime_ns):
            if excess > 0 and path.name != newest:
                excess -= saved[path].st_size
                path.unlink()
