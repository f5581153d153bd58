"""Queues each channel's new messages, and separately its edits.

A queue has a worker while any of its posts is pending.
"""

import asyncio
from collections.abc import Awaitable, Callable, Container, Iterable
from functools import partial
from typing import NamedTuple

from threadcrew.core.chat.posts import Envelope, PendingPost, Priority, Purpose
from threadcrew.core.pacer import Pacer
from threadcrew.engine.crew import Crew

from .retry import RetryState, try_delivery

_SLOW_SECONDS = 1  # a call that takes longer goes on beside the next member's
QUEUES_AT_ONCE = 50  # more would hold up the event loop, so they go one by one
_MAX_DELAY_SECONDS = 5  # no post is put off for longer, unless by a clock that has since been set back


class NextPost(NamedTuple):
    """A post that could be sent next.

    All members who wait only for cards and notices share one turn, and take turns in that, so a crowd's cards hold up
    no answer.
    """

    post: PendingPost
    shared: bool

    @property
    def turn_owner(self) -> str | None:
        return None if self.shared else self.post.member


class RoundRobin:
    """Chooses whose post goes next. Members take turns, and each member's messages keep their order."""

    def __init__(self) -> None:
        self._taken = 0
        self._last_taken: dict[str | None, int] = {}

    def choose_next(
        self, due: Iterable[PendingPost], *, stuck: Container[int], blocking: Container[int]
    ) -> NextPost | None:
        """Choose among the `due` posts, which are in order of precedence.

        One that is `stuck` is passed over; if it is `blocking`, so are its member's later ones.
        """
        firsts: dict[str, PendingPost] = {}
        held: set[str] = set()
        awaiting_answers: set[str] = set()
        behind_a_message = False
        for post in due:
            too_early = post.purpose is Purpose.ARCHIVE and behind_a_message
            if post.id in blocking:
                held.add(post.member)
            elif not (post.id in stuck or post.member in held or too_early):
                firsts.setdefault(post.member, post)
            if not post.is_background:
                awaiting_answers.add(post.member)
            behind_a_message = behind_a_message or post.priority is Priority.MESSAGE
        candidates = (NextPost(post, shared=member not in awaiting_answers) for member, post in firsts.items())
        return min(candidates, key=self._rank, default=None)

    def record_turn(self, next_post: NextPost) -> None:
        self._taken += 1
        self._last_taken[next_post.turn_owner] = self._last_taken[next_post.post.member] = self._taken

    def _rank(self, next_post: NextPost) -> tuple[int, bool, int]:
        return (
            self._last_taken.get(next_post.turn_owner, 0),
            next_post.shared,
            self._last_taken.get(next_post.post.member, 0),
        )


class _Address(NamedTuple):
    account: str
    channel: str
    edits: bool


class Delivery:
    """Starts and stops the workers of all channels."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._queues: dict[_Address, tuple[_ChannelQueue, asyncio.Task[None]]] = {}
        self._pacer = Pacer()
        self._closed = False

    def schedule(self, envelope: Envelope) -> None:
        """Have the envelope's queue look at it when it is due."""
        address = _Address(envelope.account, envelope.channel, envelope.priority is Priority.EDIT)
        if address in self._queues:
            self._queues[address][0].changed.set()
        elif envelope.due is not None:
            # By timer even when it is due now, so that the connections of killed runs close before their notice goes.
            now = self._crew.clock.now()
            self._crew.timers.set(address, now + _get_delay(envelope.due, now), partial(self._start_worker, address))

    async def close(self) -> None:
        self._closed = True
        workers = [worker for _, worker in self._queues.values()]
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)

    def _start_worker(self, address: _Address) -> None:
        if not self._closed and address not in self._queues:
            queue = _ChannelQueue(self._crew, address, self._wait_turn)
            self._queues[address] = (
                queue,
                asyncio.create_task(self._run_worker(address), name=f"posts to {address.channel}"),
            )

    async def _wait_turn(self) -> None:
        """Wait until a worker may look at its queue. It can send nothing while nothing can be recorded."""
        await self._crew.write_queue.wait_until_empty()
        if len(self._queues) > QUEUES_AT_ONCE:
            await self._pacer.wait_turn()

    async def _run_worker(self, address: _Address) -> None:
        queue = self._queues[address][0]
        try:
            while queue.changed.is_set():
                async with asyncio.TaskGroup() as workers:
                    await queue.drain(workers)
        finally:
            del self._queues[address]


class _ChannelQueue:
    def __init__(self, crew: Crew, address: _Address, wait_turn: Callable[[], Awaitable[None]]) -> None:
        self._crew, self._address, self._wait_turn = crew, address, wait_turn
        self.changed = asyncio.Event()
        self.changed.set()
        self._round_robin = RoundRobin()
        self._sending: set[int] = set()
        self._retries: dict[int, RetryState] = {}

    async def drain(self, workers: asyncio.TaskGroup) -> None:
        """Send posts until none is pending, or another worker has taken over."""
        clock = self._crew.clock
        while (pending := await self._load_pending()) or self._sending:
            now, tick = clock.now(), clock.monotonic()
            # A draft that has become the answer starts afresh.
            known = ((post, self._retries.get(post.id)) for post in pending)
            self._retries = {post.id: last for post, last in known if last and last.purpose is post.purpose}
            if (next_post := self._choose_next(pending, now, tick)) is None:
                rests = (retry.until - tick for retry in self._retries.values())
                waits = (*(_get_delay(post.due, now) for post in pending), *rests)
                await clock.wait(self.changed, min((wait for wait in waits if wait > 0), default=None))
            elif await self._send_or_hand_over(next_post, workers):
                return

    async def _load_pending(self) -> list[PendingPost]:
        await self._wait_turn()
        self.changed.clear()
        return self._crew.store.posts.channel_queue(
            self._address.account, self._address.channel, edits=self._address.edits
        )

    async def _send_or_hand_over(self, next_post: NextPost, workers: asyncio.TaskGroup) -> bool:
        """Send the post. If that is slow, a new worker goes on with the queue, and this returns True."""
        handed_over = False

        def relieve() -> None:
            nonlocal handed_over
            handed_over = True
            workers.create_task(self.drain(workers), name=f"posts to {self._address.channel}")

        alarm = self._crew.clock.call_later(_SLOW_SECONDS, relieve)
        try:
            await self._send(next_post)
        finally:
            alarm.cancel()
        await asyncio.sleep(0)  # a surface need not wait for anything
        return handed_over

    def _choose_next(self, pending: list[PendingPost], now: float, tick: float) -> NextPost | None:
        resting = {post: retry for post, retry in self._retries.items() if retry.until > tick}
        stuck = self._sending | resting.keys()
        blocking = {post.id for post in pending if post.id in stuck and post.priority is Priority.MESSAGE}
        blocking |= {post for post, retry in resting.items() if retry.rate_limited}  # the next would meet the same
        return self._round_robin.choose_next(
            (post for post in pending if not _get_delay(post.due, now)), stuck=stuck, blocking=blocking
        )

    async def _send(self, next_post: NextPost) -> None:
        self._sending.add(post := next_post.post.id)
        try:
            envelope = self._crew.store.posts.get(post)
            if envelope is None or envelope.due is None:
                return
            retry = await try_delivery(self._crew, envelope, self._retries.pop(post, None))
            if retry:
                self._retries[post] = retry
            if not (retry and retry.rate_limited):
                self._round_robin.record_turn(next_post)
        finally:
            self._sending.discard(post)
            self.changed.set()


def _get_delay(due: float, now: float) -> float:
    """Return the seconds for which a post has yet to wait."""
    return due - now if 0 < due - now <= _MAX_DELAY_SECONDS else 0
