"""The documents as a running bot has them: kept up to date in the background, and searched off the event loop."""

import asyncio
import json
import logging
import os
import sqlite3
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from threadcrew.config.settings import Agent, Settings, Source
from threadcrew.core.errors import Refusal

from . import reading
from .index import NoIndex, changes, index_path, opened
from .results import INCOMPLETE, RESULT_BYTES, Found

_LEAST_PAUSE, _LONGEST_PAUSE = 2, 30  # seconds between looks at the files: the more files, the longer
_PATIENCE = 3  # seconds that a search waits for an update under way

log = logging.getLogger(__name__)


class Library:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._current = asyncio.Event()
        self._sources: list[Source] = []
        self._sooner = asyncio.Event()
        self._following: asyncio.Task[None] | None = None

    def start(self) -> None:
        self.follow()
        self._following = asyncio.create_task(self._watch(), name="documents")

    def follow(self) -> None:
        """The settings may name other sources now."""
        before, self._sources = self._sources, self._settings().documents
        for source in self._sources:
            if source not in before and not os.path.exists(source.path):  # noqa: PTH110 - no error where unreadable
                log.warning("%s, which memory.search.extraPaths names, cannot be found", source.path)
        if self._sources != before:
            self._current.clear()
            self._sooner.set()

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])

    async def search(self, agent: Agent, query: str, count: int | None = None, room: int = RESULT_BYTES) -> Found:
        if not agent.documents:
            return Found([])
        complete = await self._settled()
        try:
            home = self._settings().home
            return Found(await asyncio.to_thread(reading.search, home, agent.documents, query, count, room), complete)
        except NoIndex:
            return Found([], complete=False)
        except sqlite3.OperationalError as error:
            log.warning("cannot search the documents: %s", error)
            return Found([], complete=False)

    async def read(self, agent: Agent, path: str, first: int, count: int, room: int) -> str:
        await self._settled()
        try:
            home = self._settings().home
            return await asyncio.to_thread(reading.read, home, agent.documents, path, first, count, room)
        except NoIndex:
            raise Refusal(INCOMPLETE) from None

    async def _watch(self) -> None:
        """Looking at the files works on every file system, where watching them misses mounts and shares."""
        while True:
            self._sooner.clear()
            try:
                pause = await self.refresh()
            except (OSError, sqlite3.Error) as error:
                log.warning("cannot index the documents: %s", error)
                pause = _LONGEST_PAUSE
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sooner.wait(), pause)

    async def refresh(self) -> float | None:
        """Returns the seconds until it is worth doing again: with no documents, not until the settings name some."""
        sources, began = self._settings().documents, time.monotonic()
        if not (sources or index_path(self._settings().home).exists()):
            return None
        stale = await asyncio.to_thread(self._is_stale, sources)
        pause = min(max(_LEAST_PAUSE, 200 * (time.monotonic() - began)), _LONGEST_PAUSE)
        if stale:
            self._current.clear()
            await self._update(sources)
        if sources == self._settings().documents:
            self._current.set()
        return pause if sources else None

    async def _settled(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._current.wait(), _PATIENCE)
        return self._current.is_set()

    def _is_stale(self, sources: Sequence[Source]) -> bool:
        home = self._settings().home
        try:
            with opened(home) as index:
                return bool(changes(index, sources, home))
        except NoIndex:
            return True

    async def _update(self, sources: Sequence[Source]) -> None:
        job = [str(self._settings().home), [(str(source.path), source.pattern) for source in sources]]
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", f"{__package__}.indexing", stdin=pipe, stderr=pipe
        )
        try:
            _, errors = await process.communicate(json.dumps(job).encode())
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if process.returncode:
            cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(cause or f"the indexer ended with code {process.returncode}")
