"""Gives queued runs a slot and a task: one at a time in each session, and fairly among members."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from threadcrew.config.settings import Settings
from threadcrew.core.lanes import Lane
from threadcrew.core.records import Kind, Run
from threadcrew.core.status import Status
from threadcrew.store.store import Store

_TURNS_IN_ORDER = 2  # a member with more of them queued lets the others go first

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Seat:
    """A run's claim on its session: first a place in a lane, then a task."""

    run: str
    member: str
    lane: Lane
    task: asyncio.Task[None] | None = None
    model_call: asyncio.Timeout | None = None
    streamed: list[str] = field(default_factory=list)
    followers: list[Callable[[], None]] = field(default_factory=list)

    @contextmanager
    def on_new_settings(self, follow: Callable[[], None]) -> Iterator[None]:
        self.followers.append(follow)
        try:
            yield
        finally:
            self.followers.remove(follow)


class Scheduler:
    """Changes take effect once the transaction that asks for them commits."""

    def __init__(self, settings: Settings, store: Store, work: Callable[[Seat], Coroutine[None, None, None]]) -> None:
        self._settings, self._store, self._work = settings, store, work
        self._turns = Lane(settings.max_concurrent_turns)
        self._children = Lane(settings.max_concurrent_runs)
        self._external = Lane(settings.acp.max_concurrent_sessions)
        self._seats: dict[str, Seat] = {}
        self._halted: dict[str, Seat] = {}
        self._closed = False

    def follow(self, settings: Settings) -> None:
        self._settings = settings
        self._turns.capacity, self._children.capacity = settings.max_concurrent_turns, settings.max_concurrent_runs
        self._external.capacity = settings.acp.max_concurrent_sessions
        for follow in [follow for seat in self._seats.values() for follow in seat.followers]:
            follow()
        for lane in (self._turns, self._children, self._external):
            self._fill(lane)

    def advance(self, session: str) -> None:
        self._store.after_commit(partial(self._advance, session))

    def stop(self, run: Run) -> None:
        self._store.after_commit(partial(self._stop, run))

    def halt(self, run: Run) -> None:
        """Ends its task though nothing could be stored. Its end must be the next thing that is."""
        if (seat := self.seat_of(run)) and seat.task:
            self._halted[run.id] = seat
            seat.task.cancel()

    def streamed(self, run: Run) -> str:
        """What its model has said in the call that is under way, or that `halt` cut."""
        seat = self._halted.get(run.id) or self.seat_of(run)
        return "".join(seat.streamed) if seat else ""

    def interrupt(self, run: Run) -> None:
        self._store.after_commit(partial(self._interrupt, run))

    def seat_of(self, run: Run) -> Seat | None:
        seat = self._seats.get(run.session)
        return seat if seat and seat.run == run.id else None

    def position(self, run: Run) -> int | None:
        """0 with a slot; None behind another run of its own session."""
        if (seat := self.seat_of(run)) is None:
            return None
        return 0 if seat.task else seat.lane.position(seat.member, run.session)

    @property
    def idle(self) -> bool:
        return not self._seats

    async def stopped(self, patience: float) -> None:
        """Wait for the tasks of killed runs to end."""
        if tasks := [seat.task for seat in self._seats.values() if seat.task and seat.task.cancelling()]:
            await asyncio.wait(tasks, timeout=patience)

    async def close(self, patience: float) -> None:
        self._closed = True
        if tasks := [seat.task for seat in self._seats.values() if seat.task]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=patience)

    def _advance(self, session: str) -> None:
        if self._closed or session in self._seats or (run := self._next_in(session)) is None:
            return
        lane = self._external if self._is_external(run) else self._turns if run.kind is Kind.TURN else self._children
        self._seats[session] = Seat(run.id, run.member, lane)
        lane.join(run.member, session)
        self._fill(lane)

    def _next_in(self, session: str) -> Run | None:
        live = self._store.runs.live_in_session(session)
        asked = Counter(run.member for run in live if run.kind is Kind.TURN and run.status is Status.QUEUED)
        for run in sorted(live, key=lambda run: not run.started_at and asked[run.member] > _TURNS_IN_ORDER):
            if run.kind is not Kind.TURN or (self._is_external(run) and run.status is Status.WAITING):
                return run if run.status is Status.QUEUED else None
            # Other members' turns pass one that waits, whether for its children or for its asker's `@agent`.
            if run.status is Status.QUEUED and not self._store.runs.earlier_quick_run(run):
                return run
        return None

    def _is_external(self, run: Run) -> bool:
        agent = self._settings.agents.get(run.agent)
        return bool(agent and agent.acp)

    def _fill(self, lane: Lane) -> None:
        while not self._closed and (session := lane.take()):
            seat = self._seats[session]
            seat.task = asyncio.create_task(self._work(seat), name=f"run {seat.run}")
            seat.task.add_done_callback(partial(self._vacate, session))

    def _vacate(self, session: str, task: asyncio.Task[None]) -> None:
        lane = self._seats.pop(session).lane
        lane.release()
        if not task.cancelled() and (error := task.exception()):
            log.error("%s broke outside its own error handling", task.get_name(), exc_info=error)
        else:
            self._advance(session)
        self._fill(lane)

    def _stop(self, run: Run) -> None:
        self._halted.pop(run.id, None)
        seat = self.seat_of(run)
        if seat and seat.task is None:
            self._seats.pop(run.session).lane.leave(seat.member, run.session)
        elif seat and seat.task and seat.task is not asyncio.current_task():
            seat.task.cancel()
        self._advance(run.session)

    def _interrupt(self, run: Run) -> None:
        if (seat := self.seat_of(run)) and seat.model_call and not seat.model_call.expired():
            seat.model_call.reschedule(0)
