"""Erases a member: every session that their words have reached, and the work under way there.

The wish is stored and their work is killed at once. The rows go in slices, `housekeeping` sees to the files, and
only then is anyone told that it is done.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

from threadcrew.core.people import mention
from threadcrew.core.posts import DM_PREFIX, Post
from threadcrew.core.records import Kind, Run, Session, Told
from threadcrew.core.text import counted
from threadcrew.store.erasure import BATCH
from threadcrew.store.forgettings import Forgetting

from ..crew import Crew
from ..posts import audit
from ..slices import Steps, one_slice
from ..text import wording
from . import killing

EVIDENCE_DAYS = 7
_EVIDENCE_SECONDS = EVIDENCE_DAYS * 86400
_PATIENCE_SECONDS = 2
_KILLED = "Killed because a session that it belongs to was erased."
_LOST = "Its result was erased with its session."


def begin(crew: Crew, wish: Forgetting) -> None:
    store = crew.store
    store.erase.mark_forgotten(wish.member, wish.guild or "*")
    if wish.guild is None:
        wish.rest_kept_until = _defer_where_blocked(crew, wish)
    elif overtaken := store.forgettings.deferred(wish.member).get(wish.guild):
        store.forgettings.remove(overtaken)
    for earlier in store.forgettings.of_member(wish.member):
        if earlier.rows_gone and (earlier.guild, earlier.asker) == (wish.guild, wish.asker):
            wish.sessions, wish.runs = earlier.sessions, earlier.runs
            store.forgettings.remove(earlier)
    one_slice(crew, erase_rows(crew, store.forgettings.add(wish)))
    store.after_commit(crew.erased.set)


def stop_deferring(crew: Crew, member: str, guild: str) -> None:
    """With the block lifted nothing needs proving, and what they say from now on must not go with it."""
    if wish := crew.store.forgettings.deferred(member).get(guild):
        crew.store.forgettings.update(wish, deferred_until=0)
        crew.store.after_commit(crew.erased.set)


def begin_those_due(crew: Crew) -> None:
    """A day that lies further off than any wait was set by a wrong clock, so that wait starts again."""
    forgettings, now = crew.store.forgettings, crew.clock.now()
    for wish in forgettings.all_deferred():
        if wish.deferred_until <= now:
            forgettings.update(wish, deferred_until=0)
        elif wish.deferred_until > now + _EVIDENCE_SECONDS:
            forgettings.update(wish, deferred_until=now + _EVIDENCE_SECONDS)


def erase_rows(crew: Crew, wish: Forgetting) -> Steps:
    """Words can travel on between two slices, so this goes round until a round finds none."""
    store, found = crew.store, True
    if any(store.sessions.next_reached(wish.member, wish.guild, "", of_channels=kind) for kind in (True, False)):
        crew.outbox.withdraw_quotes(wish.guild)
    _stop_work(crew, wish)
    while found:
        found = False
        for keeper in crew.keepers:
            while keeper.forget(wish.member, wish.guild, BATCH):
                found = True
                store.scrubbing.owe_repacking()
                yield
        for of_channels in (True, False):  # a channel's first, as other people go on talking there
            key = ""
            while session := store.sessions.next_reached(wish.member, wish.guild, key, of_channels=of_channels):
                found, key = True, session.key
                yield from _erase_session(crew, wish, session)
    if wish.sessions:
        store.scrubbing.owe_repacking()
    if store.scrubbing.owes_repacking:  # a forget that finds nothing withdraws nobody's reply
        crew.outbox.withdraw_quotes(wish.guild)
    while store.erase.requests_of(wish.member, wish.guild) or store.erase.posted_notices() or store.erase.loose_files():
        yield
    store.forgettings.update(wish, rows_gone=True)


def under_way(wish: Forgetting, obstacle: str = "") -> str:
    how = "here" if wish.message else "by DM"
    why = f": {obstacle}" if obstacle else ""
    return f"⏳ The data of <@{wish.member}> is not all gone yet{why}. You will hear {how} when it is.{_kept(wish)}"


async def news(crew: Crew, wish: int) -> str | None:
    """For a command that can wait a moment for the end, which then needs no message of its own."""
    told = crew.awaited_erasures[wish] = asyncio.Future()
    try:
        with suppress(TimeoutError):
            async with crew.clock.timeout(_PATIENCE_SECONDS):
                await asyncio.wait([told])
    finally:
        del crew.awaited_erasures[wish]
    return told.result() if told.done() else None


def finish(crew: Crew, wish: Forgetting) -> None:
    erased = f"Erased {counted(wish.sessions, 'session')} of <@{wish.member}>, with their files."
    done = f"🧹 {erased} Killed {counted(wish.runs, 'run')}. Spend and blocks remain."
    with crew.store.transaction():
        if crew.store.forgettings.get(wish.id):
            crew.store.forgettings.remove(wish)
            audit.record(crew, wish.place, f"<@{wish.asker}>: {done}")
            _tell(crew, wish, done + _kept(wish))


def excuse(crew: Crew, wish: Forgetting, obstacle: str) -> None:
    if not wish.excused:
        with crew.store.transaction():
            if crew.store.forgettings.get(wish.id):
                crew.store.forgettings.update(wish, excused=True)
                _tell(crew, wish, under_way(wish, obstacle))


def _defer_where_blocked(crew: Crew, wish: Forgetting) -> float:
    """Moderators get time to read what they blocked a member for. Returns when the last of it goes, or 0."""
    store, until = crew.store, crew.clock.now() + _EVIDENCE_SECONDS
    deferred = store.forgettings.deferred(wish.member)  # asking again does not move the day
    for guild in store.servers.blocking(wish.member):
        if guild and guild not in deferred:
            later = replace(wish, guild=guild, place=replace(wish.place, guild=guild), message=None)
            deferred[guild] = store.forgettings.add(replace(later, deferred_until=until))
    return max((later.deferred_until for later in deferred.values()), default=0)


def _kept(wish: Forgetting) -> str:
    if not wish.rest_kept_until:
        return ""
    when = f"for {EVIDENCE_DAYS} days, until <t:{int(wish.rest_kept_until)}:f>"
    return f"\nWhere you are blocked, your sessions are kept for the moderators {when}, and erased then."


def _stop_work(crew: Crew, wish: Forgetting) -> None:
    """A kill hands partial work to a parent, whose session then holds the member's words too."""
    store, killed = crew.store, list[Run]()
    while live := store.runs.live_with_participant(wish.member, wish.guild):
        killed += (doomed := killing.with_descendants(crew, live))
        store.forgettings.update(wish, runs=wish.runs + killing.kill(crew, doomed, reason=_KILLED))
        for session in {run.session for run in live}:
            _drop_owed_posts(crew, session, told={run.id for run in killed})
    parents = {run.id for run in killed if run.kind is not Kind.TURN}
    _notify(crew, [run for run in killed if run.parent not in parents], _KILLED)


def _erase_session(crew: Crew, wish: Forgetting, session: Session) -> Steps:
    store, gone = crew.store, False
    while not gone and (current := store.sessions.get(session.key)):
        if store.runs.live_in_session(session.key):
            _stop_work(crew, wish)
        _drop_owed_posts(crew, session.key, told=set())
        for run in store.runs.untold(session.key) if session.depth else ():
            _notify(crew, [run], _LOST)
            store.runs.update(run, told=Told.NOTICE)
        if gone := store.erase.part_of(current):
            store.forgettings.update(wish, sessions=wish.sessions + 1)
        yield


def _drop_owed_posts(crew: Crew, session: str, told: set[str]) -> None:
    unsent = map(crew.store.runs.get, crew.store.erase.owed_posts(session) - told)
    _notify(crew, [run for run in unsent if run], _LOST)


def _notify(crew: Crew, runs: list[Run], why: str) -> None:
    """An announce or a kill's own notice shows the run's work, and so is erased with it. These show none."""
    for run in runs:
        place = crew.store.requests[run.request].place
        crew.outbox.say(
            place, Post(f"{wording.headline(crew.store.runs[run.id])} {mention(run.member)}\n{why}"), member=run.member
        )


def _tell(crew: Crew, wish: Forgetting, text: str) -> None:
    """Where the command was a private one, so is this."""
    if (told := crew.awaited_erasures.get(wish.id)) and not told.done():
        crew.store.after_commit(lambda: told.set_result(text))
    elif wish.message or not wish.place.guild:
        crew.outbox.say(wish.place, Post(text, reply_to=wish.message), member=wish.asker)
    else:
        crew.outbox.say(wish.place, Post(text), channel=DM_PREFIX + wish.asker, member=wish.asker)
