"""`/crew usage`, which shows spend by member, agent and day."""

import math
from collections.abc import Callable
from contextlib import suppress

from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.commands import Option
from threadcrew.core.chat.people import AUTOMATION_ID, Member, format_mention
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import escape_markdown, format_tokens, format_usd
from threadcrew.core.i18n import N_, _, ngettext
from threadcrew.core.policy.permit import lower_limits
from threadcrew.core.policy.spending import AUTOMATION_POOL, Payer
from threadcrew.core.surface import TryAgain
from threadcrew.engine.policy import budget, permissions
from threadcrew.engine.runs import spawn
from threadcrew.store.ledger import Grouping, SpendFilter, SpendTotal

from .declaration import Invocation, command, is_moderator, text_reply

_DEFAULT_DAYS, _MAX_DAYS = 7, 3650
DAYS = Option(
    "days",
    N_("How many days, up to today; {default_days} if left out", default_days=_DEFAULT_DAYS),
    "integer",
    minimum=1,
)
_BAR_CELLS = 8
_MOST_BARS: dict[Grouping, int] = {"member": 25, "agent": 10, "day": 14}


@command(
    "crew usage",
    N_("Spend by member, agent and day"),
    Option("member", N_("Moderators: this member's alone"), "member"),
    DAYS,
    also_for=is_moderator,
    exempt="read",
)
async def handle_usage(ctx: Invocation) -> Reply:
    crew, member, days = ctx.crew, ctx.command.text("member") or None, parse_days(ctx)
    if member not in (None, ctx.member.id):
        ctx.require_moderator(_("Only a moderator may see another member's usage."))
    member = member if ctx.member.moderator else ctx.member.id
    accounts = crew.store.ledger.reports
    wanted = SpendFilter(since=budget.format_day(crew, days_ago=days - 1), guild=ctx.place.guild, member=member)
    by_day = await accounts.totals("day", wanted)
    today = sum(total.usd for total in by_day if total.key == budget.format_day(crew))
    lines = await _describe_member_day(ctx, member, today) if member else _describe_server_day(ctx, today)
    if by_day:
        if member is None:
            lines += _draw_bars("member", await accounts.totals("member", wanted), format_mention)
        lines += _draw_bars("agent", await accounts.totals("agent", wanted), str)
        lines += _draw_bars("day", by_day[::-1], str)
    usd = format_usd(sum(total.usd for total in by_day))
    lines.append(
        ngettext(
            "-# {usd} in all for the last {count:,} day, in UTC",
            "-# {usd} in all for the last {count:,} days, in UTC",
            days,
            usd=usd,
        )
        if days > 1
        else _("-# {usd} in all for today, in UTC", usd=usd)
    )
    return text_reply("\n".join(lines), secret=True)


def parse_days(ctx: Invocation) -> int:
    if (days := ctx.command.number("days")) is None:
        return _DEFAULT_DAYS
    if days < 1 or not days.is_integer():
        raise Refusal(_("The days must be a whole number, from 1."))
    return min(int(days), _MAX_DAYS)


def _describe_server_day(ctx: Invocation, spent: float) -> list[str]:
    """Describe the server's spend today, with a line for each pool where tiers or automation have their own."""
    settings, automated = (
        ctx.crew.settings,
        permissions.get_permit(ctx.crew, ctx.place, spawn.make_automation_member("")),
    )
    own = {tier.name: tier.limits for tier in settings.tiers if "usd_per_day" in tier.limits.model_fields_set}
    lines = [_describe_pool(ctx, name, limits) for name, limits in own.items()]
    if by_automation := _sum_pool_spend(ctx, automated.pool):
        lines.append(
            _("Webhooks and config jobs: {spend}", spend=_format_spend(by_automation, automated.limits.usd_per_day))
        )
    if not lines:
        return [_("**Today** {usd}", usd=_format_spend(spent, _get_daily_cap(ctx, settings.limits)))]
    return [_("**Today** {usd}", usd=format_usd(spent)), *lines, _describe_pool(ctx, "", settings.limits)]


async def _describe_member_day(ctx: Invocation, member_id: str, spent: float) -> list[str]:
    crew, heading = ctx.crew, _("**Today for <@{member_id}>**", member_id=member_id)
    if (member := await _fetch_member(ctx, member_id)) is None:
        return [f"{heading} {format_usd(spent)}"]  # their tier, and so their cap, is not known
    permit = permissions.get_permit(crew, ctx.place, member)
    lines = [f"{heading} {_format_spend(spent, permit.limits.usd_per_member_per_day)}"]
    if member is ctx.member:  # what they spend elsewhere is not a moderator's business
        everywhere = crew.store.ledger.spent("member", Payer("", member.id, "", ""), budget.format_day(crew))["usd"]
        if (elsewhere := round(everywhere - spent, 6)) > 0:
            lines.append(_("{usd} from other places counts too.", usd=format_usd(elsewhere)))
    return [*lines, _describe_pool(ctx, permit.pool, permit.limits)] if permit.pool else lines


async def _fetch_member(ctx: Invocation, member: str) -> Member | None:
    if member == ctx.member.id:
        return ctx.member
    with suppress(TryAgain):
        return await ctx.crew.surface.directory.fetch_member(ctx.place.account, ctx.place.guild, member)
    return None


def _describe_pool(ctx: Invocation, name: str, limits: Limits) -> str:
    whose = _("The tier **{name}**", name=escape_markdown(name)) if name else _("All others")
    return f"{whose}: {_format_spend(_sum_pool_spend(ctx, name), _get_daily_cap(ctx, limits))}"


def _sum_pool_spend(ctx: Invocation, pool: str) -> float:
    payer = Payer(ctx.place.guild, AUTOMATION_ID if pool == AUTOMATION_POOL else "", agent="", channel="", pool=pool)
    return ctx.crew.store.ledger.spent("guild", payer, budget.format_day(ctx.crew))["usd"]


def _get_daily_cap(ctx: Invocation, limits: Limits) -> float:
    return lower_limits(limits, ctx.crew.store.servers.get_or_default(ctx.place.guild).limits).usd_per_day


def _format_spend(spent: float, cap: float) -> str:
    return _("{used} of {limit}", used=format_usd(spent), limit=format_usd(cap)) if cap else format_usd(spent)


def _draw_bars(by: Grouping, totals: list[SpendTotal], label: Callable[[str], str]) -> list[str]:
    """Draw a bar chart of dollars, or of tokens where no model had a price. What has no room is counted and summed."""
    priced = any(total.usd for total in totals)
    sizes = [total.usd if priced else total.tokens for total in totals]
    most, largest = _MOST_BARS[by], max(sizes, default=0) or 1

    def amount(size: float) -> str:
        return format_usd(size) if priced else format_tokens(int(size))

    rest = sizes[most:]
    heading = {"member": _("**By member**"), "agent": _("**By agent**"), "day": _("**By day**")}[by]
    lines = [f"\n{heading}"]
    for total, size in zip(totals[:most], sizes, strict=False):
        cells = math.ceil(round(_BAR_CELLS * size / largest, 6))
        lines.append(f"`{'█' * cells:░<{_BAR_CELLS}}` {amount(size)} {label(total.key)}")
    if rest:
        lines.append(_describe_rest(by, len(rest), amount(sum(rest))))
    return lines


def _describe_rest(by: Grouping, count: int, amount: str) -> str:
    if by == "member":
        return ngettext(
            "… and {count} more member, with {amount}",
            "… and {count} more members, with {amount}",
            count,
            amount=amount,
        )
    if by == "agent":
        return ngettext(
            "… and {count} more agent, with {amount}", "… and {count} more agents, with {amount}", count, amount=amount
        )
    return ngettext(
        "… and {count} more day, with {amount}", "… and {count} more days, with {amount}", count, amount=amount
    )
