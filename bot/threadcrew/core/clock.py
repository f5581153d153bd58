"""The engine's one source of time, and named timers.

A test replaces `now`, `monotonic` and `call_later`, and all the rest follows.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Protocol

from .errors import WriteFailed

_SAME_MOMENT_SECONDS = 0.001
_LOOK_AGAIN_SECONDS = 30  # nothing tells a process that the machine has slept, or that its clock was set


class Alarm(Protocol):
    """A scheduled callback that can be cancelled."""

    def cancel(self) -> None: ...


class Clock:
    """Tells the machine's time, and waits on the monotonic clock."""

    def __init__(self) -> None:
        self._awaited_times: dict[asyncio.Event, tuple[float, float]] = {}  # from when, and until when

    def now(self) -> float:
        """Return the machine's time in Unix seconds. It jumps when the clock is set, or the machine has slept."""
        return time.time()

    def monotonic(self) -> float:
        """Return seconds that never jump, for a duration within one run of the bot."""
        return time.monotonic()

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

    async def wait_until(self, event: asyncio.Event, at: float) -> None:
        """Wait for the event, or set it once the machine's clock shows `at`, however it got there, or is set back."""
        self._awaited_times[event] = self.now(), at
        try:
            while not await self.wait(event, min(at - self.now(), _LOOK_AGAIN_SECONDS)):
                self.wake_overdue()
        finally:
            del self._awaited_times[event]

    def wake_overdue(self) -> None:
        """End each `wait_until` that a jump of the clock has overtaken."""
        for event, (since, at) in self._awaited_times.items():
            if not since <= self.now() < at:
                event.set()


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
