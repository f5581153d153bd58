"""Works out how much of a limit is kept back, so that each run can write up its work when the rest is spent."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from threadcrew.core.llm.models import CostQuote, Usage

from .spending import LimitScope, Payer, SpendLimit, Unit

# What a model call is for: a run's next step, its write-up, or anything else, such as a summary or a search.
CallPurpose = Literal["step", "write-up", "other"]

MAX_SHARE = 0.25  # of a limit
SHORTEST_PROMPT = 1500  # tokens: a write-up's transcript is not cut to less
_PROMPT_GROWTH = 4000  # tokens that the last step, or the children's results, may add
_WRITE_UP_TOKENS = 2000
_WRITE_UP_SECONDS = 60


def count_kept_steps(limit: int) -> int:
    return min(1, int(limit * MAX_SHARE))


def count_kept_seconds(limit: float) -> float:
    return min(_WRITE_UP_SECONDS, limit * MAX_SHARE)


class WriteUpCost(NamedTuple):
    """What a run's write-up would cost, judged by its latest step."""

    payer: Payer
    prompt: Usage
    max_output: int
    usd_per_output_token: float
    is_held: bool = False  # the call has begun, so its hold stands for it

    def estimate(self, unit: Unit) -> float:
        tokens, output = self.prompt.input_tokens + _PROMPT_GROWTH, min(self.max_output, _WRITE_UP_TOKENS)
        if unit == "usd":
            return self._price_prompt(tokens) + output * self.usd_per_output_token
        return tokens + self.prompt.output_tokens + output if unit == "tokens" else 1

    def could_fit(self, limits: Iterable[SpendLimit]) -> bool:
        """Whether the limits have room for it at its shortest."""
        tokens = min(self.prompt.input_tokens, SHORTEST_PROMPT)
        prompt = self.prompt._replace(input_tokens=tokens, usd=self._price_prompt(tokens))
        quote = CostQuote("", prompt, Usage, self.max_output, self.usd_per_output_token)
        return all(limit.max_output_tokens(quote) is not None for limit in limits)

    def _price_prompt(self, tokens: int) -> float:
        return self.prompt.usd * tokens / (self.prompt.input_tokens or 1)


@dataclass(slots=True)
class KeptBack:
    """The write-ups that live runs are owed, by run."""

    costs: dict[str | None, WriteUpCost] = field(default_factory=dict)

    def list_others(self, scope: LimitScope, payer: Payer) -> list[WriteUpCost]:
        """List the write-ups of the other runs that draw on the same limits of this scope.

        Moderators and config jobs leave nothing of the day to the rest, whose write-ups cannot use their part of it.
        """
        if scope != "guild":
            value = getattr(payer, scope)
            costs = [cost for cost in self.costs.values() if getattr(cost.payer, scope) == value]
        else:
            key, comes_first = payer.key(scope), payer.standing == "first"
            costs = [cost for cost in self.costs.values() if cost.payer.key(scope) == key]
            costs = [cost for cost in costs if cost.payer.standing == "first" or not comes_first]
        return [cost for cost in costs if cost.payer.run != payer.run and not cost.is_held]

    def narrow(
        self, limits: list[SpendLimit], payer: Payer, own: WriteUpCost | None, purpose: CallPurpose
    ) -> list[SpendLimit]:
        """Return the limits as one call meets them, with all that the call must leave counted as spent."""
        others = {scope: self.list_others(scope, payer) for scope in {limit.scope for limit in limits}}
        return [_narrow_limit(limit, others[limit.scope], own, purpose) for limit in limits]


def _narrow_limit(
    limit: SpendLimit, others: list[WriteUpCost], own: WriteUpCost | None, purpose: CallPurpose
) -> SpendLimit:
    """Keep back the write-ups, in proportion if they pass `MAX_SHARE`. A write-up leaves only the others' part."""
    theirs = sum([cost.estimate(limit.unit) for cost in others])
    wanted, most = theirs + (own.estimate(limit.unit) if own else 0), limit.limit * MAX_SHARE
    kept = min(wanted, math.floor(most) if limit.unit == "calls" else most)
    if purpose == "write-up" and wanted:
        kept = min(kept, max(0, limit.limit - limit.spent)) * theirs / wanted
    return limit._replace(spent=limit.spent + kept)
