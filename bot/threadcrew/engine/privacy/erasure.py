"""Erases all that is a member's: their words anywhere, and their runs, files and features' rows.

The request is stored and their work is killed at once. The rows go in batches, `retention` deletes the files, and only
then is anyone told that it is done.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

from threadcrew.core.chat.posts import DM_PREFIX, Post
from threadcrew.core.i18n import N_, _, join, ngettext
from threadcrew.core.sources import BOT
from threadcrew.engine.background_work import WorkSteps, run_batch
from threadcrew.engine.crew import Crew
from threadcrew.engine.posts import audit_log
from threadcrew.store.erasure import Erasure

from . import sessions, tables
from .evidence import EVIDENCE_DAYS, EVIDENCE_SECONDS

_TIMEOUT_SECONDS = 2
_WHAT_STAYS = N_("What an agent wrote for another member is that member's and stays, as a quote on Discord would.")


def start_erasure(crew: Crew, erasure: Erasure) -> None:
    """Store the request, kill the member's work and delete the first batch of rows."""
    store = crew.store
    store.eraser.mark_forgotten(erasure.member, erasure.guild or "*", crew.clock.now())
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
    forgettings, heartbeat, now = crew.store.erasures, crew.store.heartbeat, crew.clock.now()
    for erasure in forgettings.all_deferred():
        if erasure.deferred_until <= heartbeat.trusted_time():
            forgettings.update(erasure, deferred_until=0)
        elif erasure.deferred_until > now + EVIDENCE_SECONDS and heartbeat.is_clock_trusted():
            forgettings.update(erasure, deferred_until=now + EVIDENCE_SECONDS)


def erase_rows(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Delete the member's rows step by step.

    Words can travel on between two batches, so this repeats until a round finds none.
    """
    store, found = crew.store, True
    sessions.kill_own_runs(crew, erasure)
    while found:
        found = False
        for __ in tables.erase_member(crew, erasure):
            found = True
            yield
        if erasure.sessions:
            store.scrubber.request_vacuum()
    store.erasures.update(erasure, rows_gone=True)


def format_progress(erasure: Erasure, obstacle: str = "") -> str:
    """Return the message that the erasure is not finished yet, and why."""
    state = (
        _("⏳ The data of <@{member}> is not all gone yet: {obstacle}.", member=erasure.member, obstacle=obstacle)
        if obstacle
        else _("⏳ The data of <@{member}> is not all gone yet.", member=erasure.member)
    )
    promise = _("You will hear here when it is.") if erasure.message else _("You will hear by DM when it is.")
    return join("\n", [join(" ", [state, promise]), _format_deferral(erasure)])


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
    erased = _("🧹 Erased the words, runs, files, memories and schedules of <@{member}>.", member=erasure.member)
    killed = ngettext("Killed {count} run.", "Killed {count} runs.", erasure.runs) if erasure.runs else ""
    done = join(" ", [erased, killed, _("Spend and blocks remain.")])
    with crew.store.transaction():
        if crew.store.erasures.get(erasure.id):
            crew.store.erasures.remove(erasure)
            if not erasure.asker:
                return
            if erasure.sessions or erasure.asker != erasure.member:  # or asking again and again would fill the log
                audit_log.record(crew, erasure.place, join(": ", [f"<@{erasure.asker}>", done]))
            _reply_to_asker(crew, erasure, join("\n", [done, _WHAT_STAYS, _format_deferral(erasure)]))


def report_delay(crew: Crew, erasure: Erasure, obstacle: str) -> None:
    """Tell the asker, once, what holds the erasure up."""
    if erasure.asker and not erasure.delay_reported:
        with crew.store.transaction():
            if crew.store.erasures.get(erasure.id):
                crew.store.erasures.update(erasure, delay_reported=True)
                _reply_to_asker(crew, erasure, format_progress(erasure, obstacle))


def _defer_where_blocked(crew: Crew, erasure: Erasure) -> float:
    """Put off the erasure in each server that has blocked the member, so that its moderators can read why.

    Returns when the last of it goes, or 0.
    """
    store, until = crew.store, crew.clock.now() + EVIDENCE_SECONDS
    deferred = store.erasures.deferred_by_server(erasure.member)  # asking again does not move the day
    for guild in store.servers.blocking(erasure.member):
        if guild and guild not in deferred:
            later = replace(erasure, guild=guild, place=replace(erasure.place, guild=guild), message=None)
            deferred[guild] = store.erasures.add(replace(later, deferred_until=until))
    return max((later.deferred_until for later in deferred.values()), default=0)


def _format_deferral(erasure: Erasure) -> str:
    if not erasure.rest_kept_until:
        return ""
    return ngettext(
        "Where you are blocked, your data is kept for the moderators for {count} day, until "
        "<t:{rest_kept_until}:f>, and erased then.",
        "Where you are blocked, your data is kept for the moderators for {count} days, until "
        "<t:{rest_kept_until}:f>, and erased then.",
        EVIDENCE_DAYS,
        rest_kept_until=int(erasure.rest_kept_until),
    )


def _reply_to_asker(crew: Crew, erasure: Erasure, text: str) -> None:
    """Send the text to whoever asked for the erasure, in private if the command was private."""
    if (told := crew.awaited_erasures.get(erasure.id)) and not told.done():
        crew.store.after_commit(lambda: told.set_result(text))
    elif erasure.message or not erasure.place.guild:
        crew.outbox.post(erasure.place, Post(text, reply_to=erasure.message), sources=BOT, member=erasure.asker)
    else:
        crew.outbox.post(
            erasure.place, Post(text), sources=BOT, channel=DM_PREFIX + erasure.asker, member=erasure.asker
        )
