"""Erases a member's words, runs, sessions and directories, and expires idle sessions."""

from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import Post
from threadcrew.core.records import ReportedBy, Run, RunKind, Session, new_id
from threadcrew.core.sources import Selection, format_source_id
from threadcrew.engine.background_work import WorkSteps
from threadcrew.engine.crew import Crew
from threadcrew.engine.runs.selector import Selector
from threadcrew.engine.runs.stop import Stop, stop_in_transaction
from threadcrew.engine.text import wording
from threadcrew.store.erasure import Erasure

_KILLED = "Killed because its member's data was erased."
_LOST = "Its result was erased with its member's data."


def erase_words(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Erase the member's words, and the steps of their runs, from every row that holds some."""
    deferred = [guild for guild in crew.store.erasures.deferred_by_server(erasure.member) if guild]
    selection = Selection.of_member(
        erasure.member, guild=erasure.guild, except_guilds=() if erasure.guild else deferred
    )
    yield from _erase_selection(crew, selection)


def erase_old_text(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Erase the text from before format 3 in each session that the member's words had reached."""
    store = crew.store
    while session := store.sessions.next_with_old_words(erasure.member, erasure.guild):
        yield from _erase_selection(crew, Selection.of_id(format_source_id("old", session.key)))
        store.eraser.drop_summary(session.key)
        store.sessions.clear_participants(session.key)
        yield


def erase_own_sessions(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Delete the member's DMs and children. One in which a guest has a run stays for them, without its directory."""
    store, key = crew.store, ""
    while session := store.sessions.next_owned(erasure.member, erasure.guild, key):
        key = session.key
        if not store.runs.has_others(key, erasure.member):
            yield from _erase_session(crew, erasure, session)
        elif not store.runs.live_in_session(key):
            store.eraser.trash_directory(key, session.directory, session.memo, erasure.member)
            store.sessions.update(session, directory=new_id(), memo={})


def erase_own_runs(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Delete the member's runs in the sessions that stay."""
    while run := crew.store.runs.next_of_member(erasure.member, erasure.guild):
        if run.status.live:
            kill_own_runs(crew, erasure)
        _drop_unsent_posts(crew, run.session, erasure.member, told=set())
        crew.store.eraser.delete_run(run)
        yield


def erase_directories(crew: Crew, erasure: Erasure) -> WorkSteps:
    while directory := crew.store.directories.next_of_member(erasure.member, erasure.guild):
        crew.store.eraser.delete_directory(directory)
        yield


def expire_idle(crew: Crew, cutoff: float) -> WorkSteps:
    """Delete each session that has not been used since the cutoff."""
    while cutoff and (session := crew.store.sessions.find_idle(cutoff)):
        crew.store.eraser.delete_session_batch(session)
        yield


def kill_own_runs(crew: Crew, erasure: Erasure) -> None:
    """Kill the member's live runs, and say so without showing their work."""
    store = crew.store
    if not (live := store.runs.live_for_erasure(erasure.member, erasure.guild)):
        return
    stopped = stop_in_transaction(crew, Stop(Selector.of(live), why=_KILLED))
    store.erasures.update(erasure, runs=erasure.runs + stopped.count)
    killed = stopped.runs
    for session in {run.session for run in killed}:
        _drop_unsent_posts(crew, session, erasure.member, told={run.id for run in killed})
    parents = {run.id for run in killed if run.kind is not RunKind.TURN}
    _post_bare_notices(crew, [run for run in killed if run.parent not in parents], _KILLED)


def _erase_selection(crew: Crew, selection: Selection) -> WorkSteps:
    return (None for erased in crew.store.sources.erase(selection) if erased)


def _erase_session(crew: Crew, erasure: Erasure, session: Session) -> WorkSteps:
    store, gone = crew.store, False
    while not (gone or store.runs.has_others(session.key, erasure.member)) and (
        current := store.sessions.get(session.key)
    ):
        if store.runs.live_in_session(session.key):
            kill_own_runs(crew, erasure)
        _drop_unsent_posts(crew, session.key, erasure.member, told=set())
        for run in store.runs.unreported(session.key) if session.depth else ():
            _post_bare_notices(crew, [run], _LOST)
            store.runs.update(run, reported_by=ReportedBy.NOTICE)
        if gone := store.eraser.delete_session_batch(current):
            store.erasures.update(erasure, sessions=erasure.sessions + 1)
        yield


def _drop_unsent_posts(crew: Crew, session: str, member: str, told: set[str]) -> None:
    unsent = map(crew.store.runs.get, crew.store.eraser.drop_pending_posts(session, member) - told)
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
