"""`/crew usage`."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from threadcrew.core.commands import Option
from threadcrew.core.people import mention
from threadcrew.core.posts import Reply
from threadcrew.core.text import dollars, tokens
from threadcrew.store.ledger import Spent

from ..declaring.declaration import command, moderators
from ..declaring.invocation import Invocation, reply
from ..policy import budget, permits

_USAGE_DAYS = 7
_BAR_CELLS = 8


@command(
    "crew usage",
    "Spend by member, agent and day",
    Option("member", "Moderators: this member's alone", "member"),
    also_for=moderators,
)
async def usage(use: Invocation) -> Reply:
    crew, member = use.crew, use.command.text("member") or None
    if member not in (None, use.member.id):
        use.require_moderator("see another member's usage")
    member = member if use.member.moderator else use.member.id
    first_day = budget.today(crew, days_ago=_USAGE_DAYS - 1)
    rows = [row for row in await crew.store.ledger.since(first_day, use.place.guild) if member in (None, row.member)]
    limits = permits.of(crew, use.place, use.member).limits
    cap = limits.usd_per_member_per_day if member else limits.usd_per_day
    spent = dollars(sum(row.usd for row in rows if row.day == budget.today(crew)))
    lines = [f"**Today{f' for <@{member}>' if member else ''}** {spent}{f' of {dollars(cap)}' if cap else ''}"]
    if rows:
        lines += _bars("By member", rows, lambda row: mention(row.member)) if member is None else []
        lines += _bars("By agent", rows, lambda row: row.agent) + _bars(
            "By day", rows, lambda row: row.day[5:], rank=False
        )
        lines.append(f"-# The last {_USAGE_DAYS} days, in UTC")
    return reply("\n".join(lines), secret=True)


def _bars(heading: str, rows: Iterable[Spent], label: Callable[[Spent], str], *, rank: bool = True) -> list[str]:
    """Bars show dollars, or tokens where no model had a price."""
    usd: dict[str, float] = defaultdict(float)
    used: dict[str, int] = defaultdict(int)
    for row in rows:
        usd[label(row)] += row.usd
        used[label(row)] += row.tokens
    priced = any(usd.values())
    sizes: dict[str, float] = usd if priced else dict(used)
    lines = [f"\n**{heading}**"]
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True)[:8] if rank else sizes:
        cells = math.ceil(_BAR_CELLS * sizes[name] / (max(sizes.values()) or 1))
        lines.append(f"`{'█' * cells:░<{_BAR_CELLS}}` {dollars(usd[name]) if priced else tokens(used[name])} {name}")
    return lines
