"""Reserves each model call's greatest cost as a hold, and settles it afterwards.

A hold is a stored row, and the transaction that charges it deletes it. So a call is recorded exactly once: by its own
end, by the end of its run, by a later try at a write that failed, or by the start after a crash.
"""

import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial

from threadcrew.config.sections.limits import Limits
from threadcrew.core.errors import WriteFailed
from threadcrew.core.llm.models import CostQuote, Usage
from threadcrew.core.policy.kept_back import CallPurpose, KeptBack, WriteUpCost
from threadcrew.core.policy.spending import (
    Payer,
    SpendLimit,
    WaitQueue,
)
from threadcrew.core.records import Run
from threadcrew.engine.crew import Crew
from threadcrew.store.timings import Timing

from .budget import format_day, list_spend_limits, warn_moderators

Guard = Callable[[], AbstractContextManager[Limits]]  # a transaction, which raises if the call is no longer wanted

_STORED_AHEAD = 256  # output tokens that a crash would charge beyond those that have arrived
_RECHECK_SECONDS = 15  # a limit may be raised, or the day may end
_UNUSED_HOLD_SECONDS = 0.01  # a hold that is given back this soon, with nothing spent, was for no call
_WRITE_AGAIN_SECONDS = 1


@dataclass(slots=True)
class StoredHold:
    """The engine's `Hold`: a row in the ledger."""

    crew: Crew
    id: int
    payer: Payer
    quote: CostQuote
    cap: int
    rationed: bool
    stored_output: int = 0
    _began: float = field(init=False)

    def __post_init__(self) -> None:
        self._began = self.crew.clock.monotonic()

    def add_text(self, delta: str) -> None:
        """Do nothing: nobody watches this call's text."""

    def report_output(self, output_tokens: int) -> None:
        if self.stored_output < min(output_tokens, self.cap):
            self.stored_output = min(output_tokens + _STORED_AHEAD, self.cap)
            with suppress(WriteFailed), self.crew.store.transaction():
                self.crew.store.ledger.update_hold(self.id, _compute_cost(self.quote, self.stored_output))

    def settle(self, usage: Usage) -> None:
        self.crew.in_flight.costs[self.payer.run][self.id] = lambda: usage
        seconds = self.crew.clock.monotonic() - self._began
        amounts = usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.usd
        timing = Timing("model", self.quote.model, self.crew.clock.now() - seconds, seconds, not any(usage), *amounts)
        try:
            self._store_usage(usage, timing)
        except WriteFailed:  # until the write is made, the whole hold counts
            at = self.crew.clock.now() + _WRITE_AGAIN_SECONDS
            self.crew.timers.set(("settle", self.id), at, partial(self._store_usage, usage, timing))

    def _store_usage(self, usage: Usage, timing: Timing) -> None:
        with self.crew.store.transaction():
            _charge(self.crew, self.id, usage)
            if not timing.failed or timing.seconds > _UNUSED_HOLD_SECONDS:
                self.crew.store.timings.add(self.payer.run, timing)
        costs = self.crew.in_flight.costs
        del costs[self.payer.run][self.id]
        if not costs[self.payer.run]:
            del costs[self.payer.run]


async def reserve_hold(
    crew: Crew,
    payer: Payer,
    quote: CostQuote,
    guard: Guard,
    waiting: Callable[[], AbstractContextManager[None]],
    purpose: CallPurpose,
) -> StoredHold:
    """Reserve a call's greatest cost, waiting for other calls if they are in the way.

    Raises `LimitReached` only if the call would not fit with no other in flight.
    """
    crew.in_flight.record_price(quote)
    attempt = partial(_try_reserve, crew, payer, quote, guard, purpose)
    if isinstance(outcome := attempt(), SpendLimit):
        with waiting():
            while isinstance(outcome, SpendLimit):
                outcome = await _wait_for_room(crew, payer, outcome, attempt)
    return outcome


async def _wait_for_room(
    crew: Crew, payer: Payer, spend_limit: SpendLimit, attempt: Callable[[], StoredHold | SpendLimit]
) -> StoredHold | SpendLimit:
    """Try again until this limit is no longer the one in the way."""
    queues, key = crew.in_flight.queues, (spend_limit.name, payer.key(spend_limit.scope))
    queue = queues.setdefault(key, WaitQueue())
    queue.length += 1
    try:
        async with queue.lock:
            while isinstance(outcome := attempt(), SpendLimit) and outcome.name == spend_limit.name:
                queue.freed.clear()
                await crew.clock.wait(queue.freed, _RECHECK_SECONDS)
            return outcome
    finally:
        queue.length -= 1
        if not queue.length:
            del queues[key]


def reserve_hold_now(crew: Crew, payer: Payer, quote: CostQuote, guard: Guard) -> StoredHold:
    """Reserve for a call that cannot wait, or raise `LimitReached`."""
    if isinstance(outcome := _try_reserve(crew, payer, quote, guard, "other"), SpendLimit):
        raise outcome.to_error()
    return outcome


def settle_run_holds(crew: Crew, run: Run) -> None:
    """Charge the run's calls as they stand, in the transaction that ends it, so that its notice can count them."""
    crew.store.after_commit(partial(crew.get_state(KeptBack).costs.pop, run.id, None))
    if costs := crew.in_flight.costs.get(run.id):
        for hold, so_far in costs.items():
            _charge(crew, hold, so_far())
        run.usage = crew.store.runs[run.id].usage


def settle_abandoned_holds(crew: Crew) -> None:
    """Charge the calls that a crash cut short."""
    for hold, usage in crew.store.ledger.all_holds():
        _charge(crew, hold, usage)


def _try_reserve(
    crew: Crew, payer: Payer, quote: CostQuote, guard: Guard, purpose: CallPurpose
) -> StoredHold | SpendLimit:
    """Return the new hold, or the limit to wait for."""
    costs = crew.get_state(KeptBack).costs
    own = WriteUpCost(payer, quote.prompt, quote.max_output, quote.usd_per_output_token, purpose == "write-up")
    with guard() as limits:
        spend_limits, allowed = _keep_back(crew, list_spend_limits(crew, limits, payer), own, quote, purpose), []
        for spend_limit in spend_limits:
            if (tokens := spend_limit.max_output_tokens(quote)) is None:
                raise spend_limit.to_error()
            allowed.append(tokens)
        cap = wanted = min([quote.max_output, *allowed])
        for spend_limit in spend_limits:
            if (granted := spend_limit.grant_output_tokens(quote, wanted)) is None:
                return spend_limit
            cap = min(cap, granted)
        # A second, longer answer is worth trying only if it would still fit after this one is paid for.
        rationed = cap < wanted and 2 * cap < min(allowed)
        hold = StoredHold(crew, secrets.randbits(62), payer, quote, cap, rationed, min(cap, _STORED_AHEAD))
        crew.store.ledger.add_hold(
            hold.id, payer, quote.model, _compute_cost(quote, cap), _compute_cost(quote, hold.stored_output)
        )
    crew.in_flight.costs.setdefault(payer.run, {})[hold.id] = quote.so_far
    if purpose != "other":
        costs[payer.run] = own
    return hold


def _keep_back(
    crew: Crew, whole: list[SpendLimit], own: WriteUpCost, quote: CostQuote, purpose: CallPurpose
) -> list[SpendLimit]:
    """Return the limits less what this call must leave for write-ups."""
    kept_back, payer = crew.get_state(KeptBack), own.payer
    narrow = partial(kept_back.narrow, whole, payer, purpose=purpose)
    if purpose == "other":
        return narrow(kept_back.costs.get(payer.run))
    if payer.run not in kept_back.costs and payer.request and payer.request in crew.resumed_requests:
        for run in crew.store.runs.live_of_request(payer.request):  # a restart has forgotten those with work done
            if run.progress.steps:
                kept_back.costs.setdefault(run.id, own._replace(payer=payer._replace(run=run.id), is_held=False))
    limits = narrow(own)
    if payer.run in kept_back.costs or all(limit.max_output_tokens(quote) is not None for limit in limits):
        return limits
    return narrow(None)  # where only one call fits, it is an ordinary one


def _compute_cost(quote: CostQuote, output: int) -> Usage:
    prompt = quote.prompt
    usd = prompt.usd + output * quote.usd_per_output_token
    return Usage(prompt.input_tokens, prompt.output_tokens + output, usd)


def _charge(crew: Crew, hold: int, usage: Usage) -> None:
    """Turn a hold into recorded spend, even if its run has been erased meanwhile."""
    payer = crew.store.ledger.settle_hold(hold, format_day(crew), usage)
    crew.store.after_commit(crew.in_flight.wake_waiters)
    if payer and any(usage):
        tokens, microdollars = usage.input_tokens + usage.output_tokens, round(usage.usd * 1e6)
        crew.store.after_commit(partial(crew.totals.update, calls=1, tokens=tokens, microdollars=microdollars))
        warn_moderators(crew, payer)
