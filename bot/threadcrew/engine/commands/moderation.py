"""`/crew`."""

import math
from functools import partial

from pydantic.alias_generators import to_camel

from threadcrew.config.sections.limits import Limits
from threadcrew.core.commands import Option
from threadcrew.core.errors import Refusal
from threadcrew.core.permit import lowered_limits
from threadcrew.core.posts import Post, Reply
from threadcrew.core.records import Block, Run
from threadcrew.core.text import code, counted, plain
from threadcrew.store.forgettings import Forgetting
from threadcrew.store.publications import Publication
from threadcrew.store.runs import Scope

from ..declaring import options
from ..declaring.declaration import command, moderators
from ..declaring.invocation import Invocation, reply
from ..posts import audit
from ..runs import dropping, forgetting, killing, publications
from ..text import wording

_LIMIT_NAMES = {to_camel(name): name for name in Limits.model_fields if name != "models"}


def _all_work(use: Invocation) -> list[Run]:
    use.require_moderator("pause the crew")
    return use.crew.store.runs.live(Scope(use.place.guild))


def _members_work(use: Invocation) -> list[Run]:
    use.require_moderator("block a member")
    runs = use.crew.store.runs.live_of_member(use.command.text("member"))
    return killing.with_descendants(use.crew, [run for run in runs if run.guild == use.place.guild])


def _is_of(guild: str, member: str, publication: Publication, run: Run) -> bool:
    return run.guild == guild and member in (run.member, publication.approver and publication.approver.id)


@command("crew pause", "Moderators: stop all work in this server and refuse more", stops=_all_work, also_for=moderators)
def pause(use: Invocation) -> Reply:
    runs = _all_work(use)
    use.crew.store.servers.change(use.place.guild, paused=True)
    reason = f"Killed by {plain(use.member.name, 40)}, who paused the crew."
    killing.kill(use.crew, runs, by=use.member, reason=reason, pausing=True)
    publications.stop(use.crew, lambda _, run: run.guild == use.place.guild, reason)
    return _logged(use, f"⏸️ The crew is paused until `/crew resume`. Killed {wording.tally(runs)}.")


@command("crew resume", "Moderators: take work again", also_for=moderators)
def resume(use: Invocation) -> Reply:
    use.require_moderator("resume the crew")
    if not use.crew.store.servers.of(use.place.guild).paused:
        return reply("The crew is not paused.")
    use.crew.store.servers.change(use.place.guild, paused=False)
    use.crew.store.schedules.release(use.place.guild)
    use.crew.store.after_commit(use.crew.rescheduled.set)
    return _logged(use, "▶️ The crew takes work again.")


@command(
    "crew block",
    "Moderators: kill a member's runs and refuse their requests",
    Option("member", "Whom to block; leave out to list who is blocked", "member"),
    stops=_members_work,
    shows_without="member",
    also_for=moderators,
)
def block(use: Invocation) -> Reply:
    if not (member := use.command.text("member")):
        return _blocks(use)
    store, guild, runs = use.crew.store, use.place.guild, _members_work(use)
    blocks = store.servers.of(guild).blocked
    if not blocks.get(member, Block()).by:  # the first stands
        store.servers.change(guild, blocked=blocks | {member: Block(use.member.id, use.crew.clock.now())})
    dropping.drop_owed(use.crew, use.place, member, runs)  # first, so that the kill's notice stays
    killing.kill(use.crew, runs, by=use.member)
    publications.stop(use.crew, partial(_is_of, guild, member), f"A moderator has blocked <@{member}>.")
    return _logged(use, f"🚫 <@{member}> is blocked. Killed {wording.tally(runs)}.")


@command("crew blocked", "Moderators: list who is blocked, by whom and when", also_for=moderators)
async def list_blocked(use: Invocation) -> Reply:
    return _blocks(use)


def _blocks(use: Invocation) -> Reply:
    use.require_moderator("list who is blocked")
    if not (blocks := use.crew.store.servers.of(use.place.guild).blocked):
        return reply("Nobody is blocked in this server.", secret=True)
    lines = [f"**{counted(len(blocks), 'member')} blocked**"]
    for member, made in reversed(blocks.items()):
        origin = f"by <@{made.by}> on <t:{int(made.at)}:f>" if made.by else "by whom and when was not recorded"
        lines.append(f"🚫 <@{member}>, {origin}")
    return reply("\n".join(lines), secret=True)


@command(
    "crew unblock",
    "Moderators: lift a block",
    Option("member", "Whom to unblock", "member", required=True),
    also_for=moderators,
)
def unblock(use: Invocation) -> Reply:
    use.require_moderator("unblock a member")
    servers, guild, member = use.crew.store.servers, use.place.guild, use.command.text("member")
    if member not in (blocked := servers.of(guild).blocked):
        return reply(f"<@{member}> is not blocked.")
    servers.change(guild, blocked={other: made for other, made in blocked.items() if other != member})
    forgetting.stop_deferring(use.crew, member, guild)
    return _logged(use, f"<@{member}> may use the crew again.")


@command(
    "crew limit",
    "Moderators: show the limits, or lower one for this server",
    Option("name", "Which limit", complete=lambda _: options.as_they_are(_LIMIT_NAMES)),
    Option("value", "Its new value; leave out to restore the operator's", "number"),
    shows_without="name",
    also_for=moderators,
)
def limit(use: Invocation) -> Reply:
    use.require_moderator("change limits")
    crew, guild, value = use.crew, use.place.guild, use.command.number("value")
    if not (named := use.command.text("name").strip()):
        current = lowered_limits(crew.settings.limits, crew.store.servers.of(guild).limits)
        return reply("\n".join(f"`{key}` {_shown(getattr(current, name))}" for key, name in _LIMIT_NAMES.items()))
    key = next((key for key in _LIMIT_NAMES if key.lower() == named.lower()), None)
    if key is None:
        raise Refusal(f"There is no limit {code(named)}. Choose from: {', '.join(_LIMIT_NAMES)}.")
    name = _LIMIT_NAMES[key]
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
    crew.store.after_commit(partial(crew.scheduler.follow, crew.settings))  # runs under way set their deadlines anew
    return _logged(use, f"`{key}` is now {_shown(value or ceiling)} in this server.")


@command(
    "crew log",
    "Moderators: send starts, kills, limits and failures to a channel",
    Option("channel", "Where; this channel if left out", "channel"),
    Option("off", "Stop logging to this server's channel", "switch"),
    also_for=moderators,
)
def log_to(use: Invocation) -> Reply:
    use.require_moderator("choose the log channel")
    channel = None if use.command.switch("off") else use.command.text("channel") or use.place.channel
    use.crew.store.servers.change(use.place.guild, log_channel=channel)
    return _logged(
        use, f"The crew's log goes to <#{channel}>." if channel else "This server's own log channel is unset."
    )


@command(
    "crew forget",
    "Erase every session that you took part in, with its files",
    Option("member", "Moderators: this member's instead", "member"),
    also_for=moderators,
)
def forget(use: Invocation) -> Reply:
    """A member's own wish holds everywhere; a moderator's reaches no further than their server."""
    member = use.command.text("member") or use.member.id
    everywhere = member == use.member.id
    if not everywhere:
        use.require_moderator("erase another member's data")
    guild = None if everywhere else use.place.guild
    wish = Forgetting(member=member, guild=guild, asker=use.member.id, place=use.place, message=use.message)
    forgetting.begin(use.crew, wish)
    return Reply(Post(forgetting.under_way(wish)), erasure=wish.id, redundant=wish.rows_gone)


def _shown(value: float) -> str:
    return f"{value:,.10g}" if value else "off"


def _logged(use: Invocation, text: str) -> Reply:
    audit.record(use.crew, use.place, f"{use.member.mention}: {text}")
    return reply(text)
