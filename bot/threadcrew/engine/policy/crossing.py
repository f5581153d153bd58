"""Asks the audience rule about a run, and finds out from the surface as much as the rule needs."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from threadcrew.core.audience import Audience, may_cross, worth_asking
from threadcrew.core.people import NOBODY, Member, Place, PlaceKind
from threadcrew.core.records import Request, Session
from threadcrew.core.surface import TryAgain

from ..crew import Crew

_ROLES_TRUSTED_SECONDS = 60  # of those that came with the request
_MOST_MEMBERS_ASKED = 20
_PLACES_AT_A_STRETCH = 10  # most verdicts wait for nothing, and a search can ask for hundreds


async def admitted(
    crew: Crew, request: Request, session: Session | None, sources: Iterable[Place], *, afresh: bool = False
) -> set[Place]:
    """The places among `sources` whose words may enter a run of this request in this session.

    `afresh` fetches the asker's roles however young the request is.
    """
    young = not afresh and crew.clock.now() - request.created_at < _ROLES_TRUSTED_SECONDS
    inquiry = _Inquiry(crew, request.member, request.place if young else None)
    # Its result shows where it was asked for, and its session goes on in a place of its own.
    targets = {each.channel: each for each in (home_of(session) if session else request.place, request.place)}
    allowed = set()
    for count, source in enumerate(set(sources), 1):
        if await inquiry.allows(source, targets.values()):
            allowed.add(source)
        if count % _PLACES_AT_A_STRETCH == 0:
            await asyncio.sleep(0)
    return allowed


async def may_send(crew: Crew, request: Request, target: Place) -> bool:
    """Whether what a run of this request has heard may go on to another place."""
    inquiry = _Inquiry(crew, request.member, None)
    return target.channel == request.place.channel or await inquiry.allows(request.place, [target])


async def readable(crew: Crew, member: Member, places: Iterable[Place]) -> set[Place]:
    """For a reply that only this member sees: the places in servers that they can read."""
    inquiry = _Inquiry(crew, member, None)
    return {place for place in set(places) if place.guild and await inquiry.asker_reads(place)}


def home_of(session: Session) -> Place:
    """The place whose audience may be shown all that the session has heard."""
    place = session.place
    if session.confined_to in (None, place.channel):
        return place
    return replace(
        place,
        channel=session.confined_to,
        kind=PlaceKind.PRIVATE_THREAD,
        name="",
        parent=place.parent or place.channel,
        parent_name=place.parent_name if place.parent else place.name,
    )


def origin_of_words(request: Request, session: Session) -> Place:
    """Where what a model writes down for this request counts as said."""
    return home_of(session) if session.confined_to else request.place


class _Inquiry:
    """Fetches each fact at most once, and only when the verdict turns on it. What cannot be fetched counts against."""

    def __init__(self, crew: Crew, asker: Member, just_spoke_in: Place | None) -> None:
        self._crew, self._directory = crew, crew.surface.directory
        self._asker, self._just_spoke_in = asker, just_spoke_in
        self._members: dict[tuple[str, str], Member | None] = {("", asker.id): asker}
        self._threads: dict[str, Audience] = {}
        if just_spoke_in:
            self._members[just_spoke_in.guild, asker.id] = asker

    async def allows(self, source: Place, targets: Iterable[Place]) -> bool:
        with suppress(TryAgain):
            return all([await self._allows(source, target) for target in targets])
        return False

    async def asker_reads(self, place: Place) -> bool:
        with suppress(TryAgain):
            if (audience := self._audience(place)) and (asker := await self._member(place, self._asker.id)):
                return (await self._with_invited(audience)).lets_read(asker.id, asker.roles)
        return False

    async def _allows(self, there: Place, here: Place) -> bool:
        account = self._crew.settings.accounts.get(there.account)
        if account is None or here.guild not in ("", there.guild):
            return False
        source, target = self._audience(there), self._audience(here)
        if not (source and target and (asker := await self._member(there, self._asker.id))):
            return False
        known: dict[str, tuple[str, ...] | None] = {asker.id: asker.roles}
        if may_cross(account, source, target, asker, known):
            return True
        source, target = await self._with_invited(source), await self._with_invited(target)
        if here.guild and len(doubtful := worth_asking(source, target, known)) <= _MOST_MEMBERS_ASKED:
            for member in doubtful:
                known[member] = found.roles if (found := await self._member(there, member)) else None
        return may_cross(account, source, target, asker, known)

    def _audience(self, place: Place) -> Audience | None:
        audience = self._directory.audience(place)
        if audience and audience.private and self._just_spoke_in and place.channel == self._just_spoke_in.channel:
            return replace(audience, invited=audience.invited | {self._asker.id})
        return audience

    async def _with_invited(self, audience: Audience) -> Audience:
        if audience.private and audience.place.channel not in self._threads:
            self._threads[audience.place.channel] = await self._directory.with_invited(audience, self._asker.id)
        return self._threads.get(audience.place.channel, audience)

    async def _member(self, place: Place, member: str) -> Member | None:
        if member == NOBODY:
            return self._asker
        if (place.guild, member) not in self._members:
            self._members[place.guild, member] = await self._directory.member(place.account, place.guild, member)
        return self._members[place.guild, member]
