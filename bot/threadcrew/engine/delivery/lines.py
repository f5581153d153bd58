"""A line for each channel's new messages, and one for its edits. Each has a worker while anything is owed there."""

import asyncio
from functools import partial
from typing import NamedTuple

from threadcrew.core.posts import Envelope, Owed, Priority

from ..crew import Crew
from .setbacks import Setback, attempt
from .turns import Turn, Turns

_SLOW_SECONDS = 1  # a call that takes longer goes on beside the next member's


class _Address(NamedTuple):
    account: str
    channel: str
    edits: bool


class Delivery:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._lines: dict[_Address, tuple[_Line, asyncio.Task[None]]] = {}
        self._closed = False

    def notice(self, envelope: Envelope) -> None:
        address = _Address(envelope.account, envelope.channel, envelope.priority is Priority.EDIT)
        if address in self._lines:
            self._lines[address][0].stirred.set()
        elif envelope.due is not None:
            # By timer even when it is due now, so that the connections of killed runs close before their notice goes.
            self._crew.timers.set(address, envelope.due, partial(self._start, address))

    async def close(self) -> None:
        self._closed = True
        workers = [worker for _, worker in self._lines.values()]
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)

    def _start(self, address: _Address) -> None:
        if not self._closed and address not in self._lines:
            line = _Line(self._crew, address)
            self._lines[address] = line, asyncio.create_task(self._work(address), name=f"posts to {address.channel}")

    async def _work(self, address: _Address) -> None:
        line = self._lines[address][0]
        try:
            while line.stirred.is_set():
                async with asyncio.TaskGroup() as workers:
                    await line.work(workers)
        finally:
            del self._lines[address]


class _Line:
    def __init__(self, crew: Crew, address: _Address) -> None:
        self._crew, self._address = crew, address
        self.stirred = asyncio.Event()
        self.stirred.set()
        self._turns = Turns()
        self._under_way: set[int] = set()
        self._setbacks: dict[int, Setback] = {}

    async def work(self, workers: asyncio.TaskGroup) -> None:
        clock = self._crew.clock
        while (owed := self._look()) or self._under_way:
            now, tick = clock.now(), clock.monotonic()
            # A draft that has become the answer starts afresh.
            known = ((post, self._setbacks.get(post.id)) for post in owed)
            self._setbacks = {post.id: last for post, last in known if last and last.purpose is post.purpose}
            if (turn := self._next_turn(owed, now, tick)) is None:
                rests = (setback.until - tick for setback in self._setbacks.values())
                waits = (*(post.due - now for post in owed), *rests)
                await clock.wait(self.stirred, min((wait for wait in waits if wait > 0), default=None))
            elif await self._is_relieved_during(turn, workers):
                return

    def _look(self) -> list[Owed]:
        self.stirred.clear()
        return self._crew.store.posts.line(self._address.account, self._address.channel, edits=self._address.edits)

    async def _is_relieved_during(self, turn: Turn, workers: asyncio.TaskGroup) -> bool:
        """Takes the turn. If that is slow, a new worker goes on with the line."""
        relieved = False

        def relieve() -> None:
            nonlocal relieved
            relieved = True
            workers.create_task(self.work(workers), name=f"posts to {self._address.channel}")

        alarm = self._crew.clock.call_later(_SLOW_SECONDS, relieve)
        try:
            await self._take(turn)
        finally:
            alarm.cancel()
        await asyncio.sleep(0)  # a surface need not wait for anything
        return relieved

    def _next_turn(self, owed: list[Owed], now: float, tick: float) -> Turn | None:
        resting = {post: setback for post, setback in self._setbacks.items() if setback.until > tick}
        stuck = self._under_way | resting.keys()
        blocking = {post.id for post in owed if post.id in stuck and post.priority is Priority.MESSAGE}
        blocking |= {post for post, setback in resting.items() if setback.paced}  # the next would meet the same
        return self._turns.next((post for post in owed if post.due <= now), stuck=stuck, blocking=blocking)

    async def _take(self, turn: Turn) -> None:
        self._under_way.add(post := turn.post.id)
        try:
            envelope = self._crew.store.posts.get(post)
            if envelope is None or envelope.due is None:
                return
            setback = await attempt(self._crew, envelope, self._setbacks.pop(post, None))
            if setback:
                self._setbacks[post] = setback
            if not (setback and setback.paced):
                self._turns.taken(turn)
        finally:
            self._under_way.discard(post)
            self.stirred.set()
