"""Images in a transcript, files between agents, and files of a post.

A small one is kept in its row. A big one is a file in the home's `contents/`, which its row names: deleting the row is
all that a transaction does, and `sweep` deletes whatever no row names.
"""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from threadcrew.core.chat.posts import File
from threadcrew.core.errors import DiskFull, WriteFailed
from threadcrew.core.records import new_id

from .database import Database

FOLDER = "contents"
MAX_INLINE_BYTES = 64 * 1024


@dataclass(frozen=True, slots=True)
class Content:
    """Ready for `Files.add`."""

    size: int
    inline: bytes = b""
    path: str | None = None


class Files:
    def __init__(self, db: Database) -> None:
        self._db, self._folder = db, db.home / FOLDER
        self._staged: set[str | None] = set()

    @asynccontextmanager
    async def staged(self, contents: Iterable[bytes]) -> AsyncIterator[list[Content]]:
        """Writes the big ones off the event loop, and keeps them from `sweep` while the block adds them."""
        pairs = [(_content_for(data), data) for data in contents]
        paths = {content.path: data for content, data in pairs if content.path}
        self._staged.update(paths)
        try:
            for path, data in paths.items():
                await asyncio.to_thread(self._write, path, data, sync=True)
            yield [content for content, _ in pairs]
        finally:
            self._staged.difference_update(paths)

    def add(self, name: str, content: Content | bytes, session: str | None, *, result_of: str | None = None) -> int:
        """Plain bytes are for a text that the transaction itself has made, such as an answer too long to post."""
        if isinstance(data := content, bytes) and (content := _content_for(data)).path:
            self._write(content.path, data, sync=False)
        assert isinstance(content, Content)
        insert = "INSERT INTO files (session, run, name, created_at, size, data, path) VALUES (?, ?, ?, ?, ?, ?, ?)"
        values = (session, result_of, name, self._db.clock.now(), content.size, content.inline, content.path)
        return self._db.execute(insert, values).lastrowid or 0

    def detach(self, session: str, run: str, name: str) -> None:
        """A patch is kept, as it may have been published."""
        named, values = "session = ? AND run = ? AND name = ?", (session, run, name)
        is_patch = "EXISTS (SELECT 1 FROM patches WHERE file = files.id)"
        self._db.execute(f"UPDATE files SET run = NULL WHERE {named} AND {is_patch}", values)
        self._db.execute(f"DELETE FROM files WHERE {named}", values)

    def of_result(self, session: str, run: str) -> tuple[File, ...]:
        query = "SELECT id, name, size FROM files WHERE session = ? AND run = ? ORDER BY id"
        return tuple(File(name, id=file, size=size) for file, name, size in self._db.execute(query, (session, run)))

    async def read(self, file: int) -> bytes | None:
        """None once it has been erased."""
        inline, path = self._db.execute("SELECT data, path FROM files WHERE id = ?", (file,)).fetchone() or (None, None)
        try:
            return await asyncio.to_thread((self._folder / path).read_bytes) if path else inline
        except FileNotFoundError:
            return None

    async def loaded(self, files: Iterable[File]) -> tuple[File, ...]:
        """With their contents, less those that have been erased."""
        return tuple([replace(file, data=data) for file in files if (data := await self.read(file.id)) is not None])

    async def sweep(self) -> None:
        """Delete the files of rows that are gone, and those that a crash left without one."""
        if not self._folder.exists():
            return
        # In this order: what is no longer staged once the folder is listed has its row by then, or never will.
        unclaimed = set(await asyncio.to_thread(os.listdir, self._folder)) - self._staged
        unclaimed -= {path for (path,) in self._db.execute("SELECT path FROM files WHERE path IS NOT NULL")}
        await asyncio.to_thread(self._delete, unclaimed)

    def _delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            (self._folder / path).unlink(missing_ok=True)

    def _write(self, path: str, data: bytes, *, sync: bool) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
            with (self._folder / path).open("xb") as file:
                file.write(data)
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            self._delete([path])
            raise (DiskFull if error.errno in (errno.ENOSPC, errno.EDQUOT) else WriteFailed)(error.strerror) from error


def _content_for(data: bytes) -> Content:
    return Content(len(data), path=new_id()) if len(data) > MAX_INLINE_BYTES else Content(len(data), inline=data)


def stored_files(home: Path) -> list[Path]:
    return sorted((home / FOLDER).glob("*"))
