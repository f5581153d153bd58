"""Gives queued runs a slot and a task: one at a time in each session, and in the order that their lane decides."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from threadcrew.config.settings import Settings
from threadcrew.core.clock import Alarm
from threadcrew.core.policy.lane import Holder, Lane
from threadcrew.core.records import Run, RunKind
from threadcrew.core.status import Status
from threadcrew.store.store import Store

_TURNS_IN_ORDER = 2  # a member with more of them queued lets the others go first
_STUCK_SECONDS = 5  # with no slot coming free. A turn has no time limit, so it cannot be waited out

log = logging.getLogger(__name__)


@dataclass(slots=True)
class ActiveRun:
    """The in-memory state of the run that holds a session: first its place in a lane, then its task."""

    run: str
    holder: Holder
    lane: Lane
    has_slot: asyncio.Event = field(default_factory=asyncio.Event)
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

    def cancel_model_call(self) -> None:
        if self.model_call and not self.model_call.expired():
            self.model_call.reschedule(0)


class Scheduler:
    """Starts and cancels the tasks of runs. Changes take effect once the transaction that asks for them commits."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        work: Callable[[ActiveRun], Coroutine[None, None, None]],
        list_servers: Callable[[], Iterable[str]],
    ) -> None:
        self._settings, self._store, self._work = settings, store, work
        self._turns = Lane(settings.max_concurrent_turns, list_servers)
        self._children = Lane(settings.max_concurrent_runs, list_servers)
        self._external = Lane(settings.acp.max_concurrent_sessions, list_servers)
        self._active: dict[str, ActiveRun] = {}
        self._halted: dict[str, ActiveRun] = {}
        self._stuck_alarm: Alarm | None = None
        self._closed = False

    def apply_settings(self, settings: Settings) -> None:
        """Resize the lanes, and tell the active runs that the settings have changed."""
        self._settings = settings
        self._turns.capacity, self._children.capacity = settings.max_concurrent_turns, settings.max_concurrent_runs
        self._external.capacity = settings.acp.max_concurrent_sessions
        # A killed run can be erased before its task has ended.
        stored = [active for active in self._active.values() if self._store.runs.get(active.run)]
        for listener in [listener for active in stored for listener in active.settings_listeners]:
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

    def give_up_slot(self, run: Run) -> None:
        """Let others have the run's slot while its task waits."""
        if (active := self.find_active(run)) and active.has_slot.is_set():
            self._leave_lane(run.session, active)
            self._fill_slots(active.lane)

    def request_slot(self, run: Run) -> asyncio.Event | None:
        """Queue a run that gave up its slot for another. Return what to wait for, or None if it has one."""
        if (active := self.find_active(run)) is None:
            return None
        if not active.has_slot.is_set():
            active.lane.join(active.holder, run.session, first=True)
            self._fill_slots(active.lane)
        return None if active.has_slot.is_set() else active.has_slot

    def find_active(self, run: Run) -> ActiveRun | None:
        active = self._active.get(run.session)
        return active if active and active.run == run.id else None

    def position(self, run: Run) -> int | None:
        """Return the run's place in its lane: 0 with a slot, and None behind another run of its own session."""
        if (active := self.find_active(run)) is None:
            return None
        return 0 if active.task else active.lane.position(active.holder, run.session)

    @property
    def is_idle(self) -> bool:
        return not self._active

    async def wait_for_cancelled(self, timeout: float) -> None:
        """Wait for the tasks of killed runs to end."""
        if tasks := [active.task for active in self._active.values() if active.task and active.task.cancelling()]:
            await asyncio.wait(tasks, timeout=timeout)

    async def close(self, timeout: float) -> None:
        self._closed = True
        self._cancel_stuck_alarm()
        if tasks := [active.task for active in self._active.values() if active.task]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=timeout)

    def _start_next(self, session: str) -> None:
        active = self._active.get(session)
        if active and (active.task or not self._may_be_passed(self._store.runs.get(active.run))):
            return
        if self._closed or (run := self._choose_next_run(session)) is None:
            return
        lane, holder = self._get_lane(run), self._get_holder(run)
        if active:
            if self._may_be_passed(run):
                return
            self._leave_lane(session, active)
        self._active[session] = ActiveRun(run.id, holder, lane)
        lane.join(holder, session)
        self._fill_slots(lane)

    def _choose_next_run(self, session: str) -> Run | None:
        for run in self._sort_fairly(self._store.runs.live_in_session(session)):
            if run.kind is not RunKind.TURN or (self._is_external(run) and run.status is Status.WAITING):
                return run if run.status is Status.QUEUED else None
            # Other members' turns pass one that waits, whether for its children or for its asker's `@agent`.
            if run.status is Status.QUEUED and not self._store.runs.earlier_quick_run(run):
                return run
        return None

    def _sort_fairly(self, live: list[Run]) -> list[Run]:
        if len(live) < 2:
            return live
        asked = Counter(run.member for run in live if run.kind is RunKind.TURN and run.status is Status.QUEUED)

        def rank(run: Run) -> tuple[bool, bool]:
            has_many = not run.started_at and asked[run.member] > _TURNS_IN_ORDER
            return len(asked) > 1 and self._may_be_passed(run), has_many

        return sorted(live, key=rank)

    def _may_be_passed(self, run: Run | None) -> bool:
        """Whether this is a new turn that gets no slot, of a member who holds some. It must not hold up its channel."""
        if run is None or run.kind is not RunKind.TURN or run.started_at:
            return False
        return self._get_lane(run).is_kept_from(self._get_holder(run))

    def _get_lane(self, run: Run) -> Lane:
        return self._external if self._is_external(run) else self._turns if run.kind is RunKind.TURN else self._children

    def _get_holder(self, run: Run) -> Holder:
        return Holder(self._store.requests[run.request].member.party, run.guild)

    def _is_external(self, run: Run) -> bool:
        agent = self._settings.agents.get(run.agent)
        return bool(agent and agent.acp)

    def _fill_slots(self, lane: Lane) -> None:
        while not self._closed and (session := lane.take_next()):
            active = self._active[session]
            active.has_slot.set()
            if active.task is None:
                active.task = asyncio.create_task(self._work(active), name=f"run {active.run}")
                active.task.add_done_callback(partial(self._handle_task_end, session))
            if lane is self._turns:
                self._cancel_stuck_alarm()
        if lane is self._turns and lane and not (self._stuck_alarm or self._closed):
            self._stuck_alarm = self._store.clock.call_later(_STUCK_SECONDS, self._take_slot_back)

    def _cancel_stuck_alarm(self) -> None:
        if self._stuck_alarm:
            self._stuck_alarm.cancel()
            self._stuck_alarm = None

    def _take_slot_back(self) -> None:
        """Take a turn's slot from whoever holds most, for someone who holds none.

        The turn that loses least gives way. It asks for a slot again before its next model call, and then goes on.
        """
        self._stuck_alarm = None
        if (party := self._turns.find_who_gives_way()) is None:
            return
        held = {
            session: active
            for session, active in self._active.items()
            if active.lane is self._turns and active.holder.party == party and active.has_slot.is_set()
        }
        session = min(reversed(held), key=lambda key: (bool(held[key].model_call), len(held[key].streamed)))
        self._leave_lane(session, held[session])
        held[session].cancel_model_call()
        self._fill_slots(self._turns)

    def _leave_lane(self, session: str, active: ActiveRun) -> None:
        """Give back the run's slot, or its place in the queue for one."""
        if active.has_slot.is_set():
            active.has_slot.clear()
            active.lane.release(active.holder)
        else:
            active.lane.leave(active.holder, session)

    def _handle_task_end(self, session: str, task: asyncio.Task[None]) -> None:
        self._leave_lane(session, active := self._active.pop(session))
        if not task.cancelled() and (error := task.exception()):
            log.error("%s broke outside its own error handling", task.get_name(), exc_info=error)
        else:
            self._start_next(session)
        self._fill_slots(active.lane)

    def _stop(self, run: Run) -> None:
        self._halted.pop(run.id, None)
        active = self.find_active(run)
        if active and active.task is None:
            self._leave_lane(run.session, self._active.pop(run.session))
        elif active and active.task and active.task is not asyncio.current_task():
            active.task.cancel()
        self._start_next(run.session)

    def _interrupt(self, run: Run) -> None:
        if active := self.find_active(run):
            active.cancel_model_call()
