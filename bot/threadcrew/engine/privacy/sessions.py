"""Erases the sessions that a member's words have reached, with the work under way there, and expires idle ones."""

from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import Post
from threadcrew.core.records import ReportedBy, Run, RunKind, Session
from threadcrew.engine.background_work import WorkSteps
from threadcrew.engine.crew import Crew
from threadcrew.engine.runs.selector import Selector
from threadcrew.engine.runs.stop import Stop, stop_in_transaction
from threadcrew.engine.text import wording
from threadcrew.store.erasure import Erasure

_KILLED = "Killed because a session that it belongs to was erased."
_LOST = "Its result was erased with its session."


def erase_reached(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Delete each session that holds the member's words."""
    for of_channels in (True, False):  # a channel's first, as other people go on talking there
        key = ""
        while session := crew.store.sessions.next_with_participant(
            erasure.member, erasure.guild, key, of_channels=of_channels
        ):
            key = session.key
            yield from _erase_session(crew, erasure, session)


def expire_idle(crew: Crew, cutoff: float) -> WorkSteps:
    """Delete each session that has not been used since the cutoff."""
    while cutoff and (session := crew.store.sessions.find_idle(cutoff)):
        crew.store.eraser.delete_session_batch(session)
        yield


def kill_reached_runs(crew: Crew, erasure: Erasure) -> None:
    """Kill the runs in the sessions that hold the member's words, until none is left.

    A kill hands partial work to a parent, whose session then holds the member's words too.
    """
    store, killed = crew.store, list[Run]()
    while live := store.runs.live_with_participant(erasure.member, erasure.guild):
        stopped = stop_in_transaction(crew, Stop(Selector.of(live), why=_KILLED))
        killed += stopped.runs
        store.erasures.update(erasure, runs=erasure.runs + stopped.count)
        for session in {run.session for run in live}:
            _drop_unsent_posts(crew, session, told={run.id for run in killed})
    parents = {run.id for run in killed if run.kind is not RunKind.TURN}
    _post_bare_notices(crew, [run for run in killed if run.parent not in parents], _KILLED)


def _erase_session(crew: Crew, erasure: Erasure, session: Session) -> WorkSteps:
    store, gone = crew.store, False
    while not gone and (current := store.sessions.get(session.key)):
        if store.runs.live_in_session(session.key):
            kill_reached_runs(crew, erasure)
        _drop_unsent_posts(crew, session.key, told=set())
        for run in store.runs.unreported(session.key) if session.depth else ():
            _post_bare_notices(crew, [run], _LOST)
            store.runs.update(run, reported_by=ReportedBy.NOTICE)
        if gone := store.eraser.delete_session_batch(current):
            store.erasures.update(erasure, sessions=erasure.sessions + 1)
        yield


def _drop_unsent_posts(crew: Crew, session: str, told: set[str]) -> None:
    unsent = map(crew.store.runs.get, crew.store.eraser.drop_pending_posts(session) - told)
    _post_bare_notices(crew, [run for run in unsent if run], _LOST)


def _post_bare_notices(crew: Crew, runs: list[Run], why: str) -> None:
    """Post how these runs ended without showing their work.

    An announcement or a kill's notice shows it, and so is erased with it.
    """
    for run in runs:
        place = crew.store.requests[run.request].place
        crew.outbox.post(
            place,
            Post(f"{wording.format_headline(crew.store.runs[run.id])} {format_mention(run.member)}\n{why}"),
            member=run.member,
        )
