"""Named alarms. What they wake for is stored, so losing them in a restart loses nothing."""

import asyncio
import time
from collections.abc import Callable, Hashable

from threadcrew.store.database import DiskTrouble

DISK_RETRY_SECONDS = 5


class Timers:
    def __init__(self) -> None:
        self._alarms: dict[Hashable, tuple[float, asyncio.TimerHandle]] = {}

    def set(self, name: Hashable, at: float, action: Callable[[], object]) -> None:
        """Of two alarms with one name, the earlier stands."""
        if name not in self._alarms or at < self._alarms[name][0]:
            self.cancel(name)
            handle = asyncio.get_running_loop().call_later(at - time.time(), self._ring, name, action)
            self._alarms[name] = at, handle

    def cancel(self, name: Hashable) -> None:
        if alarm := self._alarms.pop(name, None):
            alarm[1].cancel()

    def close(self) -> None:
        for name in list(self._alarms):
            self.cancel(name)

    def _ring(self, name: Hashable, action: Callable[[], object]) -> None:
        del self._alarms[name]
        try:
            action()
        except DiskTrouble:
            self.set(name, time.time() + DISK_RETRY_SECONDS, action)
