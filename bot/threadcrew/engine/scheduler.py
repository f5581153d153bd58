"""Gives queued runs a slot and a task: one at a time in each session, and fairly among members."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from threadcrew.config.settings import Settings
from threadcrew.core.records import Run, RunKind
from threadcrew.core.status import Status
from threadcrew.store.store import Store

_TURNS_IN_ORDER = 2  # a member with more of them queued lets the others go first

log = logging.getLogger(__name__)


class Lane:
    """A number of slots, and a queue for them in which members take turns."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # if it is lowered, those who have a slot keep it
        self._taken = 0
        self._queues: dict[str, dict[str, None]] = {}  # dicts keep order and remove in constant time
        self._last_served = ""

    def __bool__(self) -> bool:
        """Whether anything is queued."""
        return bool(self._queues)

    def join(self, member: str, entry: str) -> None:
        self._queues.setdefault(member, {})[entry] = None

    def leave(self, member: str, entry: str) -> None:
        queue = self._queues[member]
        del queue[entry]
        if not queue:
            del self._queues[member]

    def take_next(self) -> str | None:
        """Give a slot to the next entry and return it, if one is free. `release` gives the slot back."""
        if self._taken >= self.capacity or not self._queues:
            return None
        self._rotate()
        member, queue = next(iter(self._queues.items()))
        entry = next(iter(queue))
        self.leave(member, entry)
        self._taken, self._last_served = self._taken + 1, member
        return entry

    def release(self) -> None:
        self._taken -= 1

    def position(self, member: str, entry: str) -> int:
        """Return the entry's place in the queue, counted from 1, if nobody else joins."""
        rounds = list(self._queues[member]).index(entry)
        members = sorted(self._queues, key=lambda other: other == self._last_served)
        place = members.index(member)
        return 1 + sum(min(len(self._queues[other]), rounds + (index < place)) for index, other in enumerate(members))

    def _rotate(self) -> None:
        # Done only now, so that whoever has arrived since goes ahead of the member served last.
        if self._last_served in self._queues:
            self._queues[self._last_served] = self._queues.pop(self._last_served)


@dataclass(slots=True)
class ActiveRun:
    """The in-memory state of the run that holds a session: first its place in a lane, then its task."""

    run: str
    member: str
    lane: Lane
    task: asyncio.Task[None] | None = None
    model_call: asyncio.Timeout | None = None
    streamed: list[str] = field(default_factory=list)
    settings_listeners: list[Callable[[], None]] = field(default_factory=list)

    @contextmanager
    def on_new_settings(self, listener: Callable[[], None]) -> Iterator[None]:
        """Call `listener` whenever the settings change during the block."""
        self.settings_listeners.append(listener)
        try:
            yield
        finally:
            self.settings_listeners.remove(listener)


class Scheduler:
    """Starts and cancels the tasks of runs. Changes take effect once the transaction that asks for them commits."""

    def __init__(
        self, settings: Settings, store: Store, work: Callable[[ActiveRun], Coroutine[None, None, None]]
    ) -> None:
        self._settings, self._store, self._work = settings, store, work
        self._turns = Lane(settings.max_concurrent_turns)
        self._children = Lane(settings.max_concurrent_runs)
        self._external = Lane(settings.acp.max_concurrent_sessions)
        self._active: dict[str, ActiveRun] = {}
        self._halted: dict[str, ActiveRun] = {}
        self._closed = False

    def apply_settings(self, settings: Settings) -> None:
        """Resize the lanes, and tell the active runs that the settings have changed."""
        self._settings = settings
        self._turns.capacity, self._children.capacity = settings.max_concurrent_turns, settings.max_concurrent_runs
        self._external.capacity = settings.acp.max_concurrent_sessions
        for listener in [listener for active in self._active.values() for listener in active.settings_listeners]:
            listener()
        for lane in (self._turns, self._children, self._external):
            self._fill_slots(lane)

    def start_next(self, session: str) -> None:
        """Queue the session's next run for a slot, unless one is active there."""
        self._store.after_commit(partial(self._start_next, session))

    def stop(self, run: Run) -> None:
        """Cancel the run's task or take it out of its lane, and move on to the session's next run."""
        self._store.after_commit(partial(self._stop, run))

    def halt(self, run: Run) -> None:
        """Cancel the run's task at once, though nothing could be stored. Its end must be the next thing that is."""
        if (active := self.find_active(run)) and active.task:
            self._halted[run.id] = active
            active.task.cancel()

    def streamed_text(self, run: Run) -> str:
        """Return what the run's model has said in the call that is under way, or that `halt` cut."""
        active = self._halted.get(run.id) or self.find_active(run)
        return "".join(active.streamed) if active else ""

    def interrupt(self, run: Run) -> None:
        """Cancel the run's model call, so that it reads its inbox and calls again."""
        self._store.after_commit(partial(self._interrupt, run))

    def find_active(self, run: Run) -> ActiveRun | None:
        active = self._active.get(run.session)
        return active if active and active.run == run.id else None

    def position(self, run: Run) -> int | None:
        """Return the run's place in its lane: 0 with a slot, and None behind another run of its own session."""
        if (active := self.find_active(run)) is None:
            return None
        return 0 if active.task else active.lane.position(active.member, run.session)

    @property
    def is_idle(self) -> bool:
        return not self._active

    async def wait_for_cancelled(self, timeout: float) -> None:
        """Wait for the tasks of killed runs to end."""
        if tasks := [active.task for active in self._active.values() if active.task and active.task.cancelling()]:
            await asyncio.wait(tasks, timeout=timeout)

    async def close(self, timeout: float) -> None:
        self._closed = True
        if tasks := [active.task for active in self._active.values() if active.task]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=timeout)

    def _start_next(self, session: str) -> None:
        if self._closed or session in self._active or (run := self._choose_next_run(session)) is None:
            return
        lane = self._external if self._is_external(run) else self._turns if run.kind is RunKind.TURN else self._children
        self._active[session] = ActiveRun(run.id, run.member, lane)
        lane.join(run.member, session)
        self._fill_slots(lane)

    def _choose_next_run(self, session: str) -> Run | None:
        live = self._store.runs.live_in_session(session)
        asked = Counter(run.member for run in live if run.kind is RunKind.TURN and run.status is Status.QUEUED)
        for run in sorted(live, key=lambda run: not run.started_at and asked[run.member] > _TURNS_IN_ORDER):
            if run.kind is not RunKind.TURN or (self._is_external(run) and run.status is Status.WAITING):
                return run if run.status is Status.QUEUED else None
            # Other members' turns pass one that waits, whether for its children or for its asker's `@agent`.
            if run.status is Status.QUEUED and not self._store.runs.earlier_quick_run(run):
                return run
        return None

    def _is_external(self, run: Run) -> bool:
        agent = self._settings.agents.get(run.agent)
        return bool(agent and agent.acp)

    def _fill_slots(self, lane: Lane) -> None:
        while not self._closed and (session := lane.take_next()):
            active = self._active[session]
            active.task = asyncio.create_task(self._work(active), name=f"run {active.run}")
            active.task.add_done_callback(partial(self._release_slot, session))

    def _release_slot(self, session: str, task: asyncio.Task[None]) -> None:
        lane = self._active.pop(session).lane
        lane.release()
        if not task.cancelled() and (error := task.exception()):
            log.error("%s broke outside its own error handling", task.get_name(), exc_info=error)
        else:
            self._start_next(session)
        self._fill_slots(lane)

    def _stop(self, run: Run) -> None:
        self._halted.pop(run.id, None)
        active = self.find_active(run)
        if active and active.task is None:
            self._active.pop(run.session).lane.leave(active.member, run.session)
        elif active and active.task and active.task is not asyncio.current_task():
            active.task.cancel()
        self._start_next(run.session)

    def _interrupt(self, run: Run) -> None:
        if (active := self.find_active(run)) and active.model_call and not active.model_call.expired():
            active.model_call.reschedule(0)
