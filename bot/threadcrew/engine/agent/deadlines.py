"""Ends a run's work when its time is up or it has stalled, by the limits as they are at each moment."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from threadcrew.core.host import Host
from threadcrew.core.records import Kind
from threadcrew.core.text import duration

from ..crew import Crew
from ..policy import budget, permits
from ..scheduler import Seat
from . import stalls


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
        patience = permits.of_run(crew, run).limits.stalled_turn_seconds if run.kind is Kind.TURN else 0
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
