"""Keeps deleted words for the moderators' `log` for a week, where their author is blocked or their run was killed."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime

from threadcrew.core.formatting import truncate
from threadcrew.core.i18n import _, ngettext
from threadcrew.core.policy.views import Viewer
from threadcrew.core.records import Run
from threadcrew.core.sources import MESSAGE_KINDS, Source
from threadcrew.engine.background_work import WorkSteps
from threadcrew.engine.crew import Crew
from threadcrew.store.deletions import DeletedWords
from threadcrew.store.sources import Erased
from threadcrew.store.table_rules import OlderThan

EVIDENCE_DAYS = 7
EVIDENCE_SECONDS = EVIDENCE_DAYS * 86400
_MAX_CHARACTERS = 4000  # as much as a message holds
_SHOWN_IN_A_LOG = ("transcript", "inbox", "runs")
_POSTED_KINDS = (*MESSAGE_KINDS, "answer")


def keep_if_moderated(crew: Crew, erased: Erased) -> None:
    """Keep what a deletion has just taken from a row, if moderators may need it."""
    if erased.holder not in _SHOWN_IN_A_LOG:
        return
    store, record = crew.store, erased.record
    run = record if erased.holder == "runs" else store.runs.get(record.run)
    for part in erased.parts:
        kind, __, member, guild, __, __ = part.sources[0]
        is_moderated = (run and run.killed_by_moderator) or member in store.servers.get_or_default(guild).blocked
        if is_moderated and guild and part.text and kind in _POSTED_KINDS:
            text = truncate(part.text, _MAX_CHARACTERS)
            store.evidence.add_once(
                DeletedWords(session=record.session, member=member, guild=guild, sources=part.sources, text=text)
            )


async def format_deleted(
    crew: Crew, run: Run, fetch_viewer: Callable[[Iterable[Source]], Awaitable[Viewer]], limit: int
) -> str:
    """Format the last words that were deleted from the run's session, for a moderator who may read its log."""
    if not (kept := crew.store.evidence.latest(run.session, _get_cutoff(crew), limit)):
        return ""
    viewer = await fetch_viewer(source for words in kept for source in words.sources)
    lines = [
        _(
            "[deleted {at:%Y-%m-%d %H:%M} UTC; member {member} wrote] {text}",
            at=datetime.fromtimestamp(words.created_at, UTC),
            member=words.member,
            text=words.text,
        )
        for words in kept
        if viewer.may_see_all(words.sources) and crew.store.evidence.get(words.id)
    ]
    heading = ngettext(
        "Deleted words, which moderators can read for {count} day:",
        "Deleted words, which moderators can read for {count} days:",
        EVIDENCE_DAYS,
    )
    return "\n\n".join([heading, *lines]) if lines else ""


def expire(crew: Crew, __: float) -> WorkSteps:
    """Delete the evidence whose week is over, however long other data is kept."""
    return crew.store.table_rules.expire("evidence", OlderThan("created_at"), _get_cutoff(crew))


def _get_cutoff(crew: Crew) -> float:
    return crew.store.heartbeat.trusted_time() - EVIDENCE_SECONDS
