"""Makes a write, or queues it until the database takes it, and posts notices meanwhile without the outbox.

Nothing else is written until the queue is empty. So a run that was stopped cannot start again, and a command that is
carried out late finds all as it was.
"""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Envelope, Post, Purpose
from threadcrew.core.clock import Alarm
from threadcrew.core.errors import WriteFailed, WritesPending
from threadcrew.core.records import Run
from threadcrew.core.sources import BOT
from threadcrew.core.status import Status
from threadcrew.core.surface import Courier, TryAgain, Undeliverable
from threadcrew.store.store import Store

MAX_PENDING_WRITES = 1000
_POST_TIMEOUT_SECONDS = 60
_BATCH_WRITES, _BATCH_SECONDS = 20, 0.01

# What becomes of a write that fails:
# "wait"    it waits until it is stored, whatever the cause;
# "refuse"  it waits out a cause that passes by itself, such as a lock, and is otherwise given up: tell whoever asked;
# "drop"    it is given up, as nothing is lost without it.
IfFailed = Literal["wait", "refuse", "drop"]

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class PendingWrite:
    """A write that was handed to the queue, and what has become of it."""

    write: Callable[[], object]  # opens its own transaction, and may be called more than once
    halted: Sequence[str] = ()  # the runs whose work was stopped ahead of it
    note: bytes = b""  # how to do it after a restart
    state: Literal["waiting", "stored", "given up"] = "waiting"
    error: WriteFailed = field(default_factory=WritesPending)  # why it was not stored at once
    stored: asyncio.Event = field(default_factory=asyncio.Event)


class WriteQueue:
    """Retries failed writes in their order. It is true while any is waiting."""

    def __init__(self, store: Store, courier: Courier) -> None:
        self._store, self._courier, self._clock = store, courier, store.clock
        self._queue: deque[PendingWrite] = deque()
        self._halted: Counter[str] = Counter()
        self._alarm: Alarm | None = None
        self._emptied = asyncio.Event()
        self._posting: set[asyncio.Task[None]] = set()

    def __bool__(self) -> bool:
        return bool(self._queue)

    def submit(
        self,
        write: Callable[[], object],
        if_failed: IfFailed,
        *,
        halted: Sequence[str] = (),
        make_note: Callable[[], bytes] | None = None,
        delay: float = 0,
    ) -> PendingWrite:
        """Make the write, at once unless there is a `delay`. If it fails, do as `if_failed` says.

        A full queue takes only stops, which have `halted` runs or a note. That is made only if the write waits.
        """
        pending = PendingWrite(write, halted)
        if not delay or self._queue:
            if (error := _attempt(write, again=if_failed != "drop")) is None:
                pending.state = "stored"
                return pending
            pending.error, delay = error, error.retry_seconds
        waits = if_failed == "wait" or (if_failed == "refuse" and pending.error.is_brief)
        if waits and (halted or make_note or len(self._queue) < MAX_PENDING_WRITES):
            pending.write = partial(copy_context().run, write)  # so that it keeps its locale
            pending.note = make_note() if make_note else b""
            self._queue.append(pending)
            self._track(pending, delay)
        else:
            pending.state = "given up"
        return pending

    def put_first(self, writes: Sequence[PendingWrite]) -> None:
        """Queue the rest of a write that has just been stored, ahead of all others."""
        self._queue.extendleft(reversed(writes))
        for pending in writes:
            self._track(pending, 0)

    async def wait_for(self, pending: PendingWrite, seconds: float) -> bool:
        """Wait for a write whose obstacle passes by itself, and return whether it is stored."""
        if pending.state == "waiting" and pending.error.is_brief:
            await self._clock.wait(pending.stored, seconds)
        return pending.state == "stored"

    async def wait_until_empty(self) -> None:
        """Wait until no write is queued, and so others can be made again."""
        if self._alarm:
            await self._emptied.wait()

    def give_up(self, pending: PendingWrite) -> None:
        """Take a write out of the queue, if it still waits there."""
        if pending.state == "waiting":
            self._queue.remove(pending)
            pending.state = "given up"

    def save_notes(self) -> None:
        """Save the notes of the waiting stops outside the database, so that they outlast a restart."""
        self._store.stop_journal.write([pending.note for pending in self._queue if pending.note])

    def is_halted(self, run: Run) -> bool:
        """Whether the run's work has been stopped, and its end waits in the queue."""
        return self._halted[run.id] > 0

    def apply_pending_kill(self, run: Run) -> Run:
        """Return the run as killed if its kill waits in the queue."""
        return replace(run, status=Status.KILLED) if self.is_halted(run) else run

    def post_directly(
        self,
        place: Place,
        post: Post,
        *,
        channel: str | None = None,
        then: Callable[[bool], object] = lambda arrived: None,
    ) -> None:
        """Send a post without the outbox. It is not stored, so it waits out a rate limit but no other failure."""
        self._posting.add(task := asyncio.create_task(self._send(place, post, channel, then), name="unstored post"))
        task.add_done_callback(self._posting.discard)

    def close(self) -> None:
        for task in self._posting:
            task.cancel()
        if self._alarm:
            self._alarm.cancel()

    async def _send(self, place: Place, post: Post, channel: str | None, then: Callable[[bool], object]) -> None:
        try:
            for page in self._courier.paginate(post):
                envelope = Envelope(
                    purpose=Purpose.NOTICE,
                    account=place.account,
                    channel=channel or place.channel,
                    post=page,
                    sources=BOT,
                )
                await self._send_past_rate_limit(replace(envelope, created_at=self._clock.now()))
        except (TryAgain, Undeliverable) as error:
            log.warning("cannot post to %s without the outbox: %s", place.channel, error)
            then(False)
        else:
            then(True)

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

    def _track(self, pending: PendingWrite, delay: float) -> None:
        self._halted.update(pending.halted)
        if pending.note:
            self.save_notes()
        if self._alarm is None:
            self._emptied.clear()
            self._retry_later(pending.error, delay)

    def _retry_later(self, error: WriteFailed, seconds: float) -> None:
        self._store.refuse_writes(error)
        self._alarm = self._clock.call_later(seconds, self._write_batch)

    def _write_batch(self) -> None:
        self._store.refuse_writes(None)
        until = self._clock.monotonic() + _BATCH_SECONDS
        try:
            for _ in range(_BATCH_WRITES):
                if self._queue and self._clock.monotonic() <= until:
                    self._write_first()
        except WriteFailed as error:
            self._retry_later(error, error.retry_seconds)
            return
        if self._queue:
            self._retry_later(WritesPending(), 0)
        else:
            self._alarm = None
            self._halted.clear()
            self._emptied.set()

    def _write_first(self) -> None:
        with self._store.transaction():
            pass  # so that a write which counts its attempts is not begun in vain
        pending = self._queue[0]
        try:
            pending.write()
        except Exception:
            log.exception("a write that had to wait broke")
        self._queue.remove(pending)
        self._halted.subtract(pending.halted)
        if pending.note:
            self.save_notes()
        pending.state = "stored"
        pending.stored.set()


def _attempt(write: Callable[[], object], *, again: bool) -> WriteFailed | None:
    """Make the write, or return why it failed. A failure of the disk frees its reserve, so `again` may succeed."""
    try:
        write()
    except WriteFailed as error:
        return _attempt(write, again=False) if again and not error.is_brief else error
    return None
