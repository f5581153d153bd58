"""The running bot's access to the documents."""

import asyncio
import json
import logging
import os
import re
import sqlite3
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from threadcrew.config.settings import Agent, DocumentRoot, Settings
from threadcrew.core.errors import Refusal

from . import retrieval
from .index import NoIndex, find_changes, index_path, open_index, retry_failures
from .retrieval import INCOMPLETE_NOTE, RESULT_BYTES, Hit, SearchResults

_LEAST_PAUSE, _LONGEST_PAUSE = 2, 30  # seconds between looks at the files: the more files, the longer
_INDEX_WAIT_SECONDS = 3  # seconds that a search waits for an update under way
_RETRY_SECONDS = 3600  # until a document whose parser failed is tried again, unless the bot starts sooner
_PAGES_KEPT = 200  # for each agent, of those that it was last shown

log = logging.getLogger(__name__)


class DocumentLibrary:
    """Keeps the index up to date in the background, and searches it off the event loop."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._started_at = time.time()
        self._up_to_date = asyncio.Event()
        self._roots: list[DocumentRoot] = []
        self._roots_changed = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._shown: dict[str, dict[str, Hit]] = {}  # by agent and path

    def start(self) -> None:
        self.apply_settings()
        self._watcher = asyncio.create_task(self._watch(), name="documents")

    def apply_settings(self) -> None:
        """Pick up the document roots that the settings name now."""
        before, self._roots = self._roots, self._settings().documents
        for root in self._roots:
            if root not in before and not os.path.exists(root.path):  # noqa: PTH110 - no error where unreadable
                log.warning("%s, which memory.search.extraPaths names, cannot be found", root.path)
        if self._roots != before:
            self._up_to_date.clear()
            self._roots_changed.set()

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])

    async def search(
        self, agent: Agent, query: str, count: int | None = None, max_bytes: int = RESULT_BYTES
    ) -> SearchResults:
        """Search an agent's documents. The result says if the index is not up to date."""
        if not agent.documents:
            return SearchResults([])
        complete = await self._wait_until_up_to_date()
        try:
            home = self._settings().home
            hits = await asyncio.to_thread(retrieval.search_documents, home, agent.documents, query, count, max_bytes)
            self._record_shown(agent, hits)
            return SearchResults(hits, complete)
        except NoIndex:
            return SearchResults([], complete=False)
        except sqlite3.OperationalError as error:
            log.warning("cannot search the documents: %s", error)
            return SearchResults([], complete=False)

    async def read(self, agent: Agent, path: str, first: int, count: int, max_bytes: int) -> str:
        """Return lines of one of an agent's documents, or the list of those in a folder."""
        await self._wait_until_up_to_date()
        try:
            home = self._settings().home
            found = await asyncio.to_thread(retrieval.read_lines, home, agent.documents, path, first, count, max_bytes)
        except NoIndex:
            raise Refusal(INCOMPLETE_NOTE) from None
        self._record_shown(agent, [found] if isinstance(found, Hit) else [])
        return str(found)

    async def list_contents(self, agent: Agent, max_bytes: int) -> str | None:
        """Return the table of contents of an agent's documents, or None if it is longer than this."""
        try:
            return await asyncio.to_thread(retrieval.list_contents, self._settings().home, agent.documents, max_bytes)
        except (NoIndex, sqlite3.OperationalError):
            return ""

    def find_cited(self, agent: str, answer: str) -> list[Hit]:
        """Return the pages, of those that the agent was lately shown, whose link or path is in an answer."""
        cited = []
        for page in self._shown.get(agent, {}).values():
            names = (name for name in (page.url.rstrip("/"), page.path) if name and name in answer)
            whole = "|".join(map(re.escape, names))
            if whole and (match := re.search(rf"(?<![\w/-])(?:{whole})/?(?![\w/%-]|\.\w)", answer, re.ASCII)):
                cited.append((match.start(), page))
        return [page for _, page in sorted(cited, key=lambda pair: pair[0])]

    def _record_shown(self, agent: Agent, hits: list[Hit]) -> None:
        pages = self._shown.setdefault(agent.id, {})
        for hit in hits:
            pages.pop(hit.path, None)
            pages[hit.path] = replace(hit, text="")
        for path in list(pages)[:-_PAGES_KEPT]:
            del pages[path]

    async def _watch(self) -> None:
        """Refresh the index for as long as the bot runs.

        Polling works on every file system, where change events miss mounts and shares.
        """
        while True:
            self._roots_changed.clear()
            try:
                pause = await self.refresh()
            except (OSError, sqlite3.Error) as error:
                log.warning("cannot index the documents: %s", error)
                pause = _LONGEST_PAUSE
            with suppress(TimeoutError):
                await asyncio.wait_for(self._roots_changed.wait(), pause)

    async def refresh(self) -> float | None:
        """Update the index if it is stale, and return the seconds until the next look.

        None means that there are no documents, and so nothing to do until the settings name some.
        """
        roots, began = self._settings().documents, time.monotonic()
        if not (roots or index_path(self._settings().home).exists()):
            return None
        stale = await asyncio.to_thread(self._is_stale, roots)
        pause = min(max(_LEAST_PAUSE, 200 * (time.monotonic() - began)), _LONGEST_PAUSE)
        if stale:
            self._up_to_date.clear()
            await self._run_indexer(roots)
        if roots == self._settings().documents:
            self._up_to_date.set()
        return pause if roots else None

    async def _wait_until_up_to_date(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._up_to_date.wait(), _INDEX_WAIT_SECONDS)
        return self._up_to_date.is_set()

    def _is_stale(self, roots: Sequence[DocumentRoot]) -> bool:
        home = self._settings().home
        try:
            with open_index(home) as index:
                retry_failures(index, max(self._started_at, time.time() - _RETRY_SECONDS))
                return bool(find_changes(index, roots, home))
        except NoIndex:
            return True

    async def _run_indexer(self, roots: Sequence[DocumentRoot]) -> None:
        job = [str(self._settings().home), [(str(root.path), root.pattern) for root in roots]]
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", f"{__package__}.indexer", stdin=pipe, stderr=pipe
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
        for line in errors.decode(errors="replace").splitlines():
            log.warning("%s", line)
