"""Long work on the database, in transactions so short that a kill can always come between them."""

import asyncio
import itertools
from collections.abc import Iterator

from .crew import Crew

Steps = Iterator[None]  # yields after each small piece of work, and finds the data whole when it goes on

_SLICE_SECONDS = 0.01
_PAUSE_ROUNDS, _PAUSE_SECONDS = 6, 0.003
_SLICE_STEPS = 100
_SLICES_PER_CHECKPOINT = 8


def one_slice(crew: Crew, steps: Steps) -> bool:
    """True if that was all of it."""
    until = crew.clock.monotonic() + _SLICE_SECONDS
    with crew.store.transaction():
        for count, _ in enumerate(steps, 1):
            if count == _SLICE_STEPS or crew.clock.monotonic() > until:
                return False
    return True


async def in_slices(crew: Crew, steps: Steps) -> None:
    for number in itertools.count(1):
        if one_slice(crew, steps):
            return
        if number % _SLICES_PER_CHECKPOINT == 0:
            await crew.store.checkpoint("PASSIVE")  # or a long log would be copied by some commit, on the event loop
        for _ in range(_PAUSE_ROUNDS):  # live work takes many rounds of the loop, and gets them in a row
            await asyncio.sleep(0)
        await crew.clock.sleep(_PAUSE_SECONDS)
