"""The `/crew` commands that pause the crew, block members, lower limits and choose the log channel."""

import math
from typing import Unpack

from pydantic.alias_generators import to_camel

from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.commands import Choice, Option
from threadcrew.core.chat.people import HOOK_PREFIX
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import escape_markdown, inline_code
from threadcrew.core.i18n import N_, _, fill_in, join, ngettext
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
    Option("channel", N_("Only this channel, with its threads"), "channel", any_channel=True),
    Option("hook", N_("Only the webhook of this name"), complete=_suggest_hooks),
)


def _read_pause_target(ctx: Invocation) -> tuple[str, str]:
    """Return the channel and the webhook's name, of which at most one is given."""
    channel, hook = ctx.command.text("channel"), ctx.command.text("hook").strip()
    if channel and hook:
        raise Refusal(_("Give a `channel` or a `hook`, not both."))
    return channel, hook


def _build_pause(ctx: Invocation) -> Stop:
    crew, (channel, hook) = ctx.crew, _read_pause_target(ctx)
    if hook and not any(hook in feature.hook_names(crew) for feature in crew.features if feature.hook_names):
        raise Refusal(
            _("There is no webhook {hook}. A name is the last part of its address.", hook=inline_code(hook, 40))
        )
    party = HOOK_PREFIX + hook if hook else None
    selector = Selector(guild=ctx.place.guild, channel=channel or None, with_threads=True, party=party)
    name = escape_markdown(ctx.member.name, 40)
    if hook:
        why = _("Killed by {name}, who paused this webhook.", name=name)
    else:
        why = (
            _("Killed by {name}, who paused the crew here.", name=name)
            if channel
            else _("Killed by {name}, who paused the crew.", name=name)
        )
    return Stop(
        selector,
        ctx.member,
        why,
        pausing=True,
        logged=True,
    )


def _build_block(ctx: Invocation) -> Stop:
    return Stop(Selector(guild=ctx.place.guild, member=ctx.command.text("member")), ctx.member, logged=True)


@command(
    "crew pause",
    N_("stop all work in this server, or a channel's or a webhook's, and refuse more"),
    *_PAUSE_OPTIONS,
    stops=_build_pause,
    who="moderators",
)
def handle_pause(ctx: Invocation) -> Reply:
    _set_pause(ctx, paused=True)
    paused = _word_for_target(
        ctx,
        N_("⏸️ The crew is paused until `/crew resume`."),
        N_("⏸️ The crew is paused in <#{channel}> until `/crew resume` names that `channel`."),
        N_("⏸️ The webhook {hook} is paused until `/crew resume` names that `hook`."),
    )
    return _log_and_reply(ctx, join(" ", [paused, _describe_killed(ctx)]))


@command("crew resume", N_("take work again"), *_PAUSE_OPTIONS, who="moderators")
def handle_resume(ctx: Invocation) -> Reply:
    changed = _set_pause(ctx, paused=False)
    server = ctx.crew.store.servers.get_or_default(ctx.place.guild)
    left = [_("the whole server")] * server.paused + [f"<#{channel}>" for channel in server.paused_channels]
    left += [
        _("the webhook {name}", name=inline_code(party.removeprefix(HOOK_PREFIX))) for party in server.paused_hooks
    ]
    still = _("Still paused: {names}.", names=join(_(", "), left)) if left else ""
    if server.paused_channels or server.paused_hooks:
        still = join(" ", [still, _("To resume a channel or a webhook, give its `channel` or `hook`.")])
    if not changed:
        unchanged = _word_for_target(
            ctx,
            N_("The crew is not paused."),
            N_("The crew is not paused in <#{channel}>."),
            N_("The webhook {hook} is not paused."),
        )
        return text_reply(join(" ", [unchanged, still]))
    resumed = _word_for_target(
        ctx,
        N_("▶️ The crew takes work again."),
        N_("▶️ The crew takes work again in <#{channel}>."),
        N_("▶️ The webhook {hook} takes work again."),
    )
    return _log_and_reply(ctx, join(" ", [resumed, still]))


def _word_for_target(ctx: Invocation, of_server: str, of_channel: str, of_hook: str) -> str:
    """Return the sentence that suits what the command pauses or resumes."""
    channel, hook = _read_pause_target(ctx)
    sentence = of_hook if hook else of_channel if channel else of_server
    return fill_in(sentence, channel=channel, hook=inline_code(hook, 40))


def _set_pause(ctx: Invocation, *, paused: bool) -> bool:
    """Set or lift the pause that the command names. Return whether that changed anything."""
    channel, hook = _read_pause_target(ctx)
    server = ctx.crew.store.servers.get_or_default(ctx.place.guild)

    def toggle(names: tuple[str, ...], name: str) -> tuple[str, ...]:
        return tuple(other for other in names if other != name) + (name,) * paused

    if hook:
        was = (party := HOOK_PREFIX + hook) in server.paused_hooks
        _change_server(ctx, paused_hooks=toggle(server.paused_hooks, party))
        return was != paused
    if channel:
        was = channel in server.paused_channels
        _change_server(ctx, paused_channels=toggle(server.paused_channels, channel))
        return was != paused
    was = server.paused
    _change_server(ctx, paused=paused)
    return was != paused


def _describe_killed(ctx: Invocation) -> str:
    killed = _("Killed {runs}.", runs=wording.format_run_count(ctx.stopped.runs)) if ctx.stopped.runs else ""
    return join(" ", [killed, ctx.stopped.remark])


@command(
    "crew block",
    N_("kill a member's runs and refuse their requests"),
    Option("member", N_("Whom to block; leave out to list who is blocked"), "member"),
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
    return _log_and_reply(ctx, join(" ", [_("🚫 <@{member}> is blocked.", member=member), _describe_killed(ctx)]))


@command("crew blocked", N_("list who is blocked, by whom and when"), who="moderators")
async def handle_blocked(ctx: Invocation) -> Reply:
    return _list_blocks(ctx)


def _list_blocks(ctx: Invocation) -> Reply:
    if not (blocks := ctx.crew.store.servers.get_or_default(ctx.place.guild).blocked):
        return text_reply(_("Nobody is blocked in this server."), secret=True)
    lines = [ngettext("**{count} member blocked**", "**{count} members blocked**", len(blocks))]
    for member, made in reversed(blocks.items()):
        origin = (
            _("by <@{by}> on <t:{at}:f>", by=made.by, at=int(made.at))
            if made.by
            else _("by whom and when was not recorded")
        )
        lines.append(f"🚫 <@{member}> · {origin}")
    return text_reply("\n".join(lines), secret=True)


@command(
    "crew unblock",
    N_("lift a block"),
    Option("member", N_("Whom to unblock"), "member", required=True),
    who="moderators",
)
def handle_unblock(ctx: Invocation) -> Reply:
    servers, guild, member = ctx.crew.store.servers, ctx.place.guild, ctx.command.text("member")
    if member not in (blocked := servers.get_or_default(guild).blocked):
        return text_reply(_("<@{member}> is not blocked.", member=member))
    _change_server(ctx, blocked={other: made for other, made in blocked.items() if other != member})
    erasure.start_deferred_erasure(ctx.crew, member, guild)
    return _log_and_reply(ctx, _("<@{member}> may use the crew again.", member=member))


@command(
    "crew limit",
    N_("show the limits, or lower one for this server"),
    Option("name", N_("Which limit"), complete=lambda __: options.to_choices(_LIMIT_NAMES)),
    Option("value", N_("Its new value; leave out to restore the operator's"), "number"),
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
        raise Refusal(
            _(
                "There is no limit {named}. Choose from: {names}.",
                named=inline_code(named),
                names=", ".join(_LIMIT_NAMES),
            )
        )
    name = _LIMIT_NAMES[key]
    ceiling = getattr(crew.settings.limits, name)
    lowered = {other: kept for other, kept in crew.store.servers.get_or_default(guild).limits.items() if other != name}
    if value is not None:
        if not 0 < value <= (ceiling or math.inf) or not (key.startswith("usd") or float(value).is_integer()):
            raise Refusal(_explain_lowering(key, ceiling))
        lowered[name] = value
    _change_server(ctx, limits=lowered)
    return _log_and_reply(
        ctx, _("`{key}` is now {limit} in this server.", key=key, limit=_format_limit(value or ceiling))
    )


@command(
    "crew log",
    N_("send kills, limits, refusals and failures to a channel"),
    Option("channel", N_("Where; this channel if left out"), "channel"),
    Option("off", N_("Stop logging to this server's channel"), "switch"),
    who="moderators",
)
def handle_log_channel(ctx: Invocation) -> Reply:
    channel = None if ctx.command.switch("off") else ctx.command.text("channel") or ctx.place.channel
    if channel and not audit_log.find_writer(ctx.crew, ctx.place, channel):
        raise Refusal(
            _("The bot cannot post in <#{channel}>: it is a forum, or the bot may not send there.", channel=channel)
        )
    _change_server(ctx, log_channel=channel)
    return _log_and_reply(
        ctx,
        _("The crew's log goes to <#{channel}>.", channel=channel)
        if channel
        else _("This server's own log channel is unset."),
    )


def _change_server(ctx: Invocation, **changes: Unpack[ServerChanges]) -> None:
    """Change what the moderators have set for this server, and give notice of it."""
    servers = ctx.crew.store.servers
    before = servers.get_or_default(ctx.place.guild)
    servers.change(ctx.place.guild, **changes)
    policy_changed(ctx.crew, before)


def _explain_lowering(key: str, ceiling: float) -> str:
    valid = _("Give a number above 0.") if key.startswith("usd") else _("Give a whole number above 0.")
    return _(
        "Moderators can only lower the operator's `{key}`, which is {limit}. {valid}",
        key=key,
        limit=_format_limit(ceiling),
        valid=valid,
    )


def _format_limit(value: float) -> str:
    return f"{value:,.10g}" if value else _("off")


def _log_and_reply(ctx: Invocation, text: str) -> Reply:
    audit_log.record(ctx.crew, ctx.place, join(": ", [ctx.member.mention, text]), *ctx.stopped.runs)
    return text_reply(text)
