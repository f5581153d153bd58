"""The `/crew` commands that pause the crew, block members, lower limits, choose the log channel and erase data."""

import math
from collections import Counter
from typing import Unpack

from pydantic.alias_generators import to_camel

from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.commands import Option
from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import DM_PREFIX, Envelope, Post, Purpose, Reply
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import escape_markdown, inline_code, pluralize
from threadcrew.core.policy.permit import lower_limits
from threadcrew.core.records import Block, ReportedBy, Run
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy_change import policy_changed
from threadcrew.engine.posts import audit_log
from threadcrew.engine.privacy import erasure
from threadcrew.engine.runs import threads
from threadcrew.engine.runs.selector import Selector
from threadcrew.engine.runs.stop import Stop
from threadcrew.engine.text import wording
from threadcrew.store.erasure import Erasure
from threadcrew.store.server_settings import ServerChanges

from . import options
from .declaration import Invocation, command, is_moderator, text_reply

_LIMIT_NAMES = {to_camel(name): name for name in Limits.model_fields if name != "models"}


def _build_pause(ctx: Invocation) -> Stop:
    why = f"Killed by {escape_markdown(ctx.member.name, 40)}, who paused the crew."
    return Stop(Selector(guild=ctx.place.guild), ctx.member, why, pausing=True)


def _build_block(ctx: Invocation) -> Stop:
    return Stop(Selector(guild=ctx.place.guild, member=ctx.command.text("member")), ctx.member)


@command(
    "crew pause",
    "Stop all work in this server and refuse more",
    stops=_build_pause,
    who="moderators",
)
def handle_pause(ctx: Invocation) -> Reply:
    runs = ctx.stopped.runs
    _change_server(ctx, paused=True)
    return _log_and_reply(ctx, f"⏸️ The crew is paused until `/crew resume`. Killed {wording.format_run_count(runs)}.")


@command("crew resume", "Take work again", who="moderators")
def handle_resume(ctx: Invocation) -> Reply:
    if not ctx.crew.store.servers.get_or_default(ctx.place.guild).paused:
        return text_reply("The crew is not paused.")
    _change_server(ctx, paused=False)
    return _log_and_reply(ctx, "▶️ The crew takes work again.")


@command(
    "crew block",
    "Kill a member's runs and refuse their requests",
    Option("member", "Whom to block; leave out to list who is blocked", "member"),
    stops=_build_block,
    shows_without="member",
    who="moderators",
)
def handle_block(ctx: Invocation) -> Reply:
    if not (member := ctx.command.text("member")):
        return _list_blocks(ctx)
    store, guild, runs = ctx.crew.store, ctx.place.guild, ctx.stopped.runs
    blocks = store.servers.get_or_default(guild).blocked
    if not blocks.get(member, Block()).by:  # the first stands
        _change_server(ctx, blocked=blocks | {member: Block(ctx.member.id, ctx.crew.clock.now())})
    _drop_pending_posts(ctx.crew, ctx.place, member, runs)  # the kill's own notice comes after this, and stays
    return _log_and_reply(ctx, f"🚫 <@{member}> is blocked. Killed {wording.format_run_count(runs)}.")


@command("crew blocked", "List who is blocked, by whom and when", who="moderators")
async def handle_blocked(ctx: Invocation) -> Reply:
    return _list_blocks(ctx)


def _list_blocks(ctx: Invocation) -> Reply:
    if not (blocks := ctx.crew.store.servers.get_or_default(ctx.place.guild).blocked):
        return text_reply("Nobody is blocked in this server.", secret=True)
    lines = [f"**{pluralize(len(blocks), 'member')} blocked**"]
    for member, made in reversed(blocks.items()):
        origin = f"by <@{made.by}> on <t:{int(made.at)}:f>" if made.by else "by whom and when was not recorded"
        lines.append(f"🚫 <@{member}>, {origin}")
    return text_reply("\n".join(lines), secret=True)


@command(
    "crew unblock",
    "Lift a block",
    Option("member", "Whom to unblock", "member", required=True),
    who="moderators",
)
def handle_unblock(ctx: Invocation) -> Reply:
    servers, guild, member = ctx.crew.store.servers, ctx.place.guild, ctx.command.text("member")
    if member not in (blocked := servers.get_or_default(guild).blocked):
        return text_reply(f"<@{member}> is not blocked.")
    _change_server(ctx, blocked={other: made for other, made in blocked.items() if other != member})
    erasure.start_deferred_erasure(ctx.crew, member, guild)
    return _log_and_reply(ctx, f"<@{member}> may use the crew again.")


@command(
    "crew limit",
    "Show the limits, or lower one for this server",
    Option("name", "Which limit", complete=lambda _: options.to_choices(_LIMIT_NAMES)),
    Option("value", "Its new value; leave out to restore the operator's", "number"),
    shows_without="name",
    who="moderators",
)
def handle_limit(ctx: Invocation) -> Reply:
    crew, guild, value = ctx.crew, ctx.place.guild, ctx.command.number("value")
    if not (named := ctx.command.text("name").strip()):
        current = lower_limits(crew.settings.limits, crew.store.servers.get_or_default(guild).limits)
        return text_reply(
            "\n".join(f"`{key}` {_format_limit(getattr(current, name))}" for key, name in _LIMIT_NAMES.items())
        )
    key = next((key for key in _LIMIT_NAMES if key.lower() == named.lower()), None)
    if key is None:
        raise Refusal(f"There is no limit {inline_code(named)}. Choose from: {', '.join(_LIMIT_NAMES)}.")
    name = _LIMIT_NAMES[key]
    ceiling = getattr(crew.settings.limits, name)
    lowered = {other: kept for other, kept in crew.store.servers.get_or_default(guild).limits.items() if other != name}
    if value is not None:
        if not 0 < value <= (ceiling or math.inf) or not (key.startswith("usd") or float(value).is_integer()):
            kind, most = "number" if key.startswith("usd") else "whole number", f", at most {_format_limit(ceiling)}"
            raise Refusal(
                f"Moderators can only lower the operator's `{key}`: give a {kind} above 0{most * bool(ceiling)}."
            )
        lowered[name] = value
    _change_server(ctx, limits=lowered)
    return _log_and_reply(ctx, f"`{key}` is now {_format_limit(value or ceiling)} in this server.")


@command(
    "crew log",
    "Send starts, kills, limits and failures to a channel",
    Option("channel", "Where; this channel if left out", "channel"),
    Option("off", "Stop logging to this server's channel", "switch"),
    who="moderators",
)
def handle_log_channel(ctx: Invocation) -> Reply:
    channel = None if ctx.command.switch("off") else ctx.command.text("channel") or ctx.place.channel
    _change_server(ctx, log_channel=channel)
    return _log_and_reply(
        ctx, f"The crew's log goes to <#{channel}>." if channel else "This server's own log channel is unset."
    )


@command(
    "crew forget",
    "Erase every session that you took part in, with its files",
    Option("member", "Moderators: this member's instead", "member"),
    also_for=is_moderator,
    exempt="forget",
)
def handle_forget(ctx: Invocation) -> Reply:
    """Start an erasure. A member's own request holds everywhere; a moderator's reaches no further than their server."""
    member = ctx.command.text("member") or ctx.member.id
    everywhere = member == ctx.member.id
    if not everywhere:
        ctx.require_moderator("erase another member's data")
    guild = None if everywhere else ctx.place.guild
    pending = Erasure(member=member, guild=guild, asker=ctx.member.id, place=ctx.place, message=ctx.message)
    erasure.start_erasure(ctx.crew, pending)
    return Reply(Post(erasure.format_progress(pending)), erasure=pending.id, redundant=pending.rows_gone)


def _change_server(ctx: Invocation, **changes: Unpack[ServerChanges]) -> None:
    """Change what the moderators have set for this server, and give notice of it."""
    servers = ctx.crew.store.servers
    before = servers.get_or_default(ctx.place.guild)
    servers.change(ctx.place.guild, **changes)
    policy_changed(ctx.crew, before)


def _format_limit(value: float) -> str:
    return f"{value:,.10g}" if value else "off"


def _log_and_reply(ctx: Invocation, text: str) -> Reply:
    audit_log.record(ctx.crew, ctx.place, f"{ctx.member.mention}: {text}")
    return text_reply(text)


def _drop_pending_posts(crew: Crew, place: Place, member: str, victims: list[Run]) -> None:
    """Drop a blocked member's unsent posts in this server, and say so once.

    `victims` are their runs, about to be killed.
    """
    posts = crew.store.posts
    for anchor in posts.pending_for_member(member, place.guild):
        if anchor.new_thread:  # first, as results may wait for it
            threads.handle_thread_refused(crew, anchor, "the member is blocked")
    dropped = [
        (each.account, each.channel) for each in posts.pending_for_member(member, place.guild) if _drop_post(crew, each)
    ]
    for child in (child for run in victims for child in crew.store.runs.children(run.id)):
        if not (child.status.live or child.reported_by):  # a turn holds its result back, and would post it as it ends
            crew.store.runs.update(child, reported_by=ReportedBy.NOTICE)
            dropped.append((crew.store.requests[child.request].place.account, child.asked_in))
    if dropped:
        where = Counter((account, channel) for account, channel in dropped if not channel.startswith(DM_PREFIX))
        account, channel = max(where, key=where.__getitem__, default=(place.account, place.channel))
        notice = (
            f"🚫 A moderator has blocked <@{member}>, so the bot dropped {pluralize(len(dropped), 'post')} for them."
        )
        crew.outbox.post(Place(account=account, channel=channel, guild=place.guild), Post(notice))


def _drop_post(crew: Crew, envelope: Envelope) -> bool:
    """Drop one envelope, and return whether it counts as a lost post.

    What only tidies up, such as a card's last edit, still happens.
    """
    unsent = envelope.message is None
    if envelope.purpose is Purpose.CARD and unsent and envelope.attempted_text is None:
        crew.outbox.update(envelope, due=None)
    if not (envelope.purpose in (Purpose.RESULT, Purpose.NOTICE) or (envelope.purpose is Purpose.QUESTION and unsent)):
        return False
    if unsent and envelope.attempted_text in (None, envelope.post.text):
        crew.store.posts.remove(envelope)
    else:
        crew.outbox.retract(envelope)  # its draft is showing, or may be
    return True
