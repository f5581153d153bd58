"""The ways in which one attempt at a model call fails, and what each calls for."""

import random
from enum import Enum

_LONGEST_WAIT = 60.0


class Kind(Enum):
    """Each value ends a sentence for members that starts with the model's name."""

    BUSY = "is rate-limited"
    DOWN = "has a fault at its provider"
    UNREACHABLE = "could not be reached"
    CUT = "broke off its answer"
    GARBLED = "sent a reply that makes no sense"
    BAD_CALL = "kept writing tool calls that its provider refuses"
    SILENT = "stopped answering"
    MISCONFIGURED = "has an address or a key that cannot be used"
    KEY = "did not accept the bot's API key"
    CREDIT = "has run out of credit"
    MISSING = "is unknown to its provider"
    TOO_LONG = "cannot take a conversation this long"
    NO_TOOLS = "does not support tools"
    THINKING_LEVEL = "does not take that thinking level"
    STALE_REASONING = "did not accept its earlier reasoning"
    REJECTED = "did not accept the request"
    DECLINED = "declined to answer"
    NO_ROOM = "reached its output limit before it answered"
    ENDLESS = "did not stop answering"


class Fault(Exception):
    """The detail is for the log alone."""

    def __init__(self, kind: Kind, detail: object = "", retry_after: float = 0) -> None:
        super().__init__(str(detail)[:2000])
        self.kind = kind
        self.retry_after = retry_after
        self.cap = 0  # the output cap of the attempt that it ended

    @property
    def may_pass(self) -> bool:
        return self.kind in (Kind.BUSY, Kind.DOWN, Kind.UNREACHABLE, Kind.CUT, Kind.GARBLED, Kind.BAD_CALL, Kind.SILENT)

    def wait_after(self, attempt: int) -> float:
        """Seconds until the next attempt. Jitter keeps calls that failed together from returning together."""
        return min(self.retry_after, _LONGEST_WAIT) + 2.0**attempt * random.uniform(0.25, 0.5)
