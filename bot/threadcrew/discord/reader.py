"""Reads and searches a channel's messages."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

import discord
from discord.http import Route

from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.people import Place, PlaceKind
from threadcrew.core.errors import Refusal
from threadcrew.core.pacer import Pacer
from threadcrew.core.surface import ChannelInfo, MessageHits, MessageQuery

from . import message_parser
from .bot import CALL_ERRORS, CrewBot

_READ_SECONDS, _SEARCH_SECONDS = 5, 20
_INDEX_WAIT_SECONDS = 10
_NOT_INDEXED = 110000
_HITS_PER_PAGE = 25
_SLOP = 100  # words that may lie between those searched for; this is the most, and the default is 2
_FIRST_MESSAGES = 10  # Discord's notices can come before the first that someone wrote


class DiscordReader:
    """Reads and searches Discord's history, for prompts and for the `message` tool."""

    def __init__(self, bots: Mapping[str, CrewBot]) -> None:
        self._bots, self._pacer = bots, Pacer()

    async def fetch_info(self, place: Place) -> ChannelInfo:
        bot = self._bots[place.account]
        channel, thread = bot.get_channel(int(place.parent or place.channel)), None
        if place.parent:
            async with _refuse_on_error():
                found = bot.get_channel(int(place.channel)) or await bot.fetch_channel(int(place.channel))
            thread = found if isinstance(found, discord.Thread) else None
        return ChannelInfo(
            topic=getattr(channel, "topic", None) or "",
            tags=tuple(tag.name for tag in thread.applied_tags) if thread else (),
            locked=bool(thread and thread.locked),
            forum=isinstance(channel, discord.ForumChannel) and not place.parent,
            withheld=bool(place.guild) and not bot.app_info.has_content_intent,
        )

    async def fetch_opening(self, thread: Place) -> ChatMessage | None:
        # A thread that is opened on a message takes that message's id.
        channel = replace(thread, channel=thread.parent)
        if thread.kind is PlaceKind.THREAD and (starter := await self.fetch_message(channel, thread.channel)):
            return starter
        return next((quote for quote in await self.fetch_after(thread, "0", _FIRST_MESSAGES) if quote.text), None)

    async def fetch_message(self, place: Place, message: str) -> ChatMessage | None:
        async with _refuse_on_error():
            with suppress(discord.NotFound):
                return _convert_message(
                    self._bots[place.account], await self._channel(place).fetch_message(int(message))
                )
        return None

    async def fetch_before(self, place: Place, message: str, limit: int) -> Sequence[ChatMessage]:
        return await self._fetch_page(place, limit, before=message or None)

    async def fetch_after(self, place: Place, message: str, limit: int) -> Sequence[ChatMessage]:
        return (await self._fetch_page(place, limit, after=message))[::-1]

    async def search(self, place: Place, search: MessageQuery) -> MessageHits:
        bot = self._bots[place.account]
        if (guild := bot.get_guild(int(place.guild or 0))) is None:
            raise Refusal("Discord lets no bot search a DM, and no server's channel was named.")
        if not bot.app_info.has_content_intent:
            raise Refusal("Discord's search needs the Message Content intent, which is off.")
        async with _refuse_on_error(_SEARCH_SECONDS):
            answer = await _search_when_indexed(bot, guild, search)
            threads = [discord.Thread(guild=guild, state=guild._state, data=t) for t in answer.get("threads") or ()]
            archived, found = {thread.id: thread for thread in threads}, []
            # Each hit comes in a list of its own, which once held its neighbours too.
            for data in (each for group in answer["messages"] for each in group if each.get("hit", True)):
                channel = int(data["channel_id"])
                with suppress(discord.Forbidden, discord.NotFound):
                    known = guild.get_channel_or_thread(channel) or archived.get(channel)
                    there = await bot.get_place(channel, guild.id, known)
                    found.append((there, self._parse_message(there, data)))
        following = search.skip + _HITS_PER_PAGE
        more = following < answer["total_results"]  # a page can be short and yet not be the last
        return MessageHits(found, following if more else None, answer["doing_deep_historical_index"])

    async def _fetch_page(self, place: Place, limit: int, **bound: str | None) -> list[ChatMessage]:
        async with _refuse_on_error():
            page = await self._bots[place.account].http.logs_from(place.channel, limit, **bound)
        await self._pacer.wait_turn()
        return [self._parse_message(place, data) for data in page]

    def _parse_message(self, place: Place, data: Any) -> ChatMessage:
        bot = self._bots[place.account]
        return _convert_message(bot, discord.Message(state=bot._connection, channel=self._channel(place), data=data))

    def _channel(self, place: Place) -> discord.PartialMessageable:
        guild = int(place.guild) if place.guild else None
        return self._bots[place.account].get_partial_messageable(int(place.channel), guild_id=guild)


@asynccontextmanager
async def _refuse_on_error(seconds: float = _READ_SECONDS) -> AsyncIterator[None]:
    """Limit the time of the Discord calls in the block, and turn their errors into a `Refusal`."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except (discord.Forbidden, discord.NotFound):
        raise Refusal("Discord does not let the bot read there.") from None
    except CALL_ERRORS:
        raise Refusal("Discord did not answer.") from None


async def _search_when_indexed(bot: CrewBot, guild: discord.Guild, search: MessageQuery) -> dict[str, Any]:
    """Run Discord's search, waiting a little if the server is not indexed yet."""
    query = [
        ("content", search.words),
        ("slop", str(_SLOP)),
        ("author_id", search.author),
        *(("channel_id", channel) for channel in search.channels),
        ("min_id", search.after),
        ("max_id", search.before),
        ("offset", str(search.skip or "")),
        ("limit", str(_HITS_PER_PAGE)),
        ("include_nsfw", "true"),
    ]
    route, waited = Route("GET", "/guilds/{guild_id}/messages/search", guild_id=guild.id), 0.0
    while True:
        answer: dict[str, Any] = await bot.http.request(route, params=[each for each in query if each[1]])
        if answer.get("code") != _NOT_INDEXED:
            return answer
        delay = max(answer.get("retry_after", 0), 1)  # 0 means "soon"
        if (waited := waited + delay) > _INDEX_WAIT_SECONDS:
            raise Refusal("Discord has not indexed this server yet; try again in a few minutes.")
        await asyncio.sleep(delay)


def _convert_message(bot: CrewBot, message: discord.Message) -> ChatMessage:
    """Convert a message of the history. One of Discord's own notices becomes a message with no text."""
    starter = message.type is discord.MessageType.thread_starter_message
    shown = message_parser.get_replied_message(message) if starter else message
    if shown is None or shown.type not in message_parser.USER_MESSAGE_TYPES:
        return ChatMessage(id=str(message.id), text="", sent_at=message.created_at.timestamp())
    return message_parser.to_chat_message(bot, shown)
