"""Keeps each round of the event loop short when many tasks become ready at once."""

import asyncio


class Turnstile:
    """A kill takes several rounds, and each round runs all that is ready. This lets one task into each, in order."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def enter(self) -> None:
        async with self._lock:
            await asyncio.sleep(0)
