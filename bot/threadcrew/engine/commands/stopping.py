"""`kill`, `/stop` and `/new`."""

from collections.abc import Callable
from dataclasses import replace

from threadcrew.core.commands import Choice, Option
from threadcrew.core.errors import Refusal
from threadcrew.core.posts import Reply
from threadcrew.core.records import Kind, Run, channel_session_key, new_id
from threadcrew.core.text import counted, plain
from threadcrew.store.runs import Scope

from ..declaring import options
from ..declaring.declaration import command, moderators
from ..declaring.invocation import Invocation, reply
from ..helpdesk import tickets
from ..policy import admission, permits
from ..policy.rights import require_control
from ..runs import killing, publications, threads, waiting
from ..text import wording


def _named(use: Invocation) -> list[Run]:
    member = use.command.text("member")
    if member and member != use.member.id:
        use.require_moderator("kill another member's runs")
    if _means_all(use):
        return _sparing_reporters(use, _everything(use))
    run = use.own_run("kill it", "none")
    if member not in ("", run.member):
        raise Refusal(f"{wording.handle(run)} is not a run of <@{member}>. Nothing was killed.")
    return [run]


def _means_all(use: Invocation) -> bool:
    return use.command.target.lower() == "all" or bool(use.command.text("member") and not use.command.target)


def _own(use: Invocation) -> list[Run]:
    return [run for run in _here(use) if run.member == use.member.id]


def _shown_in(use: Invocation) -> list[Run]:
    live = [run for run in _of_message(use) if run.status.live]
    for run in live:
        require_control(use.member, use.place, run, "kill it")
    return live


def _of_message(use: Invocation) -> list[Run]:
    """The runs that a message asked for, or that it is a card, draft or result of."""
    assert use.command.message
    store, message = use.crew.store, use.command.message.id
    runs = [run for request in store.requests.made_by(message) for run in store.runs.of_request(request.id)]
    if envelope := store.posts.shown_as(message):
        runs += store.runs.on_card(envelope.id)
        if speaker := store.runs.get(envelope.run):
            runs += [speaker, *store.runs.children(speaker.id)]
            runs += store.runs.live_in_session(speaker.session) if speaker.number else []
    if not runs:
        raise Refusal("No run belongs to that message. Pick a request, a card or something that an agent said.")
    return runs


def _killable(use: Invocation) -> list[Choice]:
    live = use.crew.store.runs.live(use.scope)[::-1]
    turns = (run for run in live if run.kind is Kind.TURN and use.controls(run))
    answers = (Choice(f"{turn.agent}'s answer · {turn.status} · {turn.id[:8]}", turn.id) for turn in turns)
    return [Choice("all", "all"), *options.of_runs(use, use.scope, live), *answers]


@command(
    "subagents kill",
    "End runs and all their descendants",
    Option("target", f"{options.TARGET.description}; or all", complete=_killable),
    Option("member", "Moderators: this member's runs", "member"),
    replace(options.SCOPE, flag=True),
    button="kill",
    stops=_named,
    also_for=moderators,
)
def kill(use: Invocation) -> Reply:
    runs, member = _named(use), use.command.text("member")
    if _means_all(use):
        anywhere = bool(use.place.guild and (use.server_wide or member))
        return _killed(use, runs, lambda run: member in ("", run.member) and (anywhere or _is_from_here(use, run)))
    (named,) = runs
    if named.status.live:
        return _killed(use, runs, lambda run: run.session == named.session and named.kind is not Kind.TURN)
    stopped = _stop_publishing(
        use, lambda run: run.id == named.id or (run.session == named.session and bool(run.number))
    )
    return reply(stopped or killing.close_idle(use.crew, named, use.member))


@command(menu="Kill this run", stops=_shown_in, also_for=moderators)
def kill_shown(use: Invocation) -> Reply:
    shown = {run.id for run in _of_message(use)}
    return _killed(use, _shown_in(use), lambda run: run.id in shown)


@command("stop", "Stop your turn and your runs here", stops=_own)
def stop(use: Invocation) -> Reply:
    if tickets.silence(use.crew, use.place, use.member) and not _own(use):
        return reply("The agent now answers this post only when it is mentioned.")
    return _killed(use, _own(use), lambda run: run.member == use.member.id and _is_from_here(use, run), own=True)


@command("new", "Start a fresh session here")
def new(use: Invocation) -> Reply:
    crew, store, place = use.crew, use.crew.store, use.place
    if threads.bound(crew, place):
        raise Refusal("This thread is bound to a child. Use `/unfocus` first.")
    admission.check_standing(crew, place, use.member)
    agent = permits.of(crew, place, use.member).route.agent
    if session := store.sessions.get(channel_session_key(agent.id, place, use.member)):
        pending = [run for run in _here(use) if session.key in (run.session, run.requester_session)]
        if any(run.member != use.member.id for run in pending):
            use.require_moderator("start a fresh session while others have work pending here")
        killing.kill(crew, [run for run in pending if run.kind is Kind.TURN], by=use.member)
        store.erase.conversation(session)
        store.sessions.update(session, summary="", scene="", memo={}, directory=new_id(), seen_until=use.event)
        store.after_commit(crew.erased.set)
    return reply(f"🆕 **{agent.id}** starts afresh here.")


def _here(use: Invocation) -> list[Run]:
    """In a child's thread, that child and what was asked for there, but not the rest of its channel."""
    store, channel = use.crew.store, use.place.channel
    session = store.sessions.bound_to(channel)
    live = store.runs.live(Scope(use.place.guild, threads.home_channel(use.crew, use.place)))
    here = [run for run in live if channel in (run.channel, run.asked_in)]
    return list(
        {run.id: run for run in (*here, *(store.runs.live_in_session(session.key) if session else ()))}.values()
    )


def _everything(use: Invocation) -> list[Run]:
    member = use.command.text("member")
    runs = (
        use.crew.store.runs.live(Scope(use.place.guild))
        if use.place.guild and (use.server_wide or member)
        else _here(use)
    )
    return [run for run in runs if use.controls(run) and member in ("", run.member)]


def _sparing_reporters(use: Invocation, runs: list[Run]) -> list[Run]:
    """A turn that waits for the killed runs lives on, with no tools, to report what there is.

    One that is still at work ends on a moderator's word. A member has `/stop` for that.
    """
    parents = {run.parent for run in runs}
    turns = {run.id for run in runs if run.kind is Kind.TURN} & parents
    return [run for run in runs if not (run.id in turns and (waiting.is_waiting(run) or not use.member.moderator))]


def _is_from_here(use: Invocation, run: Run) -> bool:
    return use.place.channel in (run.channel, run.asked_in, use.crew.store.sessions[run.session].thread)


def _stop_publishing(use: Invocation, meant: Callable[[Run], bool]) -> str:
    """Returns what to say of it, if there was any to stop."""
    reason = f"Killed by {plain(use.member.name, 40)}."

    def is_meant(_: object, run: Run) -> bool:
        return run.guild == use.place.guild and use.controls(run) and meant(run)

    count = publications.stop(use.crew, is_meant, reason)
    return f"⏹️ Stopped {counted(count, 'pull request')} from being published." if count else ""


def _killed(use: Invocation, runs: list[Run], publishing: Callable[[Run], bool], *, own: bool = False) -> Reply:
    """`publishing` picks the runs, ended or not, whose pull requests stop too."""
    if (stopped := _stop_publishing(use, publishing)) and not runs:
        return reply(stopped)
    if not runs:
        whose = "" if use.member.moderator and not own else " of yours"
        return reply(f"There is no active run{whose} to stop: any there were have already ended.")
    tally = wording.tally(killing.with_descendants(use.crew, runs))
    killing.kill(use.crew, runs, by=use.member)
    return reply(f"⏹️ Killed {tally}.", redundant=all(run.asked_in == use.place.channel for run in runs))
