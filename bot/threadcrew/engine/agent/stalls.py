"""A channel's turns go one at a time, so one that gets no further holds up everybody there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..crew import Crew
from ..scheduler import Seat

_LOOKS = 20  # within the limit, so it is passed by a twentieth at most


@contextmanager
def watched(crew: Crew, seat: Seat, limit: float, on_stall: Callable[[], object]) -> Iterator[None]:
    """A `limit` of 0 watches nothing."""
    name, last, since = ("stall", seat.run), None, 0.0

    def look() -> None:
        nonlocal last, since
        if (progress := _progress(crew, seat)) != last:
            last, since = progress, crew.clock.monotonic()
        if crew.clock.monotonic() - since >= limit:
            on_stall()
        else:
            crew.timers.set(name, crew.clock.now() + limit / _LOOKS, look)

    if limit:
        look()
    try:
        yield
    finally:
        crew.timers.cancel(name)


def _progress(crew: Crew, seat: Seat) -> tuple[object, ...]:
    run, step = crew.store.runs.get(seat.run), crew.store.steps.get(seat.run)
    calls = [call.result is None for call in crew.store.calls.of(step)] if step else []
    return run and (run.steps, run.tool), len(seat.streamed), calls
