"""Counts what members and other bots have done lately. A restart forgets it, which does no harm."""

from collections import Counter, deque

from threadcrew.core.clock import Clock

_WINDOW_SECONDS = 60


class Throttle:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._requests: dict[str, deque[float]] = {}
        self._last_counted: dict[str, str | None] = {}
        self._told_at: dict[str, float] = {}
        self._bot_turns: Counter[str] = Counter()

    def count_request(self, member: str, limit: float, message: str | None = None) -> float | None:
        """None if it is within the minute's limit; else it is not counted, and this is when one would be."""
        if message and self._last_counted.get(member) == message:
            return None
        recent, now = self._requests.setdefault(member, deque()), self._clock.monotonic()
        while recent and recent[0] <= now - _WINDOW_SECONDS:
            recent.popleft()
        if len(recent) >= limit:
            return self._clock.now() + recent[0] + _WINDOW_SECONDS - now
        recent.append(now)
        self._last_counted[member] = message
        return None

    def may_be_told(self, member: str) -> bool:
        """One `Unavailable` notice a minute, so that a flood of requests is not met with a flood of replies."""
        if self.was_told(member):
            return False
        self.note_told(member)
        return True

    def was_told(self, member: str) -> bool:
        return member in self._told_at and self._clock.monotonic() - self._told_at[member] < _WINDOW_SECONDS

    def note_told(self, member: str) -> None:
        self._told_at[member] = self._clock.monotonic()

    def count_bot_turn(self, channel: str) -> int:
        """How many messages of bots there have been since a person last spoke."""
        self._bot_turns[channel] += 1
        return self._bot_turns[channel]

    def person_spoke(self, channel: str) -> None:
        self._bot_turns.pop(channel, None)

    def prune(self) -> None:
        since = self._clock.monotonic() - _WINDOW_SECONDS
        self._requests = {member: times for member, times in self._requests.items() if times and times[-1] > since}
        self._last_counted = {member: self._last_counted[member] for member in self._requests}
        self._told_at = {member: at for member, at in self._told_at.items() if at > since}
