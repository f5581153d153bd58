"""Keeps each round of the event loop short when many tasks become ready at once."""

import asyncio


class Pacer:
    """Lets one task through in each round of the event loop, in order.

    A kill takes several rounds, and each round runs all that is ready, so rounds must stay short.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def wait_turn(self) -> None:
        async with self._lock:
            await asyncio.sleep(0)
