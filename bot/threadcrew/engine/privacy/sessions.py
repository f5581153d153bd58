"""Erases a member's words, runs, sessions and directories, and expires idle sessions."""

from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import Envelope, Post, Purpose
from threadcrew.core.i18n import N_, localize
from threadcrew.core.records import Run, Session
from threadcrew.core.sources import BOT, Selection, format_source_id
from threadcrew.engine.background_work import WorkSteps
from threadcrew.engine.crew import Crew
from threadcrew.engine.language import in_public_language
from threadcrew.engine.runs.selector import Selector
from threadcrew.engine.runs.stop import Stop, stop_in_transaction
from threadcrew.engine.text import wording
from threadcrew.store.erasure import Erasure

from . import guest_files, words

_KILLED = N_("Killed because its member's data was erased.")
_LOST = N_("Its result was erased with its member's data.")


def erase_words(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Erase the member's words, and the steps of their runs, from every row that holds some."""
    deferred = [guild for guild in crew.store.erasures.deferred_by_server(erasure.member) if guild]
    selection = Selection.of_member(
        erasure.member, guild=erasure.guild, except_guilds=() if erasure.guild else deferred
    )
    yield from _erase_selection(crew, selection)
    while crew.store.eraser.erase_titles_batch(erasure.member, erasure.guild):
        yield


def erase_old_text(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Erase the text from before format 3 in each session that the member's words had reached."""
    store = crew.store
    while session := store.sessions.next_with_old_words(erasure.member, erasure.guild):
        yield from _erase_selection(crew, Selection.of_id(format_source_id("old", session.key)))
        store.eraser.drop_summary(session.key)
        store.sessions.clear_participants(session.key)
        yield


def erase_own_sessions(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Delete the member's DMs and children. One in which a guest has a run stays for them, with their files."""
    store, key = crew.store, ""
    while session := store.sessions.next_owned(erasure.member, erasure.guild, key):
        key = session.key
        if not store.runs.has_others(key, erasure.member):
            yield from _erase_session(crew, erasure, session)
        else:
            guest_files.replace_directory(crew, session)


def erase_own_runs(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Delete the member's runs, and the title of each post that they opened with a request."""
    while run := crew.store.runs.next_of_member(erasure.member, erasure.guild):
        if run.status.live:
            kill_own_runs(crew, erasure)
        elif run.reported_by is None:
            _post_bare_notice(crew, run, _LOST)
        request = crew.store.requests[run.request]
        if request.message == request.place.channel:  # a post's first message; format 2 names no author
            words.erase_thread_name(crew, request.place.channel, "")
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
    for run in stopped.runs:  # at once, or their notices would be sent with the work so far
        for _ in _erase_selection(crew, Selection.of_id(run.answer_source.id), _KILLED):
            pass


def _erase_selection(crew: Crew, selection: Selection, why: str = _LOST) -> WorkSteps:
    """Erase the selected words, and yield for each row. A run whose outcome is dropped unsent gets a bare notice."""
    told = set[str]()
    for erased in filter(None, words.erase_words(crew, selection)):
        if erased.holder == "posts" and (run := _find_lost_outcome(crew, erased.record)) and run.id not in told:
            told.add(run.id)
            _post_bare_notice(crew, run, why)
        yield


def _find_lost_outcome(crew: Crew, before: Envelope) -> Run | None:
    """Return the ended run whose unsent answer this envelope held, if an erasure has just dropped that."""
    run = crew.store.runs.get(before.run)
    was_owed = before.due is not None and not before.redacted and before.purpose in (Purpose.RESULT, Purpose.NOTICE)
    is_dropped = before.sources and not crew.store.posts[before.id].sources
    return run if run and not run.status.live and was_owed and is_dropped else None


def _erase_session(crew: Crew, erasure: Erasure, session: Session) -> WorkSteps:
    """Delete a session in which no run is left. It stays if somebody starts one meanwhile."""
    store, gone = crew.store, False
    while not (gone or store.runs.first_in_session(session.key)) and (current := store.sessions.get(session.key)):
        if gone := store.eraser.delete_session_batch(current):
            store.erasures.update(erasure, sessions=erasure.sessions + 1)
        yield


@in_public_language
def _post_bare_notice(crew: Crew, run: Run, why: str) -> None:
    """Post how a run ended, without its task or its work."""
    post = Post(f"{wording.format_headline(run)} {format_mention(run.member)}\n{localize(why)}")
    crew.outbox.post(crew.store.requests[run.request].place, post, sources=BOT, member=run.member)
