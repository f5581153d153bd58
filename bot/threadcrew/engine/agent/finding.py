"""Collects the messages that the `message` tool is asked for, by paging or by the surface's search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from threadcrew.core import access
from threadcrew.core.incoming import Quote
from threadcrew.core.people import Place, PlaceKind
from threadcrew.core.reader import PAGE, Search
from threadcrew.core.tools import RunContext

from ..crew import Crew
from ..policy import crossing
from ..runs import quoting

MOST_PAGES = 10
_MOST_SEARCH_PAGES = 4
_MOST_SERVERS = 5  # each costs calls to Discord
_MOST_CHANNELS = 200  # Discord takes 500, but they travel in the address

Wanted = Callable[[Quote], bool]


@dataclass(slots=True)
class Found:
    messages: list[tuple[Place, Quote]] = field(default_factory=list)  # in the order in which they were met
    stopped_at: str = ""  # the last message that was looked at, if there may be more
    note: str = ""


async def page_through(
    crew: Crew, place: Place, wanted: Wanted, limit: int, *, after: str, before: str, forwards: bool
) -> Found:
    reader, found = crew.surface.reader, Found(stopped_at=after if forwards else before)
    for _ in range(MOST_PAGES):
        page = await (reader.after if forwards else reader.before)(place, found.stopped_at, PAGE)
        inside = [q for q in page if int(after or 0) < int(q.id) and (not before or int(q.id) < int(before))]
        found.messages += [(place, quote) for quote in inside if _counts(crew, place, quote, wanted)]
        found.stopped_at = inside[-1].id if len(inside) == PAGE else ""
        if len(found.messages) > limit or not found.stopped_at:
            break
    return _cut(found, limit)


async def search(
    crew: Crew,
    caller: RunContext,
    within: Place | None,
    query: Search,
    wanted: Wanted,
    limit: int,
    *,
    server_of: Place | None = None,
) -> Found:
    """Says nothing of what it met in places that are closed to this run, not even that there was any."""
    here, reader = within or server_of or caller.request.place, crew.surface.reader

    def inside(place: Place) -> bool:
        return within is None or within.channel in (place.channel, place.parent)

    async def sift(query: Search) -> tuple[Found, bool]:
        """Also whether it gave up, with too few found and pages left. Then it stops at the last hit in the open."""
        found, verdicts = Found(), dict[Place, bool]()
        for _ in range(_MOST_SEARCH_PAGES):
            hits = await reader.search(here, query)
            new = {place for place, _ in hits.found if place not in verdicts}
            admitted = await crossing.admitted(crew, caller.request, caller.session, filter(inside, new), afresh=True)
            verdicts |= {place: place in admitted for place in new}
            in_the_open = [hit for hit in hits.found if verdicts[hit[0]]]
            found.messages += [hit for hit in in_the_open if _counts(crew, *hit, wanted)]
            found.note = "Discord is still indexing older messages." if hits.partial else ""
            if len(found.messages) > limit or hits.next is None:
                return _cut(replace(found, stopped_at=""), limit), False
            found.stopped_at = in_the_open[-1][1].id if in_the_open else found.stopped_at
            query = replace(query, skip=hits.next)
        return found, True

    wide = Found()
    if within is None or (await reader.about(within)).forum:
        # No list of channels would cover the archived threads, so the whole server is searched first.
        wide, gave_up = await sift(query)
        if not gave_up:
            return wide
        wide.stopped_at = ""  # closed places may be why there is more
    # Each other private thread would cost a call to find out who is in it.
    known = [
        p for p in await _places(crew, here) if inside(p) and (p == here or p.kind is not PlaceKind.PRIVATE_THREAD)
    ]
    places = {here, *known} if within else await crossing.admitted(crew, caller.request, caller.session, known)
    if not (nearest_first := sorted(places, key=lambda place: (place.channel != here.channel, bool(place.parent)))):
        return wide
    channels = dict.fromkeys(place.channel for place in nearest_first[:_MOST_CHANNELS])
    narrow, _ = await sift(replace(query, channels=tuple(channels)))
    return merged([wide, narrow], limit)


async def search_servers(crew: Crew, caller: RunContext, query: Search, wanted: Wanted, limit: int) -> list[Found]:
    """From a DM: each served server in which the asker can read anything."""
    request, servers, found = caller.request, dict[str, list[Place]](), []
    account = crew.settings.accounts.get(request.place.account)
    for place in await crew.surface.directory.places(request.place.account, ""):
        if account and place.guild and not place.parent and access.guild_rule(account, place):
            servers.setdefault(place.guild, []).append(place)
    for channels in list(servers.values())[:_MOST_SERVERS]:
        if readable := await crossing.admitted(crew, request, caller.session, channels):
            found.append(await search(crew, caller, None, query, wanted, limit, server_of=readable.pop()))
    if len(servers) > _MOST_SERVERS:
        found.append(Found(note="Not every server was searched. Give a channelId for another."))
    return found


def merged(parts: Sequence[Found], limit: int) -> Found:
    """Newest first, and no further back than all of them have looked, so that the next page skips nothing."""
    reached = max((int(part.stopped_at) for part in parts if part.stopped_at), default=0)
    by_id = {int(quote.id): (place, quote) for part in parts for place, quote in part.messages}
    messages = [by_id[key] for key in sorted(by_id, reverse=True) if key >= reached]
    note = " ".join(dict.fromkeys(part.note for part in parts if part.note))
    return _cut(Found(messages, str(reached or ""), note), limit)


async def _places(crew: Crew, here: Place) -> list[Place]:
    return list(await crew.surface.directory.places(here.account, here.guild)) if here.guild else []


def _counts(crew: Crew, place: Place, quote: Quote, wanted: Wanted) -> bool:
    return (
        wanted(quote) and bool(quoting.showable(crew, place.guild, [quote])) and not quoting.is_scaffolding(crew, quote)
    )


def _cut(found: Found, limit: int) -> Found:
    if len(found.messages) <= limit:
        return found
    return replace(found, messages=found.messages[:limit], stopped_at=found.messages[limit - 1][1].id)
