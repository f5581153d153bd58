"""Hands each channel's messages to the engine in order, starting with those that were missed."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import discord

from threadcrew.core.chat.incoming import ChatMessage, IncomingMessage
from threadcrew.core.chat.posts import Envelope
from threadcrew.core.i18n import N_
from threadcrew.engine.engine import Engine

from . import message_parser
from .bot import CALL_ERRORS, CrewBot, find_member

if TYPE_CHECKING:
    from discord.abc import MessageableChannel

CATCH_UP_WINDOW = timedelta(minutes=65)  # an hour's downtime, and the start that follows it
POST_WINDOW = timedelta(days=7)  # the most of a downtime in which a help desk's posts and old requests are looked for
_EDIT_WINDOW = timedelta(days=1)  # after two, the engine no longer knows which messages it has taken
_CATCH_UP_SECONDS = 10  # for what a new message waits on before it goes ahead of those that were missed
_LOOK_UP_SECONDS = 3  # discord.py sleeps through a rate limit, and the channel's other messages would wait too
_RETRY_SECONDS = (0.5, 1, 2, 5, 15, 30, 60, 120, 300, 600)
_CHANNELS_AT_ONCE = 5
_OLD_MESSAGES = 300  # of one channel, among which requests that are too old to answer are looked for
_TOO_OLD = N_("The bot was offline, and does not act on messages that are over an hour old. Please ask again.")
_REMEMBERED_EDITS = 1000
MESSAGE_CHANNEL_TYPES = (discord.TextChannel, discord.Thread, discord.VoiceChannel, discord.StageChannel)

log = logging.getLogger(__name__)


@dataclass(slots=True)
class ChannelState:
    """How far one channel has been read, and how its catch-up is to go."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    caught_up: bool = False
    missed_after: int = 0  # where a catch-up that failed goes on
    is_new_post: bool = False  # it is read from its first message, however old that is
    only_requests: bool = False  # other talk is skipped, since each author costs a call
    last_seen: int = 0
    first_by_person: int = 0  # of the messages seen. discord.py never raises a thread's count, so that cannot tell
    unread: set[int] = field(default_factory=set)  # new messages that wait their turn, or are being tried again

    def advance(self, message: int) -> str:
        """Record a message as seen, and return the id of the one just before it, if none can lie between them."""
        previous = str(self.last_seen) if self.caught_up and 0 < self.last_seen < message else ""
        self.last_seen = max(self.last_seen, message)
        return previous

    def mark_if_out_of_order(self, incoming: IncomingMessage) -> IncomingMessage:
        """Return the message, marked if it goes ahead of one that is still unread."""
        is_next = self.caught_up and all(other >= int(incoming.id) for other in self.unread)
        return incoming if is_next else replace(incoming, follows_unread=True)


class MessageListener:
    """Passes one account's messages and edits to the engine, and catches up on those that it missed."""

    def __init__(self, bot: CrewBot) -> None:
        self._bot, self._engine = bot, bot.engine
        self.channels: dict[int, ChannelState] = defaultdict(ChannelState)
        self._last_edits: dict[int, int] = {}  # by message, a hash of its latest version
        self._last_heard = self._heard_before_gap = 0  # ids of messages, in any channel
        self._channel_slots = asyncio.Semaphore(_CHANNELS_AT_ONCE)

    def mark_all_behind(self) -> None:
        """Note that every channel may have missed messages.

        Neither a new gateway session nor a server that comes back replays anything.
        """
        self._engine.handle_gap()
        self._heard_before_gap = self._last_heard
        for state in self.channels.values():
            state.caught_up, state.last_seen = False, 0

    async def wait_for_earlier_messages(self, channel_id: int) -> None:
        """Wait until a channel's earlier messages are handled, so that a deletion cannot overtake what it deletes."""
        if state := self.channels.get(channel_id):
            async with state.lock:
                pass

    async def handle_message(self, message: discord.Message) -> None:
        """Pass a new message to the engine, after any that were missed in its channel."""
        self._last_heard = max(self._last_heard, message.id)
        # Nothing is awaited before the channel's lock, which is fair, so two messages cannot swap.
        if self._is_relevant(message):
            (unread := self.channels[message.channel.id].unread).add(message.id)
            try:
                if not await self._read_channel(message.channel, message):
                    await self._read_with_retries(message.channel, message, _RETRY_SECONDS, self._channel_slots)
            finally:
                unread.discard(message.id)

    async def handle_edit(self, message: discord.Message) -> None:
        """Pass an edit to the engine. Only a member's edit of a recent message can ask for work."""
        if not (self._is_relevant(message) and self._claim_edit(message)):
            return
        may_ask = not message.author.bot and message.id > earliest_id(_EDIT_WINDOW)
        if may_ask:
            await self._read_channel(message.channel, None)  # the message itself, and those before it, go first
        elif not self._engine.holds_message(str(message.id)):
            return
        state = self.channels[message.channel.id]
        async with state.lock:
            try:
                if incoming := await self._parse(message, message.author):
                    await self._engine.handle_edit(state.mark_if_out_of_order(incoming), may_ask=may_ask)
            except CALL_ERRORS as error:
                log.warning("cannot read an edit in channel %s: %r", message.channel.id, error)

    def _claim_edit(self, message: discord.Message) -> bool:
        """Return whether an update is a new edit. A pin or a link's preview comes with the time of the last one."""
        edited, known = message.edited_at, self._last_edits
        if edited is None or discord.utils.utcnow() - edited > CATCH_UP_WINDOW:
            return False
        version = hash((edited, message.content, *(file.id for file in message.attachments)))
        is_new, known[message.id] = known.pop(message.id, None) != version, version
        if len(known) > _REMEMBERED_EDITS:
            del known[next(iter(known))]
        return is_new

    def check_for_handover(self, envelope: Envelope) -> None:
        """Raise a `handover` event if another account's finished post mentions this bot.

        No event of Discord's says when a post is finished.
        """
        bot = self._bot
        if envelope.account == bot.account or not self._engine.settings.accounts[bot.account].allow_bots:
            return
        post = self._post_mentioning_bot(envelope.message or "")
        if post and int(post.id) > earliest_id(_EDIT_WINDOW):
            bot.dispatch("handover", int(envelope.channel), int(post.id))

    async def handle_handover(self, channel_id: int, message_id: int) -> None:
        """Pass another account's message to the engine.

        It is fetched, so that an account gets nothing from a place that it cannot read.
        """
        await self._bot.wait_until_ready()
        for delay in (0, *_RETRY_SECONDS):
            await asyncio.sleep(delay)
            try:
                channel = self._bot.get_channel(channel_id) or await self._bot.fetch_channel(channel_id)
                if isinstance(channel, MESSAGE_CHANNEL_TYPES):
                    message = await channel.fetch_message(message_id)
                    message.author = await _fetch_author(message) or message.author
                    await self.handle_message(message)
            except (discord.Forbidden, discord.NotFound):
                return
            except CALL_ERRORS as error:
                log.warning("cannot read another account's message in channel %s yet: %r", channel_id, error)
            else:
                return

    def _post_mentioning_bot(self, message: str) -> ChatMessage | None:
        post = self._engine.find_finished_post(message)
        return post if post and str(self._bot.user_id) in post.mentioned else None

    @property
    def last_heard_before_gap(self) -> int:
        """The id up to which the account heard everything: before its connection broke, or else the bot stopped."""
        return self._heard_before_gap or get_downtime_id(self._engine)

    async def catch_up_on(
        self, channels: Iterable["MessageableChannel"], slots: asyncio.Semaphore | None = None
    ) -> None:
        """Read what these channels missed, a few at a time. With `slots` they get a queue of their own."""
        slots, delays = slots or self._channel_slots, (0, *_RETRY_SECONDS)
        await asyncio.gather(*(self._read_with_retries(channel, None, delays, slots) for channel in channels))

    async def _read_with_retries(
        self,
        channel: "MessageableChannel",
        new_message: discord.Message | None,
        delays: Iterable[float],
        slots: asyncio.Semaphore,
    ) -> None:
        for delay in delays:
            await asyncio.sleep(delay)
            async with slots:
                if await self._read_channel(channel, new_message):
                    return

    async def _read_channel(self, channel: "MessageableChannel", new_message: discord.Message | None) -> bool:
        """Catch up on a channel and pass on `new_message`; return whether all is read.

        Passing a message on twice does no harm.
        """
        state = self.channels[channel.id]
        async with state.lock:
            try:
                if not state.caught_up:
                    async with asyncio.timeout(_CATCH_UP_SECONDS):
                        await self._catch_up(channel, state, new_message)
            except CALL_ERRORS as error:
                log.warning("cannot catch up on channel %s yet: %r", channel.id, error)
            try:
                if new_message and (
                    incoming := await self._parse(new_message, new_message.author, state.advance(new_message.id))
                ):
                    await self._pass_to_engine(new_message, state.mark_if_out_of_order(incoming))
            except (discord.Forbidden, discord.NotFound):
                pass  # its thread has gone, or closed to the bot
            except CALL_ERRORS as error:
                log.warning("cannot read a message in channel %s yet: %r", channel.id, error)
                return False
            return state.caught_up

    async def _catch_up(
        self, channel: "MessageableChannel", state: ChannelState, new_message: discord.Message | None
    ) -> None:
        state.missed_after = state.missed_after or self.get_last_read_id(channel.id)
        authors: dict[int, discord.Member | discord.User | None] = {}
        if state.missed_after:
            with suppress(discord.Forbidden, discord.NotFound):
                if not state.is_new_post:
                    await self._decline_old_requests(channel, state)
                after = discord.Object(max(state.missed_after, 0 if state.is_new_post else earliest_id()))
                async for message in channel.history(after=after, limit=None):
                    if self._is_relevant(message) and (not state.only_requests or await self._find_request(message)):
                        if new_message and message.id == new_message.id:
                            authors[message.author.id] = new_message.author
                        elif message.author.id not in authors:
                            authors[message.author.id] = await _fetch_author(message)
                        author = authors[message.author.id]
                        if author and (incoming := await self._parse(message, author, state.advance(message.id))):
                            is_first = state.is_new_post and state.missed_after < channel.id
                            if is_first and author.id == getattr(channel, "owner_id", None):
                                incoming = replace(incoming, opens_thread=True)
                            await self._pass_to_engine(message, replace(incoming, was_missed=message != new_message))
                    state.missed_after = message.id
        state.caught_up, state.missed_after, state.is_new_post, state.only_requests = True, 0, False, False

    async def _find_request(self, message: discord.Message) -> IncomingMessage | None:
        """Convert a message without its author's roles, if it is plainly meant for the bot."""
        incoming = await self._parse(message, message.author)
        return incoming if incoming and self._engine.is_plain_request(incoming) else None

    async def _decline_old_requests(self, channel: "MessageableChannel", state: ChannelState) -> None:
        """Tell whoever asked for something earlier in the gap than the bot catches up on."""
        before = earliest_id()
        if (after := max(state.missed_after, find_gap_start(self.last_heard_before_gap))) >= before:
            return
        history = channel.history(
            after=discord.Object(after), before=discord.Object(before), limit=_OLD_MESSAGES, oldest_first=False
        )
        asked: dict[int, tuple[discord.Message, IncomingMessage]] = {}  # the latest of each member
        async for message in history:
            may_ask = self._is_relevant(message) and not (message.author.bot or message.author.id in asked)
            if may_ask and (incoming := await self._find_request(message)):
                asked[message.author.id] = message, incoming
        for message, incoming in reversed(asked.values()):
            if author := await _fetch_author(message):
                member = self._bot.to_member(author)
                self._engine.handle_unreadable(replace(incoming, member=member, mentions_bot=True), _TOO_OLD)
            state.missed_after = message.id
        state.missed_after = before

    def get_last_read_id(self, channel_id: int) -> int:
        """Return the id up to which the engine has read a channel, or 0 where the bot has not served."""
        return int(self._engine.last_read_message(self._bot.account, str(channel_id)) or 0)

    def _is_relevant(self, message: discord.Message) -> bool:
        return message.type in message_parser.USER_MESSAGE_TYPES and not self._bot.is_own_message(message)

    async def _pass_to_engine(self, message: discord.Message, incoming: IncomingMessage) -> None:
        if len(self._bot.siblings) > 1 and await self._leave_to_sibling(message, incoming):
            return
        if message_parser.is_content_hidden(self._bot, message):
            self._engine.handle_unreadable(incoming, _describe_no_content(f"<@{self._bot.user_id}>"))
        await self._engine.handle_message(incoming)

    async def _leave_to_sibling(self, message: discord.Message, incoming: IncomingMessage) -> bool:
        """Whether another account takes a message that names none. In a race, agents would take turns in one post."""
        if message.guild is None or incoming.addresses_bot or incoming.member.bot:
            return False
        channel, views = message.channel, []
        # An account is sure to look for what it missed only in a new post, and where it has served.
        is_for_all = not incoming.was_missed or self.channels[channel.id].is_new_post
        for bot in self._bot.siblings:
            will_read = is_for_all or self._engine.last_read_message(bot.account, str(channel.id))
            if will_read and bot.can_answer_unasked_in(incoming.place):
                place = await bot.get_place(channel.id, message.guild.id, channel)
                views.append((place, replace(incoming.member, owner=incoming.member.id in bot.app_info.owners)))
        # Accounts decide at different moments, between which a connection, a permission or the config may change.
        gone = {bot.account for bot in self._bot.siblings if message.id in bot.left_messages}
        if is_left := self._engine.leave_to_another(incoming, [view for view in views if view[0].account not in gone]):
            self._bot.left_messages.append(message.id)
        return is_left

    async def _parse(
        self, message: discord.Message, author: discord.Member | discord.User, previous: str = ""
    ) -> IncomingMessage | None:
        """Convert a message for the engine, or return None if it is another account's to answer.

        Another account's own post is read whole, at its first page.
        """
        bot = self._bot
        guild_id = message.guild.id if message.guild else getattr(message.channel, "guild_id", None)
        place = await bot.get_place(message.channel.id, guild_id, message.channel)
        await _resolve_reply(message)
        if not any(sibling.is_own_message(message) for sibling in bot.siblings):
            state = self.channels[message.channel.id]
            state.first_by_person = state.first_by_person or (0 if author.bot else message.id)
            if message_parser.is_for_other_account(bot, message):
                return None
            incoming = message_parser.to_incoming_message(bot, message, place, bot.to_member(author), previous)
            is_later = incoming.opens_thread and 0 < state.first_by_person < message.id
            return replace(incoming, opens_thread=False) if is_later else incoming
        post = self._post_mentioning_bot(str(message.id))
        if post is None or post.id != str(message.id):
            return None
        message.content = post.text
        incoming = message_parser.to_incoming_message(bot, message, place, bot.to_member(author), previous)
        return replace(incoming, attachments=incoming.attachments or post.attachments)


async def _resolve_reply(message: discord.Message) -> None:
    """Fetch the message that is replied to, where Discord has not sent it along."""
    reference = message.reference
    if message.type is discord.MessageType.reply and reference and reference.message_id and not reference.resolved:
        with suppress(discord.Forbidden, discord.NotFound):
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                reference.resolved = await message.channel.fetch_message(reference.message_id)


async def _fetch_author(message: discord.Message) -> discord.Member | discord.User | None:
    """Fetch a message's author with their roles, or return None if they have left.

    History carries no roles, and access depends on them.
    """
    if message.guild is None or message.webhook_id:
        return message.author
    return await find_member(message.guild, message.author.id)


def earliest_id(span: timedelta = CATCH_UP_WINDOW) -> int:
    """Return the id that a message from this long ago would have."""
    return discord.utils.time_snowflake(discord.utils.utcnow() - span)


def get_downtime_id(engine: Engine) -> int:
    """Return the id that a message from the start of the bot's downtime would have."""
    return discord.utils.time_snowflake(datetime.fromtimestamp(engine.get_downtime_start(), UTC))


def find_gap_start(last_heard: int) -> int:
    """Return the id after which messages may have been missed: from an hour ago to a week ago."""
    return max(min(earliest_id(), last_heard), earliest_id(POST_WINDOW))


def _describe_no_content(bot: str) -> str:
    return N_(
        "The bot can read only messages that mention it directly. Write that again with {bot}, or "
        "ask its operator to switch on the Message Content intent.",
        bot=bot,
    )
