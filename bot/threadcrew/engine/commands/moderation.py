"""The `/crew` commands that pause the crew, block members, lower limits and choose the log channel."""

import math
from typing import Unpack

from pydantic.alias_generators import to_camel

from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.commands import Choice, Option
from threadcrew.core.chat.people import HOOK_PREFIX
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import escape_markdown, inline_code, pluralize
from threadcrew.core.policy.permit import lower_limits
from threadcrew.core.records import Block
from threadcrew.engine.policy_change import policy_changed
from threadcrew.engine.posts import audit_log
from threadcrew.engine.privacy import erasure
from threadcrew.engine.runs import removal
from threadcrew.engine.runs.selector import Selector
from threadcrew.engine.runs.stop import Stop
from threadcrew.engine.text import wording
from threadcrew.store.runs import RunScope
from threadcrew.store.server_settings import ServerChanges

from . import options
from .declaration import Invocation, command, text_reply

_RECENT_RUNS = 100
_LIMIT_NAMES = {to_camel(name): name for name in Limits.model_fields if name != "models"}


def _suggest_hooks(ctx: Invocation) -> list[Choice]:
    """Suggest the webhooks that are paused here or have asked here lately. Those of other servers stay hidden."""
    store, guild = ctx.crew.store, ctx.place.guild
    lately = (store.requests[run.request].member.party for run in store.runs.recent(RunScope(guild), _RECENT_RUNS))
    parties = dict.fromkeys([*store.servers.get_or_default(guild).paused_hooks, *lately])
    return options.to_choices(party.removeprefix(HOOK_PREFIX) for party in parties if party.startswith(HOOK_PREFIX))


_PAUSE_OPTIONS = (
    Option("channel", "Only this channel, with its threads", "channel", any_channel=True),
    Option("hook", "Only the webhook of this name", complete=_suggest_hooks),
)


def _read_pause_target(ctx: Invocation) -> tuple[str, str]:
    """Return the channel and the webhook's name, of which at most one is given."""
    channel, hook = ctx.command.text("channel"), ctx.command.text("hook").strip()
    if channel and hook:
        raise Refusal("Give a `channel` or a `hook`, not both.")
    return channel, hook


def _build_pause(ctx: Invocation) -> Stop:
    crew, (channel, hook) = ctx.crew, _read_pause_target(ctx)
    if hook and not any(hook in feature.hook_names(crew) for feature in crew.features if feature.hook_names):
        raise Refusal(f"There is no webhook {inline_code(hook, 40)}. A name is the last part of its address.")
    party = HOOK_PREFIX + hook if hook else None
    selector = Selector(guild=ctx.place.guild, channel=channel or None, with_threads=True, party=party)
    what = "this webhook" if hook else "the crew here" if channel else "the crew"
    return Stop(
        selector,
        ctx.member,
        f"Killed by {escape_markdown(ctx.member.name, 40)}, who paused {what}.",
        pausing=True,
        logged=True,
    )


def _build_block(ctx: Invocation) -> Stop:
    return Stop(Selector(guild=ctx.place.guild, member=ctx.command.text("member")), ctx.member, logged=True)


@command(
    "crew pause",
    "Stop all work in this server, or a channel's or a webhook's, and refuse more",
    *_PAUSE_OPTIONS,
    stops=_build_pause,
    who="moderators",
)
def handle_pause(ctx: Invocation) -> Reply:
    subject, where, _ = _set_pause(ctx, paused=True)
    return _log_and_reply(ctx, f"⏸️ {subject} is paused{where} until `/crew resume`. {_describe_killed(ctx)}")


@command("crew resume", "Take work again", *_PAUSE_OPTIONS, who="moderators")
def handle_resume(ctx: Invocation) -> Reply:
    subject, where, changed = _set_pause(ctx, paused=False)
    server = ctx.crew.store.servers.get_or_default(ctx.place.guild)
    left = ["the whole server"] * server.paused + [f"<#{channel}>" for channel in server.paused_channels]
    left += [f"the webhook {inline_code(party.removeprefix(HOOK_PREFIX))}" for party in server.paused_hooks]
    still = f" Still paused: {', '.join(left)}." if left else ""
    if not changed:
        return text_reply(f"{subject} is not paused{where}.{still}")
    return _log_and_reply(ctx, f"▶️ {subject} takes work again{where}.{still}")


def _set_pause(ctx: Invocation, *, paused: bool) -> tuple[str, str, bool]:
    """Set or lift the pause that the command names. Return what it is of, where it holds, and whether it changed."""
    channel, hook = _read_pause_target(ctx)
    server = ctx.crew.store.servers.get_or_default(ctx.place.guild)

    def toggle(names: tuple[str, ...], name: str) -> tuple[str, ...]:
        return tuple(other for other in names if other != name) + (name,) * paused

    if hook:
        was = (party := HOOK_PREFIX + hook) in server.paused_hooks
        _change_server(ctx, paused_hooks=toggle(server.paused_hooks, party))
        return f"The webhook {inline_code(hook, 40)}", "", was != paused
    if channel:
        was = channel in server.paused_channels
        _change_server(ctx, paused_channels=toggle(server.paused_channels, channel))
        return "The crew", f" in <#{channel}>", was != paused
    was = server.paused
    _change_server(ctx, paused=paused)
    return "The crew", "", was != paused


def _describe_killed(ctx: Invocation) -> str:
    return f"Killed {wording.format_run_count(ctx.stopped.runs)}. {ctx.stopped.remark}".rstrip()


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
    removal.drop_member_posts(ctx.crew, ctx.place, member, runs, "blocked")  # the kill's own notice follows, and stays
    return _log_and_reply(ctx, f"🚫 <@{member}> is blocked. {_describe_killed(ctx)}")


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
    "Send kills, limits, refusals and failures to a channel",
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


def _change_server(ctx: Invocation, **changes: Unpack[ServerChanges]) -> None:
    """Change what the moderators have set for this server, and give notice of it."""
    servers = ctx.crew.store.servers
    before = servers.get_or_default(ctx.place.guild)
    servers.change(ctx.place.guild, **changes)
    policy_changed(ctx.crew, before)


def _format_limit(value: float) -> str:
    return f"{value:,.10g}" if value else "off"


def _log_and_reply(ctx: Invocation, text: str) -> Reply:
    audit_log.record(ctx.crew, ctx.place, f"{ctx.member.mention}: {text}", *ctx.stopped.runs)
    return text_reply(text)
