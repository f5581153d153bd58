"""Runs background work: tasks that repeat, and long database work in batches so short that a kill can come between
them.
"""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Iterator

from threadcrew.core.errors import WriteFailed

from .crew import Crew

WorkSteps = Iterator[None]  # yields after each small piece of work, and finds the data whole when it goes on

_BATCH_SECONDS = 0.01
_PAUSE_ROUNDS, _PAUSE_SECONDS = 6, 0.003
_BATCH_STEPS = 100
_BATCHES_PER_CHECKPOINT = 8

PeriodicWork = Callable[
    [Crew], Awaitable[float | None]
]  # returns the seconds until it is due again; None: until it is woken

log = logging.getLogger(__name__)


def run_batch(crew: Crew, steps: WorkSteps) -> bool:
    """Run one transaction's worth of steps, and return whether they are finished."""
    until = crew.clock.monotonic() + _BATCH_SECONDS
    with crew.store.transaction():
        for count, _ in enumerate(steps, 1):
            if count == _BATCH_STEPS or crew.clock.monotonic() > until:
                return False
    return True


async def run_in_batches(crew: Crew, steps: WorkSteps) -> None:
    """Run all the steps, pausing between transactions for other work."""
    for number in itertools.count(1):
        if run_batch(crew, steps):
            return
        if number % _BATCHES_PER_CHECKPOINT == 0:
            await crew.store.checkpoint("PASSIVE")  # or a long log would be copied by some commit, on the event loop
        for _ in range(_PAUSE_ROUNDS):  # live work takes many rounds of the loop, and gets them in a row
            await asyncio.sleep(0)
        await crew.clock.sleep(_PAUSE_SECONDS)


async def run_periodically(
    crew: Crew, work: PeriodicWork, wake: asyncio.Event, *, failure: str, retry_seconds: float
) -> None:
    """Run `work` for as long as the bot runs: whenever it is due again, or `wake` is set.

    If a round raises, `failure` is logged, and the next follows in `retry_seconds`.
    """
    while True:
        wake.clear()
        try:
            pause = await work(crew)
        except WriteFailed as write_error:
            pause = write_error.retry_seconds
        except Exception:
            log.exception("%s; the next round tries again", failure)
            pause = retry_seconds
        await crew.clock.wait(wake, pause)
