"""Fetches what the asking member can see, for the agent: the place, what was just said there, and linked messages."""

import hashlib
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.chat.incoming import Attachment, ChatMessage
from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Purpose
from threadcrew.core.errors import Refusal
from threadcrew.core.llm.parts import Part, make_tagged_part, wrap_parts
from threadcrew.core.llm.prompt_tags import escape_tags, strip_tagged_blocks
from threadcrew.core.records import InboxItem
from threadcrew.core.sources import BOT, Sources, make_source
from threadcrew.core.surface import PAGE_SIZE, TryAgain
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.policy.audience import Admitted
from threadcrew.engine.privacy import deletion
from threadcrew.engine.provenance import trace_files, trace_message
from threadcrew.engine.runs import chat_history
from threadcrew.engine.text import prompt_text
from threadcrew.store.sessions import SessionChanges

MESSAGE_LINK = re.compile(
    r"https://(?:\w+\.)?discord(?:app)?\.com/channels/(?:@me|[0-9]+)/([0-9]{1,20})(?:/([0-9]{1,20}))?"
)
CANNOT_READ = "That cannot be read from here: it does not exist, or not everyone who can see this place may read it."

_MESSAGE_CHARACTERS, _OPENING_CHARACTERS = 2000, 4000
_FETCHED_PER_SHOWN = 5  # cards and notices lie between those that are shown
_JUST_BEFORE_MESSAGES, _JUST_BEFORE_SECONDS = 5, 1800
_MAX_FILES, _MAX_LINKS, _MAX_PEOPLE = 10, 5, 5

log = logging.getLogger(__name__)


@dataclass(slots=True)
class ChannelContext:
    """The text blocks and files that come before one inbox item."""

    parts: list[Part] = field(default_factory=list)
    files: list[Attachment] = field(default_factory=list)  # that the channel shows
    linked_files: list[Attachment] = field(default_factory=list)
    is_opening: bool = False  # the item is its thread's first message


class ChannelContextLoader:
    """Loads the context for one reading of an inbox. `changes` to the session are to be stored with what was read."""

    def __init__(self, crew: Crew, ctx: RunContext) -> None:
        self._crew, self._ctx = crew, ctx
        account = crew.settings.accounts.get(ctx.request.place.account)
        self._limit = account.history_limit if account else 0
        self.changes: SessionChanges = {}

    async def load(self, item: InboxItem) -> ChannelContext:
        """Fetch the place, the recent and the linked messages, and the names that the item mentions."""
        context, words = ChannelContext(), strip_tagged_blocks(item.text)
        if item.message:
            await self._add_place_and_history(item, context)
        if self._limit:
            linked = dict.fromkeys(match.groups() for match in MESSAGE_LINK.finditer(words) if match[2])
            for channel, message in list(linked)[:_MAX_LINKS]:
                await self._add_linked_message(channel, message, context)
        names = chat_history.name_roles(self._crew, self._ctx.request.place, item.text)
        names |= await self._fetch_member_names(item)
        lines = [_make_name_part(mention, name, BOT) for mention, name in names.items()]
        if lines := lines + await name_mentioned_places(self._crew, self._ctx, item.text):
            context.parts += wrap_parts("mentioned", lines)
        # Of results' files with one name, an agent means the request's own, or else the newest.
        newest = {file.url or file.name: file for file in (*context.files, *context.linked_files, *item.attachments)}
        kept = [file for file in newest.values() if file not in item.attachments][-_MAX_FILES:]
        context.linked_files = [file for file in kept if file not in context.files]
        context.files = [file for file in kept if file in context.files]
        return context

    async def _add_place_and_history(self, item: InboxItem, context: ChannelContext) -> None:
        session, place = self._ctx.session, item.place or self._ctx.request.place
        since, description = (
            self.changes.get("last_seen_message", session.last_seen_message),
            self.changes.get("place_description", session.place_description),
        )
        if int(item.message) <= int(since or 0):
            return  # a later message was answered first, and brought the history with it
        self.changes["last_seen_message"] = item.message
        if not self._limit:
            return
        try:
            heading = prompt_text.format_place(place, await audience.describe_place(self._crew, place))
            digest = hashlib.sha256(heading.encode(errors="replace")).hexdigest()[:16]
            is_new = description != digest
            if not is_new and since and item.previous == since:
                return
            admitted = next(iter(await audience.admit_places(self._crew, self._ctx, [place])), None)
            if not admitted:
                # The next asker who may read the place is still owed its history and its opening.
                self.changes["last_seen_message"] = since
                if is_new and place.channel == self._ctx.request.place.channel:
                    context.parts += wrap_parts("place", [_make_heading_part(place, heading)])
                return
            if is_new and session.depth and description:
                since = ""  # it has moved, between its channel and its thread
            opening = await self._add_place(admitted, heading, item, context) if is_new else ""
            if is_new:
                self.changes["place_description"] = digest
            await self._add_recent_messages(admitted, since, item.message, opening, context)
        except Refusal as why:
            log.warning("no history for channel %s: %s", place.channel, why)
            context.parts.append(make_tagged_part("recent_messages", f"They could not be fetched. {why}", BOT))

    async def _add_place(self, admitted: Admitted, heading: str, item: InboxItem, context: ChannelContext) -> str:
        """Add the description of the place, and return the id of the thread's opening message."""
        place, lines = admitted.place, [_make_heading_part(admitted.place, heading)]
        opening = await admitted.fetch_opening() if place.parent else None
        if opening and (self._is_own(opening) or not chat_history.filter_showable(self._crew, place.guild, [opening])):
            opening = None
        if opening and opening.id != item.message:
            lines += [
                Part("\nIt opens with:", BOT),
                *await self._format_messages(place, [opening], _OPENING_CHARACTERS),
            ]
            context.files += self._trace_files(place, opening)
        context.is_opening = opening is not None and opening.id == item.message
        context.parts += wrap_parts("place", lines, "place")
        return opening.id if opening else ""

    async def _add_recent_messages(
        self, admitted: Admitted, since: str, message: str, opening: str, context: ChannelContext
    ) -> None:
        place, wanted = admitted.place, list[ChatMessage]()
        allowance, more = _FETCHED_PER_SHOWN * self._limit, True
        while more and allowance and len(wanted) <= self._limit:
            size = min(allowance, PAGE_SIZE)
            page = [msg for msg in await admitted.fetch_before(message, size) if int(msg.id) > int(since or 0)]
            allowance, more, message = allowance - size, len(page) == size, page[-1].id if page else ""
            news = (msg for msg in page if msg.id != opening and not self._is_already_known(msg))
            wanted += chat_history.filter_showable(self._crew, place.guild, news)
        if not (shown := wanted[: self._limit][::-1]):
            return
        lines = await self._format_messages(place, shown, _MESSAGE_CHARACTERS)
        if more or len(wanted) > self._limit:
            lines.insert(0, Part(f"[cut: there are earlier messages, before {shown[0].id}]", BOT))
        context.parts += wrap_parts("recent_messages", lines, "channel")
        lately = self._crew.clock.now() - _JUST_BEFORE_SECONDS
        for msg in shown[-_JUST_BEFORE_MESSAGES:]:
            if msg is shown[-1] or msg.sent_at > lately:
                context.files += (
                    replace(file, is_nearby=msg is not shown[-1] and not self._is_askers(file))
                    for file in self._trace_files(place, msg)
                )

    def _is_askers(self, file: Attachment) -> bool:
        return any(source.member == self._ctx.request.member.id for source in file.sources)

    def _is_own(self, msg: ChatMessage) -> bool:
        envelope = self._crew.store.posts.find_by_message(msg.id) if msg.ours else None
        return envelope is not None and envelope.session == self._ctx.session.key

    def _is_already_known(self, msg: ChatMessage) -> bool:
        """Whether the session has this message already: its own words, or the result of a run that it asked for."""
        if not msg.ours:
            return False
        store, session = self._crew.store, self._ctx.session
        if (envelope := store.posts.find_by_message(msg.id)) is None:
            return not session.depth
        run = store.runs.get(envelope.run)
        if envelope.purpose is Purpose.QUESTION and run and run.member != self._ctx.run.member and not session.depth:
            return False  # it lies among the steps of another member's turn
        return chat_history.is_status_post(self._crew, msg) or session.key in (
            envelope.session,
            run and run.requester_session,
        )

    async def _add_linked_message(self, channel: str, message: str, context: ChannelContext) -> None:
        try:
            admitted = await fetch_admitted_place(self._crew, self._ctx, channel)
            msg = await fetch_admitted_message(self._crew, self._ctx, admitted, message)
        except Refusal as why:
            context.parts.append(make_tagged_part("linked", str(why), BOT, id=message))
        else:
            place, lines = admitted.place, await self._format_messages(admitted.place, [msg])
            opening, *rest = wrap_parts("linked", lines, id=message, place=chat_history.name_place(self._crew, place))
            context.parts += [replace(opening, sources=trace_place_name(place)), *rest]
            context.linked_files += self._trace_files(place, msg)

    async def _fetch_member_names(self, item: InboxItem) -> dict[str, str]:
        """Look up the members whom the item mentions.

        A message comes with their names, but a command's text does not.
        """
        mentioned = dict.fromkeys(
            who for kind, who in prompt_text.MENTION.findall(strip_tagged_blocks(item.text)) if kind == "@"
        )
        place, asker, names = self._ctx.request.place, self._ctx.request.member, {}
        for who in [who for who in mentioned if f"<@{who}> is " not in item.text][:_MAX_PEOPLE]:
            with suppress(TryAgain):
                directory = self._crew.surface.directory
                if (
                    member := asker
                    if who == asker.id
                    else await directory.fetch_member(place.account, place.guild, who)
                ):
                    names[member.mention] = member.name
        return names

    def _trace_files(self, place: Place, msg: ChatMessage) -> tuple[Attachment, ...]:
        files = chat_history.expand_result(self._crew, msg).attachments
        return trace_files(files, trace_message(self._crew, place, msg)) if files else ()

    async def _format_messages(self, place: Place, msgs: Sequence[ChatMessage], limit: int | None = None) -> list[Part]:
        crew, text = self._crew, "\n".join(msg.text for msg in msgs)
        names = chat_history.name_roles(crew, self._ctx.request.place, text)
        lines = [prompt_text.format_chat_message(msg, trace_message(crew, place, msg), names, limit) for msg in msgs]
        return lines + await name_mentioned_places(crew, self._ctx, text)


async def name_mentioned_places(crew: Crew, ctx: RunContext, text: str) -> list[Part]:
    """Return a line with the name of each place that the text mentions.

    A name stays out of the message itself, since it is not its author's words, and a thread's is erased by itself.
    """
    here = ctx.request.place
    if not (places := await chat_history.list_mentioned_places(crew, here, text)):
        return []
    threads = [place for place in places if place.parent and place.channel != here.channel]
    closed = set(threads) - {each.place for each in await audience.admit_places(crew, ctx, threads)}
    return [
        _make_name_part(f"<#{each.channel}>", chat_history.name_place(crew, each), trace_place_name(each))
        for each in places
        if each not in closed
    ]


def trace_place_name(place: Place) -> Sources:
    """Return the source of a place's name. A thread's is somebody's words."""
    return (make_source("place", place.channel, place.author, place),) if place.parent else BOT


def _make_name_part(mention: str, name: str, sources: Sources) -> Part:
    return Part(escape_tags(f"{mention} is {name}"), sources, end="\n")


def _make_heading_part(place: Place, heading: str) -> Part:
    return Part(escape_tags(heading), trace_place_name(place))


async def fetch_admitted_place(crew: Crew, ctx: RunContext, channel: str) -> Admitted:
    """Return a place whose words may enter the run.

    Raises the same `Refusal` for one that is closed as for one that is not there.
    """
    here = ctx.request.place
    try:
        place = here if channel == here.channel else await crew.surface.directory.fetch_place(here.account, channel)
    except TryAgain:
        raise Refusal("Discord did not answer.") from None
    if place is None or not (admitted := await audience.admit_places(crew, ctx, [place], refresh=True)):
        raise Refusal(CANNOT_READ)
    await deletion.erase_missed_deletions(crew, place)
    return admitted[0]


async def fetch_admitted_message(crew: Crew, ctx: RunContext, admitted: Admitted, message: str) -> ChatMessage:
    """Return one message of the place, or raise a `Refusal`."""
    place, msg = admitted.place, await admitted.fetch_message(message)
    if msg is None and message == place.channel and place.parent:
        msg = await admitted.fetch_opening()  # it has the thread's id, but lies in the channel
    if msg is None or not chat_history.filter_showable(crew, place.guild, [msg]):
        raise Refusal(f"There is no such message to read in {chat_history.name_place(crew, place)}.")
    return chat_history.expand_result(crew, msg)
