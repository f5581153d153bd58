"""The size limit of a session's folder. No file system lends one to an ordinary user, so we watch, and stop."""

import asyncio
import os
import stat
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from threadcrew.core.errors import Refusal

from . import tree

WATCH_SECONDS = 0.25
_RESTS_PER_WALK = 4  # a large folder is measured less often
_OUR_OWN_BYTES = 64 * 2**10  # the folders and links that we make for a command


@dataclass(slots=True)
class Watch:
    report: str = ""  # once the watch has ended: what the model must know, if the limit was passed


@dataclass(frozen=True, slots=True)
class Quota:
    folder: Path
    cwd: Path | None  # the operator's, of any size: what it gains during a command counts, but is never deleted
    megabytes: int  # 0: no limit
    sizes: dict[Path, int]  # as last known, so that a write need not walk the folder

    async def admit(self, size: int) -> None:
        """Count a write of ours, or refuse it."""
        if not self.megabytes:
            return
        size, limit = max(size, tree.ENTRY_BYTES), self.megabytes * 2**20
        if (used := await self._known()) + size > limit and (used := await self._measure()) + size > limit:
            raise Refusal(f"There is no room: {self._rule}. Delete something first.")
        self.sizes[self.folder] = used + size

    @asynccontextmanager
    async def watching(self, stop: Callable[[], None]) -> AsyncIterator[Watch]:
        """Calls `stop` once the limit is passed. Afterwards, deletes what was written beyond it."""
        watch = Watch()
        if not self.megabytes:
            yield watch
            return
        # A folder that is over a lowered limit may not grow, but a command can still tidy it.
        ceiling, began = max(self.megabytes * 2**20, await self._known() + _OUR_OWN_BYTES), time.time_ns()
        watcher = asyncio.create_task(self._watch(ceiling, stop), name=f"measure {self.folder.name}")
        try:
            yield watch
        finally:
            stopped = not watcher.cancel()
            deleted = await asyncio.to_thread(self._trim, ceiling, began)
            if stopped or deleted:
                watch.report = f"Stopped, as {self._rule}."
            if deleted:
                names = os.fsencode(", ".join(deleted[:3])).decode(errors="replace")
                more = f" and {len(deleted) - 3} more" if len(deleted) > 3 else ""
                watch.report += f" The largest files that it wrote were deleted: {names}{more}."

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        """As `watching`, for work that is worth nothing unless it is whole: it is cancelled, and refused."""
        refusal = Refusal(f"It does not fit: {self._rule}.")
        try:
            async with asyncio.timeout(None) as work, self.watching(lambda: work.reschedule(0)) as watch:
                yield
        except TimeoutError:
            if work.expired():
                raise refusal from None
            raise
        if watch.report:
            raise refusal

    def forget(self) -> None:
        """Something has changed the folder unwatched."""
        self.sizes.pop(self.folder, None)

    @property
    def _rule(self) -> str:
        return f"the working directory, with its /tmp and home, may hold {self.megabytes} MiB (sandbox.diskMb)"

    async def _known(self) -> int:
        return await self._measure() if (size := self.sizes.get(self.folder)) is None else size

    async def _measure(self) -> int:
        size = self.sizes[self.folder] = await asyncio.to_thread(tree.size, self.folder)
        return size

    async def _watch(self, ceiling: int, stop: Callable[[], None]) -> None:
        size, took, first = 0, 0.0, None
        while size <= ceiling:
            await asyncio.sleep(max(WATCH_SECONDS, took * _RESTS_PER_WALK))
            began = time.monotonic()
            size = await asyncio.to_thread(tree.size, self.folder)
            if self.cwd:  # first measured here, so that no command waits for the walk of a large one
                in_cwd = await asyncio.to_thread(tree.size, self.cwd.resolve())
                first = in_cwd if first is None else first
                size += max(in_cwd - first, 0)
            took = time.monotonic() - began
        stop()

    def _trim(self, ceiling: int, began: int) -> list[str]:
        """Deletes the largest files that changed since `began` until the rest fits, and names them."""
        size = self.sizes[self.folder] = tree.size(self.folder)
        if size <= ceiling:
            return []
        fresh = {
            found.st_ino: (0 if stat.S_ISDIR(found.st_mode) else tree.space(found), name)
            for _, name, found in tree.walk(self.folder)
            if found.st_ctime_ns >= began
        }
        doomed = {}
        # Folders go last, and in the order of the walk: each after what it holds.
        for inode in sorted(fresh, key=lambda inode: fresh[inode][0], reverse=True):
            if size > ceiling:
                freed, doomed[inode] = fresh[inode]
                size -= freed or tree.ENTRY_BYTES
        for folder, name, found in tree.walk(self.folder):
            if found.st_ino in doomed:
                tree.remove(folder, name, found)
        self.forget()
        return list(doomed.values())
