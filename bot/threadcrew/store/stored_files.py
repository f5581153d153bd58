"""Stores the images in a transcript, the files that pass between agents, and the files of a post.

A small one is kept in its row. A big one is a file in the home's `contents/`, which its row names: deleting the row is
all that a transaction does, and `delete_orphans` deletes whatever no row names.
"""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.chat.posts import File
from threadcrew.core.errors import DiskFull, WriteFailed
from threadcrew.core.records import new_id
from threadcrew.core.sources import Selection, Sources

from .database import Database
from .sources import SourcedTable

CONTENTS_FOLDER = "contents"
MAX_INLINE_BYTES = 64 * 1024


@dataclass(frozen=True, slots=True)
class StagedContent:
    """A file's bytes, or the name under which they were written, ready for `StoredFiles.add`."""

    size: int
    inline: bytes = b""
    path: str | None = None


@dataclass(slots=True, kw_only=True)
class _FileSources:
    id: int
    sources: Sources


class _SourcesOfFiles(SourcedTable[_FileSources]):
    """The sources of the files that have their own. Any other goes with its message, run or post."""

    sourced_fields = frozenset({"sources"})

    def __init__(self, db: Database) -> None:
        super().__init__(db, "files", _FileSources)

    def set(self, file: int, sources: Sources) -> None:
        self._update(self[file], {"sources": sources})

    def list_sources(self, record: _FileSources) -> Sources:
        return record.sources

    def erase(self, record: _FileSources, selection: Selection) -> None:
        self.remove(record)


class StoredFiles:
    """The table of files, and the folder that holds the big ones' contents."""

    def __init__(self, db: Database) -> None:
        self._db, self._folder = db, db.home / CONTENTS_FOLDER
        self._sources = _SourcesOfFiles(db)
        self._staged: set[str | None] = set()
        self.unwritten_bytes = 0  # that `stage` has been given, and the disk does not show yet

    def stage(self, contents: Sequence[bytes]) -> AbstractAsyncContextManager[list[StagedContent]]:
        """Write the big contents off the event loop, and keep them from `delete_orphans` until the block ends."""
        return self._stage(contents) if contents else nullcontext([])

    @asynccontextmanager
    async def _stage(self, contents: Sequence[bytes]) -> AsyncIterator[list[StagedContent]]:
        pairs = [(_content_for(data), data) for data in contents]
        paths = {content.path: data for content, data in pairs if content.path}
        self._staged.update(paths)
        self.unwritten_bytes += (size := sum(map(len, paths.values())))
        try:
            try:
                for path, data in paths.items():
                    await asyncio.to_thread(self._write, path, data, sync=True)
            finally:
                self.unwritten_bytes -= size
            yield [content for content, _ in pairs]
        finally:
            self._staged.difference_update(paths)

    @asynccontextmanager
    async def stage_link(self, link: Callable[[Path], Awaitable[int]]) -> AsyncIterator[StagedContent]:
        """Stage a content that is on the disk already. `link` gives it the path, and returns its size."""
        self._staged.add(path := new_id())
        try:
            with suppress(OSError):  # then `link` fails too
                self._folder.mkdir(exist_ok=True)
            yield StagedContent(await link(self._folder / path), path=path)
        finally:
            self._staged.discard(path)

    def add(
        self,
        name: str,
        content: StagedContent | bytes,
        session: str | None,
        *,
        result_of: str | None = None,
        origin: str = "",
    ) -> int:
        """Store a file and return its id.

        Plain bytes are for a text that the transaction itself has made, such as an answer too long to post.
        """
        if isinstance(data := content, bytes) and (content := _content_for(data)).path:
            self._write(content.path, data, sync=False)
        assert isinstance(content, StagedContent)
        columns = "session, run, name, created_at, size, data, path, origin"
        values = (session, result_of, name, self._db.clock.now(), content.size, content.inline, content.path, origin)
        return self._db.execute(f"INSERT INTO files ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid or 0

    def add_attachment(self, name: str, content: StagedContent, session: str, sources: Sources) -> Attachment:
        """Store a file that a run is to be handed, and that goes with any of its sources."""
        self._sources.set(file := self.add(name, content, session), sources)
        return Attachment(name=name, size=content.size, file=file, sources=sources)

    def remove(self, file: int) -> None:
        self._db.execute("DELETE FROM files WHERE id = ?", (file,))

    def detach(self, session: str, run: str, name: str) -> None:
        """Remove the files of this name from a run's result. A patch's file is kept, as it may have been published."""
        named, values = "session = ? AND run = ? AND name = ?", (session, run, name)
        is_patch = "EXISTS (SELECT 1 FROM patches WHERE file = files.id)"
        self._db.execute(f"UPDATE files SET run = NULL WHERE {named} AND {is_patch}", values)
        self._db.execute(f"DELETE FROM files WHERE {named}", values)

    def move(self, file: int, run: str, *, unchecked: bool = False) -> None:
        """Make a file part of the result of a run in its session. While it is `unchecked`, it is not sent."""
        self._db.execute("UPDATE files SET run = ?, unchecked = ? WHERE id = ?", (run, unchecked, file))

    def find_run(self, file: int) -> str | None:
        """Return the run whose result has this file."""
        return next((run for (run,) in self._db.execute("SELECT run FROM files WHERE id = ?", (file,))), None)

    def is_unchecked(self, file: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM files WHERE id = ? AND unchecked", (file,)).fetchone())

    def of_result(self, session: str, run: str) -> tuple[File, ...]:
        """Return the files of a run's result, without their contents."""
        query = "SELECT id, name, size FROM files WHERE session = ? AND run = ? AND NOT unchecked ORDER BY id"
        return tuple(File(name, id=file, size=size) for file, name, size in self._db.execute(query, (session, run)))

    def list_attached(self, session: str, run: str) -> list[File]:
        """List the files of a run's result that came from its working directory, each with its path there."""
        query = "SELECT id, name, origin FROM files WHERE session = ? AND run = ? AND origin != '' ORDER BY id"
        return [File(name, id=file, origin=origin) for file, name, origin in self._db.execute(query, (session, run))]

    async def read(self, file: int) -> bytes | None:
        """Return a file's contents, or None once it has been erased."""
        inline, path = self._db.execute("SELECT data, path FROM files WHERE id = ?", (file,)).fetchone() or (None, None)
        try:
            return await asyncio.to_thread((self._folder / path).read_bytes) if path else inline
        except FileNotFoundError:
            return None

    async def load_contents(self, files: Iterable[File]) -> tuple[File, ...]:
        """Return the files with their contents, less those that have been erased."""
        return tuple([replace(file, data=data) for file in files if (data := await self.read(file.id)) is not None])

    async def delete_orphans(self) -> None:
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


def _content_for(data: bytes) -> StagedContent:
    return (
        StagedContent(len(data), path=new_id())
        if len(data) > MAX_INLINE_BYTES
        else StagedContent(len(data), inline=data)
    )


def list_content_files(home: Path) -> list[Path]:
    """Return the paths of the contents that are too big for a row."""
    return sorted((home / CONTENTS_FOLDER).glob("*"))
