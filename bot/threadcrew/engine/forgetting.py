"""Erases a member: every session that their words have reached, and the work under way there."""

from dataclasses import replace

from threadcrew.core.incoming import Heard
from threadcrew.core.posts import Post
from threadcrew.core.records import Run, Session

from . import killing, wording
from .crew import Crew

_REASON = "Killed because its session was erased."


def forget(crew: Crew, member: str, guild: str | None) -> tuple[int, int]:
    """In one server, or with None everywhere. Returns how many sessions were erased and how many runs killed."""
    store, erased, killed = crew.store, 0, 0
    store.erase.mark_forgotten(member, guild or "*")
    # A kill hands partial work to a parent, whose session then holds the member's words too.
    while sessions := _reached(crew, member, guild):
        runs = [run for session in sessions for run in store.runs.live_in_session(session.key)]
        if runs:
            killed += killing.kill(crew, runs, reason=_REASON)
            _replace_notices(crew, runs)
            continue
        for session in sessions:
            store.erase.owed_posts(session)
            store.erase.session(session)
        erased += len(sessions)
    return erased, killed


def without_forgotten(crew: Crew, heard: Heard) -> Heard:
    """A reply to a message from before its author was forgotten does not bring that message back."""
    quote = heard.reply_to
    if quote and not quote.ours and 0 < quote.sent_at <= crew.store.erase.forgotten_at(quote.author, heard.place.guild):
        return replace(heard, reply_to=None)
    return heard


def _reached(crew: Crew, member: str, guild: str | None) -> list[Session]:
    return [session for session in crew.store.sessions.with_participant(member) if guild in (None, session.place.guild)]


def _replace_notices(crew: Crew, runs: list[Run]) -> None:
    """A kill's own notice shows partial work, and is erased with its session. These show none."""
    for run in runs:
        place = crew.store.requests[run.request].place
        crew.outbox.say(place, Post(f"{wording.headline(crew.store.runs[run.id])} <@{run.member}>\n{_REASON}"))
