"""The overview: what runs now, how the last days went, and what needs attention."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place
from threadcrew.core.formatting import format_duration, format_usd, pluralize
from threadcrew.core.policy.permit import build_permit, lower_limits
from threadcrew.core.policy.spending import AUTOMATION_POOL
from threadcrew.core.records import ServerSettings, WaitReason
from threadcrew.features.schedules.tables import Job
from threadcrew.features.webhooks.tables import Outcome
from threadcrew.store.activity import ListedRun, OutcomeCount, RequestFilter
from threadcrew.store.ledger import SpendFilter

from ..own_spend import add_own_spend
from .automation import NOT_REFUSED
from .charts import Chart, Series
from .page import Page, PageContext
from .rendering import make_link

_DAY = 86400
_LIVE_SHOWN, _FAILURES_SHOWN = 30, 5
_LATE_SECONDS = 300
_SILENT_SECONDS = 1500  # the bot records every ten minutes that it is up
_NEAR_LIMIT = 0.8
_OUTCOMES = (
    ("Done", "accent", ("done",)),
    ("Stopped", "muted", ("killed",)),
    ("At a limit", "warn", ("limit reached", "timed out")),
    ("Failed", "bad", ("failed",)),
)


class Notice(NamedTuple):
    tone: str
    text: str
    link: str


class DayBudget(NamedTuple):
    """Today's spend from one pool of a server, beside its limit. A limit of 0 is none."""

    server: str
    name: str
    pool: str
    usd: float
    limit: float

    @property
    def share(self) -> float:
        return min(self.usd / self.limit, 1) if self.limit else 0


async def show_overview(ctx: PageContext) -> Page:
    activity, ledger, days = ctx.database.activity, ctx.database.spend, ctx.list_days()
    counts, live = await activity.count_outcomes(days[0]), await activity.list_live(_LIVE_SHOWN + 1)
    of_bot = await ledger.totals("day", period := SpendFilter(days[0]))
    spent = {total.key: total.usd for total in await add_own_spend(of_bot, ctx.settings.home, "day", period)}
    servers = {server.guild: server for server in await ctx.database.read_all(ServerSettings, "servers")}
    budgets, heartbeat = await _list_budgets(ctx, servers, days), await activity.read_heartbeat()
    answered = [count for count in counts if count.status == "done"]
    by_day = defaultdict[str, list[OutcomeCount]](list)
    for count in answered:
        by_day[count.day].append(count)
    medians = {day: _find_percentile(each, 0.5) for day, each in by_day.items()}

    def link_day(day: str) -> str:
        return make_link("requests", since=day, until=day)

    outcomes = [Series(label, tone, _sum_by_day(counts, statuses)) for label, tone, statuses in _OUTCOMES]
    waits = [Series("Median", "accent", medians)]
    values = {
        "days": days,
        "heartbeat": heartbeat,
        "is_silent": ctx.now - heartbeat > _SILENT_SECONDS,
        "live": live[:_LIVE_SHOWN],
        "has_more_live": len(live) > _LIVE_SHOWN,
        "requests": sum(count.runs for count in counts),
        "done": sum(count.runs for count in answered),
        "median": _find_percentile(answered, 0.5),
        "slow": _find_percentile(answered, 0.9),
        "usd": sum(spent.values()),
        "bot_usd": sum(total.usd for total in of_bot),
        "budgets": budgets,
        "failures": await activity.list_failures(ctx.now - _DAY, _FAILURES_SHOWN),
        "notices": _list_server_notices(ctx, servers.values(), budgets) + await _list_work_notices(ctx, live),
        "outcome_chart": Chart(days, outcomes, link_day),
        "time_chart": Chart(days, waits, link_day, format_duration),
        "spend_chart": Chart(
            days,
            [Series("Spent", "accent", spent)],
            lambda day: make_link("spend", since=day, until=day),
            format_usd,
            limit=sum(each.limit for each in budgets) if all(each.limit for each in budgets) else 0,
        ),
    }
    return Page("overview", "Overview", values)


def _sum_by_day(counts: Iterable[OutcomeCount], statuses: Sequence[str]) -> dict[str, float]:
    sums = Counter[str]()
    for count in counts:
        if count.status in statuses:
            sums[count.day] += count.runs
    return dict(sums)


def _find_percentile(counts: Sequence[OutcomeCount], share: float) -> float:
    """Return the seconds within which this share of the runs ended. The counts come quickest first."""
    left = share * sum(count.runs for count in counts)
    for count in counts:
        if (left := left - count.runs) <= 0:
            return count.seconds
    return 0


async def _list_budgets(ctx: PageContext, servers: dict[str, ServerSettings], days: list[str]) -> list[DayBudget]:
    """List each server's shared budget, and those of its tiers and its automation that these days drew on."""
    spent = {(guild, ""): 0.0 for guild in ctx.names.servers} | await ctx.database.spend.sum_pools(days[0], days[-1])
    automated = build_permit(ctx.settings, Place(account="", channel=""), Member(id=AUTOMATION_ID, name=""))
    pools = {"": ctx.settings.limits, AUTOMATION_POOL: automated.limits}
    pools |= {tier.name: tier.limits for tier in ctx.settings.tiers if "usd_per_day" in tier.limits.model_fields_set}
    budgets = []
    for (guild, pool), usd in spent.items():
        if pool in pools:  # else its tier has left the config
            limit = lower_limits(pools[pool], servers[guild].limits if guild in servers else {}).usd_per_day
            name = ctx.names.servers.get(guild) or guild or "DMs"
            budgets.append(DayBudget(guild or "dm", name, pool, usd, limit))
    return sorted(budgets, key=lambda budget: -budget.usd)


def _list_server_notices(ctx: PageContext, servers: Iterable[ServerSettings], budgets: list[DayBudget]) -> list[Notice]:
    notices = [
        Notice(
            "warn",
            f"{each.name} has used {each.share:.0%} of today's budget{each.pool and ' for '}{each.pool}.",
            make_link("spend", by="server"),
        )
        for each in budgets
        if each.share >= _NEAR_LIMIT
    ]
    for server in servers:
        if server.paused or server.paused_channels or server.paused_hooks:
            what = "the bot" if server.paused else "a channel or a webhook"
            name = ctx.names.servers.get(server.guild) or server.guild
            notices.append(
                Notice("warn", f"A moderator has paused {what} in {name}.", make_link("requests", server=server.guild))
            )
    return notices


async def _list_work_notices(ctx: PageContext, live: list[ListedRun]) -> list[Notice]:
    activity = ctx.database.activity
    notices = [
        Notice("warn", f"{each.run.agent} is waiting for an answer or an approval.", f"requests/{each.request.id}")
        for each in live
        if each.run.progress.wait_reason is WaitReason.ANSWER
    ]
    if late := await activity.count_late_posts(ctx.now - _LATE_SECONDS):
        rows = make_link("requests", outcome="unposted")
        notices.append(Notice("bad", f"Discord has yet to take {pluralize(late, 'post')}.", rows))
    if jobs := await ctx.database.read_all(Job, "schedules WHERE paused = 'failures'"):
        notices.append(Notice("bad", f"{pluralize(len(jobs), 'schedule')} paused after failing.", "automation"))
    yesterday = ctx.list_days(2)[0]
    if refused := (await activity.count_logged(RequestFilter(since=yesterday)))[0]:
        rows = make_link("requests", show="refused", since=yesterday)
        notices.append(Notice("warn", f"{pluralize(refused, 'request')} refused since yesterday.", rows))
    calls = await activity.count_hook_calls(ctx.now - _DAY)
    if refused := sum(count for _, outcome, count, _ in calls if outcome not in (Outcome.TAKEN, *NOT_REFUSED)):
        rows = "automation?calls=refused&days=1#calls"
        notices.append(Notice("warn", f"{pluralize(refused, 'webhook call')} refused in the last day.", rows))
    return notices
