"""Kills runs, even while the database takes no writes.

A kill is final: no late result, no revival, and no more spawns for that request.
"""

from collections.abc import Callable
from functools import partial

from threadcrew.core.chat.people import Member, format_mention
from threadcrew.core.chat.posts import Post
from threadcrew.core.errors import Forbidden
from threadcrew.core.formatting import escape_markdown
from threadcrew.core.records import ReportedBy, Run, RunKind, Session
from threadcrew.core.status import RunEvent
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy.permissions import may_control_session
from threadcrew.engine.posts import cards
from threadcrew.engine.text import wording
from threadcrew.engine.write_queue import PendingWrite

from . import end

MASS_KILL_RUNS = 40


def kill_runs(crew: Crew, runs: list[Run], *, by: Member | None = None, reason: str = "", pausing: bool = False) -> int:
    """End the runs and all their descendants, and say how many that was. Turns are not counted.

    A pause judges no run, so their members may go on from them once it is over.
    """
    store = crew.store
    with store.transaction():
        victims = include_descendants(crew, runs)
        for request in {run.request for run in victims}:
            store.requests.update(store.requests[request], closed=True)
        reason = reason or f"Killed by {escape_markdown(by.name, 40) if by else 'the bot'}."
        ids = {run.id for run in victims}
        stop_feature_work(crew, lambda run: run.id in ids, reason)
        for run in victims:
            if by and by.id != run.member and by.moderator and not pausing:
                store.runs.update(run, killed_by_moderator=True)
        if len(victims) > MASS_KILL_RUNS and crew.write_queue.is_halted(victims[0]):
            _end_in_batches(crew, victims, by, reason)
        else:
            _end_killed_runs(crew, victims, by, reason, earlier=[], last=True)
        return sum(run.kind is not RunKind.TURN for run in victims)


def stop_feature_work(crew: Crew, covers: Callable[[Run], bool], reason: str) -> str:
    """Have each feature stop its work for the runs that `covers` accepts, and return what they say of it."""
    return " ".join(filter(None, [feature.stop(crew, covers, reason) for feature in crew.features if feature.stop]))


def finish_interrupted_kill(crew: Crew) -> None:
    """Finish, at start, a mass kill that the bot did not outlive."""
    if marked := [run for run in crew.store.runs.live() if run.reported_by]:
        kill_runs(crew, marked, reason=marked[0].reason)


def _end_in_batches(crew: Crew, victims: list[Run], by: Member | None, reason: str) -> None:
    """Queue one write for each family of runs.

    Their work has stopped, and nothing else is written until the last is, with the notices.
    """
    for run in victims:
        crew.store.runs.update(
            run, reported_by=ReportedBy.NOTICE, reason=reason
        )  # which marks it for `finish_interrupted_kill`
    parents = {run.id for run in victims if run.kind is not RunKind.TURN}
    *heads, last = sorted((run for run in victims if run.parent not in parents), key=lambda run: run.created_at)
    earlier: list[tuple[Run, int]] = []

    def write(head: Run) -> None:
        family = [head] if head.kind is RunKind.TURN else include_descendants(crew, [head])
        _end_killed_runs(crew, family, by, reason, earlier=earlier, last=head is last)

    batches = [PendingWrite(partial(write, head)) for head in (*heads, last)]
    crew.store.after_commit(partial(crew.write_queue.put_first, batches))


def _end_killed_runs(
    crew: Crew, runs: list[Run], by: Member | None, reason: str, *, earlier: list[tuple[Run, int]], last: bool
) -> None:
    store = crew.store
    with store.transaction():
        ended = end.end_unannounced(crew, runs, RunEvent.KILL, reason)
        store.after_commit(partial(earlier.extend, ended))
        if last:
            end.announce_together(crew, earlier + ended, reason, by.id if by else "")
        for run in runs:
            session = store.sessions[run.session]
            # The end of a guest's follow-up closes nobody's session while its owner is at work, nor on a guest's word.
            idle = (by is None or may_control_session(by, session)) and not store.runs.live_in_session(session.key)
            if run.kind is not RunKind.TURN and (run.member == session.owner or idle):
                _close_session(crew, session, tell_thread=run.asked_in != session.thread)


def halt_runs(
    crew: Crew, runs: list[Run], write: Callable[[], object], *, by: Member | None = None, note: bytes = b""
) -> PendingWrite:
    """Cancel the tasks of these runs at once. `write`, which kills them, is repeated until it is stored."""
    runs = [run for run in include_descendants(crew, runs) if not crew.write_queue.is_halted(run)]
    ids = [run.id for run in runs]

    def store() -> None:
        write()
        if left := [run for run in map(crew.store.runs.get, ids) if run and run.status.live and not run.reported_by]:
            kill_runs(crew, left, by=by)  # by then it meant other runs, or was refused, but these have lost their tasks

    for run in runs:
        crew.scheduler.halt(run)
        crew.runtime_for(crew.settings.agents.get(run.agent)).release(run)
    if by and not (runs or by.moderator):
        return crew.write_queue.submit(store, "refuse")
    return crew.write_queue.submit(store, "wait", halted=ids, note=note, delay=0.02 * (len(runs) > MASS_KILL_RUNS))


def close_idle_session(crew: Crew, run: Run, by: Member) -> str:
    """Close the session of a run that has ended, which is what a kill does to it. Returns what to say of that."""
    session, ended = crew.store.sessions[run.session], f"{wording.format_name(run)} has already ended ({run.status})."
    if later := crew.store.runs.live_in_session(session.key):
        return f"{ended} Its session goes on as #{later[0].number}."
    if session.closed or session.mode == "run":
        return f"{ended} Nothing changed."
    if not may_control_session(by, session):
        raise Forbidden(f"{ended} Only {format_mention(session.owner)} or a moderator may close its session.")
    _close_session(crew, session)
    return f"{ended} Its idle session is now closed."


def _close_session(crew: Crew, session: Session, *, tell_thread: bool = True) -> None:
    store = crew.store
    if session.thread and tell_thread and not session.closed:
        notice = f"-# ⏹️ This session with {session.agent} has been ended."
        crew.outbox.post(session.place, Post(notice), channel=session.thread, session=session.key, member=session.owner)
    if session.awaits_thread:
        _cancel_thread(crew, session)
    store.sessions.update(session, closed=True, bound_at=0)


def handle_thread_lost(crew: Crew, channel: str, how: str) -> None:
    """Kill the child that lives in a thread or channel which can take no more posts."""
    store = crew.store

    def victims() -> list[Run]:
        session = store.sessions.find_by_thread(channel)
        return store.runs.live_in_session(session.key) if session else []

    def write() -> None:
        with store.transaction():
            if session := store.sessions.find_by_thread(channel):
                store.sessions.update(session, thread=None, closed=True, bound_at=0)
                kill_runs(crew, store.runs.live_in_session(session.key), reason=f"Killed because its thread was {how}.")

    if store.sessions.find_by_thread(channel):
        halt_runs(crew, victims(), write)


def handle_message_deleted(crew: Crew, message: str) -> None:
    """Kill the runs that a deleted message asked for."""
    store = crew.store

    def victims() -> list[Run]:
        return [run for request in store.requests.of_message(message) for run in store.runs.live_of_request(request.id)]

    def write() -> None:
        with store.transaction():
            kill_runs(crew, victims(), reason="Killed because the message that asked for it was deleted.")

    if victims() or crew.write_queue:  # where the message itself may be waiting
        halt_runs(crew, victims(), write)


def include_descendants(crew: Crew, runs: list[Run]) -> list[Run]:
    """Return the live ones among the runs, with all their live descendants."""
    found = {run.id: run for run in runs if run.status.live}
    pending = list(found)
    while pending:
        for child in crew.store.runs.children(pending.pop()):
            if child.status.live and child.id not in found:
                found[child.id] = child
                pending.append(child.id)
    return list(found.values())


def _cancel_thread(crew: Crew, session: Session) -> None:
    """Cancel a thread that has not been opened yet, so that a mass kill leaves no trail of empty threads."""
    first, *later = crew.store.runs.of_session(session.key)
    card = crew.store.posts.get(first.card)
    if (
        card
        and card.message is None
        and card.attempted_text is None
        and all(run.reported_by for run in (first, *later))
    ):
        crew.outbox.update(card, new_thread=None)
        crew.store.sessions.update(session, awaits_thread=False)
        cards.refresh_card(crew, first)
