"""Named alarms. What they wake for is stored, so losing them in a restart loses nothing."""

from collections.abc import Callable, Hashable
from functools import partial

from threadcrew.core.clock import Alarm, Clock
from threadcrew.core.errors import DiskTrouble

_SAME_MOMENT_SECONDS = 0.001


class Timers:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._alarms: dict[Hashable, tuple[float, Alarm]] = {}

    def set(self, name: Hashable, at: float, action: Callable[[], object]) -> None:
        """Of two alarms with one name, the earlier stands."""
        seconds = at - self._clock.now()
        due = self._clock.monotonic() + seconds
        if name not in self._alarms or due < self._alarms[name][0] - _SAME_MOMENT_SECONDS:
            self.cancel(name)
            self._alarms[name] = due, self._clock.call_later(seconds, partial(self._ring, name, action))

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
        except DiskTrouble as trouble:
            self.set(name, self._clock.now() + trouble.retry_seconds, action)
