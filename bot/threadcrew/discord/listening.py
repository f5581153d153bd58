"""Hands each channel's messages to the engine in order, starting with those that were missed."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import TYPE_CHECKING

import discord

from threadcrew.core.chat.incoming import ChatMessage, IncomingMessage
from threadcrew.core.chat.posts import Envelope

from . import messages
from .client import FAILURES, CrewBot, find_member

if TYPE_CHECKING:
    from discord.abc import MessageableChannel

CATCH_UP = timedelta(minutes=65)  # an hour's downtime, and the start that follows it
_EDITS_COUNT = timedelta(days=1)  # after two, the engine no longer knows which messages it has taken
_PATIENCE_SECONDS = 10  # for what a new message waits on before it goes ahead of those that were missed
_LOOK_UP_SECONDS = 3  # discord.py sleeps through a rate limit, and the channel's other messages would wait too
_RETRY_SECONDS = (0.5, 1, 2, 5, 15, 30, 60, 120, 300, 600)
_CHANNELS_AT_ONCE = 5
_ARCHIVED_THREADS, _ARCHIVED_SERVED_SECONDS = 100, 2 * 86400  # each costs a call at every start
_WITH_MESSAGES = (discord.TextChannel, discord.Thread, discord.VoiceChannel, discord.StageChannel)
_WITHHELD = (
    "The bot can read only messages that mention it directly. Write that again with {bot}, "
    "or ask its operator to switch on the Message Content intent."
)

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Channel:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    caught_up: bool = False
    missed_after: int = 0  # where a catch-up that failed goes on
    last_heard: int = 0
    unread: set[int] = field(default_factory=set)  # new messages that wait their turn, or are being tried again

    def advance(self, message: int) -> str:
        """Returns the message that was heard just before this one, if none can lie between them."""
        previous = str(self.last_heard) if self.caught_up and 0 < self.last_heard < message else ""
        self.last_heard = max(self.last_heard, message)
        return previous

    def placed(self, incoming: IncomingMessage) -> IncomingMessage:
        """Marked, if it goes ahead of a message that is still unread."""
        is_next = self.caught_up and all(other >= int(incoming.id) for other in self.unread)
        return incoming if is_next else replace(incoming, follows_unread=True)


class Listener:
    def __init__(self, bot: CrewBot) -> None:
        self._bot, self._engine = bot, bot.engine
        self._channels: dict[int, _Channel] = defaultdict(_Channel)
        self._pace = asyncio.Semaphore(_CHANNELS_AT_ONCE)

    def interrupted(self) -> None:
        """Neither a new gateway session nor a server that comes back replays anything."""
        for state in self._channels.values():
            state.caught_up, state.last_heard = False, 0

    async def settled(self, channel_id: int) -> None:
        """Wait for the messages that came before, so that a deletion cannot overtake what it deletes."""
        if state := self._channels.get(channel_id):
            async with state.lock:
                pass

    async def hear(self, message: discord.Message) -> None:
        # Nothing is awaited before the channel's lock, which is fair, so two messages cannot swap.
        if self._is_for_us(message):
            (unread := self._channels[message.channel.id].unread).add(message.id)
            try:
                if not await self._attempt(message.channel, message):
                    await self._keep_trying(message.channel, message, _RETRY_SECONDS)
            finally:
                unread.discard(message.id)

    async def hear_edit(self, message: discord.Message) -> None:
        edited = message.edited_at and message.id > _earliest(_EDITS_COUNT)  # a link's preview is no edit
        if not edited or message.author.bot or not self._is_for_us(message):
            return
        await self._attempt(message.channel, None)  # the message itself, and those before it, go first
        state = self._channels[message.channel.id]
        async with state.lock:
            try:
                if incoming := await self._read(message, message.author):
                    await self._engine.handle_edit(state.placed(incoming))
            except FAILURES as error:
                log.warning("cannot read an edit in channel %s: %r", message.channel.id, error)

    def notice_post(self, envelope: Envelope) -> None:
        """Another account's post is heard once it is finished, which no event of Discord's tells."""
        bot = self._bot
        if envelope.account == bot.account or not self._engine.settings.accounts[bot.account].allow_bots:
            return
        post = self._post_for_us(envelope.message or "")
        if post and int(post.id) > _earliest(_EDITS_COUNT):
            bot.dispatch("handover", int(envelope.channel), int(post.id))

    async def hear_handover(self, channel_id: int, message_id: int) -> None:
        """The message is fetched, so that an account hears nothing from a place that it cannot read."""
        await self._bot.wait_until_ready()
        for delay in (0, *_RETRY_SECONDS):
            await asyncio.sleep(delay)
            try:
                channel = self._bot.get_channel(channel_id) or await self._bot.fetch_channel(channel_id)
                if isinstance(channel, _WITH_MESSAGES):
                    message = await channel.fetch_message(message_id)
                    message.author = await _with_roles(message) or message.author
                    await self.hear(message)
            except (discord.Forbidden, discord.NotFound):
                return
            except FAILURES as error:
                log.warning("cannot read another account's message in channel %s yet: %r", channel_id, error)
            else:
                return

    def _post_for_us(self, message: str) -> ChatMessage | None:
        post = self._engine.find_finished_post(message)
        return post if post and str(self._bot.user_id) in post.mentioned else None

    async def catch_up_on_server(self, guild: discord.Guild) -> None:
        await self._catch_up_where_behind([*guild.channels, *guild.threads])
        await self._catch_up_on([post for post in guild.threads if await self._awaits_help(post)])

    async def _awaits_help(self, post: discord.Thread) -> bool:
        """A recent post at a help desk to which nobody has replied, the bot having been away."""
        if post.message_count or post.id < _earliest() or self._cursor(post.id):
            return False
        if awaits := self._engine.is_help_desk(await self._bot.place_of(post.id, post.guild.id, post)):
            state = self._channels[post.id]
            state.caught_up, state.missed_after = False, post.id - 1
        return awaits

    async def catch_up_on_archived_threads(self) -> None:
        """Discord lists none of them, though one may have been closed just after a mention."""
        served = self._engine.served_channels(self._bot.account, within=_ARCHIVED_SERVED_SECONDS)
        unlisted = [int(channel) for channel in served if self._bot.get_channel(int(channel)) is None]
        found = []
        for thread in unlisted[:_ARCHIVED_THREADS]:
            with suppress(*FAILURES):
                found.append(await self._bot.fetch_channel(thread))
        await self._catch_up_where_behind(found)

    async def _catch_up_where_behind(self, channels: Iterable[object]) -> None:
        earliest, behind = _earliest(), []
        for channel in channels:
            if isinstance(channel, _WITH_MESSAGES) and (cursor := self._cursor(channel.id)):
                state = self._channels[channel.id]
                if state.missed_after or (channel.last_message_id or 0) > max(cursor, earliest):
                    behind.append(channel)
                else:
                    state.caught_up = True
        await self._catch_up_on(behind)

    async def catch_up_on_dms(self) -> None:
        await self._catch_up_on(
            self._bot.get_partial_messageable(int(channel), type=discord.ChannelType.private)
            for channel in self._engine.direct_channels(self._bot.account)
        )

    async def _catch_up_on(self, channels: Iterable["MessageableChannel"]) -> None:
        await asyncio.gather(*(self._keep_trying(channel, None, (0, *_RETRY_SECONDS)) for channel in channels))

    async def _keep_trying(
        self, channel: "MessageableChannel", live: discord.Message | None, delays: Iterable[float]
    ) -> None:
        for delay in delays:
            await asyncio.sleep(delay)
            async with self._pace:
                if await self._attempt(channel, live):
                    return

    async def _attempt(self, channel: "MessageableChannel", live: discord.Message | None) -> bool:
        """Whether all is read. Hearing a message again does no harm."""
        state = self._channels[channel.id]
        async with state.lock:
            try:
                if not state.caught_up:
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        await self._catch_up(channel, state, live)
            except FAILURES as error:
                log.warning("cannot catch up on channel %s yet: %r", channel.id, error)
            try:
                if live and (incoming := await self._read(live, live.author, state.advance(live.id))):
                    await self._take(live, state.placed(incoming))
            except (discord.Forbidden, discord.NotFound):
                pass  # its thread has gone, or closed to the bot
            except FAILURES as error:
                log.warning("cannot read a message in channel %s yet: %r", channel.id, error)
                return False
            return state.caught_up

    async def _catch_up(self, channel: "MessageableChannel", state: _Channel, live: discord.Message | None) -> None:
        state.missed_after = state.missed_after or self._cursor(channel.id)
        authors: dict[int, discord.Member | discord.User | None] = {}
        if state.missed_after:
            with suppress(discord.Forbidden, discord.NotFound):
                after = discord.Object(max(state.missed_after, _earliest()))
                async for message in channel.history(after=after, limit=None):
                    if self._is_for_us(message):
                        if live and message.id == live.id:
                            authors[message.author.id] = live.author
                        elif message.author.id not in authors:
                            authors[message.author.id] = await _with_roles(message)
                        author = authors[message.author.id]
                        if author and (incoming := await self._read(message, author, state.advance(message.id))):
                            await self._take(message, incoming)
                    state.missed_after = message.id
        state.caught_up, state.missed_after = True, 0

    def _cursor(self, channel_id: int) -> int:
        """0 where the bot has not served."""
        return int(self._engine.last_read_message(self._bot.account, str(channel_id)) or 0)

    def _is_for_us(self, message: discord.Message) -> bool:
        return message.type in messages.SPOKEN and not self._bot.wrote(message)

    async def _take(self, message: discord.Message, incoming: IncomingMessage) -> None:
        if messages.is_withheld(self._bot, message):
            self._engine.handle_unreadable(incoming, _WITHHELD.format(bot=f"<@{self._bot.user_id}>"))
        await self._engine.handle_message(incoming)

    async def _read(
        self, message: discord.Message, author: discord.Member | discord.User, previous: str = ""
    ) -> IncomingMessage | None:
        """None if it is another account's to answer. Another account's own post is read whole, at its first page."""
        bot = self._bot
        guild_id = message.guild.id if message.guild else getattr(message.channel, "guild_id", None)
        place = await bot.place_of(message.channel.id, guild_id, message.channel)
        await _resolve_reply(message)
        if not any(sibling.wrote(message) for sibling in bot.siblings):
            for_sibling = messages.is_for_sibling(bot, message)
            return None if for_sibling else messages.heard(bot, message, place, bot.member_of(author), previous)
        post = self._post_for_us(str(message.id))
        if post is None or post.id != str(message.id):
            return None
        message.content = post.text
        incoming = messages.heard(bot, message, place, bot.member_of(author), previous)
        return replace(incoming, attachments=incoming.attachments or post.attachments)


async def _resolve_reply(message: discord.Message) -> None:
    """Discord does not always send along the message that is replied to."""
    reference = message.reference
    if message.type is discord.MessageType.reply and reference and reference.message_id and not reference.resolved:
        with suppress(discord.Forbidden, discord.NotFound):
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                reference.resolved = await message.channel.fetch_message(reference.message_id)


async def _with_roles(message: discord.Message) -> discord.Member | discord.User | None:
    """History carries no roles, and access depends on them. None for someone who has left."""
    if message.guild is None or message.webhook_id:
        return message.author
    return await find_member(message.guild, message.author.id)


def _earliest(span: timedelta = CATCH_UP) -> int:
    return discord.utils.time_snowflake(discord.utils.utcnow() - span)
