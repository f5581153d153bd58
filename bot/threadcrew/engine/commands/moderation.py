"""`/crew`."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from pydantic.alias_generators import to_camel

from threadcrew.config.sections import Limits
from threadcrew.core.errors import Refusal
from threadcrew.core.posts import Reply
from threadcrew.core.text import code, counted, dollars, plain, tokens
from threadcrew.store.ledger import Spent
from threadcrew.store.runs import Scope

from ..policy import budget
from ..posts import audit
from ..runs import forgetting, killing
from .invocation import Invocation, reply

LIMIT_NAMES = {to_camel(name): name for name in Limits.model_fields if name != "models"}
_USAGE_DAYS = 7
_BAR_CELLS = 8


def pause(use: Invocation) -> Reply:
    use.require_moderator("pause the crew")
    store, guild = use.crew.store, use.place.guild
    store.servers.change(guild, paused=True)
    reason = f"Killed by {plain(use.member.name, 40)}, who paused the crew."
    count = killing.kill(use.crew, store.runs.live(Scope(guild)), by=use.member, reason=reason)
    return _logged(use, f"⏸️ The crew is paused until `/crew resume`. Killed {counted(count, 'run')}.")


def resume(use: Invocation) -> Reply:
    use.require_moderator("resume the crew")
    if not use.crew.store.servers.of(use.place.guild).paused:
        return reply("The crew is not paused.")
    use.crew.store.servers.change(use.place.guild, paused=False)
    return _logged(use, "▶️ The crew takes work again.")


def block(use: Invocation) -> Reply:
    use.require_moderator("block a member")
    store, guild, member = use.crew.store, use.place.guild, _named_member(use)
    store.servers.change(guild, blocked=tuple({*store.servers.of(guild).blocked, member}))
    count = killing.kill(
        use.crew, [run for run in store.runs.live_of_member(member) if run.guild == guild], by=use.member
    )
    return _logged(use, f"🚫 <@{member}> is blocked. Killed {counted(count, 'run')}.")


def unblock(use: Invocation) -> Reply:
    use.require_moderator("unblock a member")
    servers, guild, member = use.crew.store.servers, use.place.guild, _named_member(use)
    if member not in (blocked := servers.of(guild).blocked):
        return reply(f"<@{member}> is not blocked.")
    servers.change(guild, blocked=tuple(other for other in blocked if other != member))
    return _logged(use, f"<@{member}> may use the crew again.")


def limit(use: Invocation) -> Reply:
    use.require_moderator("change limits")
    crew, guild, value = use.crew, use.place.guild, use.command.number
    if not use.command.target:
        current = budget.limits_for(crew, guild)
        return reply("\n".join(f"`{key}` {_shown(getattr(current, name))}" for key, name in LIMIT_NAMES.items()))
    key = next((key for key in LIMIT_NAMES if key.lower() == use.command.target.strip().lower()), None)
    if key is None:
        raise Refusal(f"There is no limit {code(use.command.target)}. Choose from: {', '.join(LIMIT_NAMES)}.")
    name = LIMIT_NAMES[key]
    ceiling = getattr(crew.settings.limits, name)
    lowered = {other: kept for other, kept in crew.store.servers.of(guild).limits.items() if other != name}
    if value is not None:
        if not 0 < value <= (ceiling or math.inf) or not (key.startswith("usd") or float(value).is_integer()):
            kind, most = "number" if key.startswith("usd") else "whole number", f", at most {_shown(ceiling)}"
            raise Refusal(
                f"Moderators can only lower the operator's `{key}`: give a {kind} above 0{most * bool(ceiling)}."
            )
        lowered[name] = value
    crew.store.servers.change(guild, limits=lowered)
    return _logged(use, f"`{key}` is now {_shown(value or ceiling)} in this server.")


def log_to(use: Invocation) -> Reply:
    use.require_moderator("choose the log channel")
    channel = None if use.command.text == "off" else use.command.target or use.place.channel
    use.crew.store.servers.change(use.place.guild, log_channel=channel)
    return _logged(
        use, f"The crew's log goes to <#{channel}>." if channel else "This server's own log channel is unset."
    )


def forget(use: Invocation) -> Reply:
    """A member's own wish holds everywhere; a moderator's reaches no further than their server."""
    member = use.command.member or use.member.id
    everywhere = member == use.member.id
    if not everywhere:
        use.require_moderator("erase another member's data")
    erased, killed = forgetting.forget(use.crew, member, None if everywhere else use.place.guild)
    done = f"Erased {counted(erased, 'session')} of <@{member}>, with their files."
    return _logged(use, f"🧹 {done} Killed {counted(killed, 'run')}. Spend and blocks remain.")


async def usage(use: Invocation) -> Reply:
    crew, member = use.crew, use.command.member
    if member not in (None, use.member.id):
        use.require_moderator("see another member's usage")
    member = member if use.member.moderator else use.member.id
    first_day = budget.today(crew, days_ago=_USAGE_DAYS - 1)
    rows = [row for row in await crew.store.ledger.since(first_day, use.place.guild) if member in (None, row.member)]
    limits = budget.limits_for(crew, use.place.guild)
    cap = limits.usd_per_member_per_day if member else limits.usd_per_day
    spent = dollars(sum(row.usd for row in rows if row.day == budget.today(crew)))
    lines = [f"**Today{f' for <@{member}>' if member else ''}** {spent}{f' of {dollars(cap)}' if cap else ''}"]
    if rows:
        lines += _bars("By member", rows, lambda row: f"<@{row.member}>") if member is None else []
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


def _named_member(use: Invocation) -> str:
    if not use.command.member:
        raise Refusal(f"Name a member: `/crew {use.command.verb} @member`")
    return use.command.member


def _shown(value: float) -> str:
    return f"{value:,.10g}" if value else "off"


def _logged(use: Invocation, text: str) -> Reply:
    audit.record(use.crew, use.place, f"{use.member.mention}: {text}")
    return reply(text)
