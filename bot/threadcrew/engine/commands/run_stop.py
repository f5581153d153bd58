"""The commands that stop work: `/subagents kill`, "Kill this run" in a message's menu, `/stop` and `/new`."""

from collections.abc import Callable
from dataclasses import replace

from threadcrew.core.chat.commands import Choice, Option
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import escape_markdown
from threadcrew.core.records import Run, RunKind, channel_session_key, new_id
from threadcrew.engine.policy import permissions
from threadcrew.engine.policy.permissions import require_control
from threadcrew.engine.runs import threads, transitions
from threadcrew.engine.runs.kill import close_idle_session, include_descendants, kill_runs, stop_feature_work
from threadcrew.engine.text import wording
from threadcrew.store.runs import RunScope

from . import options
from .declaration import Invocation, command, is_moderator, text_reply


def _find_kill_targets(ctx: Invocation) -> list[Run]:
    member = ctx.command.text("member")
    if member and member != ctx.member.id:
        ctx.require_moderator("kill another member's runs")
    if _means_all(ctx):
        return _spare_reporting_turns(ctx, _list_all_controlled(ctx))
    run = ctx.find_controlled_run("kill it", "none")
    if member not in ("", run.member):
        raise Refusal(f"{wording.format_name(run)} is not a run of <@{member}>. Nothing was killed.")
    return [run]


def _means_all(ctx: Invocation) -> bool:
    return ctx.command.target.lower() == "all" or bool(ctx.command.text("member") and not ctx.command.target)


def _list_own_runs(ctx: Invocation) -> list[Run]:
    return [run for run in _list_runs_here(ctx) if run.member == ctx.member.id]


def _find_menu_targets(ctx: Invocation) -> list[Run]:
    live = [run for run in _list_message_runs(ctx) if run.status.live]
    for run in live:
        require_control(ctx.member, ctx.place, run, "kill it")
    return live


def _list_message_runs(ctx: Invocation) -> list[Run]:
    """List the runs that a message asked for, or that it is a card, draft or result of."""
    assert ctx.command.message
    store, message = ctx.crew.store, ctx.command.message.id
    runs = [run for request in store.requests.of_message(message) for run in store.runs.of_request(request.id)]
    if envelope := store.posts.find_by_message(message):
        runs += store.runs.on_card(envelope.id)
        if speaker := store.runs.get(envelope.run):
            runs += [speaker, *store.runs.children(speaker.id)]
            runs += store.runs.live_in_session(speaker.session) if speaker.number else []
    if not runs:
        raise Refusal("No run belongs to that message. Pick a request, a card or something that an agent said.")
    return runs


def _suggest_kill_targets(ctx: Invocation) -> list[Choice]:
    live = ctx.crew.store.runs.live(ctx.scope)[::-1]
    turns = (run for run in live if run.kind is RunKind.TURN and ctx.may_control(run))
    answers = (Choice(f"{turn.agent}'s answer · {turn.status} · {turn.id[:8]}", turn.id) for turn in turns)
    return [Choice("all", "all"), *options.to_run_choices(ctx, ctx.scope, live), *answers]


@command(
    "subagents kill",
    "End runs and all their descendants",
    Option("target", f"{options.TARGET.description}; or all", complete=_suggest_kill_targets),
    Option("member", "Moderators: this member's runs", "member"),
    replace(options.SCOPE, flag=True),
    button="kill",
    stops=_find_kill_targets,
    also_for=is_moderator,
)
def handle_kill(ctx: Invocation) -> Reply:
    runs, member = _find_kill_targets(ctx), ctx.command.text("member")
    if _means_all(ctx):
        anywhere = bool(ctx.place.guild and (ctx.is_server_wide or member))
        return _kill_and_reply(
            ctx, runs, lambda run: member in ("", run.member) and (anywhere or _is_from_here(ctx, run))
        )
    (named,) = runs
    if named.status.live:
        return _kill_and_reply(ctx, runs, lambda run: run.session == named.session and named.kind is not RunKind.TURN)
    stopped = _stop_feature_work(
        ctx, lambda run: run.id == named.id or (run.session == named.session and bool(run.number))
    )
    return text_reply(stopped or close_idle_session(ctx.crew, named, ctx.member))


@command(menu="Kill this run", stops=_find_menu_targets, also_for=is_moderator)
def handle_kill_menu(ctx: Invocation) -> Reply:
    shown = {run.id for run in _list_message_runs(ctx)}
    return _kill_and_reply(ctx, _find_menu_targets(ctx), lambda run: run.id in shown)


@command("stop", "Stop your turn and your runs here", stops=_list_own_runs)
def handle_stop(ctx: Invocation) -> Reply:
    hooks = (feature.on_stop_command for feature in ctx.crew.features)
    replies = [reply for hook in hooks if hook and (reply := hook(ctx.crew, ctx.place, ctx.member))]
    if replies and not _list_own_runs(ctx):
        return text_reply(" ".join(replies))
    return _kill_and_reply(
        ctx, _list_own_runs(ctx), lambda run: run.member == ctx.member.id and _is_from_here(ctx, run), own=True
    )


@command("new", "Start a fresh session here")
def handle_new(ctx: Invocation) -> Reply:
    crew, store, place = ctx.crew, ctx.crew.store, ctx.place
    if threads.find_bound_session(crew, place):
        raise Refusal("This thread is bound to a child. Use `/unfocus` first.")
    agent = permissions.get_permit(crew, place, ctx.member).route.agent
    if session := store.sessions.get(channel_session_key(agent.id, place, ctx.member)):
        pending = [run for run in _list_runs_here(ctx) if session.key in (run.session, run.requester_session)]
        if any(run.member != ctx.member.id for run in pending):
            ctx.require_moderator("start a fresh session while others have work pending here")
        kill_runs(crew, [run for run in pending if run.kind is RunKind.TURN], by=ctx.member)
        store.eraser.clear_conversation(session)
        store.sessions.update(
            session, summary="", place_description="", memo={}, directory=new_id(), last_seen_message=ctx.event
        )
        store.after_commit(crew.cleanup_needed.set)
    return text_reply(f"🆕 **{agent.id}** starts afresh here.")


def _list_runs_here(ctx: Invocation) -> list[Run]:
    """List the live runs of this place.

    In a child's thread, that is the child and what was asked for there, not the rest of its channel.
    """
    store, channel = ctx.crew.store, ctx.place.channel
    session = store.sessions.find_by_thread(channel)
    live = store.runs.live(RunScope(ctx.place.guild, threads.get_home_channel(ctx.crew, ctx.place)))
    here = [run for run in live if channel in (run.channel, run.asked_in)]
    return list(
        {run.id: run for run in (*here, *(store.runs.live_in_session(session.key) if session else ()))}.values()
    )


def _list_all_controlled(ctx: Invocation) -> list[Run]:
    member = ctx.command.text("member")
    runs = (
        ctx.crew.store.runs.live(RunScope(ctx.place.guild))
        if ctx.place.guild and (ctx.is_server_wide or member)
        else _list_runs_here(ctx)
    )
    return [run for run in runs if ctx.may_control(run) and member in ("", run.member)]


def _spare_reporting_turns(ctx: Invocation, runs: list[Run]) -> list[Run]:
    """Leave out the turns that wait for the killed runs. They live on, with no tools, to report what there is.

    One that is still at work ends on a moderator's word. A member has `/stop` for that.
    """
    parents = {run.parent for run in runs}
    turns = {run.id for run in runs if run.kind is RunKind.TURN} & parents
    return [
        run
        for run in runs
        if not (run.id in turns and (transitions.is_waiting_for_children(run) or not ctx.member.moderator))
    ]


def _is_from_here(ctx: Invocation, run: Run) -> bool:
    return ctx.place.channel in (run.channel, run.asked_in, ctx.crew.store.sessions[run.session].thread)


def _stop_feature_work(ctx: Invocation, meant: Callable[[Run], bool]) -> str:
    """Stop the features' work for the runs that are `meant`, and return what to say of it."""
    reason = f"Killed by {escape_markdown(ctx.member.name, 40)}."

    def is_meant(run: Run) -> bool:
        return run.guild == ctx.place.guild and ctx.may_control(run) and meant(run)

    return stop_feature_work(ctx.crew, is_meant, reason)


def _kill_and_reply(ctx: Invocation, runs: list[Run], meant: Callable[[Run], bool], *, own: bool = False) -> Reply:
    """Kill the runs and say how many. `meant` picks the runs, ended or not, whose features' work stops too."""
    if (stopped := _stop_feature_work(ctx, meant)) and not runs:
        return text_reply(stopped)
    if not runs:
        whose = "" if ctx.member.moderator and not own else " of yours"
        return text_reply(f"There is no active run{whose} to stop: any there were have already ended.")
    tally = wording.format_run_count(include_descendants(ctx.crew, runs))
    kill_runs(ctx.crew, runs, by=ctx.member)
    return text_reply(f"⏹️ Killed {tally}.", redundant=all(run.asked_in == ctx.place.channel for run in runs))
