"""The `message` tool: reads and searches the places whose words may enter the run."""

import re
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pydantic import AliasChoices, Field, model_validator

from threadcrew.config.settings import Agent
from threadcrew.core.agent.tool_output import get_output_limit
from threadcrew.core.agent.tools import Tool, ToolArguments, ToolContext, ToolResult, define_tool
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.people import Place
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import pluralize
from threadcrew.core.llm.parts import Part, join_parts, wrap_parts
from threadcrew.core.llm.prompt_tags import escape_tags, wrap_in_tag
from threadcrew.core.records import Session
from threadcrew.core.sources import BOT, make_source
from threadcrew.core.surface import MessageQuery
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.policy.audience import Admitted
from threadcrew.engine.provenance import trace_files, trace_message
from threadcrew.engine.runs import chat_history
from threadcrew.engine.text import prompt_text

from . import inbox, message_search
from .channel_context import MESSAGE_LINK, fetch_admitted_message, name_mentioned_places, trace_place_name
from .message_search import FoundMessages, parse_boundary, parse_id, resolve_place

_DEFAULT_LIMITS = {"read": 50, "search": 20}
_MAX_LIMIT = 500
_MESSAGE_CHARACTERS, _MAX_POSTS, _QUERY_CHARACTERS = 4000, 50, 1024
_FRAME_BYTES = 180  # the tags around a page, and the line that says how to go on
_CHANNEL = AliasChoices("channelId", "target", "to", "channel")
_SERVICE = ("channel", "discord")
_WITHHELD = "Discord gives this bot only the messages that mention it: its Message Content intent is off."
_LEFT_OUT = "Not searched: {} whose messages may not be shown here."
_ONLY_HITS = "Replies may lack your words: read with `after` for what followed a hit."


class MessageArguments(ToolArguments):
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
    def _drop_redundant_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Drop the service and the server, which skills written for OpenClaw also name."""
        return {key: value for key, value in values.items() if key != "guildId" and (key, value) != _SERVICE}


def make_message_tool(crew: Crew) -> Tool:
    def usable(agent: Agent, session: Session) -> bool:
        account = crew.settings.accounts.get(session.place.account)
        return account is not None and account.history_limit > 0

    call = partial(_run_message_tool, crew)
    return define_tool("message", MessageArguments, call, group="messaging", repeatable=True, usable=usable)


async def _run_message_tool(crew: Crew, ctx: ToolContext, args: MessageArguments) -> str | ToolResult:
    link = MESSAGE_LINK.search(args.message_id or "") or MESSAGE_LINK.search(args.channel_id or "")
    channel = link[1] if link else (args.channel_id or "").strip()
    after = parse_boundary(crew.surface.directory, "after", args.after)
    before = parse_boundary(crew.surface.directory, "before", args.before)
    limit = min(max(args.limit or _DEFAULT_LIMITS[args.action], 1), _MAX_LIMIT)
    if args.action == "search":
        within = await resolve_place(crew, ctx, channel) if channel else None
        found = await _search_messages(crew, ctx, within, args, limit, after=after, before=before)
        found.note = found.note or (_ONLY_HITS if found.messages else "")
        if found.left_out:
            found.note = f"{_LEFT_OUT.format(pluralize(found.left_out, 'channel'))} {found.note}".rstrip()
        return await _format_page(crew, ctx, found, "before")
    admitted = await resolve_place(crew, ctx, channel)
    if message := _parse_message_id(args, link, ranged=bool(after or before)):
        return await _read_one_message(crew, ctx, admitted, message)
    place, about = admitted.place, await admitted.fetch_info()
    if about.forum:
        return await _list_forum_posts(crew, ctx, place)
    wanted, forwards = partial(_is_by, args.author_id), bool(after)
    found = await message_search.read_pages(
        crew, admitted, wanted, limit, after=after, before=before, forwards=forwards
    )
    found.note = _WITHHELD if about.withheld else ""
    return await _format_page(crew, ctx, found, "after" if forwards else "before", place)


async def _read_one_message(crew: Crew, ctx: ToolContext, admitted: Admitted, message: str) -> ToolResult:
    place, msg = admitted.place, await fetch_admitted_message(crew, ctx, admitted, message)
    names = chat_history.name_roles(crew, ctx.request.place, msg.text)
    sources = trace_message(crew, place, msg)
    line = prompt_text.format_chat_message(
        msg, sources, names, after=f" <{crew.surface.directory.link(place, msg.id)}>"
    )
    named = await name_mentioned_places(crew, ctx, msg.text)
    content = inbox.MessageContent(_wrap_messages(crew, [line, *named], place))
    await content.add_files(crew, ctx, trace_files(msg.attachments, sources), "asker")
    return ToolResult.of_parts(content.parts, tuple(content.images))


def _wrap_messages(crew: Crew, lines: list[Part], place: Place | None) -> list[Part]:
    opening, *rest = wrap_parts("messages", lines, place=chat_history.name_place(crew, place) if place else "")
    return [replace(opening, sources=trace_place_name(place) if place else BOT), *rest]


async def _search_messages(
    crew: Crew,
    ctx: ToolContext,
    within: Admitted | None,
    args: MessageArguments,
    limit: int,
    *,
    after: str,
    before: str,
) -> FoundMessages:
    words, author = (args.query or "").strip(), parse_id(args.author_id)
    if not (words or author) or len(words) > _QUERY_CHARACTERS:
        raise Refusal(f"`search` takes a `query` of at most {_QUERY_CHARACTERS:,} characters.")
    query = MessageQuery(words=words, author=author, after=after, before=before)

    def wanted(msg: ChatMessage) -> bool:
        return msg.id != ctx.request.message and _is_by(args.author_id, msg)

    def matches(msg: ChatMessage) -> bool:
        return wanted(msg) and all(word in msg.text.casefold() for word in words.casefold().split())

    look_through = partial(message_search.read_pages, crew, wanted=matches, limit=limit, after=after, before=before)
    try:
        if within:
            return await message_search.search_server(crew, ctx, within, query, wanted, limit)
        if ctx.request.place.guild:
            channels = await audience.list_channels(crew, ctx.request.place)
            return await message_search.search_whole_server(crew, ctx, query, wanted, limit, channels)
        elsewhere = await message_search.search_servers(crew, ctx, query, wanted, limit)
        own = await look_through(await resolve_place(crew, ctx, "here"), forwards=False)  # a DM has no index
        return message_search.merge_results([*elsewhere, own], limit)
    except Refusal as why:
        admitted = within or await resolve_place(crew, ctx, "here")
        if (await admitted.fetch_info()).forum:
            raise
        found = await look_through(admitted, forwards=False)
        found.note = f"{why} So only {chat_history.name_place(crew, admitted.place)} was looked through."
        return found


async def _format_page(
    crew: Crew, ctx: ToolContext, found: FoundMessages, onwards: str, within: Place | None = None
) -> ToolResult:
    """Format as many messages as fit, and how to get more.

    Unless they are all from `within` one place, each message says where it is.
    """
    text = "\n".join(msg.text for _, msg in found.messages)
    names, named = chat_history.name_roles(crew, ctx.request.place, text), await name_mentioned_places(crew, ctx, text)
    lines: dict[str, list[Part]] = {}
    title = chat_history.name_place(crew, within) if within else ""
    room = get_output_limit(ctx) - _FRAME_BYTES - len(f"{title}{found.note}{join_parts(named)}".encode())
    stopped_at = found.stopped_at
    for place, msg in found.messages:
        after = f" <{crew.surface.directory.link(place, msg.id)}>"
        said = prompt_text.format_chat_message(msg, trace_message(crew, place, msg), names, _MESSAGE_CHARACTERS, after)
        line = [replace(said, end="\n" if within else " ")]
        if not within:  # a part of its own, since a thread's name can be erased by itself
            line.append(
                Part(escape_tags(f"in {chat_history.name_place(crew, place)}"), trace_place_name(place), end="\n")
            )
        if (room := room - len(join_parts(line).encode(errors="replace")) - 1) < 0 and lines:
            stopped_at = next(reversed(lines))
            break
        lines[msg.id] = line
    listed = [part for each in sorted(lines, key=int) for part in lines[each]]
    opening, closing = _wrap_messages(crew, [], within)
    body = [opening, *listed, *named, replace(closing, end="\n")] if listed else [Part("No messages.", BOT, end="\n")]
    more = f'[cut: there are more. Call again with {onwards}: "{stopped_at}".]' if stopped_at else ""
    return ToolResult.of_parts([*body, *(Part(note, BOT, end="\n") for note in (more, found.note) if note)])


async def _list_forum_posts(crew: Crew, ctx: ToolContext, forum: Place) -> str:
    posts = [
        p for p in await crew.surface.directory.list_places(forum.account, forum.guild) if p.parent == forum.channel
    ]
    newest = sorted(posts, key=lambda post: int(post.channel), reverse=True)[:_MAX_POSTS]
    admitted = await audience.filter_admitted(crew, ctx.request, ctx.session, newest)
    shown = [chat_history.filter_title(crew, post) for post in newest if post in admitted]
    listed = wrap_in_tag("posts", "\n".join(f"{post.channel}: {post.name}" for post in shown))
    ctx.cite(*(make_source("message", f"place:{post.channel}", post.author, forum) for post in shown))
    cut = "\n[cut: there are older posts.]" if len(posts) > _MAX_POSTS else ""
    return f"This is a forum. Read one of its open posts by channelId, or search it.\n{listed}{cut}"


def _parse_message_id(args: MessageArguments, link: re.Match[str] | None, *, ranged: bool) -> str:
    """Return the id of the one message that is asked for, or "".

    With `before` or `after`, a link stands only for its channel.
    """
    if args.message_id and not MESSAGE_LINK.search(args.message_id):
        if not (found := parse_id(args.message_id)):
            raise Refusal("`messageId` is a message's id or link.")
        return found
    return link[2] or "" if link and not ranged else ""


def _is_by(author: str | None, msg: ChatMessage) -> bool:
    """Whether the message is by this author, given by id or, since messages are shown with names, by name."""
    name = msg.author_name.casefold()
    return not author or (parse_id(author) or author.strip("@ ").casefold()) in (msg.author, name)
