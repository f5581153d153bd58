"""A channel's turns go one at a time, so one that gets no further holds up everybody there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from ..crew import Crew
from ..scheduler import Seat

_LOOKS = 20  # within the limit, so it is passed by a twentieth at most


@contextmanager
def watched(crew: Crew, seat: Seat, limit: float, on_stall: Callable[[], object]) -> Iterator[None]:
    """A `limit` of 0 watches nothing."""
    if limit:
        _look(crew, seat, limit, on_stall)
    try:
        yield
    finally:
        crew.timers.cancel(("stall", seat.run))


def _look(
    crew: Crew, seat: Seat, limit: float, on_stall: Callable[[], object], last: object = None, since: float = 0
) -> None:
    if (progress := _progress(crew, seat)) != last:
        since = crew.clock.monotonic()
    if crew.clock.monotonic() - since >= limit:
        on_stall()
    else:
        again = partial(_look, crew, seat, limit, on_stall, progress, since)
        crew.timers.set(("stall", seat.run), crew.clock.now() + limit / _LOOKS, again)


def _progress(crew: Crew, seat: Seat) -> tuple[object, ...]:
    run, step = crew.store.runs.get(seat.run), crew.store.steps.get(seat.run)
    calls = [call.result is None for call in crew.store.calls.of(step)] if step else []
    return run and (run.steps, run.tool), len(seat.streamed), calls
