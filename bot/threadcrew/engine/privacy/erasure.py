"""Erases a member: every session that their words have reached, and the work under way there.

The request is stored and their work is killed at once. The rows go in batches, `retention` deletes the files, and only
then is anyone told that it is done.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import DM_PREFIX, Post
from threadcrew.core.formatting import pluralize
from threadcrew.core.records import ReportedBy, Run, RunKind, Session
from threadcrew.engine.background_work import WorkSteps, run_batch
from threadcrew.engine.crew import Crew
from threadcrew.engine.posts import audit_log
from threadcrew.engine.runs import kill
from threadcrew.engine.text import wording
from threadcrew.store.erasure import BATCH_ROWS, Erasure

EVIDENCE_DAYS = 7
_EVIDENCE_SECONDS = EVIDENCE_DAYS * 86400
_TIMEOUT_SECONDS = 2
_KILLED = "Killed because a session that it belongs to was erased."
_LOST = "Its result was erased with its session."


def start_erasure(crew: Crew, erasure: Erasure) -> None:
    """Store the request, kill the member's work and delete the first batch of rows."""
    store = crew.store
    store.eraser.mark_forgotten(erasure.member, erasure.guild or "*")
    if erasure.guild is None:
        erasure.rest_kept_until = _defer_where_blocked(crew, erasure)
    elif overtaken := store.erasures.deferred_by_server(erasure.member).get(erasure.guild):
        store.erasures.remove(overtaken)
    for earlier in store.erasures.of_member(erasure.member):
        if earlier.rows_gone and (earlier.guild, earlier.asker) == (erasure.guild, erasure.asker):
            erasure.sessions, erasure.runs = earlier.sessions, earlier.runs
            store.erasures.remove(earlier)
    run_batch(crew, erase_rows(crew, store.erasures.add(erasure)))
    store.after_commit(crew.cleanup_needed.set)


def start_deferred_erasure(crew: Crew, member: str, guild: str) -> None:
    """Start the erasure that a block had put off.

    With the block lifted nothing needs proving, and what the member says from now on must not go with it.
    """
    if erasure := crew.store.erasures.deferred_by_server(member).get(guild):
        crew.store.erasures.update(erasure, deferred_until=0)
        crew.store.after_commit(crew.cleanup_needed.set)


def start_due_erasures(crew: Crew) -> None:
    """Start the deferred erasures whose day has come.

    A day that lies further off than any wait was set by a wrong clock, so that wait starts again.
    """
    forgettings, now = crew.store.erasures, crew.clock.now()
    for erasure in forgettings.all_deferred():
        if erasure.deferred_until <= now:
            forgettings.update(erasure, deferred_until=0)
        elif erasure.deferred_until > now + _EVIDENCE_SECONDS:
            forgettings.update(erasure, deferred_until=now + _EVIDENCE_SECONDS)


def erase_rows(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Delete the member's rows step by step.

    Words can travel on between two batches, so this repeats until a round finds none.
    """
    store, found = crew.store, True
    if any(
        store.sessions.next_with_participant(erasure.member, erasure.guild, "", of_channels=kind)
        for kind in (True, False)
    ):
        crew.outbox.withdraw_quotes(erasure.guild)
    _kill_reached_runs(crew, erasure)
    while found:
        found = False
        for owner in crew.data_owners:
            while owner.forget(erasure.member, erasure.guild, BATCH_ROWS):
                found = True
                store.scrubber.request_vacuum()
                yield
        for of_channels in (True, False):  # a channel's first, as other people go on talking there
            key = ""
            while session := store.sessions.next_with_participant(
                erasure.member, erasure.guild, key, of_channels=of_channels
            ):
                found, key = True, session.key
                yield from _erase_session(crew, erasure, session)
    if erasure.sessions:
        store.scrubber.request_vacuum()
    if store.scrubber.needs_vacuum:  # a forget that finds nothing withdraws nobody's reply
        crew.outbox.withdraw_quotes(erasure.guild)
    while (
        store.eraser.delete_requests_batch(erasure.member, erasure.guild)
        or store.eraser.blank_notices_batch()
        or store.eraser.delete_loose_files_batch()
    ):
        yield
    store.erasures.update(erasure, rows_gone=True)


def format_progress(erasure: Erasure, obstacle: str = "") -> str:
    """Return the message that the erasure is not finished yet, and why."""
    how = "here" if erasure.message else "by DM"
    why = f": {obstacle}" if obstacle else ""
    return (
        f"⏳ The data of <@{erasure.member}> is not all gone yet{why}. "
        f"You will hear {how} when it is.{_format_deferral(erasure)}"
    )


async def wait_for_result(crew: Crew, erasure: int) -> str | None:
    """Wait a moment for the erasure's report, and return it if it comes. It then needs no message of its own."""
    told = crew.awaited_erasures[erasure] = asyncio.Future()
    try:
        with suppress(TimeoutError):
            async with crew.clock.timeout(_TIMEOUT_SECONDS):
                await asyncio.wait([told])
    finally:
        del crew.awaited_erasures[erasure]
    return told.result() if told.done() else None


def report_finished(crew: Crew, erasure: Erasure) -> None:
    """Remove the finished request, and tell the asker and the log channel."""
    erased = f"Erased {pluralize(erasure.sessions, 'session')} of <@{erasure.member}>, with their files."
    done = f"🧹 {erased} Killed {pluralize(erasure.runs, 'run')}. Spend and blocks remain."
    with crew.store.transaction():
        if crew.store.erasures.get(erasure.id):
            crew.store.erasures.remove(erasure)
            audit_log.record(crew, erasure.place, f"<@{erasure.asker}>: {done}")
            _reply_to_asker(crew, erasure, done + _format_deferral(erasure))


def report_delay(crew: Crew, erasure: Erasure, obstacle: str) -> None:
    """Tell the asker, once, what holds the erasure up."""
    if not erasure.excused:
        with crew.store.transaction():
            if crew.store.erasures.get(erasure.id):
                crew.store.erasures.update(erasure, excused=True)
                _reply_to_asker(crew, erasure, format_progress(erasure, obstacle))


def _defer_where_blocked(crew: Crew, erasure: Erasure) -> float:
    """Put off the erasure in each server that has blocked the member, so that its moderators can read why.

    Returns when the last of it goes, or 0.
    """
    store, until = crew.store, crew.clock.now() + _EVIDENCE_SECONDS
    deferred = store.erasures.deferred_by_server(erasure.member)  # asking again does not move the day
    for guild in store.servers.blocking(erasure.member):
        if guild and guild not in deferred:
            later = replace(erasure, guild=guild, place=replace(erasure.place, guild=guild), message=None)
            deferred[guild] = store.erasures.add(replace(later, deferred_until=until))
    return max((later.deferred_until for later in deferred.values()), default=0)


def _format_deferral(erasure: Erasure) -> str:
    if not erasure.rest_kept_until:
        return ""
    when = f"for {EVIDENCE_DAYS} days, until <t:{int(erasure.rest_kept_until)}:f>"
    return f"\nWhere you are blocked, your sessions are kept for the moderators {when}, and erased then."


def _kill_reached_runs(crew: Crew, erasure: Erasure) -> None:
    """Kill the runs in the sessions that hold the member's words, until none is left.

    A kill hands partial work to a parent, whose session then holds the member's words too.
    """
    store, killed = crew.store, list[Run]()
    while live := store.runs.live_with_participant(erasure.member, erasure.guild):
        killed += (victims := kill.include_descendants(crew, live))
        store.erasures.update(erasure, runs=erasure.runs + kill.kill_runs(crew, victims, reason=_KILLED))
        for session in {run.session for run in live}:
            _drop_unsent_posts(crew, session, told={run.id for run in killed})
    parents = {run.id for run in killed if run.kind is not RunKind.TURN}
    _post_bare_notices(crew, [run for run in killed if run.parent not in parents], _KILLED)


def _erase_session(crew: Crew, erasure: Erasure, session: Session) -> WorkSteps:
    store, gone = crew.store, False
    while not gone and (current := store.sessions.get(session.key)):
        if store.runs.live_in_session(session.key):
            _kill_reached_runs(crew, erasure)
        _drop_unsent_posts(crew, session.key, told=set())
        for run in store.runs.unreported(session.key) if session.depth else ():
            _post_bare_notices(crew, [run], _LOST)
            store.runs.update(run, told=ReportedBy.NOTICE)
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


def _reply_to_asker(crew: Crew, erasure: Erasure, text: str) -> None:
    """Send the text to whoever asked for the erasure, in private if the command was private."""
    if (told := crew.awaited_erasures.get(erasure.id)) and not told.done():
        crew.store.after_commit(lambda: told.set_result(text))
    elif erasure.message or not erasure.place.guild:
        crew.outbox.post(erasure.place, Post(text, reply_to=erasure.message), member=erasure.asker)
    else:
        crew.outbox.post(erasure.place, Post(text), channel=DM_PREFIX + erasure.asker, member=erasure.asker)
