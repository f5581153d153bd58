"""How late the event loop is. A kill waits for at least as long."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

_TICK_SECONDS = 0.05
_TICKS_KEPT = 1200  # a minute, so that no stall falls between two scrapes


class Lag:
    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._monotonic = monotonic
        self._delays = deque([0.0], maxlen=_TICKS_KEPT)

    @property
    def worst(self) -> float:
        return max(self._delays)

    async def watch(self) -> None:
        while True:
            due = self._monotonic() + _TICK_SECONDS
            await asyncio.sleep(_TICK_SECONDS)
            self._delays.append(max(0, self._monotonic() - due))
