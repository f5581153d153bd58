"""Whose run it is, and who else may touch it."""

from threadcrew.core.errors import Forbidden
from threadcrew.core.people import Member, Place, mention
from threadcrew.core.records import Run, Session

from ..text import wording


def controls(member: Member, place: Place, run: Run) -> bool:
    """`member.moderator` holds for the server that `place` is in, and no other."""
    return member.id == run.member or (member.moderator and run.guild == place.guild)


def require_control(member: Member, place: Place, run: Run, action: str) -> None:
    if not controls(member, place, run):
        raise Forbidden(
            f"Only {mention(run.member)}, who asked for {wording.handle(run)}, or a moderator may {action}."
        )


def owns_session(member: Member, session: Session) -> bool:
    return member.id == session.owner or member.moderator


def require_unmoderated(member: Member, run: Run) -> None:
    if run.moderated and not member.moderator:
        raise Forbidden(f"A moderator killed {wording.handle(run)}, so only a moderator may go on from it.")
