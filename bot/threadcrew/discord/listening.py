"""Hands each channel's messages to the engine in order, starting with those that were missed."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

import aiohttp
import discord

from threadcrew.engine import admission
from threadcrew.store.database import DiskTrouble

from . import messages
from .client import CrewBot, find_member

CATCH_UP = timedelta(minutes=65)  # an hour's downtime, and the start that follows it
_CATCH_UP_MESSAGES = 5000
_ATTEMPTS = 5
_PASSING = (discord.DiscordServerError, aiohttp.ClientError, OSError)

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Channel:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    caught_up: bool = False
    last_heard: int = 0


class Listener:
    def __init__(self, bot: CrewBot) -> None:
        self._bot, self._crew = bot, bot.engine.crew
        self._channels: dict[int, _Channel] = defaultdict(_Channel)

    def reconnected(self) -> None:
        """A new gateway session replays nothing."""
        for state in self._channels.values():
            state.caught_up, state.last_heard = False, 0

    async def settled(self, channel_id: int) -> None:
        """Wait for the messages that came before, so that a deletion cannot overtake what it deletes."""
        if state := self._channels.get(channel_id):
            async with state.lock:
                pass

    async def hear(self, message: discord.Message) -> None:
        if self._is_for_us(message):
            await self._in_order(message.channel, message)

    async def catch_up_on_server(self, guild: discord.Guild) -> None:
        earliest = _earliest()
        for channel in (*guild.channels, *guild.threads):
            if isinstance(channel, discord.abc.Messageable):
                cursor = self._crew.store.reading.cursor(self._bot.account, str(channel.id))
                if cursor and (channel.last_message_id or 0) > max(int(cursor), earliest):
                    await self._in_order(channel, None)

    async def catch_up_on_dms(self) -> None:
        for channel in self._crew.store.reading.direct_channels(self._bot.account):
            await self._in_order(
                self._bot.get_partial_messageable(int(channel), type=discord.ChannelType.private), None
            )

    async def _in_order(self, channel: "discord.abc.MessageableChannel", live: discord.Message | None) -> None:
        # Nothing is awaited before the lock, which is fair, so two messages cannot swap.
        state = self._channels[channel.id]
        async with state.lock:
            for attempt in range(_ATTEMPTS):
                try:
                    if not state.caught_up and attempt < _ATTEMPTS - 1:
                        await self._catch_up(channel, state)
                    state.caught_up = True
                    if live:
                        await self._take(live, live.author, state)
                    return
                except _PASSING as error:
                    log.warning("cannot read channel %s: %r", channel.id, error)
                    await asyncio.sleep(2**attempt / 2)

    async def _catch_up(self, channel: "discord.abc.MessageableChannel", state: _Channel) -> None:
        if (cursor := self._crew.store.reading.cursor(self._bot.account, str(channel.id))) is None:
            return
        authors: dict[int, discord.Member | discord.User | None] = {}
        with suppress(discord.Forbidden, discord.NotFound):
            async for message in channel.history(
                after=discord.Object(max(int(cursor), _earliest())), limit=_CATCH_UP_MESSAGES
            ):
                if not self._is_for_us(message):
                    continue
                if message.author.id not in authors:
                    authors[message.author.id] = await _with_roles(message)
                if author := authors[message.author.id]:
                    await self._take(message, author, state)

    def _is_for_us(self, message: discord.Message) -> bool:
        return message.type in messages.SPOKEN and not self._bot.wrote(message)

    async def _take(self, message: discord.Message, author: discord.Member | discord.User, state: _Channel) -> None:
        bot, previous = self._bot, str(state.last_heard or "")
        guild_id = message.guild.id if message.guild else getattr(message.channel, "guild_id", None)
        place = await bot.place_of(message.channel.id, guild_id, message.channel)
        state.last_heard = max(state.last_heard, message.id)
        for_sibling = any(
            other.wrote(message) or messages.addresses(other, message) for other in bot.siblings if other is not bot
        )
        if for_sibling and not messages.mentions(bot, message):
            return
        member = bot.member_of(author)
        try:
            await bot.engine.hear(messages.heard(bot, message, place, member, previous))
        except DiskTrouble:
            # The outbox is on the disk that is full, so this one notice goes around it.
            if admission.may_be_told(self._crew, member):
                with suppress(discord.HTTPException):
                    await message.reply(admission.DISK_FULL)


async def _with_roles(message: discord.Message) -> discord.Member | discord.User | None:
    """History carries no roles, and access depends on them. None for someone who has left."""
    if message.guild is None or message.webhook_id:
        return message.author
    return await find_member(message.guild, message.author.id)


def _earliest() -> int:
    return discord.utils.time_snowflake(discord.utils.utcnow() - CATCH_UP)
