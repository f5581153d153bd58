"""Applies the audience rule to a run, fetching from the surface as much as the rule needs.

Reading a place takes an `Admitted`, and reading another session an `AdmittedSession`. Only this module makes them, and
only it holds the surface's reader: a test sees to both. `viewers` does the same for stored words.
"""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place, PlaceKind
from threadcrew.core.policy import access
from threadcrew.core.policy.audience_rule import (
    Audience,
    Membership,
    find_deciding_members,
    may_show,
)
from threadcrew.core.records import Request, Run, Session
from threadcrew.core.surface import ChannelInfo, HistoryReader, MessageHits, MessageQuery, TryAgain
from threadcrew.engine.crew import Crew

ROLES_TRUSTED_SECONDS = 60  # of those that came with the request
_MAX_MEMBERS_ASKED = 20
_KNOWN_THREADS = 1000
_PLACES_PER_BATCH = 10  # most verdicts wait for nothing, and a search can ask for hundreds


@dataclass(frozen=True, slots=True)
class Admitted:
    """A place whose words may enter a run. Its methods are those of `HistoryReader`."""

    place: Place
    _reader: HistoryReader = field(compare=False)

    async def fetch_info(self) -> ChannelInfo:
        return await self._reader.fetch_info(self.place)

    async def fetch_opening(self) -> ChatMessage | None:
        return await self._reader.fetch_opening(self.place)

    async def fetch_message(self, message: str) -> ChatMessage | None:
        return await self._reader.fetch_message(self.place, message)

    async def fetch_before(self, message: str, limit: int) -> Sequence[ChatMessage]:
        return await self._reader.fetch_before(self.place, message, limit)

    async def fetch_after(self, message: str, limit: int) -> Sequence[ChatMessage]:
        return await self._reader.fetch_after(self.place, message, limit)


@dataclass(frozen=True, slots=True)
class AdmittedSession:
    """A session whose transcript may be shown to a run, or to a member in private."""

    session: Session


async def admit_places(
    crew: Crew, ctx: RunContext, places: Iterable[Place], *, refresh: bool = False
) -> list[Admitted]:
    """Return the places that the run may read."""
    admitted = await filter_admitted(crew, ctx.request, ctx.session, places, refresh=refresh)
    _note_read_threads(crew, ctx, admitted)
    return [Admitted(place, crew.surface.reader) for place in admitted]


def _note_read_threads(crew: Crew, ctx: RunContext, places: Iterable[Place]) -> None:
    """Store the channel of each other thread that the run reads, so that deleting that channel finds its words."""
    if threads := [place for place in places if place.parent and place.channel != ctx.request.place.channel]:
        with ctx.transaction_if_running():
            for thread in threads:
                crew.store.sessions.note_read_thread(thread)


async def admit_for_member(crew: Crew, member: Member, here: Place) -> Admitted | None:
    """Admit the place in which a member has just given a command, for something that only they see."""
    can_read = await AudienceCheck(crew, member, here).can_asker_read(here)
    return Admitted(here, crew.surface.reader) if can_read else None


async def admit_sessions(crew: Crew, ctx: RunContext, sessions: Sequence[Session]) -> list[AdmittedSession]:
    """Return the sessions that the run may read, in their order."""
    places = await filter_admitted(crew, ctx.request, ctx.session, map(get_session_place, sessions), refresh=True)
    return [AdmittedSession(session) for session in sessions if get_session_place(session) in places]


async def admit_descendant(crew: Crew, ctx: RunContext, child: Session) -> AdmittedSession | None:
    """Admit a session that the run's own has started. It shares its audience, unless it has read a private thread."""
    if not child.is_confined_elsewhere(ctx.request.place.channel):
        return AdmittedSession(child)
    return next(iter(await admit_sessions(crew, ctx, [child])), None)


async def admit_log(crew: Crew, member: Member, here: Place, run: Run) -> AdmittedSession | None:
    """Admit the session of a run that the member may see, unless it has moved to a thread that they cannot read."""
    session = crew.store.sessions[run.session]
    moved = session.is_confined_elsewhere(run.asked_in) and session.is_confined_elsewhere(here.channel)
    return (
        None
        if moved and not await filter_readable(crew, member, [get_session_place(session)])
        else AdmittedSession(session)
    )


async def search_admitted(crew: Crew, ctx: RunContext, server_of: Place, query: MessageQuery) -> MessageHits:
    """Search a server, and keep only the hits in places that the run may read."""
    hits = await crew.surface.reader.search(server_of, query)
    admitted = await filter_admitted(crew, ctx.request, ctx.session, (place for place, _ in hits.found), refresh=True)
    _note_read_threads(crew, ctx, admitted)
    return replace(hits, found=[hit for hit in hits.found if hit[0] in admitted])


async def describe_place(crew: Crew, place: Place) -> ChannelInfo:
    """Return the topic and tags of a place in which the asker has just written. They hold none of its messages."""
    return await crew.surface.reader.fetch_info(place)


async def filter_admitted(
    crew: Crew, request: Request, session: Session | None, sources: Iterable[Place], *, refresh: bool = False
) -> set[Place]:
    """Return the places among `sources` whose words may enter a run of this request in this session.

    `refresh` fetches the asker's roles however young the request is.
    """
    young = not refresh and crew.clock.now() - request.created_at < ROLES_TRUSTED_SECONDS
    check = AudienceCheck(crew, request.member, request.place if young else None)
    return await filter_allowed(crew, check, list_targets(request, session), sources)


def list_targets(request: Request, session: Session | None) -> list[Place]:
    """List the places that a run speaks to: where it was asked for, and where its session goes on."""
    places = (get_session_place(session) if session else request.place, request.place)
    return list({place.channel: place for place in places}.values())


async def filter_allowed(
    crew: Crew, check: "AudienceCheck", targets: Sequence[Place], sources: Iterable[Place]
) -> set[Place]:
    allowed = set()
    for count, source in enumerate(set(sources), 1):
        if await check.allows(source, targets):
            allowed.add(source)
            crew.get_state(KnownThreads).remember(source)
        if count % _PLACES_PER_BATCH == 0:
            await asyncio.sleep(0)
    return allowed


class KnownThreads:
    """The threads that runs have read lately. Looking up an archived one costs a call, and a search finds many."""

    def __init__(self) -> None:
        self.places: dict[tuple[str, str], Place] = {}

    def remember(self, place: Place) -> None:
        if place.parent:
            self.places[place.account, place.channel] = place
            if len(self.places) > _KNOWN_THREADS:
                del self.places[next(iter(self.places))]


async def list_unreached_channels(crew: Crew, member: Member, here: Place, sources: Collection[Place]) -> list[Place]:
    """List the served channels that the member can read, and in which words from `sources` may not be shown."""
    account, check = crew.settings.accounts.get(here.account), AudienceCheck(crew, member, here)
    unreached = []
    for channel in await list_channels(crew, here):
        is_used = account and access.find_grant(account, channel, member) and await check.can_asker_read(channel)
        if is_used and not all([await check.allows(source, [channel]) for source in sources]):
            unreached.append(channel)
        await asyncio.sleep(0)
    return unreached


async def list_channels(crew: Crew, here: Place) -> list[Place]:
    """List the channels of this place's server that the bot can see, without their threads."""
    places = await crew.surface.directory.list_places(here.account, here.guild) if here.guild else []
    return [place for place in places if not place.parent]


async def may_send_to(crew: Crew, request: Request, target: Place) -> bool:
    """Whether what a run of this request has read may go on to another place."""
    check = AudienceCheck(crew, request.member, None)
    return target.channel == request.place.channel or await check.allows(request.place, [target])


async def filter_readable(crew: Crew, member: Member, places: Iterable[Place]) -> set[Place]:
    """Return the places in servers that the member can read, for a reply that only they see."""
    check = AudienceCheck(crew, member, None)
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


def _to_membership(member: Member | None) -> Membership | None:
    return Membership(member.roles, member.timed_out) if member and not member.bot else None


class AudienceCheck:
    """Decides for one asker, and fetches each fact at most once and only if the verdict turns on it.

    What cannot be fetched counts against.
    """

    def __init__(self, crew: Crew, asker: Member, just_spoke_in: Place | None, *, roles_in: str = "") -> None:
        """The asker's roles are taken as current in the server of `just_spoke_in`, and in the server `roles_in`."""
        self._crew, self._directory = crew, crew.surface.directory
        self._asker, self._just_spoke_in = asker, just_spoke_in
        self._members: dict[tuple[str, str], Member | None] = {("", asker.id): asker, (roles_in, asker.id): asker}
        self._threads: dict[str, Audience] = {}
        if just_spoke_in:
            self._members[just_spoke_in.guild, asker.id] = asker

    async def allows(self, source: Place, targets: Iterable[Place]) -> bool:
        source = self._with_current_account(source)
        with suppress(TryAgain):
            return all([await self._allows(source, target) for target in targets])
        return False

    async def can_asker_read(self, place: Place) -> bool:
        place = self._with_current_account(place)
        with suppress(TryAgain):
            if (audience := self._get_audience(place)) and (asker := await self._fetch_member(place, self._asker.id)):
                return (await self._fetch_invited(audience)).is_readable_by(asker)
        return False

    def _with_current_account(self, place: Place) -> Place:
        """Memories and taught answers outlast the name of the account that heard them."""
        account = self._crew.settings.resolve_account(place.account)
        return place if account == place.account else replace(place, account=account)

    async def _allows(self, there: Place, here: Place) -> bool:
        account = self._crew.settings.accounts.get(there.account)
        if account is None or here.guild not in ("", there.guild):
            return False
        source, target = self._get_audience(there), self._get_audience(here)
        if not (source and target and (asker := await self._fetch_member(there, self._asker.id))):
            return False
        known = {asker.id: _to_membership(asker)}
        if may_show(account, source, target, asker, known):
            return True
        source, target = await self._fetch_invited(source), await self._fetch_invited(target)
        if target.has_roster and (roster := await self._directory.fetch_roster(here)):
            return may_show(account, source, target, asker, roster)
        if here.guild and len(doubtful := find_deciding_members(source, target, known)) <= _MAX_MEMBERS_ASKED:
            for member in doubtful:
                known[member] = _to_membership(await self._fetch_member(there, member))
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
