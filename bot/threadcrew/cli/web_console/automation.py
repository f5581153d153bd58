"""The page of schedules and webhooks."""

from dataclasses import dataclass, field

from threadcrew.features.schedules.recurrence import describe_rule
from threadcrew.features.schedules.tables import Job
from threadcrew.features.webhooks.tables import Outcome

from .page import Page, PageContext

NOT_REFUSED = (Outcome.REPEAT, Outcome.IGNORED)  # the sender was told that all is well, and no run began
_OUTCOMES: dict[str, list[Outcome]] = {
    "refused": [outcome for outcome in Outcome if outcome not in (Outcome.TAKEN, *NOT_REFUSED)],
    "skipped": list(NOT_REFUSED),
}
_JOBS_SHOWN, _HOURS_SHOWN = 200, 1000
_HOOK_DAYS = 30


@dataclass
class HookSummary:
    taken: int = 0
    skipped: int = 0
    refused: dict[str, int] = field(default_factory=dict)  # by cause
    last_hour: float = 0


async def show_automation(ctx: PageContext) -> Page:
    database = ctx.database
    jobs = await database.read_all(Job, f"schedules ORDER BY wake_at IS NOT NULL, due LIMIT {_JOBS_SHOWN + 1}")
    hooks = {mapping.match.path: HookSummary() for mapping in ctx.settings.hooks.mappings}
    for name, outcome, calls, hour in await database.activity.count_hook_calls(ctx.now - _HOOK_DAYS * 86400):
        hook = hooks.setdefault(name, HookSummary())
        hook.last_hour = max(hook.last_hour, hour)
        if outcome == Outcome.TAKEN:
            hook.taken += calls
        elif outcome in NOT_REFUSED:
            hook.skipped += calls
        else:
            hook.refused[outcome] = calls
    values = {
        "jobs": [(job, describe_rule(job.cron) if job.cron else "once") for job in jobs[:_JOBS_SHOWN]],
        "is_cut": len(jobs) > _JOBS_SHOWN,
        "last_runs": await database.activity.list_by_id(job.run for job in jobs),
        "members": await database.spend.names("member", keys=[job.member for job in jobs]),
        "hooks": hooks,
        "hook_days": _HOOK_DAYS,
    }
    return Page("automation", "Automation", values | await _read_calls(ctx))


async def _read_calls(ctx: PageContext) -> dict[str, object]:
    """Read the hourly counts behind the number that the address names. A call that began no run leaves no more."""
    if not (kind := ctx.get_choice("calls", _OUTCOMES)):
        return {"kind": ""}
    days = int(ctx.get_choice("days", ("1", str(_HOOK_DAYS)), str(_HOOK_DAYS)))
    path = ctx.request.query.get("hook")
    hook = path and path.removeprefix("/hooks/")
    since = ctx.now - days * 86400
    hours = await ctx.database.activity.list_hook_calls(since, hook, _OUTCOMES[kind], _HOURS_SHOWN + 1)
    return {"kind": kind, "hours": hours[:_HOURS_SHOWN], "has_older_hours": len(hours) > _HOURS_SHOWN}
