"""The limits on spend, steps and time: what each payer has left, and what people are told when it runs out."""

import time
from functools import lru_cache, partial

from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.people import AUTOMATION_ID, JOB_PREFIX
from threadcrew.core.errors import LimitReached
from threadcrew.core.formatting import format_duration, format_usd, inline_code
from threadcrew.core.i18n import ENGLISH, _, join, localize, ngettext
from threadcrew.core.policy import shares
from threadcrew.core.policy.kept_back import CallPurpose, KeptBack, count_kept_seconds, count_kept_steps
from threadcrew.core.policy.permit import Permit
from threadcrew.core.policy.spending import (
    AUTOMATION_POOL,
    JOBS_POOL,
    LimitScope,
    Payer,
    SpendLimit,
    Standing,
    Unit,
)
from threadcrew.core.records import Run
from threadcrew.engine.crew import Crew
from threadcrew.engine.posts import audit_log

from . import permissions

_WARN_AT = 0.8
_UNASKED_PART = 0.8  # of a server's day
_JOBS_LEAST_PART, _JOBS_DAYS = 0.5, 7
_DAY_SECONDS = 86400
_FEW_STEPS = 5


def get_time_limit(crew: Crew, run: Run) -> float | None:
    """Return the seconds that the run may take: the lower of its own timeout and `maxRunSeconds`."""
    return min(filter(None, (run.timeout, permissions.get_run_permit(crew, run).limits.max_run_seconds)), default=None)


def format_timeout(allowed: float) -> str:
    return _("It timed out after {duration}.", duration=format_duration(allowed))


def format_day(crew: Crew, *, days_ago: int = 0) -> str:
    """Return the date in UTC under which spend is recorded."""
    return _format_day_number(crew.clock.now() // _DAY_SECONDS - days_ago)


@lru_cache(maxsize=_JOBS_DAYS + 2)
def _format_day_number(day: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(day * _DAY_SECONDS))


def get_payer(crew: Crew, run: Run) -> Payer:
    request = crew.store.requests[run.request]
    payer = _build_payer(permissions.get_request_permit(crew, request), run.guild, unasked=request.unasked)
    channel = request.place.parent or request.place.channel
    return payer._replace(agent=run.agent, channel=channel, request=run.request, run=run.id)


def _build_payer(permit: Permit, guild: str, *, unasked: bool) -> Payer:
    member, pool = permit.member, permit.pool
    standing: Standing = "unasked" if unasked else "member" if guild and not member.moderator else "first"
    if member.party.startswith(JOB_PREFIX):
        pool, standing = JOBS_POOL, "first"
    elif member.id == AUTOMATION_ID:
        pool, standing = member.party, "webhook"  # recorded apart, to tell what each has had
    return Payer(guild, member.id, agent="", channel="", pool=pool, standing=standing)


def list_spend_limits(crew: Crew, limits: Limits, payer: Payer) -> list[SpendLimit]:
    """List every limit that a call of this payer draws on. A new kind of budget is one more row here."""
    day, ledger = format_day(crew), crew.store.ledger
    automated = payer.member == AUTOMATION_ID and limits.usd_per_day == limits.usd_per_day_automated
    rows: list[tuple[str, Unit, LimitScope, float]] = [
        ("usdPerDayAutomated" if automated else "usdPerDay", "usd", "guild", limits.usd_per_day),
        ("usdPerMemberPerDay", "usd", "member", limits.usd_per_member_per_day),
        ("usdPerRequest", "usd", "request", limits.usd_per_request),
        ("tokensPerRequest", "tokens", "request", limits.tokens_per_request),
        ("callsPerRequest", "calls", "request", limits.calls_per_request),
    ]
    found, usage_by_scope = [], {}
    for name, unit, scope, limit in rows:
        if limit and getattr(payer, scope) is not None:
            if scope not in usage_by_scope:
                usage_by_scope[scope] = ledger.spent(scope, payer, day), ledger.held(scope, payer)
            spent, held = usage_by_scope[scope]
            kept, kept_for = _find_kept_part(crew, payer, limit, spent[unit]) if scope == "guild" else (0, "")
            used_up = partial(_describe_used_up, crew, payer, scope, limit, unit, kept_for)
            found.append(SpendLimit(name, unit, scope, limit - kept, spent[unit], held[unit], used_up))
    return found


def _find_kept_part(crew: Crew, payer: Payer, limit: float, spent: float) -> tuple[float, str]:
    """Return the dollars of a server's day that this payer must leave, and a sentence that says for whom."""
    if payer.standing == "first" or _is_reached(limit, spent):
        return 0, ""
    if payer.standing == "webhook":
        need = _estimate_jobs_need(crew, payer.guild, limit)
        if for_others := _count_kept_from_hook(crew, payer, limit - need, spent):
            return need + for_others, _("A last part is kept for other webhooks and the config's jobs.") if need else _(
                "A last part is kept for other webhooks."
            )
        return need, _("A last part is kept for the config's jobs.") if need else ""
    if payer.standing == "unasked" and spent < shares.get_open_part(limit):
        return limit * (1 - _UNASKED_PART), _("A last part is kept for messages that mention the bot.")
    return limit - shares.get_open_part(limit), _("A last part is kept for moderators.")


def _count_kept_from_hook(crew: Crew, payer: Payer, capacity: float, spent: float) -> float:
    """Return the dollars that this webhook must leave to the others, if the config has several."""
    hooks = crew.settings.hooks
    if len({mapping.match.path for mapping in hooks.mappings}) + bool(hooks.token) < 2:
        return 0
    own = crew.store.ledger.spent("guild", payer._replace(member=""), format_day(crew))["usd"]
    return shares.count_kept_from(own, capacity=capacity, used=spent)


def _estimate_jobs_need(crew: Crew, guild: str, limit: float) -> float:
    """Return what the config's jobs may yet need today: half of the limit in all, or their dearest recent day."""
    if not crew.settings.schedules:
        return 0
    jobs, days = Payer(guild, "", "", "", pool=JOBS_POOL), range(_JOBS_DAYS + 1)
    today, *earlier = (crew.store.ledger.spent("guild", jobs, format_day(crew, days_ago=ago))["usd"] for ago in days)
    return max(0, min(max(limit * _JOBS_LEAST_PART, *earlier), shares.get_open_part(limit)) - today)


def list_daily_limits(crew: Crew, permit: Permit, guild: str, *, unasked: bool = False) -> list[SpendLimit]:
    return list_spend_limits(crew, permit.limits, _build_payer(permit, guild, unasked=unasked))


def require_daily_budget(crew: Crew, permit: Permit, guild: str, *, unasked: bool = False) -> None:
    """Raise `LimitReached` if the day's budget has no room for even the cheapest call."""
    for daily in list_daily_limits(crew, permit, guild, unasked=unasked):
        if _is_reached(daily.limit, daily.spent + crew.in_flight.cheapest_call_usd):
            raise daily.to_error()


def require_steps_left(crew: Crew, limits: Limits, run: Run, purpose: CallPurpose = "other") -> None:
    limit = limits.steps_per_run
    kept = count_kept_steps(limit) if purpose == "step" else 0
    if _is_reached(limit, run.progress.steps - run.progress.uncounted_steps + kept):
        used_up = ngettext(
            "The limit of {count} step for one run is used up.",
            "The limit of {count} steps for one run is used up.",
            int(limit),
        )
        raise LimitReached(_add_how_to_continue(used_up), kept_back=True)


def describe_near_limit(crew: Crew, run: Run) -> str:
    """Return what the run has little left of, in words for its model, or ""."""
    if not (cost := crew.get_state(KeptBack).costs.get(run.id)):
        return ""
    limits, request = permissions.get_run_permit(crew, run).limits, crew.store.requests[run.request]
    if limit := limits.steps_per_run:
        left = limit - count_kept_steps(limit) - run.progress.steps + run.progress.uncounted_steps
        if left <= min(_FEW_STEPS, limit // 3):
            return f"{left:.0f} more step(s), counting this one"
    if seconds := get_time_limit(crew, run):
        spare = seconds - count_kept_seconds(seconds) - run.running_seconds(crew.clock.monotonic())
        if spare <= seconds / 5:
            return localize(format_duration(max(spare, 0)), ENGLISH)
    kept_back, used = crew.get_state(KeptBack), {"usd": request.usd, "tokens": request.tokens, "calls": request.calls}
    for each in kept_back.narrow(list_spend_limits(crew, limits, cost.payer), cost.payer, cost, "step"):
        per_round = used[each.unit] / (request.calls or 1) * (1 + len(kept_back.list_others(each.scope, cost.payer)))
        # A call starts only if its greatest cost fits, however little it takes in the end.
        if each.limit - each.spent <= min(cost.estimate(each.unit) + _FEW_STEPS * per_round, each.limit / 2):
            return "the budget for a few steps"
    return ""


def could_write_up(crew: Crew, run: Run) -> bool:
    """Whether the run has work to write up, and the limits have room for that call."""
    cost, limits = crew.get_state(KeptBack).costs.get(run.id), permissions.get_run_permit(crew, run).limits
    return bool(cost and cost.could_fit(list_spend_limits(crew, limits, cost.payer)))


def count_spare_tokens(crew: Crew, run: Run, most: int) -> int:
    """Return how many tokens the run's write-up may add to its prompt, out of half of what is not kept back."""
    kept_back = crew.get_state(KeptBack)
    if not (cost := kept_back.costs.get(run.id)):
        return 0
    limits = list_spend_limits(crew, permissions.get_run_permit(crew, run).limits, cost.payer)
    per_token = {"usd": cost.prompt.usd / (cost.prompt.input_tokens or 1), "tokens": 1, "calls": 0}
    for each in kept_back.narrow(limits, cost.payer, cost, "step"):
        if price := per_token[each.unit]:
            most = min(most, int((each.limit - each.spent - each.held) / 2 / price))
    return max(most, 0)


def warn_moderators(crew: Crew, payer: Payer) -> None:
    """Tell the log channel, once a day, when most of the day's budget is spent."""
    store, day = crew.store, format_day(crew)
    warned_on = store.servers.get_or_default(payer.guild).warned_on
    pool = AUTOMATION_POOL if payer.member == AUTOMATION_ID else payer.pool
    if warned_on.get(pool) == day or not (request := store.requests.get(payer.request)):
        return
    limit = permissions.get_request_permit(crew, request).limits.usd_per_day
    if limit and _is_reached(limit * _WARN_AT, spent := store.ledger.spent("guild", payer, day)["usd"]):
        store.servers.change(payer.guild, warned_on=warned_on | {pool: day})
        used, whole = format_usd(spent), format_usd(limit)
        warning = (
            _(
                "⚠️ {warn_at:.0%} of the day's budget is spent for {pool}: {used} of {whole}.",
                warn_at=_WARN_AT,
                pool=_("webhooks and config jobs") if pool == AUTOMATION_POOL else inline_code(pool),
                used=used,
                whole=whole,
            )
            if pool
            else _(
                "⚠️ {warn_at:.0%} of the day's budget is spent: {used} of {whole}.",
                warn_at=_WARN_AT,
                used=used,
                whole=whole,
            )
        )
        audit_log.record(crew, request.place, warning)


def _describe_used_up(crew: Crew, payer: Payer, scope: LimitScope, limit: float, unit: Unit, kept_for: str) -> str:
    if scope == "request":
        return _add_how_to_continue(_describe_request_limit(limit, unit))
    midnight = int(crew.clock.now() // _DAY_SECONDS + 1) * _DAY_SECONDS
    reset = _("It resets <t:{at}:R>.", at=midnight)
    return join(" ", [_describe_daily_limit(payer, scope, format_usd(limit)), kept_for, reset])


def _describe_daily_limit(payer: Payer, scope: LimitScope, usd: str) -> str:
    if scope == "member":
        return _("The day's limit of {usd} for one member is used up.", usd=usd)
    if payer.member == AUTOMATION_ID:
        return _("The day's limit of {usd} for webhooks and config jobs is used up.", usd=usd)
    if payer.pool:
        return _("The day's limit of {usd} for the tier {name} is used up.", usd=usd, name=inline_code(payer.pool))
    if payer.guild:
        return _("The day's limit of {usd} for this server is used up.", usd=usd)
    return _("The day's limit of {usd} for DMs is used up.", usd=usd)


def _describe_request_limit(limit: float, unit: Unit) -> str:
    if unit == "usd":
        return _("The limit of {usd} for one request is used up.", usd=format_usd(limit))
    if unit == "tokens":
        return ngettext(
            "The limit of {count:,} token for one request is used up.",
            "The limit of {count:,} tokens for one request is used up.",
            int(limit),
        )
    return ngettext(
        "The limit of {count:,} model call for one request is used up.",
        "The limit of {count:,} model calls for one request is used up.",
        int(limit),
    )


def _add_how_to_continue(used_up: str) -> str:
    return join(" ", [used_up, _("It resets with **Continue** or a new request.")])


def _is_reached(limit: float, used: float) -> bool:
    return bool(limit) and round(used, 9) >= round(limit, 9)
