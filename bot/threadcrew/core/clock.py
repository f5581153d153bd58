"""The engine's one source of time. A test replaces `wall`, `monotonic` and `call_later`, and all the rest follows."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Protocol


class Alarm(Protocol):
    def cancel(self) -> None: ...


class Clock:
    def __init__(self) -> None:
        self._offset = self.wall() - self.monotonic()

    def now(self) -> float:
        """Unix seconds, counted on the monotonic clock. Only `step` makes them jump."""
        return self.monotonic() + self._offset

    def monotonic(self) -> float:
        """For a duration whose start is held in memory: it does not jump even then."""
        return time.monotonic()

    def wall(self) -> float:
        """What the machine says, which anyone may set."""
        return time.time()

    def drift(self) -> float:
        return self.wall() - self.now()

    def step(self, seconds: float) -> None:
        self._offset += seconds

    def call_later(self, seconds: float, action: Callable[[], object]) -> Alarm:
        return asyncio.get_running_loop().call_later(seconds, action)

    @asynccontextmanager
    async def timeout(self, seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
        """As `asyncio.timeout`."""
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
        """Whether it was set in time."""
        with suppress(TimeoutError):
            async with self.timeout(seconds):
                await event.wait()
        return event.is_set()
