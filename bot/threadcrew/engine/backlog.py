"""What could not be stored when it happened, and what is said meanwhile without the outbox.

Nothing else is written until the backlog is, in its order. So a run that was stopped cannot start again, and a
command that is carried out late finds all as it was.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from threadcrew.core.clock import Alarm
from threadcrew.core.errors import DatabaseLocked, DiskTrouble
from threadcrew.core.people import Place
from threadcrew.core.posts import Envelope, Post, Purpose
from threadcrew.core.records import Run
from threadcrew.core.status import Status
from threadcrew.core.surface import Courier, TryAgain, Undeliverable
from threadcrew.store.store import Store

MOST_HELD = 1000
_TELLING_SECONDS = 60
_AT_A_TIME, _SLICE_SECONDS = 20, 0.01

log = logging.getLogger(__name__)


class _Behind(DatabaseLocked):
    cause = "The bot is catching up on its writes"


@dataclass(slots=True, eq=False)
class Held:
    write: Callable[[], object]
    halted: Sequence[str] = ()  # the runs whose work was stopped ahead of it
    note: bytes = b""  # how to do it after a restart
    stored: asyncio.Event = field(default_factory=asyncio.Event)


class Backlog:
    def __init__(self, store: Store, courier: Courier) -> None:
        self._store, self._courier, self._clock = store, courier, store.clock
        self._queue: deque[Held] = deque()
        self._alarm: Alarm | None = None
        self._telling: set[asyncio.Task[None]] = set()
        self._sequel: list[Held] = []
        self.halted: set[str] = set()
        self.storing_a_stop = False

    def __bool__(self) -> bool:
        return bool(self._queue)

    @property
    def full(self) -> bool:
        return len(self._queue) >= MOST_HELD

    def do(self, write: Callable[[], object]) -> None:
        """Now, or as soon as it can be stored."""
        try:
            write()
        except DiskTrouble as trouble:
            if not self.full:
                self.add(Held(write), trouble)

    def add(self, held: Held, trouble: DiskTrouble) -> Held:
        self._queue.append(held)
        self.halted.update(held.halted)
        if held.note:
            self.save_notes()
        if self._alarm is None:
            self._wait(trouble, trouble.retry_seconds)
        return held

    def follow_with(self, rest: list[Held]) -> None:
        """For the write that is being made: these go ahead of all that waits behind it."""
        self._sequel += rest

    def withdraw(self, held: Held) -> None:
        self._queue.remove(held)

    def save_notes(self) -> None:
        self._store.stop_notes.write([held.note for held in self._queue if held.note])

    async def stored_within(self, held: Held, seconds: float) -> bool:
        return await self._clock.wait(held.stored, seconds)

    def as_it_stands(self, run: Run) -> Run:
        return replace(run, status=Status.KILLED) if run.id in self.halted else run

    def tell(self, place: Place, post: Post, *, channel: str | None = None) -> None:
        """There is nowhere to keep it, so it waits out a rate limit but no fault."""
        self._telling.add(task := asyncio.create_task(self._send(place, post, channel), name="unstored post"))
        task.add_done_callback(self._telling.discard)

    def close(self) -> None:
        for task in self._telling:
            task.cancel()
        if self._alarm:
            self._alarm.cancel()

    async def _send(self, place: Place, post: Post, channel: str | None) -> None:
        try:
            for page in self._courier.paginate(post):
                envelope = Envelope(
                    purpose=Purpose.NOTICE, account=place.account, channel=channel or place.channel, post=page
                )
                await self._send_when_let(replace(envelope, created_at=self._clock.now()))
        except (TryAgain, Undeliverable) as error:
            log.warning("cannot post to %s without the outbox: %s", place.channel, error)

    async def _send_when_let(self, envelope: Envelope) -> None:
        until = self._clock.monotonic() + _TELLING_SECONDS
        while True:
            try:
                await self._courier.send(envelope, envelope.post)
                return
            except TryAgain as error:
                if error.after is None or self._clock.monotonic() + error.after > until:
                    raise
                await self._clock.sleep(error.after)

    def _wait(self, trouble: DiskTrouble, seconds: float) -> None:
        self._store.bar(trouble)
        self._alarm = self._clock.call_later(seconds, self._work_off)

    def _work_off(self) -> None:
        self._alarm = None
        self._store.bar(None)
        until = self._clock.monotonic() + _SLICE_SECONDS
        try:
            for _ in range(_AT_A_TIME):
                if self._queue and self._clock.monotonic() <= until:
                    self._store_first()
        except DiskTrouble as trouble:
            self._wait(trouble, trouble.retry_seconds)
        else:
            if self._queue:
                self._wait(_Behind(), 0)

    def _store_first(self) -> None:
        held = self._queue[0]
        with self._store.transaction():
            pass  # so that a write which counts its attempts is not begun in vain
        self.storing_a_stop = bool(held.halted)
        try:
            held.write()
        except Exception:
            log.exception("a write that had to wait broke")
        finally:
            self.storing_a_stop = False
        self._queue.popleft()
        self._queue.extendleft(reversed(self._sequel))
        self._sequel.clear()
        self.halted.difference_update(held.halted)
        if held.note:
            self.save_notes()
        held.stored.set()
