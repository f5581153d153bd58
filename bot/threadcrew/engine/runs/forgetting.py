"""Erases a member: every session that their words have reached, and the work under way there."""

from dataclasses import replace

from threadcrew.core.incoming import Heard
from threadcrew.core.posts import Post
from threadcrew.core.records import Run, Session

from ..crew import Crew
from ..text import wording
from . import killing

_KILLED = "Killed because a session that it belongs to was erased."


def forget(crew: Crew, member: str, guild: str | None) -> tuple[int, int]:
    """In one server, or with None everywhere. Returns how many sessions were erased and how many runs killed."""
    store, erased, killed = crew.store, 0, 0
    store.erase.mark_forgotten(member, guild or "*")
    # A kill hands partial work to a parent, whose session then holds the member's words too.
    while sessions := _reached(crew, member, guild):
        live = [run for session in sessions for run in store.runs.live_in_session(session.key)]
        if doomed := killing.with_descendants(crew, live):
            killed += killing.kill(crew, doomed, reason=_KILLED)
            _notify(crew, doomed, _KILLED)
            continue
        held = [run for session in sessions if session.depth for run in store.runs.of_session(session.key)]
        _notify(crew, [run for run in held if not run.delivered], "Its result was erased with its session.")
        for session in sessions:
            store.erase.owed_posts(session)
            store.erase.session(session)
        erased += len(sessions)
    store.after_commit(crew.erased.set)
    return erased, killed


def without_forgotten(crew: Crew, heard: Heard) -> Heard:
    """A reply to a message from before its author was forgotten does not bring that message back."""
    quote = heard.reply_to
    if quote and not quote.ours and 0 < quote.sent_at <= crew.store.erase.forgotten_at(quote.author, heard.place.guild):
        return replace(heard, reply_to=None)
    return heard


def _reached(crew: Crew, member: str, guild: str | None) -> list[Session]:
    return [session for session in crew.store.sessions.with_participant(member) if guild in (None, session.place.guild)]


def _notify(crew: Crew, runs: list[Run], why: str) -> None:
    """An announce or a kill's own notice shows the run's work, and so is erased with it. These show none."""
    for run in runs:
        place = crew.store.requests[run.request].place
        crew.outbox.say(place, Post(f"{wording.headline(crew.store.runs[run.id])} <@{run.member}>\n{why}"))
