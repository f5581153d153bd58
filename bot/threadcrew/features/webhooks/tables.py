"""Stores how many calls of each webhook were taken or refused, by hour and cause. Nothing that was sent is kept."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from threadcrew.core.i18n import N_
from threadcrew.store.database import Database
from threadcrew.store.table_rules import OlderThan, RuleRunner


class Outcome(StrEnum):
    """What became of a call."""

    TAKEN = "taken"
    REPEAT = "a repeat"
    IGNORED = "no filter matched"
    UNKNOWN_HOOK = "no such hook"
    UNTRUSTED = "a wrong token or signature"
    BAD_CALL = "a wrong body or agent"
    TOO_LARGE = "too large"
    TOO_SLOW = "sent too slowly"
    TOO_MANY_OPEN = "too many calls at once"
    NOT_ALLOWED = "its channel or agent is not allowed"
    OVER_RATE = "over the rate"
    QUEUE_FULL = "its queue is full"
    OVER_BUDGET = "the day's budget is used up"
    PAUSED = "paused by a moderator"
    DISCORD_DOWN = "Discord is out of reach"
    DISK_FULL = "the disk is full or failing"
    DATABASE_BUSY = "the database is locked or busy"

    @property
    def label(self) -> str:
        """The outcome as moderators are shown it."""
        return _LABELS.get(self, self.value)


_LABELS = {
    Outcome.UNKNOWN_HOOK: N_("no such hook"),
    Outcome.UNTRUSTED: N_("a wrong token or signature"),
    Outcome.BAD_CALL: N_("a wrong body or agent"),
    Outcome.TOO_LARGE: N_("too large"),
    Outcome.TOO_SLOW: N_("sent too slowly"),
    Outcome.TOO_MANY_OPEN: N_("too many calls at once"),
    Outcome.NOT_ALLOWED: N_("its channel or agent is not allowed"),
    Outcome.OVER_RATE: N_("over the rate"),
    Outcome.QUEUE_FULL: N_("its queue is full"),
    Outcome.OVER_BUDGET: N_("the day's budget is used up"),
    Outcome.PAUSED: N_("paused by a moderator"),
    Outcome.DISCORD_DOWN: N_("Discord is out of reach"),
    Outcome.DISK_FULL: N_("the disk is full or failing"),
    Outcome.DATABASE_BUSY: N_("the database is locked or busy"),
}


class CountKey(NamedTuple):
    hour: float  # its start
    hook: str  # empty for a name that the config lacks
    guild: str  # empty where the call did not get as far as its channel
    outcome: Outcome


class HookCounts:
    """The table `hook_counts`."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, counts: Mapping[CountKey, int]) -> None:
        query = "INSERT INTO hook_counts VALUES (?, ?, ?, ?, ?5) ON CONFLICT DO UPDATE SET calls = calls + ?5"
        for key, calls in counts.items():
            self._db.execute(query, (*key, calls))

    def expire(self, cutoff: float) -> Iterator[None]:
        return RuleRunner(self._db).expire("hook_counts", OlderThan("hour"), cutoff)
