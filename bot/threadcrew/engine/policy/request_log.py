"""Records commands and refused messages for the console, since they leave no run behind."""

from dataclasses import replace

from threadcrew.core.chat.people import Member, Place
from threadcrew.core.errors import Refusal, Unavailable
from threadcrew.core.i18n import omit_values
from threadcrew.engine.crew import Crew
from threadcrew.store.request_log import LoggedRequest


def log_request(
    crew: Crew, place: Place, member: Member, message: str | None, command: str, refusal: Refusal | None = None
) -> None:
    """Record a command by its name, or a message. Call it in a transaction.

    A refusal's values may quote anybody, so only those of a limit or a pause are kept.
    """
    if crew.store.erasures.of_member(member.id):
        return  # the row would outlast their erasure
    now, cause = crew.clock.now(), omit_values(refusal) if refusal else ""
    crew.store.request_log.record(
        LoggedRequest(
            hour=int(now // 3600),
            member=member.id,
            channel=place.channel,
            command=command,
            cause=cause,
            guild=place.guild,
            member_name=member.name,
            place=replace(place.without_title(), mute=""),
            message=message,
            reason=str(refusal) if isinstance(refusal, Unavailable) else cause,
            at=now,
        )
    )
