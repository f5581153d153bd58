"""The engine's one source of time. A test replaces `now` and `call_later`, and all the rest follows."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Protocol


class Alarm(Protocol):
    def cancel(self) -> None: ...


class Clock:
    def now(self) -> float:
        """Unix seconds."""
        return time.time()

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
