"""Who pays for a call, the limits that it draws on, and how calls share what a limit has left."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from threadcrew.core.chat.people import AUTOMATION_ID
from threadcrew.core.errors import LimitReached
from threadcrew.core.llm.models import MIN_OUTPUT_TOKENS, CostQuote, Usage

Unit = Literal["usd", "tokens", "calls"]
Amounts = dict[Unit, float]
LimitScope = Literal["guild", "member", "request"]  # the field of a payer that a limit counts by

# What decides how much of a server's day is open to a payer. "first" has all: a moderator, a config job, or a DM.
Standing = Literal["first", "member", "unasked", "webhook"]

AUTOMATION_POOL = "webhooks and config jobs"
JOBS_POOL = "config jobs"  # the part of that pool's spend which is recorded apart, to tell what the jobs need

# A call takes a third or a fifth of what is free, so that others can start too; but always this many tokens.
_DIVISOR_ALONE, _DIVISOR_IN_COMPANY = 3, 5
_RATION_ALONE, _RATION_IN_COMPANY = 16_384, 1024
_MIN_PROMPT = 500  # tokens
_UNLIMITED = 2**40


class Payer(NamedTuple):
    """Whom a model call is charged to."""

    guild: str
    member: str
    agent: str
    channel: str
    request: int | None = None
    run: str | None = None
    pool: str = ""  # the `usdPerDay` that it draws on, in its server: see `Permit.pool`
    standing: Standing = "first"  # not stored

    def key(self, scope: LimitScope) -> tuple[object, ...]:
        """Return a key that is the same for all payers who share a limit of this scope."""
        if scope == "guild":
            return self.guild, AUTOMATION_POOL if self.member == AUTOMATION_ID else self.pool
        return (self.member if scope == "member" else self.request,)


class SpendLimit(NamedTuple):
    """One limit, with what one payer has spent and reserved of it."""

    name: str
    unit: Unit
    scope: LimitScope
    limit: float
    spent: float
    held: float  # by calls in flight
    describe_used_up: Callable[[], str]  # what a member is told, which few calls need

    @property
    def is_spent(self) -> bool:
        return self.limit - self.spent <= 1e-9

    def to_error(self) -> LimitReached:
        return LimitReached(self.describe_used_up(), shared=True, daily=self.scope != "request", kept_back=True)

    def max_output_tokens(self, quote: CostQuote) -> int | None:
        """Return the output tokens that would fit if no other call were in flight, or None if the limit is reached."""
        fit = self._count_fitting_tokens(quote, self.limit - self.spent)
        return fit if not self.is_spent and fit >= min(MIN_OUTPUT_TOKENS, quote.max_output) else None

    def grant_output_tokens(self, quote: CostQuote, wanted: int) -> int | None:
        """Return this call's share of the `wanted` output tokens, or None if it must wait for other calls."""
        free = self._count_fitting_tokens(quote, max(0, self.limit - self.spent - self.held))
        least = wanted if quote.unrationed else min(wanted, _RATION_IN_COMPANY if self.held else _RATION_ALONE)
        share = free // (_DIVISOR_IN_COMPANY if self.held else _DIVISOR_ALONE)
        return min(wanted, max(least, share)) if free >= least else None

    def _count_fitting_tokens(self, quote: CostQuote, left: float) -> int:
        """Return the output tokens that fit in what is `left`, or -1 if not even the prompt does."""
        prompt, per_token = {
            "usd": (quote.prompt.usd, quote.usd_per_output_token),
            "tokens": (quote.prompt.input_tokens + quote.prompt.output_tokens, 1),
            "calls": (1, 0),
        }[self.unit]
        left = round(left - prompt, 9)
        return -1 if left < 0 else int(min(left / per_token, _UNLIMITED)) if per_token else _UNLIMITED


@dataclass(slots=True)
class WaitQueue:
    """The calls that wait for room under one limit.

    Only the first checks again, so a settlement wakes one and not all.
    """

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    freed: asyncio.Event = field(default_factory=asyncio.Event)
    length: int = 0


@dataclass(slots=True)
class CallsInFlight:
    """The in-memory state of the model calls under way. A restart needs none of it."""

    costs: dict[str | None, dict[int, Callable[[], Usage]]] = field(default_factory=dict)  # by run, then by hold
    queues: dict[Hashable, WaitQueue] = field(default_factory=dict)
    cheapest_call_usd: float = 0  # dollars for the smallest call that any priced model so far could take

    def record_price(self, quote: CostQuote) -> None:
        """Keep track of the cost of the cheapest possible call."""
        if usd := MIN_OUTPUT_TOKENS * quote.usd_per_output_token:
            usd += quote.prompt.usd * min(1, _MIN_PROMPT / max(1, quote.prompt.input_tokens))
            self.cheapest_call_usd = min(usd, self.cheapest_call_usd or usd)

    def wake_waiters(self) -> None:
        for line in self.queues.values():
            line.freed.set()
