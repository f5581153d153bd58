"""The operator's limits, and how each stands against recorded spend."""

import time

from threadcrew.config.sections.limits import Limits
from threadcrew.core.errors import LimitReached
from threadcrew.core.people import NOBODY
from threadcrew.core.permit import Permit
from threadcrew.core.records import Run
from threadcrew.core.spending import Payer, Pool, PoolScope, Unit
from threadcrew.core.text import code, dollars, duration

from ..crew import Crew
from ..posts import audit
from . import permits

_WARN_AT = 0.8
_DAY_SECONDS = 86400


def time_allowed(crew: Crew, run: Run) -> float | None:
    return min(filter(None, (run.timeout, permits.of_run(crew, run).limits.max_run_seconds)), default=None)


def out_of_time(allowed: float) -> str:
    return f"It timed out after {duration(allowed)}."


def today(crew: Crew, *, days_ago: int = 0) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(crew.clock.now() - days_ago * _DAY_SECONDS))


def payer_of(crew: Crew, run: Run) -> Payer:
    request = crew.store.requests[run.request]
    channel, pool = request.place.parent or request.place.channel, permits.of_request(crew, request).pool
    return Payer(run.guild, run.member, run.agent, channel, run.request, run.id, pool)


def pools(crew: Crew, limits: Limits, payer: Payer) -> list[Pool]:
    """Every limit that a call of this payer's draws on. A new kind of budget is one more row here."""
    day, ledger = today(crew), crew.store.ledger
    automated = payer.member == NOBODY and limits.usd_per_day == limits.usd_per_day_automated
    rows: list[tuple[str, Unit, PoolScope, float, str]] = [
        ("usdPerDayAutomated" if automated else "usdPerDay", "usd", "guild", limits.usd_per_day, _sharers(payer)),
        ("usdPerMemberPerDay", "usd", "member", limits.usd_per_member_per_day, "one member"),
        ("usdPerRequest", "usd", "request", limits.usd_per_request, "one request"),
        ("tokensPerRequest", "tokens", "request", limits.tokens_per_request, "one request"),
        ("callsPerRequest", "calls", "request", limits.calls_per_request, "one request"),
    ]
    found, standing = [], {}
    for name, unit, scope, limit, whose in rows:
        if limit and getattr(payer, scope) is not None:
            if scope not in standing:
                standing[scope] = ledger.spent(scope, payer, day), ledger.held(scope, payer)
            spent, held = standing[scope]
            used_up = _used_up(crew, f"{_amount(limit, unit)} for {whose} (`{name}`)", daily=scope != "request")
            found.append(Pool(name, unit, scope, limit, spent[unit], held[unit], used_up))
    return found


def daily_pools(crew: Crew, permit: Permit, guild: str) -> list[Pool]:
    return pools(crew, permit.limits, Payer(guild, permit.member.id, agent="", channel="", pool=permit.pool))


def check_day(crew: Crew, permit: Permit, guild: str) -> None:
    """Refuses a new request that no call could be made for."""
    for pool in daily_pools(crew, permit, guild):
        if _reached(pool.limit, pool.spent + crew.in_flight.cheapest):
            raise LimitReached(pool.used_up, shared=True)


def check_steps(crew: Crew, limits: Limits, run: Run) -> None:
    if _reached(limit := limits.steps_per_run, run.steps - run.free_steps):
        raise LimitReached(_used_up(crew, f"{limit:.0f} steps (`stepsPerRun`)", daily=False))


def warn_moderators(crew: Crew, payer: Payer) -> None:
    store, day = crew.store, today(crew)
    warned_on = store.servers.of(payer.guild).warned_on
    if warned_on.get(payer.pool) == day or not (request := store.requests.get(payer.request)):
        return
    limit = permits.of_request(crew, request).limits.usd_per_day
    if limit and _reached(limit * _WARN_AT, spent := store.ledger.spent("guild", payer, day)["usd"]):
        store.servers.change(payer.guild, warned_on=warned_on | {payer.pool: day})
        whose = f" for {code(payer.pool)}" if payer.pool else ""
        warning = f"⚠️ {_WARN_AT:.0%} of the day's budget is spent{whose}: {dollars(spent)} of {dollars(limit)}."
        audit.record(crew, request.place, warning)


def _sharers(payer: Payer) -> str:
    return code(payer.pool) if payer.pool else "this server" if payer.guild else "DMs"


def _amount(limit: float, unit: Unit) -> str:
    return dollars(limit) if unit == "usd" else f"{limit:,.0f} {'tokens' if unit == 'tokens' else 'model calls'}"


def _used_up(crew: Crew, limit: str, *, daily: bool) -> str:
    if not daily:
        return f"The limit of {limit} is used up. It resets with a new request."
    midnight = int(crew.clock.now() // _DAY_SECONDS + 1) * _DAY_SECONDS
    return f"The day's limit of {limit} is used up. It resets <t:{midnight}:R>."


def _reached(limit: float, used: float) -> bool:
    return bool(limit) and round(used, 9) >= round(limit, 9)
