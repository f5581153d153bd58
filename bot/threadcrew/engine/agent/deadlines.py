"""Ends a run's work when its time is up or it has stalled, by the limits as they are at each moment."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from threadcrew.config.sections.limits import Limits
from threadcrew.core.host import Host
from threadcrew.core.records import Kind
from threadcrew.core.text import duration

from ..crew import Crew
from ..policy import budget, permits
from ..scheduler import Seat
from . import stalls

_AFTER_FIRST_WORD_SECONDS = 60


class Late(Exception):
    """The message says which time ran out."""


@asynccontextmanager
async def enforced(crew: Crew, host: Host, seat: Seat) -> AsyncIterator[None]:
    reason, limits = "", None

    def give_up(why: str) -> None:
        nonlocal reason
        if not reason:
            reason = why
            deadline.reschedule(0)

    def set_alarms() -> None:
        nonlocal limits
        run = host.run
        allowed = budget.time_allowed(crew, run)
        patience = _stall_limit(permits.of_run(crew, run).limits, host) if run.kind is Kind.TURN else 0
        if limits == (allowed, patience):
            return
        limits = allowed, patience
        alarms.close()
        if allowed:
            left = allowed - run.seconds(crew.clock.now())
            alarms.callback(crew.clock.call_later(left, lambda: give_up(budget.out_of_time(allowed))).cancel)
        stalled = f"It timed out, having got no further for {duration(patience)} (`stalledTurnSeconds`)."
        alarms.enter_context(stalls.watched(crew, seat, patience, lambda: give_up(stalled)))

    try:
        async with asyncio.timeout(None) as deadline:
            with ExitStack() as alarms, seat.on_new_settings(set_alarms):
                set_alarms()
                yield
    except TimeoutError:
        if not deadline.expired():
            raise
        raise Late(reason) from None


def _stall_limit(limits: Limits, host: Host) -> float:
    """The operator's own figure holds. The default outlasts the wait for the slowest model's first word."""
    if "stalled_turn_seconds" in limits.model_fields_set or host.agent.acp:
        return limits.stalled_turn_seconds
    providers = filter(None, (host.agent.providers.get(name.partition("/")[0]) for name in host.model.names))
    return max([limits.stalled_turn_seconds, *(each.silence_seconds + _AFTER_FIRST_WORD_SECONDS for each in providers)])
