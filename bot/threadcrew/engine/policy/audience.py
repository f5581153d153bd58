"""Applies the audience rule to a run, fetching from the surface as much as the rule needs.

Reading a place takes an `Admitted`, reading another session an `AdmittedSession`, and showing stored words a `Viewer`.
Only this module makes them, and only it holds the surface's reader: a test sees to both.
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
    find_most_open,
    is_at_least_as_public,
    may_show,
)
from threadcrew.core.policy.views import Viewer
from threadcrew.core.records import Request, Run, Session
from threadcrew.core.sources import Source, format_source_id
from threadcrew.core.surface import ChannelInfo, HistoryReader, MessageHits, MessageQuery, TryAgain
from threadcrew.engine.crew import Crew

_ROLES_TRUSTED_SECONDS = 60  # of those that came with the request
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
    return [Admitted(place, crew.surface.reader) for place in admitted]


async def admit_for_member(crew: Crew, member: Member, here: Place) -> Admitted | None:
    """Admit the place in which a member has just given a command, for something that only they see."""
    can_read = await _AudienceCheck(crew, member, here).can_asker_read(here)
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
    young = not refresh and crew.clock.now() - request.created_at < _ROLES_TRUSTED_SECONDS
    check = _AudienceCheck(crew, request.member, request.place if young else None)
    return await _filter_allowed(crew, check, _list_targets(request, session), sources)


def _list_targets(request: Request, session: Session | None) -> list[Place]:
    """List the places that a run speaks to: where it was asked for, and where its session goes on."""
    places = (get_session_place(session) if session else request.place, request.place)
    return list({place.channel: place for place in places}.values())


async def _filter_allowed(
    crew: Crew, check: "_AudienceCheck", targets: Sequence[Place], sources: Iterable[Place]
) -> set[Place]:
    allowed = set()
    for count, source in enumerate(set(sources), 1):
        if await check.allows(source, targets):
            allowed.add(source)
            crew.get_state(_KnownThreads).remember(source)
        if count % _PLACES_PER_BATCH == 0:
            await asyncio.sleep(0)
    return allowed


class RunAudience:
    """Makes the `Viewer` of each of a run's prompts, as things stand at that moment."""

    def __init__(self, crew: Crew, request: Request, session: Session) -> None:
        self._crew, self._request, self._session = crew, request, session
        self._asker: Member | None = request.member
        self._roles_read_at = request.created_at
        self._places: dict[str, Place | None] = {request.place.channel: request.place}

    async def fetch_viewer(self, run: Run, sources: Iterable[Source]) -> Viewer:
        crew, request, session = self._crew, self._request, self._session
        public_thread = None if session.thread_is_private else session.thread
        homes = {request.place.channel, session.place.channel, public_thread or ""} - {""}
        repos = _list_readable_repos(crew, request.place, self._asker or request.member)
        viewer = Viewer(member=request.member.id, own_places=homes, repos=repos, run=run.id)
        if not (doubtful := _list_doubtful(viewer, sources)):
            return viewer
        places = await _fetch_places(crew, request.place.account, doubtful, self._places)
        if (asker := await self._fetch_asker()) is None:
            return viewer
        is_young = crew.clock.now() - request.created_at < _ROLES_TRUSTED_SECONDS
        check = _AudienceCheck(crew, asker, request.place if is_young else None, roles_in=request.place.guild)
        allowed = await _filter_allowed(crew, check, _list_targets(request, session), places)
        return replace(viewer, admitted={place.channel for place in allowed})

    async def _fetch_asker(self) -> Member | None:
        """Return the asker with roles of the last minute, or the latest known while the surface does not answer."""
        place, member, now = self._request.place, self._request.member, self._crew.clock.now()
        if place.guild and member.id != AUTOMATION_ID and now - self._roles_read_at >= _ROLES_TRUSTED_SECONDS:
            with suppress(TryAgain):
                self._asker = await self._crew.surface.directory.fetch_member(place.account, place.guild, member.id)
                self._roles_read_at = now
        return self._asker


async def fetch_member_viewer(crew: Crew, member: Member, here: Place, sources: Iterable[Source]) -> Viewer:
    """Return the `Viewer` of a reply that only this member sees, to a command that they have just given `here`."""
    moderates = here.guild if member.moderator and here.guild else None
    viewer = Viewer(member=member.id, repos=_list_readable_repos(crew, here, member), moderates=moderates)
    places = await _fetch_places(crew, here.account, _list_doubtful(viewer, sources), {here.channel: here})
    check = _AudienceCheck(crew, member, here)
    readable = [place for place in places if (await check.can_asker_read(place) if place.guild else place == here)]
    return replace(viewer, admitted={place.channel for place in readable})


def may_quote_task(crew: Crew, member: Member, here: Place, run: Run) -> bool:
    """Whether a run's task may be shown to a member who is here. It fetches nothing, so it errs towards no."""
    if run.member == member.id:
        return True
    found = crew.surface.directory.get_audience(here) if run.channel in (here.channel, here.parent) else None
    return found is not None and replace(found, invited=frozenset({member.id})).is_readable_by(member)


def may_post_steps(crew: Crew, run: Run, reads: Iterable[Source]) -> bool:
    """Whether the run may now post what it wrote after reading these. It fetches nothing, so it errs towards no."""
    directory, threads = crew.surface.directory, crew.get_state(_KnownThreads).places
    here, session = crew.store.requests[run.request].place, crew.store.sessions[run.session]
    homes = {"", here.channel, session.place.channel, "" if session.thread_is_private else session.thread or ""}

    def is_admitted(channel: str) -> bool:
        as_channel = Place(account=here.account, channel=channel, guild=here.guild)
        source = directory.get_audience(threads.get((here.account, channel), as_channel))
        return bool(source and (target := directory.get_audience(here)) and is_at_least_as_public(source, target, {}))

    return not here.guild or all(map(is_admitted, {source.channel for source in reads} - homes))


def _list_readable_repos(crew: Crew, place: Place, member: Member) -> set[str]:
    repos = crew.settings.repos.items()
    return {format_source_id("repo", name) for name, repo in repos if access.may_read_repo(repo, place, member)}


def _list_doubtful(viewer: Viewer, sources: Iterable[Source]) -> dict[str, str]:
    """Return the channels on which it turns whether these sources may be shown, each with its server."""
    return {
        source.channel: source.guild
        for source in sources
        if source.channel and not (viewer.is_others_turn(source) or viewer.may_see(source))
    }


async def _fetch_places(
    crew: Crew, account: str, channels: dict[str, str], known: dict[str, Place | None]
) -> list[Place]:
    """Return those of the channels that are still there. Each one that is looked up is added to `known`."""
    directory, threads = crew.surface.directory, crew.get_state(_KnownThreads)
    for guild in set(channels.values()) - {""}:
        await directory.wait_for_server(account, guild)  # work is resumed before the gateway has connected
    for channel in channels.keys() - known.keys():
        with suppress(TryAgain):
            known[channel] = threads.places.get((account, channel)) or await directory.fetch_place(account, channel)
    return [place for channel in channels if (place := known.get(channel))]


class _KnownThreads:
    """The threads that runs have read lately. Looking up an archived one costs a call, and a search finds many."""

    def __init__(self) -> None:
        self.places: dict[tuple[str, str], Place] = {}

    def remember(self, place: Place) -> None:
        if place.parent:
            self.places[place.account, place.channel] = place
            if len(self.places) > _KNOWN_THREADS:
                del self.places[next(iter(self.places))]


def widen_to_channel(crew: Crew, account: str, source: Source) -> Source:
    """Return a source in a public thread that was read lately as one in its channel, and any other as it is."""
    thread = crew.get_state(_KnownThreads).places.get((account, source.channel))
    return source._replace(channel=thread.parent) if thread and thread.kind is not PlaceKind.PRIVATE_THREAD else source


async def holds_private_words(crew: Crew, request: Request, session: Session, reads: Iterable[Source]) -> bool:
    """Whether a run has read words that may not be shown to all in their server's most open channel.

    The words of a DM do not count, and those of a repository that is not open to every member do.
    """
    reads, anyone = list(reads), Member(id="", name="")
    if {source.id for source in reads if source.kind == "repo"} - _list_readable_repos(crew, request.place, anyone):
        return True
    own = {place.channel: place for place in _list_targets(request, session) if place.guild}
    channels = {source.channel: source.guild for source in reads if source.guild}
    channels |= {channel: place.guild for channel, place in own.items()}
    places = await _fetch_places(crew, request.place.account, channels, dict(own))
    if len(places) < len(channels):
        return True
    check = _AudienceCheck(crew, Member(id=AUTOMATION_ID, name=""), None)  # the places decide, whoever asks
    servers = {place.guild: place for place in places}
    candidates = {guild: await list_channels(crew, place) for guild, place in servers.items()}
    for place in places:
        home = place.parent or place.channel
        most_open = find_most_open(
            filter(None, map(crew.surface.directory.get_audience, candidates[place.guild])), home
        )
        if most_open and most_open.place.channel == home and place.kind is not PlaceKind.PRIVATE_THREAD:
            continue
        if not (most_open and await check.allows(place, [most_open.place])):
            return True
    return False


async def list_unreached_channels(crew: Crew, member: Member, here: Place, sources: Collection[Place]) -> list[Place]:
    """List the served channels that the member can read, and in which words from `sources` may not be shown."""
    account, check = crew.settings.accounts.get(here.account), _AudienceCheck(crew, member, here)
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


def _to_membership(member: Member | None) -> Membership | None:
    return Membership(member.roles, member.timed_out) if member and not member.bot else None


class _AudienceCheck:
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
        with suppress(TryAgain):
            return all([await self._allows(source, target) for target in targets])
        return False

    async def can_asker_read(self, place: Place) -> bool:
        with suppress(TryAgain):
            if (audience := self._get_audience(place)) and (asker := await self._fetch_member(place, self._asker.id)):
                return (await self._fetch_invited(audience)).is_readable_by(asker)
        return False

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
