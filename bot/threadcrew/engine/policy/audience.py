"""Applies the audience rule to a run, fetching from the surface as much as the rule needs."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place, PlaceKind
from threadcrew.core.policy.audience_rule import Audience, find_deciding_members, may_show
from threadcrew.core.records import Request, Session
from threadcrew.core.surface import TryAgain
from threadcrew.engine.crew import Crew

_ROLES_TRUSTED_SECONDS = 60  # of those that came with the request
_MAX_MEMBERS_ASKED = 20
_PLACES_PER_BATCH = 10  # most verdicts wait for nothing, and a search can ask for hundreds


async def filter_admitted(
    crew: Crew, request: Request, session: Session | None, sources: Iterable[Place], *, refresh: bool = False
) -> set[Place]:
    """Return the places among `sources` whose words may enter a run of this request in this session.

    `refresh` fetches the asker's roles however young the request is.
    """
    young = not refresh and crew.clock.now() - request.created_at < _ROLES_TRUSTED_SECONDS
    check = _AudienceCheck(crew, request.member, request.place if young else None)
    # Its result shows where it was asked for, and its session goes on in a place of its own.
    targets = {each.channel: each for each in (get_session_place(session) if session else request.place, request.place)}
    allowed = set()
    for count, source in enumerate(set(sources), 1):
        if await check.allows(source, targets.values()):
            allowed.add(source)
        if count % _PLACES_PER_BATCH == 0:
            await asyncio.sleep(0)
    return allowed


async def may_send_to(crew: Crew, request: Request, target: Place) -> bool:
    """Whether what a run of this request has read may go on to another place."""
    check = _AudienceCheck(crew, request.member, None)
    return target.channel == request.place.channel or await check.allows(request.place, [target])


async def filter_readable(crew: Crew, member: Member, places: Iterable[Place]) -> set[Place]:
    """Return the places in servers that the member can read, for a reply that only they see."""
    check = _AudienceCheck(crew, member, None)
    return {place for place in set(places) if place.guild and await check.can_asker_read(place)}


def get_session_place(session: Session) -> Place:
    """Return the place whose audience may be shown all that the session has read."""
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


def get_source_place(request: Request, session: Session) -> Place:
    """Return the place in which what a model writes down for this request counts as said."""
    return get_session_place(session) if session.confined_to else request.place


class _AudienceCheck:
    """Decides for one asker, and fetches each fact at most once and only if the verdict turns on it.

    What cannot be fetched counts against.
    """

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

    async def can_asker_read(self, place: Place) -> bool:
        with suppress(TryAgain):
            if (audience := self._get_audience(place)) and (asker := await self._fetch_member(place, self._asker.id)):
                return (await self._fetch_invited(audience)).allows_reading(asker.id, asker.roles)
        return False

    async def _allows(self, there: Place, here: Place) -> bool:
        account = self._crew.settings.accounts.get(there.account)
        if account is None or here.guild not in ("", there.guild):
            return False
        source, target = self._get_audience(there), self._get_audience(here)
        if not (source and target and (asker := await self._fetch_member(there, self._asker.id))):
            return False
        known: dict[str, tuple[str, ...] | None] = {asker.id: asker.roles}
        if may_show(account, source, target, asker, known):
            return True
        source, target = await self._fetch_invited(source), await self._fetch_invited(target)
        if here.guild and len(doubtful := find_deciding_members(source, target, known)) <= _MAX_MEMBERS_ASKED:
            for member in doubtful:
                known[member] = found.roles if (found := await self._fetch_member(there, member)) else None
        return may_show(account, source, target, asker, known)

    def _get_audience(self, place: Place) -> Audience | None:
        audience = self._directory.get_audience(place)
        if (
            audience
            and audience.is_private_thread
            and self._just_spoke_in
            and place.channel == self._just_spoke_in.channel
        ):
            return replace(audience, invited=audience.invited | {self._asker.id})
        return audience

    async def _fetch_invited(self, audience: Audience) -> Audience:
        if audience.is_private_thread and audience.place.channel not in self._threads:
            self._threads[audience.place.channel] = await self._directory.fetch_invited(audience, self._asker.id)
        return self._threads.get(audience.place.channel, audience)

    async def _fetch_member(self, place: Place, member: str) -> Member | None:
        if member == AUTOMATION_ID:
            return self._asker
        if (place.guild, member) not in self._members:
            self._members[place.guild, member] = await self._directory.fetch_member(place.account, place.guild, member)
        return self._members[place.guild, member]
