"""The commands that stop work: `/subagents kill`, "Kill this run" in a message's menu, `/stop` and `/new`."""

from dataclasses import replace

from threadcrew.core.chat.commands import Choice, Option
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import shorten_id
from threadcrew.core.i18n import N_, _
from threadcrew.core.records import Run, RunKind, channel_session_key, new_id
from threadcrew.engine.feature import call_hook
from threadcrew.engine.policy import permissions
from threadcrew.engine.policy.permissions import require_control
from threadcrew.engine.runs import threads
from threadcrew.engine.runs.selector import Selector
from threadcrew.engine.runs.session_end import close_idle_session
from threadcrew.engine.runs.stop import Stop, stop_in_transaction
from threadcrew.engine.text import wording

from . import options
from .declaration import Invocation, command, is_moderator, text_reply


def _build_kill(ctx: Invocation) -> Stop:
    member = ctx.command.text("member")
    if member and member != ctx.member.id:
        ctx.require_moderator(_("Only a moderator may kill another member's runs."))
    if _means_all(ctx):
        return Stop(_select_all(ctx, member), ctx.member)
    named = ctx.find_controlled_run("none")
    if member not in ("", named.member):
        raise Refusal(
            _("{run} is not a run of <@{member}>. Nothing was killed.", run=wording.format_name(named), member=member)
        )
    # A feature may still be at work for a run of the same child that has ended.
    others = ctx.crew.store.runs.of_session(named.session) if named.number else []
    ended = [run for run in others if not run.status.live and ctx.may_control(run)]
    return Stop(Selector.of([named, *ended]), ctx.member)


def _means_all(ctx: Invocation) -> bool:
    return ctx.command.target.lower() == "all" or bool(ctx.command.text("member") and not ctx.command.target)


def _select_all(ctx: Invocation, member: str) -> Selector:
    """Select all that the asker controls, or this member's part of it.

    A turn that waits for the killed runs lives on to report what there is. One that is still at work ends on a
    moderator's word; a member has `/stop` for that.
    """
    anywhere = ctx.place.guild and (ctx.is_server_wide or member)
    selector = Selector(guild=ctx.place.guild, channel=None if anywhere else ctx.place.channel)
    if ctx.member.moderator:
        return replace(selector, member=member or None, spare_turns="waiting")
    return replace(selector, member=ctx.member.id, spare_turns="all")


def _build_own_stop(ctx: Invocation) -> Stop:
    return Stop(Selector(guild=ctx.place.guild, channel=ctx.place.channel, member=ctx.member.id), ctx.member)


def _build_menu_kill(ctx: Invocation) -> Stop:
    return _build_kill_of(ctx, _list_message_runs(ctx))


def _build_board_kill(ctx: Invocation) -> Stop:
    return _build_kill_of(ctx, ctx.crew.store.runs.on_card(ctx.find_target_run("none").card or 0))


def _build_kill_of(ctx: Invocation, runs: list[Run]) -> Stop:
    for run in (run for run in runs if run.status.live):
        require_control(ctx.member, ctx.place, run)
    return Stop(Selector.of(filter(ctx.may_control, runs)), ctx.member)


def _list_message_runs(ctx: Invocation) -> list[Run]:
    """List the runs that a message asked for, or that it is a card, draft or result of."""
    assert ctx.command.message
    store, message = ctx.crew.store, ctx.command.message.id
    runs = [run for request in store.requests.of_message(message) for run in store.runs.of_request(request.id)]
    runs += Selector(message=message).find_runs(ctx.crew)  # with what was handed to another account
    if envelope := store.posts.find_by_message(message):
        runs += store.runs.on_card(envelope.id)
        if speaker := store.runs.get(envelope.run):
            runs += [speaker, *store.runs.children(speaker.id)]
            runs += store.runs.live_in_session(speaker.session) if speaker.number else []
    if not runs:
        raise Refusal(_("No run belongs to that message. Pick a request, its board or something that an agent said."))
    return runs


def _suggest_kill_targets(ctx: Invocation) -> list[Choice]:
    live = ctx.crew.store.runs.live(ctx.scope)[::-1]
    turns = (run for run in live if run.kind is RunKind.TURN and ctx.may_control(run))
    answers = (
        Choice(
            _("{agent}'s answer · {status} · {id}", agent=turn.agent, status=turn.status.label, id=shorten_id(turn.id)),
            turn.id,
        )
        for turn in turns
    )
    return [Choice("all", "all"), *options.to_run_choices(ctx, ctx.scope, live), *answers]


@command(
    "subagents kill",
    N_("End a run, and the runs that it started"),
    Option(
        "target", N_("{description}; or all", description=options.TARGET.description), complete=_suggest_kill_targets
    ),
    Option("member", N_("Moderators: this member's runs"), "member"),
    replace(options.SCOPE, flag=True),
    button="kill",
    stops=_build_kill,
    also_for=is_moderator,
)
def handle_kill(ctx: Invocation) -> Reply:
    if ctx.stopped.runs or ctx.stopped.remark or _means_all(ctx):
        return _describe_stopped(ctx)
    named = ctx.find_controlled_run("none")
    if named.status.live:  # only since this command began to wait for the database
        return _describe_stopped(replace(ctx, stopped=stop_in_transaction(ctx.crew, _build_kill(ctx))))
    return text_reply(close_idle_session(ctx.crew, named, ctx.member))


@command(menu=N_("Kill this run"), stops=_build_menu_kill, also_for=is_moderator)
def handle_kill_menu(ctx: Invocation) -> Reply:
    return _describe_stopped(ctx)


@command(button="killall", stops=_build_board_kill, also_for=is_moderator)
def handle_kill_all(ctx: Invocation) -> Reply:
    return _describe_stopped(ctx)


@command("stop", N_("Stop all that you asked for here"), stops=_build_own_stop)
def handle_stop(ctx: Invocation) -> Reply:
    hooks = (feature.on_stop_command for feature in ctx.crew.features)
    replies = [reply for hook in hooks if hook and (reply := call_hook(hook, ctx.crew, ctx.place, ctx.member))]
    if replies and not ctx.stopped.runs:
        return text_reply(" ".join(replies))
    return _describe_stopped(ctx, own=True)


@command("new", N_("Start a fresh conversation here"))
def handle_new(ctx: Invocation) -> Reply:
    crew, store, place = ctx.crew, ctx.crew.store, ctx.place
    if threads.find_bound_session(crew, place):
        raise Refusal(_("This thread is bound to a run. Use `/unfocus` first."))
    agent = permissions.get_permit(crew, place, ctx.member).route.agent
    if session := store.sessions.get(channel_session_key(agent.id, place, ctx.member)):
        here = Selector(guild=place.guild, channel=place.channel).find_runs(crew)
        pending = [run for run in here if session.key in (run.session, run.requester_session)]
        if any(run.member != ctx.member.id for run in pending):
            ctx.require_moderator(_("Only a moderator may start afresh while others have work pending here."))
        stop_in_transaction(crew, Stop(Selector.of(run for run in pending if run.kind is RunKind.TURN), ctx.member))
        store.eraser.clear_conversation(session)
        store.sessions.update(session, place_description="", memo={}, directory=new_id(), last_seen_message=ctx.event)
        store.after_commit(crew.cleanup_needed.set)
    return text_reply(
        _(
            "🆕 {member} cleared the conversation: **{agent}** starts afresh here.",
            member=ctx.member.mention,
            agent=agent.id,
        ),
        private=False,
    )


def _describe_stopped(ctx: Invocation, *, own: bool = False) -> Reply:
    if runs := ctx.stopped.runs:
        is_announced_here = all(run.asked_in == ctx.place.channel for run in runs)
        return text_reply(_("⏹️ Killed {runs}.", runs=wording.format_run_count(runs)), redundant=is_announced_here)
    if ctx.member.moderator and not own:
        return text_reply(ctx.stopped.remark or _("There is no active run to stop."))
    return text_reply(ctx.stopped.remark or _("You have no active run here to stop."))
