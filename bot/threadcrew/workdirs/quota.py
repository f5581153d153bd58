"""Limits the size of a session's folder, and keeps it above the floor of free disk space.

No file system gives an ordinary user a quota, so we measure it and stop the command.
"""

import asyncio
import math
import os
import stat
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from threadcrew.core.errors import Refusal
from threadcrew.core.files.disk import NEAR_BYTES, NO_ROOM, MakeRoom, measure_room

from .file_tree import ENTRY_BYTES, entry_size, measure_tree, remove_entry, walk

WATCH_SECONDS = 0.25
_PAUSE_PER_WALK_SECOND = 4  # a large folder is measured less often
_OVERHEAD_BYTES = 64 * 2**10  # the folders and links that we make for a command


@dataclass(slots=True)
class QuotaReport:
    """What the model must be told once a watch has ended. It is empty unless the limit was passed."""

    text: str = ""
    cause: str = ""


@dataclass(frozen=True, slots=True)
class Quota:
    """The size limit of one session's folder."""

    folder: Path
    cwd: Path | None  # the operator's, of any size: what it gains during a command counts, but is never deleted
    megabytes: int  # 0: no limit
    sizes: dict[Path, int]  # as last known, so that a write need not walk the folder
    make_room: MakeRoom | None = None

    async def reserve(self, size: int) -> None:
        """Count a write of ours against the limit, or refuse it."""
        size, limit = max(size, ENTRY_BYTES), self._limit
        if (used := await self._cached_size()) + size > limit and (used := await self._measure()) + size > limit:
            raise Refusal(f"There is no room: {self._limit_text}. Delete something first.")
        if await self._find_lack(size):
            raise Refusal(f"There is no room: {NO_ROOM}.")
        self.sizes[self.folder] = self.sizes.get(self.folder, used) + size

    @asynccontextmanager
    async def watch(self, stop: Callable[[], None]) -> AsyncIterator[QuotaReport]:
        """Measure the folder while the block runs, and call `stop` once the limit is passed.

        Afterwards, delete what was written beyond it.
        """
        report = QuotaReport()
        # A folder that is over a lowered limit may not grow, but a command can still tidy it.
        before, began = await self._cached_size() + _OVERHEAD_BYTES, time.time_ns()
        max_bytes = max(self._limit, before)
        watcher = asyncio.create_task(self._poll_size(before, max_bytes, stop), name=f"measure {self.folder.name}")
        try:
            yield report
        finally:
            stopped = not watcher.cancel()
            report.cause = watcher.result() if stopped else self._limit_text
            if measure_room(self.folder) < NEAR_BYTES and (lack := await self._find_excess(before)):
                fitting = max(before, await self._cached_size() - lack)
                max_bytes, report.cause = min((max_bytes, report.cause), (fitting, NO_ROOM))
            deleted = await asyncio.to_thread(self._trim, max_bytes, began)
            if stopped or deleted:
                report.text = f"Stopped, as {report.cause}."
            if deleted:
                names = os.fsencode(", ".join(deleted[:3])).decode(errors="replace")
                more = f" and {len(deleted) - 3} more" if len(deleted) > 3 else ""
                report.text += f" The largest files that it wrote were deleted: {names}{more}."

    @asynccontextmanager
    async def enforce(self) -> AsyncIterator[None]:
        """Cancel the block and raise a `Refusal` if it passes the limit, for work that is useless unless whole."""
        try:
            async with asyncio.timeout(None) as work, self.watch(lambda: work.reschedule(0)) as report:
                yield
        except TimeoutError:
            if work.expired():
                raise Refusal(f"It does not fit: {report.cause}.") from None
            raise
        if report.text:
            raise Refusal(f"It does not fit: {report.cause}.")

    async def wait_for_floor(self) -> None:
        """Return once the disk has no room left for this folder's member. Far from the floor, it walks nothing."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            if measure_room(self.folder) < NEAR_BYTES:
                self.invalidate()
                if await self._find_lack(0):
                    return

    async def measure_free_megabytes(self) -> float:
        return self.megabytes - await self._measure() / 2**20 if self.megabytes else math.inf

    def invalidate(self) -> None:
        """Drop the cached size, after something has changed the folder unwatched."""
        self.sizes.pop(self.folder, None)

    @property
    def _limit(self) -> int:
        return self.megabytes * 2**20 or sys.maxsize

    async def _find_lack(self, size: int) -> int:
        """Return how many bytes the disk lacks for a write, once all that may go has gone."""
        return await self.make_room(size) if self.make_room else max(size - measure_room(self.folder), 0)

    async def _find_excess(self, before: int) -> int:
        """Return the bytes by which the folder has grown too near the floor. One that has not grown has none."""
        return await self._find_lack(0) if await self._measure() > before else 0

    @property
    def _limit_text(self) -> str:
        return f"the working directory, with its /tmp and home, may hold {self.megabytes} MiB (sandbox.diskMb)"

    async def _cached_size(self) -> int:
        return await self._measure() if (size := self.sizes.get(self.folder)) is None else size

    async def _measure(self) -> int:
        size = self.sizes[self.folder] = await asyncio.to_thread(measure_tree, self.folder)
        return size

    async def _poll_size(self, before: int, max_bytes: int, stop: Callable[[], None]) -> str:
        """Call `stop` once the folder is too large, and return the cause."""
        size, took, first = 0, 0.0, None
        while size <= max_bytes:
            await asyncio.sleep(max(WATCH_SECONDS, took * _PAUSE_PER_WALK_SECOND))
            began = time.monotonic()
            size = await asyncio.to_thread(measure_tree, self.folder)
            if self.cwd:  # first measured here, so that no command waits for the walk of a large one
                in_cwd = await asyncio.to_thread(measure_tree, self.cwd.resolve())
                first = in_cwd if first is None else first
                size += max(in_cwd - first, 0)
            took = time.monotonic() - began
            if size > before and measure_room(self.folder) < NEAR_BYTES and await self._find_excess(before):
                stop()
                return NO_ROOM
        stop()
        return self._limit_text

    def _trim(self, max_bytes: int, began: int) -> list[str]:
        """Delete the largest files that changed since `began` until the rest fits, and return their names."""
        size = self.sizes[self.folder] = measure_tree(self.folder)
        if size <= max_bytes:
            return []
        fresh = {
            found.st_ino: (0 if stat.S_ISDIR(found.st_mode) else entry_size(found), name)
            for _, name, found in walk(self.folder)
            if found.st_ctime_ns >= began
        }
        to_delete = {}
        # Folders go last, and in the order of the walk: each after what it holds.
        for inode in sorted(fresh, key=lambda inode: fresh[inode][0], reverse=True):
            if size > max_bytes:
                freed, to_delete[inode] = fresh[inode]
                size -= freed or ENTRY_BYTES
        for folder, name, found in walk(self.folder):
            if found.st_ino in to_delete:
                remove_entry(folder, name, found)
        self.invalidate()
        return list(to_delete.values())
