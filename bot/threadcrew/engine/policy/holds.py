"""Reserves a model call's greatest cost against every limit, and settles it afterwards.

A hold is a stored row, and the transaction that charges it deletes it. So a call is recorded exactly once: by its own
end, by the end of its run, by a later try at a write that failed, or by the start after a crash.
"""

import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial

from threadcrew.config.sections.limits import Limits
from threadcrew.core.errors import DiskTrouble, LimitReached
from threadcrew.core.models import CostQuote, Usage
from threadcrew.core.records import Run
from threadcrew.core.spending import Line, Payer, Pool

from ..crew import Crew
from . import budget

Guard = Callable[[], AbstractContextManager[Limits]]  # a transaction, which raises if the call is no longer wanted

_STORED_AHEAD = 256  # output tokens that a crash would charge beyond those that have arrived
_LOOK_AGAIN_SECONDS = 15  # a limit may be raised, or the day may end
_WRITE_AGAIN_SECONDS = 1


@dataclass(slots=True)
class StoredHold:
    crew: Crew
    id: int
    payer: Payer
    quote: CostQuote
    cap: int
    rationed: bool
    stored_output: int = 0

    def text(self, delta: str) -> None:
        """Nobody sees it."""

    def count(self, output_tokens: int) -> None:
        if self.stored_output < min(output_tokens, self.cap):
            self.stored_output = min(output_tokens + _STORED_AHEAD, self.cap)
            with suppress(DiskTrouble), self.crew.store.transaction():
                self.crew.store.ledger.advance(self.id, _cost(self.quote, self.stored_output))

    def settle(self, usage: Usage) -> None:
        self.crew.in_flight.costs[self.payer.run][self.id] = lambda: usage
        try:
            self._write(usage)
        except DiskTrouble:  # until the write is made, the whole hold counts
            at = self.crew.clock.now() + _WRITE_AGAIN_SECONDS
            self.crew.timers.set(("settle", self.id), at, partial(self._write, usage))

    def _write(self, usage: Usage) -> None:
        with self.crew.store.transaction():
            _charge(self.crew, self.id, usage)
        costs = self.crew.in_flight.costs
        del costs[self.payer.run][self.id]
        if not costs[self.payer.run]:
            del costs[self.payer.run]


async def reserve(
    crew: Crew, payer: Payer, quote: CostQuote, guard: Guard, waiting: Callable[[], AbstractContextManager[None]]
) -> StoredHold:
    """Raises `LimitReached` only if the call would not fit with no other in flight. Else it waits for them."""
    crew.in_flight.note_price(quote)
    attempt = partial(_try, crew, payer, quote, guard)
    if isinstance(outcome := attempt(), Pool):
        with waiting():
            while isinstance(outcome, Pool):
                outcome = await _wait_for(crew, payer, outcome, attempt)
    return outcome


async def _wait_for(
    crew: Crew, payer: Payer, pool: Pool, attempt: Callable[[], StoredHold | Pool]
) -> StoredHold | Pool:
    """Until this pool is no longer the one in the way."""
    lines, key = crew.in_flight.lines, (pool.name, payer.key(pool.scope))
    line = lines.setdefault(key, Line())
    line.length += 1
    try:
        async with line.turn:
            while isinstance(outcome := attempt(), Pool) and outcome.name == pool.name:
                line.freed.clear()
                await crew.clock.wait(line.freed, _LOOK_AGAIN_SECONDS)
            return outcome
    finally:
        line.length -= 1
        if not line.length:
            del lines[key]


def reserve_now(crew: Crew, payer: Payer, quote: CostQuote, guard: Guard) -> StoredHold:
    """For a call that cannot wait."""
    if isinstance(outcome := _try(crew, payer, quote, guard), Pool):
        raise LimitReached(outcome.used_up, shared=True)
    return outcome


def close(crew: Crew, run: Run) -> None:
    """Part of the transaction that ends a run: its calls are charged as they stand, so its notice can count them."""
    if costs := crew.in_flight.costs.get(run.id):
        for hold, so_far in costs.items():
            _charge(crew, hold, so_far())
        charged = crew.store.runs[run.id]
        run.usd, run.input_tokens, run.output_tokens = charged.usd, charged.input_tokens, charged.output_tokens


def recover(crew: Crew) -> None:
    """Charges the calls that a crash cut short."""
    for hold, usage in crew.store.ledger.abandoned():
        _charge(crew, hold, usage)


def _try(crew: Crew, payer: Payer, quote: CostQuote, guard: Guard) -> StoredHold | Pool:
    """The hold, or the pool to wait for."""
    with guard() as limits:
        pools, allowed = budget.pools(crew, limits, payer), []
        for pool in pools:
            if (tokens := pool.allows(quote)) is None:
                raise LimitReached(pool.used_up, shared=True)
            allowed.append(tokens)
        cap = wanted = min([quote.max_output, *allowed])
        for pool in pools:
            if (granted := pool.grants(quote, wanted)) is None:
                return pool
            cap = min(cap, granted)
        # A second, longer answer is worth trying only if it would still fit after this one is paid for.
        rationed = cap < wanted and 2 * cap < min(allowed)
        hold = StoredHold(crew, secrets.randbits(62), payer, quote, cap, rationed, min(cap, _STORED_AHEAD))
        crew.store.ledger.hold(hold.id, payer, quote.model, _cost(quote, cap), _cost(quote, hold.stored_output))
    crew.in_flight.costs.setdefault(payer.run, {})[hold.id] = quote.so_far
    return hold


def _cost(quote: CostQuote, output: int) -> Usage:
    prompt = quote.prompt
    usd = prompt.usd + output * quote.usd_per_output_token
    return Usage(prompt.input_tokens, prompt.output_tokens + output, usd)


def _charge(crew: Crew, hold: int, usage: Usage) -> None:
    """Money that was spent is recorded even if the run has been erased meanwhile."""
    payer = crew.store.ledger.settle(hold, budget.today(crew), usage)
    crew.store.after_commit(crew.in_flight.wake)
    if payer and usage != Usage():
        tokens, microdollars = usage.input_tokens + usage.output_tokens, round(usage.usd * 1e6)
        crew.store.after_commit(partial(crew.totals.update, calls=1, tokens=tokens, microdollars=microdollars))
        budget.warn_moderators(crew, payer)
