"""Queues the writes that failed until the database takes them, and posts notices meanwhile without the outbox.

Nothing else is written until the queue is empty. So a run that was stopped cannot start again, and a command that is
carried out late finds all as it was.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Envelope, Post, Purpose
from threadcrew.core.clock import Alarm
from threadcrew.core.errors import DatabaseLocked, WriteFailed
from threadcrew.core.records import Run
from threadcrew.core.status import Status
from threadcrew.core.surface import Courier, TryAgain, Undeliverable
from threadcrew.store.store import Store

MAX_PENDING_WRITES = 1000
_POST_TIMEOUT_SECONDS = 60
_BATCH_WRITES, _BATCH_SECONDS = 20, 0.01

log = logging.getLogger(__name__)


class _CatchingUp(DatabaseLocked):
    cause = "The bot is catching up on its writes"


@dataclass(slots=True, eq=False)
class PendingWrite:
    """A write that waits in the queue."""

    write: Callable[[], object]
    halted: Sequence[str] = ()  # the runs whose work was stopped ahead of it
    note: bytes = b""  # how to do it after a restart
    stored: asyncio.Event = field(default_factory=asyncio.Event)


class WriteQueue:
    """Retries failed writes in their order. It is true while any is waiting."""

    def __init__(self, store: Store, courier: Courier) -> None:
        self._store, self._courier, self._clock = store, courier, store.clock
        self._queue: deque[PendingWrite] = deque()
        self._alarm: Alarm | None = None
        self._posting: set[asyncio.Task[None]] = set()
        self._next_writes: list[PendingWrite] = []
        self.halted: set[str] = set()
        self.is_storing_stop = False

    def __bool__(self) -> bool:
        return bool(self._queue)

    @property
    def is_full(self) -> bool:
        return len(self._queue) >= MAX_PENDING_WRITES

    def write_or_queue(self, write: Callable[[], object]) -> None:
        """Make the write now, or queue it if it fails. It is dropped if the queue is full."""
        try:
            write()
        except WriteFailed as write_error:
            if not self.is_full:
                self.add(PendingWrite(write), write_error)

    def add(self, pending: PendingWrite, write_error: WriteFailed) -> PendingWrite:
        """Queue a write that has failed, and bar all others until the queue is empty."""
        self._queue.append(pending)
        self.halted.update(pending.halted)
        if pending.note:
            self.save_notes()
        if self._alarm is None:
            self._retry_later(write_error, write_error.retry_seconds)
        return pending

    def add_next(self, rest: list[PendingWrite]) -> None:
        """Queue these directly behind the write that is being made."""
        self._next_writes += rest

    def remove(self, pending: PendingWrite) -> None:
        self._queue.remove(pending)

    def save_notes(self) -> None:
        """Save the notes of the waiting stops outside the database, so that they outlast a restart."""
        self._store.stop_journal.write([pending.note for pending in self._queue if pending.note])

    async def wait_until_stored(self, pending: PendingWrite, seconds: float) -> bool:
        """Wait for the write, and return whether it was made in time."""
        return await self._clock.wait(pending.stored, seconds)

    def apply_pending_kill(self, run: Run) -> Run:
        """Return the run as killed if its kill waits in the queue."""
        return replace(run, status=Status.KILLED) if run.id in self.halted else run

    def post_directly(self, place: Place, post: Post, *, channel: str | None = None) -> None:
        """Send a post without the outbox. It is not stored, so it waits out a rate limit but no other failure."""
        self._posting.add(task := asyncio.create_task(self._send(place, post, channel), name="unstored post"))
        task.add_done_callback(self._posting.discard)

    def close(self) -> None:
        for task in self._posting:
            task.cancel()
        if self._alarm:
            self._alarm.cancel()

    async def _send(self, place: Place, post: Post, channel: str | None) -> None:
        try:
            for page in self._courier.paginate(post):
                envelope = Envelope(
                    purpose=Purpose.NOTICE, account=place.account, channel=channel or place.channel, post=page
                )
                await self._send_past_rate_limit(replace(envelope, created_at=self._clock.now()))
        except (TryAgain, Undeliverable) as error:
            log.warning("cannot post to %s without the outbox: %s", place.channel, error)

    async def _send_past_rate_limit(self, envelope: Envelope) -> None:
        until = self._clock.monotonic() + _POST_TIMEOUT_SECONDS
        while True:
            try:
                await self._courier.send(envelope, envelope.post)
                return
            except TryAgain as error:
                if error.after is None or self._clock.monotonic() + error.after > until:
                    raise
                await self._clock.sleep(error.after)

    def _retry_later(self, write_error: WriteFailed, seconds: float) -> None:
        self._store.refuse_writes(write_error)
        self._alarm = self._clock.call_later(seconds, self._write_batch)

    def _write_batch(self) -> None:
        self._alarm = None
        self._store.refuse_writes(None)
        until = self._clock.monotonic() + _BATCH_SECONDS
        try:
            for _ in range(_BATCH_WRITES):
                if self._queue and self._clock.monotonic() <= until:
                    self._write_first()
        except WriteFailed as write_error:
            self._retry_later(write_error, write_error.retry_seconds)
        else:
            if self._queue:
                self._retry_later(_CatchingUp(), 0)

    def _write_first(self) -> None:
        pending = self._queue[0]
        with self._store.transaction():
            pass  # so that a write which counts its attempts is not begun in vain
        self.is_storing_stop = bool(pending.halted)
        try:
            pending.write()
        except Exception:
            log.exception("a write that had to wait broke")
        finally:
            self.is_storing_stop = False
        self._queue.popleft()
        self._queue.extendleft(reversed(self._next_writes))
        self._next_writes.clear()
        self.halted.difference_update(pending.halted)
        if pending.note:
            self.save_notes()
        pending.stored.set()
