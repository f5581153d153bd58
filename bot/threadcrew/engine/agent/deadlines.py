"""Watches a run's time limit, the part of it that is kept for a write-up, and a turn's progress."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from threadcrew.config.sections.limits import Limits
from threadcrew.core.clock import Alarm
from threadcrew.core.formatting import format_duration
from threadcrew.core.i18n import _
from threadcrew.core.policy.kept_back import count_kept_seconds
from threadcrew.core.records import RunKind
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import budget, permissions
from threadcrew.engine.scheduler import ActiveRun

from . import write_up
from .run_context import ActiveContext

_AFTER_FIRST_WORD_SECONDS = 60
_CHECKS = 20  # within a stall's limit or the time that is kept back, so either is passed by a twentieth at most


class DeadlinePassed(Exception):
    """The run is out of time. The message says which limit it has met."""

    def __init__(self, message: str, *, was_waiting: bool) -> None:
        super().__init__(message)
        self.was_waiting = was_waiting  # for a command slot, or a provider that is down


class TimeNearlyUp(Exception):
    """Only the time for a write-up is left. The message names the limit."""


class Deadlines:
    """The deadlines of one run, by the limits as they are at each moment. One alarm serves them all."""

    def __init__(self, crew: Crew, ctx: ActiveContext, active: ActiveRun) -> None:
        self._crew, self._ctx, self._active = crew, ctx, active
        self._whole, self._work = asyncio.timeout(None), asyncio.timeout(None)
        self._is_working = True
        self._allowed = 0.0
        self._passed: DeadlinePassed | None = None
        self._alarm: Alarm | None = None
        self._progress: object = None
        self._progressed_at = 0.0

    @asynccontextmanager
    async def enforce(self) -> AsyncIterator[None]:
        """Cancel the block and raise `DeadlinePassed` when the run's time is up or it has stalled."""
        try:
            async with self._whole:
                with self._active.on_new_settings(self._check):
                    yield
        except TimeoutError:
            if not (self._passed and self._whole.expired()):
                raise
            raise self._passed from None
        finally:
            if self._alarm:
                self._alarm.cancel()

    @asynccontextmanager
    async def keep_time_back(self) -> AsyncIterator[None]:
        """Start the watch. Cancel the block and raise `TimeNearlyUp` when only the write-up's time is left.

        Use it once, as the first thing inside `enforce`.
        """
        try:
            async with self._work:
                self._check()
                yield
        except TimeoutError:
            if not self._work.expired():
                raise
            raise TimeNearlyUp(budget.format_timeout(self._allowed)) from None
        finally:
            self._is_working = False

    def _check(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        if (delay := min(self._check_time(), self._check_stall())) < math.inf:
            self._alarm = self._crew.clock.call_later(delay, self._check)

    def _check_time(self) -> float:
        """Act on the time limit, and return the seconds until it must be looked at again."""
        run = self._ctx.run
        allowed = self._allowed = budget.get_time_limit(self._crew, run) or 0
        if not allowed:
            return math.inf
        if (left := allowed - run.running_seconds(self._crew.clock.monotonic())) <= 0:
            return self._give_up(budget.format_timeout(allowed))
        if self._is_working and not self._work.expired():
            if left > (kept := count_kept_seconds(allowed)):
                left -= kept
            elif write_up.is_owed(self._ctx) and not self._is_answering():
                self._work.reschedule(0)
            else:
                left = min(left, kept / _CHECKS)
        return left if run.usage.running_since else max(left, 1)  # a clock that stands still must cause no spin

    def _is_answering(self) -> bool:
        step = self._crew.store.steps.of_run(self._ctx.run)
        return not step.reply.calls if step else bool(self._active.streamed)

    def _check_stall(self) -> float:
        """Act on a turn that gets no further, and return the seconds until the next look.

        A channel's turns go one at a time, so one that stalls holds up everybody there.
        """
        run, now = self._ctx.run, self._crew.clock.monotonic()
        limit = run.kind is RunKind.TURN and self._get_stall_limit(permissions.get_run_permit(self._crew, run).limits)
        progress = self._snapshot_progress() if limit else None
        if progress != self._progress or not run.usage.running_since:
            self._progress, self._progressed_at = progress, now
        if not limit:
            return math.inf
        if now - self._progressed_at < limit:
            return limit / _CHECKS
        return self._give_up(_("It timed out, having got no further for {duration}.", duration=format_duration(limit)))

    def _get_stall_limit(self, limits: Limits) -> float:
        """Return the seconds that a turn may go without progress.

        The operator's own figure holds. The default outlasts the wait for each model's first word in turn.
        """
        agent, own = self._ctx.agent, limits.stalled_turn_seconds
        if "stalled_turn_seconds" in limits.model_fields_set or agent.acp:
            return own
        providers = filter(None, (agent.providers.get(name.partition("/")[0]) for name in self._ctx.model.names))
        return max(own, sum(each.silence_seconds for each in providers) + _AFTER_FIRST_WORD_SECONDS)

    def _snapshot_progress(self) -> tuple[object, ...]:
        store, run = self._crew.store, self._ctx.run
        step = store.steps.of_run(run)
        calls = [call.result is None for call in store.calls.of_step(step)] if step else []
        # Reasoning and a call's arguments are output too, though they are not streamed as text.
        output = sum(so_far().output_tokens for so_far in self._crew.in_flight.costs.get(run.id, {}).values())
        return run.progress.steps, run.progress.activity, len(self._active.streamed), output, calls

    def _give_up(self, why: str) -> float:
        if not self._passed:
            self._passed = DeadlinePassed(why, was_waiting=self._active.run in self._crew.waits)
            self._whole.reschedule(0)
        return math.inf
