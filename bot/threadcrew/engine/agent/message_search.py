"""Finds messages for the `message` tool: resolves the places and times that a model names, then pages or searches."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.people import Place, PlaceKind
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import inline_code
from threadcrew.core.policy import access
from threadcrew.core.surface import PAGE_SIZE, Directory, MessageQuery
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.policy.audience import Admitted
from threadcrew.engine.runs import chat_history

from .channel_context import CANNOT_READ, MESSAGE_LINK, fetch_admitted_place

MAX_PAGES = 10
_MAX_SEARCH_PAGES = 4
_MAX_SERVERS = 5  # each costs calls to Discord
_MAX_CHANNELS = 200  # Discord takes 500, but they travel in the address

MessageFilter = Callable[[ChatMessage], bool]

_ID = re.compile(r"(?:<[#@]!?|[#@]|channel:|user:)?([0-9]{1,20})>?")  # the last two as OpenClaw writes them
_SHOWN_TIME = re.compile(r"^\[?(?:[A-Za-z]+,? )?|\s*(?:UTC)?]?$")
_UNIX_TIME = re.compile(r"([0-9]{10})(?:[0-9]{3}|\.[0-9]+)?")  # shorter than any id
_DECORATION = re.compile(r"[\W_]+")
_MAX_NAMESAKES = 10


@dataclass(slots=True)
class FoundMessages:
    """The messages that were collected, and where to go on from."""

    messages: list[tuple[Place, ChatMessage]] = field(default_factory=list)  # in the order in which they were met
    stopped_at: str = ""  # the last message that was looked at, if there may be more
    note: str = ""
    left_out: int = 0  # channels that are closed to the run, whether or not they have a hit


async def read_pages(
    crew: Crew, admitted: Admitted, wanted: MessageFilter, limit: int, *, after: str, before: str, forwards: bool
) -> FoundMessages:
    """Read a place's history page by page, until `limit` wanted messages are found."""
    place, found = admitted.place, FoundMessages(stopped_at=after if forwards else before)
    for _ in range(MAX_PAGES):
        page = await (admitted.fetch_after if forwards else admitted.fetch_before)(found.stopped_at, PAGE_SIZE)
        inside = [q for q in page if int(after or 0) < int(q.id) and (not before or int(q.id) < int(before))]
        found.messages += [(place, msg) for msg in inside if _is_wanted(crew, place, msg, wanted)]
        found.stopped_at = inside[-1].id if len(inside) == PAGE_SIZE else ""
        if len(found.messages) > limit or not found.stopped_at:
            break
    return _apply_limit(found, limit)


async def search_whole_server(
    crew: Crew, ctx: RunContext, query: MessageQuery, wanted: MessageFilter, limit: int, channels: Sequence[Place]
) -> FoundMessages:
    """Search the server that has these channels, and count those of them that the run may not read."""
    readable = await audience.filter_admitted(crew, ctx.request, ctx.session, channels)
    server_of = ctx.request.place if ctx.request.place.guild else next(iter(readable), None)
    if server_of is None:
        return FoundMessages()  # the asker may not even be in it
    found = await search_server(crew, ctx, None, query, wanted, limit, server_of=server_of)
    return replace(found, left_out=len(channels) - len(readable))


async def search_server(
    crew: Crew,
    ctx: RunContext,
    within: Admitted | None,
    query: MessageQuery,
    wanted: MessageFilter,
    limit: int,
    *,
    server_of: Place | None = None,
) -> FoundMessages:
    """Search one server, or one place in it.

    Says nothing of hits in places that are closed to this run, not even that there were any.
    """
    here = within.place if within else server_of or ctx.request.place

    def inside(place: Place) -> bool:
        return within is None or here.channel in (place.channel, place.parent)

    async def sift(query: MessageQuery) -> tuple[FoundMessages, bool]:
        """Also whether it gave up, with too few found and pages left. Then it stops at the last hit in the open."""
        found = FoundMessages()
        for _ in range(_MAX_SEARCH_PAGES):
            hits = await audience.search_admitted(crew, ctx, here, query)
            in_the_open = [hit for hit in hits.found if inside(hit[0])]
            found.messages += [hit for hit in in_the_open if _is_wanted(crew, *hit, wanted)]
            found.note = "Discord is still indexing older messages." if hits.partial else ""
            if len(found.messages) > limit or hits.next is None:
                return _apply_limit(replace(found, stopped_at=""), limit), False
            found.stopped_at = in_the_open[-1][1].id if in_the_open else found.stopped_at
            query = replace(query, skip=hits.next)
        return found, True

    wide = FoundMessages()
    if within is None or (await within.fetch_info()).forum:
        # No list of channels would cover the archived threads, so the whole server is searched first.
        wide, gave_up = await sift(query)
        if not gave_up:
            return wide
        wide.stopped_at = ""  # closed places may be why there is more
    # Each other private thread would cost a call to find out who is in it.
    known = [
        p
        for p in await _list_server_places(crew, here)
        if inside(p) and (p == here or p.kind is not PlaceKind.PRIVATE_THREAD)
    ]
    places = {here, *known} if within else await audience.filter_admitted(crew, ctx.request, ctx.session, known)
    if not (nearest_first := sorted(places, key=lambda place: (place.channel != here.channel, bool(place.parent)))):
        return wide
    channels = dict.fromkeys(place.channel for place in nearest_first[:_MAX_CHANNELS])
    narrow, _ = await sift(replace(query, channels=tuple(channels)))
    return merge_results([wide, narrow], limit)


async def search_servers(
    crew: Crew, ctx: RunContext, query: MessageQuery, wanted: MessageFilter, limit: int
) -> list[FoundMessages]:
    """Search, from a DM, each served server in which the asker can read anything."""
    request, servers, found = ctx.request, dict[str, list[Place]](), []
    account = crew.settings.accounts.get(request.place.account)
    for place in await crew.surface.directory.list_places(request.place.account, ""):
        if account and place.guild and not place.parent and access.find_guild_rule(account, place):
            servers.setdefault(place.guild, []).append(place)
    for channels in list(servers.values())[:_MAX_SERVERS]:
        found.append(await search_whole_server(crew, ctx, query, wanted, limit, channels))
    if len(servers) > _MAX_SERVERS:
        found.append(FoundMessages(note="Not every server was searched. Give a channelId for another."))
    return found


def merge_results(parts: Sequence[FoundMessages], limit: int) -> FoundMessages:
    """Merge results newest first, and no further back than all of them have looked, so that the next page skips
    nothing.
    """
    reached = max((int(part.stopped_at) for part in parts if part.stopped_at), default=0)
    by_id = {int(msg.id): (place, msg) for part in parts for place, msg in part.messages}
    messages = [by_id[key] for key in sorted(by_id, reverse=True) if key >= reached]
    note = " ".join(dict.fromkeys(part.note for part in parts if part.note))
    return _apply_limit(FoundMessages(messages, str(reached or ""), note, sum(part.left_out for part in parts)), limit)


async def _list_server_places(crew: Crew, here: Place) -> list[Place]:
    return list(await crew.surface.directory.list_places(here.account, here.guild)) if here.guild else []


def _is_wanted(crew: Crew, place: Place, msg: ChatMessage, wanted: MessageFilter) -> bool:
    return (
        wanted(msg)
        and bool(chat_history.filter_showable(crew, place.guild, [msg]))
        and not chat_history.is_status_post(crew, msg)
    )


def _apply_limit(found: FoundMessages, limit: int) -> FoundMessages:
    if len(found.messages) <= limit:
        return found
    return replace(found, messages=found.messages[:limit], stopped_at=found.messages[limit - 1][1].id)


def parse_id(written: str | None) -> str:
    """Return the id in a number or a mention, or ""."""
    found = _ID.fullmatch((written or "").strip())
    return found[1] if found else ""


async def resolve_place(crew: Crew, ctx: RunContext, written: str) -> Admitted:
    """Return the place that an id or a name means, if its words may enter the run.

    A name need not have its emoji or dashes.
    """
    here, name = ctx.request.place, written.removeprefix("#").casefold()
    if written in ("", "here"):
        return await fetch_admitted_place(crew, ctx, here.channel)
    if parse_id(written) and not written.startswith("#"):
        return await fetch_admitted_place(crew, ctx, parse_id(written))

    def remoteness(place: Place) -> tuple[bool, bool]:
        """Any member can name a thread after a channel."""
        return bool(place.parent), place.name.casefold() != name

    places = await crew.surface.directory.list_places(here.account, here.guild)
    namesakes = sorted(
        (each for each in places if _normalize_name(each.name) == _normalize_name(name)), key=remoteness
    )[:_MAX_NAMESAKES]
    if not (admitted := await audience.admit_places(crew, ctx, namesakes, refresh=True)):
        if parse_id(written):
            return await fetch_admitted_place(crew, ctx, parse_id(written))
        raise Refusal(CANNOT_READ)
    nearest = min(remoteness(each.place) for each in admitted)
    if len(closest := [each for each in admitted if remoteness(each.place) == nearest]) > 1:
        found = (each.place for each in closest)
        choices = ", ".join(sorted(f"{each.channel} (in {each.parent_name or each.guild_name})" for each in found))
        raise Refusal(f"Several places have that name. Give an id: {choices}.")
    return closest[0]


def parse_boundary(directory: Directory, name: str, written: str | None) -> str:
    """Turn a `before` or `after` argument into a message's id, or one that sorts as a message of that time would."""
    if not (text := (written or "").strip()):
        return ""
    if (link := MESSAGE_LINK.search(text)) and link[2]:
        return link[2]
    if unix := _UNIX_TIME.fullmatch(text):
        return directory.id_at(int(unix[1]))
    if text == parse_id(text):
        return text
    try:
        time = datetime.fromisoformat(_SHOWN_TIME.sub("", text[:60]))
    except ValueError:
        raise Refusal(
            f"`{name}` is a message's id or a time such as 2026-01-31T09:00Z, not {inline_code(text)}."
        ) from None
    return directory.id_at(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def _normalize_name(name: str) -> str:
    return _DECORATION.sub("", name.casefold()) or name
