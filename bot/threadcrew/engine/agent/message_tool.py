"""The `message` tool: reads and searches the places whose words may enter the run."""

import re
from functools import partial
from typing import Any, Literal

from pydantic import AliasChoices, Field, model_validator

from threadcrew.config.settings import Agent
from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Quote
from threadcrew.core.output import output_bytes
from threadcrew.core.people import Place
from threadcrew.core.reader import Search
from threadcrew.core.records import Session
from threadcrew.core.tools import Arguments, Caller, Picture, Result, Tool, define
from threadcrew.core.wrapping import wrap

from ..crew import Crew
from ..policy import crossing
from ..runs import quoting
from ..text import scenes
from . import finding, inbox, pointers
from .finding import Found
from .surroundings import LINK, open_message, take

_USUAL = {"read": 50, "search": 20}
_MOST = 500
_MESSAGE_CHARACTERS, _MOST_POSTS, _QUERY_CHARACTERS = 4000, 50, 1024
_FRAME_BYTES = 180  # the tags around a page, and the line that says how to go on
_CHANNEL = AliasChoices("channelId", "target", "to", "channel")
_SERVICE = ("channel", "discord")
_WITHHELD = "Discord gives this bot only the messages that mention it: its Message Content intent is off."
_ONLY_HITS = "Replies may lack your words: read with `after` for what followed a hit."


class MessageArguments(Arguments):
    """Read or search Discord messages that you were not shown. Reading one by id or link also fetches its files."""

    action: Literal["read", "search"]
    channel_id: str | None = Field(
        None, validation_alias=_CHANNEL, description="Id, name or message link. Default: here; for search, all."
    )
    message_id: str | None = None
    query: str | None = None
    author_id: str | None = None
    limit: int | None = None
    before: str | None = Field(None, description="Message id or ISO time.")
    after: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_what_is_known(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Skills written for OpenClaw also name the service and the server."""
        return {key: value for key, value in values.items() if key != "guildId" and (key, value) != _SERVICE}


def message_tool(crew: Crew) -> Tool:
    def usable(agent: Agent, session: Session) -> bool:
        account = crew.settings.accounts.get(session.place.account)
        return account is not None and account.history_limit > 0

    call = partial(_message, crew)
    return define("message", MessageArguments, call, group="messaging", repeatable=True, usable=usable)


async def _message(crew: Crew, caller: Caller, given: MessageArguments) -> str | Result:
    link = LINK.search(given.message_id or "") or LINK.search(given.channel_id or "")
    channel = link[1] if link else (given.channel_id or "").strip()
    after = pointers.bound(crew.surface.reader, "after", given.after)
    before = pointers.bound(crew.surface.reader, "before", given.before)
    limit = min(max(given.limit or _USUAL[given.action], 1), _MOST)
    if given.action == "search":
        within = await pointers.place(crew, caller, channel) if channel else None
        found = await _search(crew, caller, within, given, limit, after=after, before=before)
        found.note = found.note or (_ONLY_HITS if found.messages else "")
        return await _listing(crew, caller, found, "before")
    place = await pointers.place(crew, caller, channel)
    if message := _message_id(given, link, ranged=bool(after or before)):
        return await _read_one(crew, caller, place, message)
    about = await crew.surface.reader.about(place)
    if about.forum:
        return await _posts(crew, caller, place)
    wanted, forwards = partial(_is_by, given.author_id), bool(after)
    found = await finding.page_through(crew, place, wanted, limit, after=after, before=before, forwards=forwards)
    found.note = _WITHHELD if about.withheld else ""
    return await _listing(crew, caller, found, "after" if forwards else "before", scenes.title(place))


async def _read_one(crew: Crew, caller: Caller, place: Place, message: str) -> Result:
    quote = await open_message(crew, caller, place, message)
    names = await quoting.names(crew, caller.request.place, quote.text)
    line = f"{scenes.line(quote, names)} <{crew.surface.reader.link(place, quote.id)}>"
    text = wrap("messages", line, place=scenes.title(place))
    files = await inbox.read_files(crew, caller, quote.attachments, takes_images=caller.takes_images)
    pictures = tuple(Picture(file.media_type, data) for each in files for file, data in each.images)
    return Result("\n\n".join([text, *(each.text for each in files)]), pictures)


async def _search(
    crew: Crew, caller: Caller, within: Place | None, given: MessageArguments, limit: int, *, after: str, before: str
) -> Found:
    words, author = (given.query or "").strip(), pointers.id_in(given.author_id)
    if not (words or author) or len(words) > _QUERY_CHARACTERS:
        raise Refusal(f"`search` takes a `query` of at most {_QUERY_CHARACTERS:,} characters.")
    query = Search(words=words, author=author, after=after, before=before)

    def wanted(quote: Quote) -> bool:
        return quote.id != caller.request.message and _is_by(given.author_id, quote)

    def matches(quote: Quote) -> bool:
        return wanted(quote) and all(word in quote.text.casefold() for word in words.casefold().split())

    look_through = partial(finding.page_through, crew, wanted=matches, limit=limit, after=after, before=before)
    try:
        if within or caller.request.place.guild:
            return await finding.search(crew, caller, within, query, wanted, limit)
        elsewhere = await finding.search_servers(crew, caller, query, wanted, limit)
        own = await look_through(await pointers.place(crew, caller, "here"), forwards=False)  # a DM has no index
        return finding.merged([*elsewhere, own], limit)
    except Refusal as why:
        place = within or await pointers.place(crew, caller, "here")
        if (await crew.surface.reader.about(place)).forum:
            raise
        found = await look_through(place, forwards=False)
        found.note = f"{why} So only {scenes.title(place)} was looked through."
        return found


async def _listing(crew: Crew, caller: Caller, found: Found, onwards: str, title: str = "") -> str:
    """Without the `title` of the one place that they are from, each message says where it is."""
    names = await quoting.names(crew, caller.request.place, "\n".join(quote.text for _, quote in found.messages))
    lines: dict[str, str] = {}
    quotes: dict[str, list[Quote]] = {}
    room = output_bytes(caller) - _FRAME_BYTES - len(f"{title}{found.note}".encode())
    stopped_at = found.stopped_at
    for place, quote in found.messages:
        where = "" if title else f" in {scenes.title(place)}"
        line = f"{scenes.line(quote, names, _MESSAGE_CHARACTERS)} <{crew.surface.reader.link(place, quote.id)}>{where}"
        if (room := room - len(line.encode(errors="replace")) - 1) < 0 and lines:
            stopped_at = next(reversed(lines))
            break
        lines[quote.id] = line
        quotes.setdefault(place.guild, []).append(quote)
    shown = [quote.id for guild, each in quotes.items() for quote in take(crew, caller, guild, each)]
    listed = "\n".join(lines[each] for each in sorted(shown, key=int))
    body = wrap("messages", listed, place=title) if shown else "No messages."
    more = f'[cut: there are more. Call again with {onwards}: "{stopped_at}".]' if stopped_at else ""
    return "\n".join(part for part in (body, more, found.note) if part)


async def _posts(crew: Crew, caller: Caller, forum: Place) -> str:
    posts = [p for p in await crew.surface.directory.places(forum.account, forum.guild) if p.parent == forum.channel]
    newest = sorted(posts, key=lambda post: int(post.channel), reverse=True)[:_MOST_POSTS]
    admitted = await crossing.admitted(crew, caller.request, caller.session, newest)
    listed = wrap("posts", "\n".join(f"{post.channel}: {post.name}" for post in newest if post in admitted))
    cut = "\n[cut: there are older posts.]" if len(posts) > _MOST_POSTS else ""
    return f"This is a forum. Read one of its open posts by channelId, or search it.\n{listed}{cut}"


def _message_id(given: MessageArguments, link: re.Match[str] | None, *, ranged: bool) -> str:
    """With `before` or `after`, a link stands only for its channel."""
    if given.message_id and not LINK.search(given.message_id):
        if not (found := pointers.id_in(given.message_id)):
            raise Refusal("`messageId` is a message's id or link.")
        return found
    return link[2] or "" if link and not ranged else ""


def _is_by(author: str | None, quote: Quote) -> bool:
    """By id or, since messages are shown with names, by name."""
    name = quote.author_name.casefold()
    return not author or (pointers.id_in(author) or author.strip("@ ").casefold()) in (quote.author, name)
