"""Runs that a schedule or a webhook starts, with nobody there to ask."""

from collections.abc import Sequence

from threadcrew.core import access
from threadcrew.core.errors import Forbidden
from threadcrew.core.incoming import Attachment, SpawnOptions
from threadcrew.core.people import NOBODY, Member, Place
from threadcrew.core.records import Run
from threadcrew.core.surface import TryAgain
from threadcrew.store.files import Content

from ..crew import Crew
from ..policy import admission, permits
from . import sessions, spawning

_MAY_BE_SILENT = "This started by itself. If there is nothing worth posting, answer only NO_REPLY."


def nobody(name: str) -> Member:
    return Member(id=NOBODY, name=name, bot=True)


async def place_afresh(crew: Crew, account: str, channel: str) -> Place | None:
    """None if it is gone. Raises `TryAgain` until the surface knows its server, by which rights are decided."""
    directory = crew.surface.directory
    if (place := await directory.place(account, channel)) is None:
        return None
    if directory.audience(place) is None:
        raise TryAgain("its server is not connected yet")
    return await directory.place(account, channel) if place.guild and not place.guild_name else place


async def served_place(crew: Crew, channel: str) -> Place | None:
    """As the first account that serves it sees it. Raises `TryAgain`."""
    settings = crew.settings
    for name, account in sorted(settings.accounts.items(), key=lambda entry: entry[0] != settings.default_account):
        if (place := await place_afresh(crew, name, channel)) and access.grant(account, place, nobody("")):
            return place
    return None


def start(
    crew: Crew,
    place: Place,
    member: Member,
    options: SpawnOptions,
    context: Sequence[str] = (),
    files: Sequence[tuple[str, Content]] = (),
) -> Run:
    """Part of a transaction, which a `Refusal` must undo."""
    store = crew.store
    if member.id == NOBODY and not crew.surface.directory.can_post(place):  # a member's result can go by DM
        raise Forbidden(f"The bot cannot post in <#{place.channel}>: it is a forum, or the bot may not send there.")
    request = admission.open_request(crew, place, member, unattended=True)
    session = sessions.of_channel(crew, permits.of_request(crew, request).route.agent, place, member)
    stored = (
        Attachment(name=name, size=data.size, file=store.files.add(name, data, session.key)) for name, data in files
    )
    store.requests.update(request, attachments=tuple(stored))
    return spawning.spawn(crew, spawning.Origin(request, session), options, context=[*context, _MAY_BE_SILENT])
