"""Closes a child's session when its run is killed."""

from threadcrew.core.chat.people import Member, format_mention
from threadcrew.core.chat.posts import Post
from threadcrew.core.errors import Forbidden
from threadcrew.core.i18n import _
from threadcrew.core.records import Run, RunKind, Session
from threadcrew.core.sources import BOT
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy.permissions import may_control_session
from threadcrew.engine.posts import cards
from threadcrew.engine.text import wording


def close_killed_session(crew: Crew, run: Run, by: Member | None) -> None:
    """Close the session of a run that has just been killed."""
    session = crew.store.sessions[run.session]
    # The end of a guest's follow-up closes nobody's session while its owner is at work, nor on a guest's word.
    idle = (by is None or may_control_session(by, session)) and not crew.store.runs.live_in_session(session.key)
    if run.kind is not RunKind.TURN and (run.member == session.owner or idle):
        _close_session(crew, session)


def close_idle_session(crew: Crew, run: Run, by: Member) -> str:
    """Close the session of a run that has ended, which is what a kill does to it. Returns what to say of that."""
    session, ended = (
        crew.store.sessions[run.session],
        _("{run} has already ended ({status}).", run=wording.format_name(run), status=run.status.label),
    )
    if later := crew.store.runs.live_in_session(session.key):
        return _("{ended} It goes on as #{number}.", ended=ended, number=later[0].number)
    if session.closed or session.mode == "run":
        return _("{ended} Nothing changed.", ended=ended)
    if not may_control_session(by, session):
        raise Forbidden(
            _(
                "{ended} Only {member} or a moderator may close it.",
                ended=ended,
                member=format_mention(session.owner),
            )
        )
    _close_session(crew, session)
    return _("{ended} It is now closed, and takes no more messages.", ended=ended)


def _close_session(crew: Crew, session: Session) -> None:
    store = crew.store
    if session.thread and not session.closed:
        notice = _("-# ⏹️ This conversation with {agent} has been ended.", agent=session.agent)
        crew.outbox.post(
            session.place, Post(notice), sources=BOT, channel=session.thread, session=session.key, member=session.owner
        )
    if session.awaits_thread:
        _cancel_thread(crew, session)
    store.sessions.update(session, closed=True, bound_at=0)


def _cancel_thread(crew: Crew, session: Session) -> None:
    """Cancel a thread that has not been opened yet, so that a mass kill leaves no trail of empty threads."""
    first, *later = crew.store.runs.of_session(session.key)
    card = crew.store.posts.anchor_of(session.key, first.id)
    if (
        card
        and card.message is None
        and card.attempted_text is None
        and all(run.reported_by for run in (first, *later))
    ):
        cards.cancel_anchor(crew, card)
        crew.store.sessions.update(session, awaits_thread=False)
        cards.refresh_card(crew, first)
