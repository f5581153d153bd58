"""Who pays for a call, the limits that it draws on, and how calls share what a limit has left."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Literal

from .models import LEAST_OUTPUT, CostQuote, Usage

Unit = Literal["usd", "tokens", "calls"]
Amounts = dict[Unit, float]
PoolScope = Literal["guild", "member", "request"]  # the field of a payer that a limit counts by

# A call takes a third of what is free, so that others can start too; but it may always take this many tokens.
_SHARE = 3
_RATION_ALONE, _RATION_IN_COMPANY = 16_384, 1024
_SHORTEST_PROMPT = 500  # tokens
_UNLIMITED = 2**40


@dataclass(frozen=True, slots=True)
class Payer:
    guild: str
    member: str
    agent: str
    channel: str
    request: int | None = None
    run: str | None = None
    pool: str = ""  # the `usdPerDay` that it draws on, in its server: see `Permit.pool`

    def key(self, scope: PoolScope) -> tuple[object, ...]:
        """The same for all payers who share a limit of this scope."""
        return (self.guild, self.pool) if scope == "guild" else (getattr(self, scope),)


@dataclass(frozen=True, slots=True)
class Pool:
    """One limit, as it stands for one payer."""

    name: str
    unit: Unit
    scope: PoolScope
    limit: float
    spent: float
    held: float  # by calls in flight
    used_up: str  # what a member is told

    @property
    def is_spent(self) -> bool:
        return self.limit - self.spent <= 1e-9

    def allows(self, quote: CostQuote) -> int | None:
        """The output tokens that fit once all other calls have settled for nothing. None if the limit is reached."""
        fit = self._fit(quote, self.limit - self.spent)
        return fit if not self.is_spent and fit >= min(LEAST_OUTPUT, quote.max_output) else None

    def grants(self, quote: CostQuote, wanted: int) -> int | None:
        """The call's ration of the tokens that it wants. None if it must wait for others."""
        free = self._fit(quote, max(0, self.limit - self.spent - self.held))
        least = wanted if quote.unrationed else min(wanted, _RATION_IN_COMPANY if self.held else _RATION_ALONE)
        return min(wanted, max(least, free // _SHARE)) if free >= least else None

    def _fit(self, quote: CostQuote, left: float) -> int:
        """Negative if not even the prompt does."""
        prompt, per_token = {
            "usd": (quote.prompt.usd, quote.usd_per_output_token),
            "tokens": (quote.prompt.input_tokens + quote.prompt.output_tokens, 1),
            "calls": (1, 0),
        }[self.unit]
        left = round(left - prompt, 9)
        return -1 if left < 0 else int(min(left / per_token, _UNLIMITED)) if per_token else _UNLIMITED


@dataclass(slots=True)
class Line:
    """The calls that wait for one pool. Only the first looks at it again, so a settlement wakes one and not all."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    freed: asyncio.Event = field(default_factory=asyncio.Event)
    length: int = 0


@dataclass(slots=True)
class InFlight:
    """What the stored holds do not say, and a restart does not need."""

    costs: dict[str | None, dict[int, Callable[[], Usage]]] = field(default_factory=dict)  # by run, then by hold
    lines: dict[Hashable, Line] = field(default_factory=dict)
    cheapest: float = 0  # dollars for the smallest call that any priced model so far could take

    def note_price(self, quote: CostQuote) -> None:
        if usd := LEAST_OUTPUT * quote.usd_per_output_token:
            usd += quote.prompt.usd * min(1, _SHORTEST_PROMPT / max(1, quote.prompt.input_tokens))
            self.cheapest = min(usd, self.cheapest or usd)

    def wake(self) -> None:
        for line in self.lines.values():
            line.freed.set()
