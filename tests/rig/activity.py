"""Waiting for a condition, woken by whatever happens in the rig."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
PATIENCE_S = 30  # only a failing test waits this long
OUTSIDE_S = 0.05  # files and processes change without telling the rig


class Activity:
    def __init__(self) -> None:
        self._next = asyncio.Event()

    def notify(self) -> None:
        happened, self._next = self._next, asyncio.Event()
        happened.set()

    async def wait(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(OUTSIDE_S):
                await self._next.wait()

    async def until(self, condition: Callable[[], T], timeout: float = PATIENCE_S, what: str = "") -> T:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while not (value := condition()):
            assert loop.time() < deadline, f"not seen in {timeout} s: {what or 'the awaited condition'}"
            await self.wait()
        return value
