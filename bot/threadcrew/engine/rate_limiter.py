"""Counts recent requests, refusal notices and messages of other bots. A restart forgets them, which does no harm."""

from collections import Counter

from threadcrew.core.clock import Clock

_WINDOW_SECONDS = 60


class RateLimiter:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._requests: dict[str, dict[object, float]] = {}  # by member and event, the oldest first
        self._notified_at: dict[tuple[str, str], float] = {}  # by member and cause
        self._bot_turns: Counter[str] = Counter()

    def count_request(self, member: str, limit: float, event: str | None = None) -> float | None:
        """Count a request and return None if it is within the minute's limit. Otherwise return when one would be.

        One event counts once.
        """
        free_at, recent = self.find_reset(member, limit), self._requests.setdefault(member, {})
        if event in recent:
            return None
        if free_at is None:
            recent[event or object()] = self._clock.monotonic()
        return free_at

    def find_reset(self, member: str, limit: float) -> float | None:
        """Return when the member may make another request, or None if they may now."""
        recent, since = self._requests.get(member, {}), self._clock.monotonic() - _WINDOW_SECONDS
        while recent and recent[oldest := next(iter(recent))] <= since:
            del recent[oldest]
        return self._clock.now() + next(iter(recent.values())) - since if len(recent) >= limit else None

    def claim_notice(self, member: str, cause: str = "") -> bool:
        """Take the member's one notice of this cause in this minute, and return whether it was still free.

        So a flood of requests is not met with a flood of replies.
        """
        if self.was_notified(member, cause):
            return False
        self.record_notice(member, cause)
        return True

    def was_notified(self, member: str, cause: str) -> bool:
        at = self._notified_at.get((member, cause))
        return at is not None and self._clock.monotonic() - at < _WINDOW_SECONDS

    def record_notice(self, member: str, cause: str) -> None:
        self._notified_at[member, cause] = self._clock.monotonic()

    def count_bot_turn(self, channel: str) -> int:
        """Count a bot's message, and return how many there have been since a person last spoke."""
        self._bot_turns[channel] += 1
        return self._bot_turns[channel]

    def reset_bot_turns(self, channel: str) -> None:
        self._bot_turns.pop(channel, None)

    def prune(self) -> None:
        """Drop the counts that are over a minute old."""
        since = self._clock.monotonic() - _WINDOW_SECONDS
        self._requests = {
            member: times for member, times in self._requests.items() if max(times.values(), default=since) > since
        }
        self._notified_at = {key: at for key, at in self._notified_at.items() if at > since}
