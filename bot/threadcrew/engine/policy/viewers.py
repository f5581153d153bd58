"""Applies the audience rule to stored words, by their sources.

Showing them takes a `Viewer`, which only this module makes: a test sees to that.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place, PlaceKind
from threadcrew.core.policy import access
from threadcrew.core.policy.audience_rule import (
    find_most_open,
    is_at_least_as_public,
)
from threadcrew.core.policy.views import Viewer
from threadcrew.core.records import Request, Run, Session
from threadcrew.core.sources import Source, format_source_id
from threadcrew.core.surface import TryAgain
from threadcrew.engine.crew import Crew

from .audience import ROLES_TRUSTED_SECONDS, AudienceCheck, KnownThreads, filter_allowed, list_channels, list_targets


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
        # A moderator may continue a blocked member's child, which then needs its task.
        blocked = crew.store.servers.get_or_default(run.guild).blocked.keys() - {session.owner}
        viewer = Viewer(member=request.member.id, own_places=homes, repos=repos, run=run.id, blocked=blocked)
        if not (doubtful := _list_doubtful(viewer, sources)):
            return viewer
        places = await _fetch_places(crew, request.place.account, doubtful, self._places)
        if (asker := await self._fetch_asker()) is None:
            return viewer
        is_young = crew.clock.now() - request.created_at < ROLES_TRUSTED_SECONDS
        check = AudienceCheck(crew, asker, request.place if is_young else None, roles_in=request.place.guild)
        allowed = await filter_allowed(crew, check, list_targets(request, session), places)
        return replace(viewer, admitted={place.channel for place in allowed})

    async def _fetch_asker(self) -> Member | None:
        """Return the asker with roles of the last minute, or the latest known while the surface does not answer."""
        place, member, now = self._request.place, self._request.member, self._crew.clock.now()
        if place.guild and member.id != AUTOMATION_ID and now - self._roles_read_at >= ROLES_TRUSTED_SECONDS:
            with suppress(TryAgain):
                self._asker = await self._crew.surface.directory.fetch_member(place.account, place.guild, member.id)
                self._roles_read_at = now
        return self._asker


async def fetch_member_viewer(crew: Crew, member: Member, here: Place, sources: Iterable[Source]) -> Viewer:
    """Return the `Viewer` of a reply that only this member sees, to a command that they have just given `here`."""
    moderates = here.guild if member.moderator and here.guild else None
    viewer = Viewer(member=member.id, repos=_list_readable_repos(crew, here, member), moderates=moderates)
    places = await _fetch_places(crew, here.account, _list_doubtful(viewer, sources), {here.channel: here})
    check = AudienceCheck(crew, member, here)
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
    directory, threads = crew.surface.directory, crew.get_state(KnownThreads).places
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
    directory, threads = crew.surface.directory, crew.get_state(KnownThreads)
    for guild in set(channels.values()) - {""}:
        await directory.wait_for_server(account, guild)  # work is resumed before the gateway has connected
    for channel in channels.keys() - known.keys():
        with suppress(TryAgain):
            known[channel] = threads.places.get((account, channel)) or await directory.fetch_place(account, channel)
    return [place for channel in channels if (place := known.get(channel))]


def widen_to_channel(crew: Crew, account: str, source: Source) -> Source:
    """Return a source in a public thread that was read lately as one in its channel, and any other as it is."""
    thread = crew.get_state(KnownThreads).places.get((account, source.channel))
    return source._replace(channel=thread.parent) if thread and thread.kind is not PlaceKind.PRIVATE_THREAD else source


async def holds_private_words(crew: Crew, request: Request, session: Session, reads: Iterable[Source]) -> bool:
    """Whether a run has read words that may not be shown to all in their server's most open channel.

    The words of a DM do not count, and those of a repository that is not open to every member do.
    """
    reads, anyone = list(reads), Member(id="", name="")
    if {source.id for source in reads if source.kind == "repo"} - _list_readable_repos(crew, request.place, anyone):
        return True
    own = {place.channel: place for place in list_targets(request, session) if place.guild}
    channels = {source.channel: source.guild for source in reads if source.guild}
    channels |= {channel: place.guild for channel, place in own.items()}
    places = await _fetch_places(crew, request.place.account, channels, dict(own))
    if len(places) < len(channels):
        return True
    check = AudienceCheck(crew, Member(id=AUTOMATION_ID, name=""), None)  # the places decide, whoever asks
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
