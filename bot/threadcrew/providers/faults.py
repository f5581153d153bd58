"""The ways in which one attempt at a model call fails, and what each calls for."""

import random
import re
import time
from email.utils import mktime_tz, parsedate_tz
from enum import Enum

_LONGEST_WAIT = 60.0

_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too long|maximum (prompt|input) length"
    r"|maximum number of tokens|max_model_len|model token limit|reduce the length|request_too_large",
    re.IGNORECASE,
)
_STALE_REASONING = re.compile(
    r"signature|encrypted[ _]content|thinking.{0,40}blocks?|reasoning_(content|details)|messages.{0,80}reasoning\b",
    re.IGNORECASE,
)
_THINKING_LEVEL = re.compile(r"reasoning[ ._]?effort|\beffort\b|support.{0,20}(thinking|reasoning)", re.IGNORECASE)


class Kind(Enum):
    """Each value ends a sentence for members that starts with the model's name."""

    BUSY = "is rate-limited"
    DOWN = "has a fault at its provider"
    UNREACHABLE = "could not be reached"
    CUT = "broke off its answer"
    SILENT = "stopped answering"
    MISCONFIGURED = "has an address or a key that cannot be used"
    KEY = "did not accept the bot's API key"
    CREDIT = "has run out of credit"
    MISSING = "is unknown to its provider"
    TOO_LONG = "cannot take a conversation this long"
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

    @property
    def may_pass(self) -> bool:
        return self.kind in (Kind.BUSY, Kind.DOWN, Kind.UNREACHABLE, Kind.CUT, Kind.SILENT)

    def wait_after(self, attempt: int) -> float:
        """Seconds until the next attempt. Jitter keeps calls that failed together from returning together."""
        return min(self.retry_after, _LONGEST_WAIT) + 2.0**attempt * random.uniform(0.25, 0.5)


def http_fault(status: int, body: str, retry_after: str) -> Fault:
    return Fault(_kind(status, body), f"HTTP {status}: {body}", _retry_after(retry_after))


def stream_fault(error: object) -> Fault:
    """For an error that arrives after the status line has said 200."""
    fields = error if isinstance(error, dict) else {}
    code = str(fields.get("code"))
    invalid = "invalid_" in f"{code} {fields.get('type')}"
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else 400 if invalid else 500
    return Fault(_kind(status, str(error)), error)


def _kind(status: int, body: str) -> Kind:
    if kind := {401: Kind.KEY, 402: Kind.CREDIT, 408: Kind.DOWN, 413: Kind.TOO_LONG, 429: Kind.BUSY}.get(status):
        return kind
    if _TOO_LONG.search(body):  # local servers say this with a 500 too
        return Kind.TOO_LONG
    if status >= 500:
        return Kind.DOWN
    if status in (400, 422) and _STALE_REASONING.search(body):
        return Kind.STALE_REASONING
    if status in (400, 422) and _THINKING_LEVEL.search(body):
        return Kind.THINKING_LEVEL
    return Kind.MISSING if status == 404 else Kind.REJECTED


def _retry_after(header: str) -> float:
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    date = parsedate_tz(header)
    return max(0, mktime_tz(date) - time.time()) if date else 0
