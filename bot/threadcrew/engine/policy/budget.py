"""The operator's limits, checked against recorded spend before every model call."""

import time

from threadcrew.config.sections import Limits
from threadcrew.core.errors import LimitReached
from threadcrew.core.models import Usage
from threadcrew.core.records import Run
from threadcrew.core.text import dollars

from ..crew import Crew
from ..posts import audit

_WARN_AT = 0.8
_DAY_SECONDS = 86400


def limits_for(crew: Crew, guild: str) -> Limits:
    """The operator's, under whatever the server's moderators have lowered."""
    limits = crew.settings.limits
    stored = crew.store.servers.of(guild).limits
    lowered = {name: value for name, value in stored.items() if value < (getattr(limits, name) or float("inf"))}
    return limits.model_copy(update=lowered) if lowered else limits


def time_allowed(crew: Crew, run: Run) -> float | None:
    return min(filter(None, (run.timeout, limits_for(crew, run.guild).max_run_seconds)), default=None)


def today(crew: Crew, *, days_ago: int = 0) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(crew.clock.now() - days_ago * _DAY_SECONDS))


def check_day(crew: Crew, limits: Limits, guild: str, member: str) -> None:
    day, ledger = today(crew), crew.store.ledger
    if _reached(limits.usd_per_day, ledger.by_server(day, guild)):
        name, whose, usd = "usdPerDay", "for this server" if guild else "for DMs", limits.usd_per_day
    elif _reached(limits.usd_per_member_per_day, ledger.by_member(day, member)):
        name, whose, usd = "usdPerMemberPerDay", "for one member", limits.usd_per_member_per_day
    else:
        return
    midnight = int(crew.clock.now() // _DAY_SECONDS + 1) * _DAY_SECONDS
    message = f"The day's limit of {dollars(usd)} {whose} (`{name}`) is used up. It resets <t:{midnight}:R>."
    raise LimitReached(message, shared=True)


def check_call(crew: Crew, run: Run) -> None:
    limits = limits_for(crew, run.guild)
    check_day(crew, limits, run.guild, run.member)
    usd, tokens, calls = crew.store.ledger.by_request(run.request)
    for name, limit, used, shown in (
        ("usdPerRequest", limits.usd_per_request, usd, dollars(limits.usd_per_request)),
        ("tokensPerRequest", limits.tokens_per_request, tokens, f"{limits.tokens_per_request:,.0f} tokens"),
        ("callsPerRequest", limits.calls_per_request, calls, f"{limits.calls_per_request:.0f} model calls"),
    ):
        if _reached(limit, used):
            message = f"The limit of {shown} for one request (`{name}`) is used up. It resets with a new request."
            raise LimitReached(message, shared=True)
    if _reached(limits.steps_per_run, run.steps - run.free_steps):
        steps = f"{limits.steps_per_run:.0f} steps"
        raise LimitReached(f"The limit of {steps} (`stepsPerRun`) is used up. It resets with a new request.")


def charge(crew: Crew, run: Run, usage: Usage) -> None:
    """Money that was spent is recorded even if the run has ended or been erased meanwhile."""
    store = crew.store
    store.runs.update(run, unbilled_tokens=0, unbilled_usd=0)
    if usage == Usage():
        return
    store.ledger.charge(today(crew), run, usage)
    crew.totals.update(calls=1, tokens=usage.input_tokens + usage.output_tokens, microdollars=round(usage.usd * 1e6))
    _warn_moderators(crew, run)


def _warn_moderators(crew: Crew, run: Run) -> None:
    store, day = crew.store, today(crew)
    limit = limits_for(crew, run.guild).usd_per_day
    if not _reached(limit * _WARN_AT, spent := store.ledger.by_server(day, run.guild)):
        return
    if store.servers.of(run.guild).warned_on != day and (request := store.requests.get(run.request)):
        store.servers.change(run.guild, warned_on=day)
        warning = f"⚠️ {_WARN_AT:.0%} of the day's budget is spent: {dollars(spent)} of {dollars(limit)}."
        audit.record(crew, request.place, warning)


def _reached(limit: float, used: float) -> bool:
    return bool(limit) and round(used, 9) >= round(limit, 9)
