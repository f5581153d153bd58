"""`/crew usage`."""

import math
from collections.abc import Callable
from contextlib import suppress

from threadcrew.config.sections.limits import Limits
from threadcrew.core.commands import Option
from threadcrew.core.errors import Refusal
from threadcrew.core.people import Member, mention
from threadcrew.core.permit import lowered_limits
from threadcrew.core.posts import Reply
from threadcrew.core.spending import Payer
from threadcrew.core.surface import TryAgain
from threadcrew.core.text import counted, dollars, plain, tokens
from threadcrew.store.accounts import Grouping, Selection, Total

from ..declaring.declaration import command, moderators
from ..declaring.invocation import Invocation, reply
from ..policy import budget, permits
from ..runs import unattended

_USUAL_DAYS, _MOST_DAYS = 7, 3650
_BAR_CELLS = 8
_MOST_BARS: dict[Grouping, int] = {"member": 25, "agent": 10, "day": 14}


@command(
    "crew usage",
    "Spend by member, agent and day",
    Option("member", "Moderators: this member's alone", "member"),
    Option("days", f"How many days, up to today; {_USUAL_DAYS} if left out", "integer", minimum=1),
    also_for=moderators,
)
async def usage(use: Invocation) -> Reply:
    crew, member, days = use.crew, use.command.text("member") or None, _days(use)
    if member not in (None, use.member.id):
        use.require_moderator("see another member's usage")
    member = member if use.member.moderator else use.member.id
    accounts = crew.store.ledger.accounts
    wanted = Selection(since=budget.today(crew, days_ago=days - 1), guild=use.place.guild, member=member)
    by_day = await accounts.totals("day", wanted)
    today = sum(total.usd for total in by_day if total.key == budget.today(crew))
    lines = await _members_day(use, member, today) if member else _servers_day(use, today)
    if by_day:
        if member is None:
            lines += _bars("member", await accounts.totals("member", wanted), mention)
        lines += _bars("agent", await accounts.totals("agent", wanted), str)
        lines += _bars("day", by_day[::-1], str)
    period = f"the last {days:,} days" if days > 1 else "today"
    lines.append(f"-# {dollars(sum(total.usd for total in by_day))} in all for {period}, in UTC")
    return reply("\n".join(lines), secret=True)


def _days(use: Invocation) -> int:
    if (days := use.command.number("days")) is None:
        return _USUAL_DAYS
    if days < 1 or not days.is_integer():
        raise Refusal("The days must be a whole number, from 1.")
    return min(int(days), _MOST_DAYS)


def _servers_day(use: Invocation, spent: float) -> list[str]:
    """With a line for each pool, where tiers have their own or automation has drawn on its."""
    settings, automated = use.crew.settings, permits.of(use.crew, use.place, unattended.nobody(""))
    own = {tier.name: tier.limits for tier in settings.tiers if "usd_per_day" in tier.limits.model_fields_set}
    lines = [_pool(use, name, limits) for name, limits in own.items()]
    if by_automation := _spent_from(use, automated.pool):
        lines.append(f"{automated.pool.capitalize()}: {_of(by_automation, automated.limits.usd_per_day)}")
    if not lines:
        return [f"**Today** {_of(spent, _cap(use, settings.limits))}"]
    return [f"**Today** {dollars(spent)}", *lines, _pool(use, "", settings.limits)]


async def _members_day(use: Invocation, member_id: str, spent: float) -> list[str]:
    crew, heading = use.crew, f"**Today for <@{member_id}>**"
    if (member := await _as_they_are_now(use, member_id)) is None:
        return [f"{heading} {dollars(spent)}"]  # their tier, and so their cap, is not known
    permit = permits.of(crew, use.place, member)
    lines = [f"{heading} {_of(spent, permit.limits.usd_per_member_per_day)}"]
    if member is use.member:  # what they spend elsewhere is not a moderator's business
        everywhere = crew.store.ledger.spent("member", Payer("", member.id, "", ""), budget.today(crew))["usd"]
        if (elsewhere := round(everywhere - spent, 6)) > 0:
            lines.append(f"{dollars(elsewhere)} from other places counts too.")
    return [*lines, _pool(use, permit.pool, permit.limits)] if permit.pool else lines


async def _as_they_are_now(use: Invocation, member: str) -> Member | None:
    if member == use.member.id:
        return use.member
    with suppress(TryAgain):
        return await use.crew.surface.directory.member(use.place.account, use.place.guild, member)
    return None


def _pool(use: Invocation, name: str, limits: Limits) -> str:
    whose = f"The tier **{plain(name)}**" if name else "All others"
    return f"{whose}: {_of(_spent_from(use, name), _cap(use, limits))}"


def _spent_from(use: Invocation, pool: str) -> float:
    payer = Payer(use.place.guild, member="", agent="", channel="", pool=pool)
    return use.crew.store.ledger.spent("guild", payer, budget.today(use.crew))["usd"]


def _cap(use: Invocation, limits: Limits) -> float:
    return lowered_limits(limits, use.crew.store.servers.of(use.place.guild).limits).usd_per_day


def _of(spent: float, cap: float) -> str:
    return f"{dollars(spent)} of {dollars(cap)}" if cap else dollars(spent)


def _bars(by: Grouping, totals: list[Total], label: Callable[[str], str]) -> list[str]:
    """Bars show dollars, or tokens where no model had a price. What has no room is counted and summed."""
    priced = any(total.usd for total in totals)
    sizes = [total.usd if priced else total.tokens for total in totals]
    most, largest = _MOST_BARS[by], max(sizes, default=0) or 1

    def amount(size: float) -> str:
        return dollars(size) if priced else tokens(int(size))

    lines = [f"\n**By {by}**"]
    for total, size in zip(totals[:most], sizes, strict=False):
        cells = math.ceil(round(_BAR_CELLS * size / largest, 6))
        lines.append(f"`{'█' * cells:░<{_BAR_CELLS}}` {amount(size)} {label(total.key)}")
    if rest := sizes[most:]:
        lines.append(f"… and {counted(len(rest), f'more {by}')}, with {amount(sum(rest))}")
    return lines
