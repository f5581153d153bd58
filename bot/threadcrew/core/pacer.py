"""Keeps each round of the event loop short when many tasks become ready at once."""

import asyncio
from collections import deque


class Pacer:
    """Lets one task through in each round of the event loop, in order.

    A kill takes several rounds, and each round runs all that is ready, so rounds must stay short.
    """

    def __init__(self) -> None:
        self._is_round_taken = False
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def wait_turn(self) -> None:
        loop = asyncio.get_running_loop()
        if self._is_round_taken:
            self._waiting.append(turn := loop.create_future())
            await turn
        else:
            self._is_round_taken = True
            loop.call_soon(self._start_round, loop)

    def _start_round(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._waiting and self._waiting[0].cancelled():
            self._waiting.popleft()
        self._is_round_taken = bool(self._waiting)
        if self._waiting:
            self._waiting.popleft().set_result(None)
            loop.call_soon(self._start_round, loop)
