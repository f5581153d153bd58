"""A kill is final: no late result, no revival, and no more spawns for that request."""

from collections.abc import Callable
from functools import partial

from threadcrew.core.errors import DiskTrouble, Forbidden
from threadcrew.core.people import Member, mention
from threadcrew.core.posts import Post
from threadcrew.core.records import Kind, Run, Session, Told
from threadcrew.core.status import Event
from threadcrew.core.text import plain

from ..backlog import Held
from ..crew import Crew
from ..policy.rights import owns_session
from ..posts import cards
from ..text import wording
from . import endings, publications

MASS_KILL_RUNS = 40


def kill(crew: Crew, runs: list[Run], *, by: Member | None = None, reason: str = "", pausing: bool = False) -> int:
    """End the runs and all their descendants, and say how many that was. Turns are not counted.

    A pause judges no run, so their members may go on from them once it is over.
    """
    store = crew.store
    with store.transaction():
        doomed = with_descendants(crew, runs)
        for request in {run.request for run in doomed}:
            store.requests.update(store.requests[request], closed=True)
        reason = reason or f"Killed by {plain(by.name, 40) if by else 'the bot'}."
        ids = {run.id for run in doomed}
        publications.stop(crew, lambda _, run: run.id in ids, reason)
        for run in doomed:
            if by and by.id != run.member and by.moderator and not pausing:
                store.runs.update(run, moderated=True)
        if len(doomed) > MASS_KILL_RUNS and crew.backlog.storing_a_stop:
            _end_in_slices(crew, doomed, by, reason)
        else:
            _end(crew, doomed, by, reason, earlier=[], last=True)
        return sum(run.kind is not Kind.TURN for run in doomed)


def finish_cut_short(crew: Crew) -> None:
    """At start, for a mass kill that the bot did not outlive."""
    if marked := [run for run in crew.store.runs.live() if run.told]:
        kill(crew, marked, reason=marked[0].reason)


def _end_in_slices(crew: Crew, doomed: list[Run], by: Member | None, reason: str) -> None:
    """Their work has stopped, and nothing else is written until the last slice is, with the notices."""
    for run in doomed:
        crew.store.runs.update(run, told=Told.NOTICE, reason=reason)  # which marks it for `finish_cut_short`
    parents = {run.id for run in doomed if run.kind is not Kind.TURN}
    *heads, last = sorted((run for run in doomed if run.parent not in parents), key=lambda run: run.created_at)
    earlier: list[tuple[Run, int]] = []

    def write(head: Run) -> None:
        family = [head] if head.kind is Kind.TURN else with_descendants(crew, [head])
        _end(crew, family, by, reason, earlier=earlier, last=head is last)

    slices = [Held(partial(write, head)) for head in (*heads, last)]
    crew.store.after_commit(partial(crew.backlog.follow_with, slices))


def _end(
    crew: Crew, runs: list[Run], by: Member | None, reason: str, *, earlier: list[tuple[Run, int]], last: bool
) -> None:
    store = crew.store
    with store.transaction():
        ended = endings.end_unannounced(crew, runs, Event.KILL, reason)
        store.after_commit(partial(earlier.extend, ended))
        if last:
            endings.announce_together(crew, earlier + ended, reason, by.id if by else "")
        for run in runs:
            session = store.sessions[run.session]
            # The end of a guest's follow-up closes nobody's session while its owner is at work, nor on a guest's word.
            idle = (by is None or owns_session(by, session)) and not store.runs.live_in_session(session.key)
            if run.kind is not Kind.TURN and (run.member == session.owner or idle):
                _close(crew, session, tell_thread=run.asked_in != session.thread)


def halt(
    crew: Crew,
    runs: list[Run],
    write: Callable[[], object],
    trouble: DiskTrouble,
    *,
    by: Member | None = None,
    note: bytes = b"",
) -> Held:
    """Stops the work of these runs at once. `write`, which kills them, is repeated until it is stored."""
    ids = {run.id for run in runs}

    def store() -> None:
        write()
        if left := [run for run in crew.store.runs.live() if run.id in ids and not run.told]:
            kill(crew, left, by=by)  # by then it meant other runs, or was refused, but these have lost their tasks

    for run in runs:
        crew.scheduler.halt(run)
        crew.runtime_for(crew.settings.agents.get(run.agent)).release(run)
    return crew.backlog.add(Held(store, [run.id for run in runs], note), trouble)


def not_yet_halted(crew: Crew, runs: list[Run]) -> list[Run]:
    return [run for run in with_descendants(crew, runs) if run.id not in crew.backlog.halted]


def close_idle(crew: Crew, run: Run, by: Member) -> str:
    """What a kill does to a run that has ended. Returns what to say of it."""
    session, ended = crew.store.sessions[run.session], f"{wording.handle(run)} has already ended ({run.status})."
    if later := crew.store.runs.live_in_session(session.key):
        return f"{ended} Its session goes on as #{later[0].number}."
    if session.closed or session.mode == "run":
        return f"{ended} Nothing changed."
    if not owns_session(by, session):
        raise Forbidden(f"{ended} Only {mention(session.owner)} or a moderator may close its session.")
    _close(crew, session)
    return f"{ended} Its idle session is now closed."


def _close(crew: Crew, session: Session, *, tell_thread: bool = True) -> None:
    store = crew.store
    if session.thread and tell_thread and not session.closed:
        notice = f"-# ⏹️ This session with {session.agent} has been ended."
        crew.outbox.say(session.place, Post(notice), channel=session.thread, session=session.key, member=session.owner)
    if session.awaits_thread:
        _cancel_thread(crew, session)
    store.sessions.update(session, closed=True, bound_at=0)


def thread_lost(crew: Crew, channel: str, how: str) -> None:
    """The thread or channel can take no more posts, so the child that lives in it ends."""
    store = crew.store

    def doomed() -> list[Run]:
        session = store.sessions.bound_to(channel)
        return store.runs.live_in_session(session.key) if session else []

    def write() -> None:
        with store.transaction():
            if session := store.sessions.bound_to(channel):
                store.sessions.update(session, thread=None, closed=True, bound_at=0)
                kill(crew, store.runs.live_in_session(session.key), reason=f"Killed because its thread was {how}.")

    if store.sessions.bound_to(channel):
        _come_what_may(crew, doomed, write)


def message_deleted(crew: Crew, message: str) -> None:
    store = crew.store

    def doomed() -> list[Run]:
        return [run for request in store.requests.made_by(message) for run in store.runs.live_of_request(request.id)]

    def write() -> None:
        with store.transaction():
            kill(crew, doomed(), reason="Killed because the message that asked for it was deleted.")

    if doomed() or crew.backlog:  # where the message itself may be waiting
        _come_what_may(crew, doomed, write)


def _come_what_may(crew: Crew, doomed: Callable[[], list[Run]], write: Callable[[], None]) -> None:
    try:
        write()
    except DiskTrouble as trouble:
        if (runs := not_yet_halted(crew, doomed())) or not crew.backlog.full:
            halt(crew, runs, write, trouble)


def with_descendants(crew: Crew, runs: list[Run]) -> list[Run]:
    found = {run.id: run for run in runs if run.status.live}
    pending = list(found)
    while pending:
        for child in crew.store.runs.children(pending.pop()):
            if child.status.live and child.id not in found:
                found[child.id] = child
                pending.append(child.id)
    return list(found.values())


def _cancel_thread(crew: Crew, session: Session) -> None:
    """A mass kill should not leave a trail of empty threads behind it."""
    first, *later = crew.store.runs.of_session(session.key)
    card = crew.store.posts.get(first.card)
    if card and card.message is None and card.tried is None and all(run.told for run in (first, *later)):
        crew.outbox.change(card, opens=None)
        crew.store.sessions.update(session, awaits_thread=False)
        cards.touch(crew, first)
