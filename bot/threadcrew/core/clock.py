"""The engine's one source of time, and named timers.

A test replaces `wall`, `monotonic` and `call_later`, and all the rest follows.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Protocol

from .errors import WriteFailed

_SAME_MOMENT_SECONDS = 0.001


class Alarm(Protocol):
    """A scheduled callback that can be cancelled."""

    def cancel(self) -> None: ...


class Clock:
    """Tells the time and waits, unaffected by changes to the machine's clock."""

    def __init__(self) -> None:
        self._offset = self.wall() - self.monotonic()

    def now(self) -> float:
        """Return Unix seconds, counted on the monotonic clock. Only `step` makes them jump."""
        return self.monotonic() + self._offset

    def monotonic(self) -> float:
        """Return seconds that never jump, for a duration whose start is held in memory."""
        return time.monotonic()

    def wall(self) -> float:
        """Return the machine's time, which anyone may set."""
        return time.time()

    def drift(self) -> float:
        """Return how far the machine's time is ahead of `now`."""
        return self.wall() - self.now()

    def step(self, seconds: float) -> None:
        """Move `now` by this many seconds."""
        self._offset += seconds

    def call_later(self, seconds: float, action: Callable[[], object]) -> Alarm:
        return asyncio.get_running_loop().call_later(seconds, action)

    @asynccontextmanager
    async def timeout(self, seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
        """Act as `asyncio.timeout`, on this clock."""
        async with asyncio.timeout(None) as deadline:
            alarm = None if seconds is None else self.call_later(seconds, lambda: deadline.reschedule(0))
            try:
                yield deadline
            finally:
                if alarm:
                    alarm.cancel()

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with self.timeout(seconds):
                await asyncio.Future()

    async def wait(self, event: asyncio.Event, seconds: float | None) -> bool:
        """Wait for the event, and return whether it was set in time."""
        with suppress(TimeoutError):
            async with self.timeout(seconds):
                await event.wait()
        return event.is_set()


class Timers:
    """Named alarms. What they wake for is stored, so losing them in a restart loses nothing."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._alarms: dict[Hashable, tuple[float, Alarm]] = {}

    def set(self, name: Hashable, at: float, action: Callable[[], object]) -> None:
        """Call `action` at this time, and again later if its write fails.

        Of two alarms with one name, the earlier stands.
        """
        seconds = at - self._clock.now()
        due = self._clock.monotonic() + seconds
        if name not in self._alarms or due < self._alarms[name][0] - _SAME_MOMENT_SECONDS:
            self.cancel(name)
            self._alarms[name] = due, self._clock.call_later(seconds, partial(self._fire, name, action))

    def cancel(self, name: Hashable) -> None:
        if alarm := self._alarms.pop(name, None):
            alarm[1].cancel()

    def close(self) -> None:
        for name in list(self._alarms):
            self.cancel(name)

    def _fire(self, name: Hashable, action: Callable[[], object]) -> None:
        del self._alarms[name]
        try:
            action()
        except WriteFailed as write_error:
            self.set(name, self._clock.now() + write_error.retry_seconds, action)
