"""Counts recent requests, refusal notices and messages of other bots. A restart forgets them, which does no harm."""

from collections import Counter, deque

from threadcrew.core.clock import Clock

_WINDOW_SECONDS = 60


class RateLimiter:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._requests: dict[str, deque[float]] = {}
        self._last_counted: dict[str, str | None] = {}
        self._notified_at: dict[str, float] = {}
        self._bot_turns: Counter[str] = Counter()

    def count_request(self, member: str, limit: float, message: str | None = None) -> float | None:
        """Count a request and return None if it is within the minute's limit. Otherwise return when one would be."""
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

    def claim_notice(self, member: str) -> bool:
        """Take the member's one `Unavailable` notice of this minute, and return whether it was still free.

        So a flood of requests is not met with a flood of replies.
        """
        if self.was_notified(member):
            return False
        self.record_notice(member)
        return True

    def was_notified(self, member: str) -> bool:
        return member in self._notified_at and self._clock.monotonic() - self._notified_at[member] < _WINDOW_SECONDS

    def record_notice(self, member: str) -> None:
        self._notified_at[member] = self._clock.monotonic()

    def count_bot_turn(self, channel: str) -> int:
        """Count a bot's message, and return how many there have been since a person last spoke."""
        self._bot_turns[channel] += 1
        return self._bot_turns[channel]

    def reset_bot_turns(self, channel: str) -> None:
        self._bot_turns.pop(channel, None)

    def prune(self) -> None:
        """Drop the counts that are over a minute old."""
        since = self._clock.monotonic() - _WINDOW_SECONDS
        self._requests = {member: times for member, times in self._requests.items() if times and times[-1] > since}
        self._last_counted = {member: self._last_counted[member] for member in self._requests}
        self._notified_at = {member: at for member, at in self._notified_at.items() if at > since}
