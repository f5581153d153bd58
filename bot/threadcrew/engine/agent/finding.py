"""Collects the messages that the `message` tool is asked for, by paging or by the surface's search."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from threadcrew.core.incoming import Quote
from threadcrew.core.people import Place, PlaceKind
from threadcrew.core.reader import PAGE, Search
from threadcrew.core.tools import RunContext

from ..crew import Crew
from ..policy import crossing
from ..runs import quoting

MOST_PAGES = 10
_MOST_SEARCH_PAGES = 4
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
    crew: Crew, caller: RunContext, within: Place | None, query: Search, wanted: Wanted, limit: int
) -> Found:
    """Says nothing of what it met in places that are closed to this run, not even that there was any."""
    here, reader = within or caller.request.place, crew.surface.reader

    def inside(place: Place) -> bool:
        return within is None or within.channel in (place.channel, place.parent)

    async def sift(query: Search) -> tuple[Found, bool]:
        """Also whether it gave up, with too few found and pages left."""
        found, verdicts = Found(), dict[Place, bool]()
        for _ in range(_MOST_SEARCH_PAGES):
            hits = await reader.search(here, query)
            new = {place for place, _ in hits.found if place not in verdicts}
            admitted = await crossing.admitted(crew, caller.request, caller.session, filter(inside, new), afresh=True)
            verdicts |= {place: place in admitted for place in new}
            found.messages += [hit for hit in hits.found if verdicts[hit[0]] and _counts(crew, *hit, wanted)]
            found.note = "Discord is still indexing older messages." if hits.partial else ""
            if len(found.messages) > limit or hits.next is None:
                return _cut(found, limit), False
            query = replace(query, skip=hits.next)
        return found, True

    wide = Found()
    if within is None or (await reader.about(within)).forum:
        # No list of channels would cover the archived threads, so the whole server is searched first.
        wide, gave_up = await sift(query)
        if not gave_up:
            return wide
    # Each other private thread would cost a call to find out who is in it.
    known = [
        p for p in await _places(crew, here) if inside(p) and (p == here or p.kind is not PlaceKind.PRIVATE_THREAD)
    ]
    places = {here, *known} if within else await crossing.admitted(crew, caller.request, caller.session, known)
    if not (nearest_first := sorted(places, key=lambda place: (place.channel != here.channel, bool(place.parent)))):
        return wide
    channels = dict.fromkeys(place.channel for place in nearest_first[:_MOST_CHANNELS])
    narrow, _ = await sift(replace(query, channels=tuple(channels)))
    merged = {int(quote.id): (place, quote) for place, quote in (*wide.messages, *narrow.messages)}
    return _cut(replace(narrow, messages=[merged[key] for key in sorted(merged, reverse=True)]), limit)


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
