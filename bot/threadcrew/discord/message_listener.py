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
from threadcrew.core.chat.people import AUTOMATION_ID, Member
from threadcrew.core.chat.posts import Envelope
from threadcrew.core.i18n import N_
from threadcrew.core.policy import access

from . import message_parser
from .bot import CALL_ERRORS, CrewBot, find_member

if TYPE_CHECKING:
    from discord.abc import MessageableChannel

CATCH_UP_WINDOW = timedelta(minutes=65)  # an hour's downtime, and the start that follows it
_POST_WINDOW = timedelta(days=7)  # the most of a downtime in which a help desk's posts and old requests are looked for
_EDIT_WINDOW = timedelta(days=1)  # after two, the engine no longer knows which messages it has taken
_CATCH_UP_SECONDS = 10  # for what a new message waits on before it goes ahead of those that were missed
_LOOK_UP_SECONDS = 3  # discord.py sleeps through a rate limit, and the channel's other messages would wait too
_RETRY_SECONDS = (0.5, 1, 2, 5, 15, 30, 60, 120, 300, 600)
_CHANNELS_AT_ONCE = 5
_FIRST_USED_AT_ONCE = 2  # in a queue of their own, since they can be thousands, and few hold a request
_OLD_MESSAGES = 300  # of one channel, among which requests that are too old to answer are looked for
_TOO_OLD = N_("The bot was offline, and does not act on messages that are over an hour old. Please ask again.")
_REMEMBERED_EDITS = 1000
_ARCHIVED_THREADS, _ARCHIVED_SERVED_SECONDS = 100, 2 * 86400  # each costs a call at every start
_ANYONE = Member(id=AUTOMATION_ID, name="")  # whom no list of users or roles keeps out
_MESSAGE_CHANNEL_TYPES = (discord.TextChannel, discord.Thread, discord.VoiceChannel, discord.StageChannel)

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _ChannelState:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    caught_up: bool = False
    missed_after: int = 0  # where a catch-up that failed goes on
    is_new_post: bool = False  # it is read from its first message, however old that is
    only_requests: bool = False  # other talk is skipped, since each author costs a call
    last_seen: int = 0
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
        self._channels: dict[int, _ChannelState] = defaultdict(_ChannelState)
        self._last_edits: dict[int, int] = {}  # by message, a hash of its latest version
        self._servers_read: set[int] = set()  # since the start
        self._last_heard = self._heard_before_gap = 0  # ids of messages, in any channel
        self._channel_slots = asyncio.Semaphore(_CHANNELS_AT_ONCE)
        self._first_used_slots = asyncio.Semaphore(_FIRST_USED_AT_ONCE)

    def mark_all_behind(self) -> None:
        """Note that every channel may have missed messages.

        Neither a new gateway session nor a server that comes back replays anything.
        """
        self._engine.handle_gap()
        self._heard_before_gap = self._last_heard
        for state in self._channels.values():
            state.caught_up, state.last_seen = False, 0

    async def wait_for_earlier_messages(self, channel_id: int) -> None:
        """Wait until a channel's earlier messages are handled, so that a deletion cannot overtake what it deletes."""
        if state := self._channels.get(channel_id):
            async with state.lock:
                pass

    async def handle_message(self, message: discord.Message) -> None:
        """Pass a new message to the engine, after any that were missed in its channel."""
        self._last_heard = max(self._last_heard, message.id)
        # Nothing is awaited before the channel's lock, which is fair, so two messages cannot swap.
        if self._is_relevant(message):
            (unread := self._channels[message.channel.id].unread).add(message.id)
            try:
                if not await self._read_channel(message.channel, message):
                    await self._read_with_retries(message.channel, message, _RETRY_SECONDS, self._channel_slots)
            finally:
                unread.discard(message.id)

    async def handle_edit(self, message: discord.Message) -> None:
        """Pass an edit to the engine. Only a member's edit of a recent message can ask for work."""
        if not (self._is_relevant(message) and self._claim_edit(message)):
            return
        may_ask = not message.author.bot and message.id > _earliest_id(_EDIT_WINDOW)
        if may_ask:
            await self._read_channel(message.channel, None)  # the message itself, and those before it, go first
        elif not self._engine.holds_message(str(message.id)):
            return
        state = self._channels[message.channel.id]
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
        if post and int(post.id) > _earliest_id(_EDIT_WINDOW):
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
                if isinstance(channel, _MESSAGE_CHANNEL_TYPES):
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

    async def catch_up_on_server(self, guild: discord.Guild) -> None:
        """Read what was missed in a server's channels and threads, and in unanswered posts that need no mention."""
        channels, earliest = [*guild.channels, *guild.threads], _earliest_id()
        if guild.id not in self._servers_read:
            earliest = self._find_gap_start(self._get_downtime_id())
        self._servers_read.add(guild.id)
        behind = self._list_behind(channels)
        behind += [post for post in guild.threads if await self._is_unanswered_post(post, earliest)]
        first_used = await self._list_first_used(guild, set(channels) - set(behind))
        await asyncio.gather(self._catch_up_on(behind), self._catch_up_on(first_used, self._first_used_slots))

    async def _list_first_used(self, guild: discord.Guild, channels: Iterable[object]) -> list["MessageableChannel"]:
        """List the channels that the bot may serve but never has, and in which someone wrote during the gap."""
        if (me := guild.me) is None:
            return []
        joined = discord.utils.time_snowflake(me.joined_at) if me.joined_at else 0
        after = max(self._heard_before_gap or self._get_downtime_id(), joined, _earliest_id(_POST_WINDOW))
        found: list[MessageableChannel] = []
        for channel in channels:
            if not isinstance(channel, _MESSAGE_CHANNEL_TYPES) or (channel.last_message_id or 0) <= after:
                continue
            with suppress(discord.ClientException):  # a thread whose parent is unknown
                if self._last_read_id(channel.id) or not channel.permissions_for(me).read_message_history:
                    continue
                place = await self._bot.get_place(channel.id, guild.id, channel)
                if grant := access.find_grant(self._engine.settings.accounts[place.account], place, _ANYONE):
                    state = self._channels[channel.id]
                    state.caught_up, state.only_requests = False, grant.require_mention
                    state.missed_after = state.missed_after or after
                    found.append(channel)
        return found

    def _get_downtime_id(self) -> int:
        return discord.utils.time_snowflake(datetime.fromtimestamp(self._engine.get_downtime_start(), UTC))

    def _find_gap_start(self, heard: int = 0) -> int:
        """Return the id after which messages may have been missed: from an hour ago to a week ago."""
        heard = heard or self._heard_before_gap or self._get_downtime_id()
        return max(min(_earliest_id(), heard), _earliest_id(_POST_WINDOW))

    async def _is_unanswered_post(self, post: discord.Thread, earliest: int) -> bool:
        """Whether this is a recent post that the bot has not read, in a place where the bot answers unasked."""
        if post.id < earliest or self._last_read_id(post.id):
            return False
        if awaits := self._engine.answers_unasked(await self._bot.get_place(post.id, post.guild.id, post)):
            state = self._channels[post.id]
            state.caught_up, state.missed_after, state.is_new_post = False, post.id - 1, True
        return awaits

    async def catch_up_on_archived_threads(self) -> None:
        """Read what was missed in recently served threads that are archived now.

        Discord lists none of them, though one may have been closed just after a mention.
        """
        served = self._engine.served_channels(self._bot.account, within=_ARCHIVED_SERVED_SECONDS)
        unlisted = [int(channel) for channel in served if self._bot.get_channel(int(channel)) is None]
        found = []
        for thread in unlisted[:_ARCHIVED_THREADS]:
            with suppress(*CALL_ERRORS):
                found.append(await self._bot.fetch_channel(thread))
        await self._catch_up_on(self._list_behind(found))

    def _list_behind(self, channels: Iterable[object]) -> list["MessageableChannel"]:
        """List the served channels that have unread messages."""
        earliest, behind = self._find_gap_start(), list["MessageableChannel"]()
        for channel in channels:
            if isinstance(channel, _MESSAGE_CHANNEL_TYPES) and (cursor := self._last_read_id(channel.id)):
                state = self._channels[channel.id]
                if state.missed_after or (channel.last_message_id or 0) > max(cursor, earliest):
                    behind.append(channel)
                else:
                    state.caught_up = True
        return behind

    async def catch_up_on_dms(self) -> None:
        await self._catch_up_on(
            self._bot.get_partial_messageable(int(channel), type=discord.ChannelType.private)
            for channel in self._engine.direct_channels(self._bot.account)
        )

    async def _catch_up_on(
        self, channels: Iterable["MessageableChannel"], slots: asyncio.Semaphore | None = None
    ) -> None:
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
        state = self._channels[channel.id]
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
        self, channel: "MessageableChannel", state: _ChannelState, new_message: discord.Message | None
    ) -> None:
        state.missed_after = state.missed_after or self._last_read_id(channel.id)
        authors: dict[int, discord.Member | discord.User | None] = {}
        if state.missed_after:
            with suppress(discord.Forbidden, discord.NotFound):
                if not state.is_new_post:
                    await self._decline_old_requests(channel, state)
                after = discord.Object(max(state.missed_after, 0 if state.is_new_post else _earliest_id()))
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
                            await self._pass_to_engine(message, incoming)
                    state.missed_after = message.id
        state.caught_up, state.missed_after, state.is_new_post, state.only_requests = True, 0, False, False

    async def _find_request(self, message: discord.Message) -> IncomingMessage | None:
        """Convert a message without its author's roles, if it is plainly meant for the bot."""
        incoming = await self._parse(message, message.author)
        return incoming if incoming and self._engine.is_plain_request(incoming) else None

    async def _decline_old_requests(self, channel: "MessageableChannel", state: _ChannelState) -> None:
        """Tell whoever asked for something earlier in the gap than the bot catches up on."""
        before = _earliest_id()
        if (after := max(state.missed_after, self._find_gap_start())) >= before:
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

    def _last_read_id(self, channel_id: int) -> int:
        """Return the id up to which the engine has read a channel, or 0 where the bot has not served."""
        return int(self._engine.last_read_message(self._bot.account, str(channel_id)) or 0)

    def _is_relevant(self, message: discord.Message) -> bool:
        return message.type in message_parser.USER_MESSAGE_TYPES and not self._bot.is_own_message(message)

    async def _pass_to_engine(self, message: discord.Message, incoming: IncomingMessage) -> None:
        if message_parser.is_content_hidden(self._bot, message):
            self._engine.handle_unreadable(incoming, _describe_no_content(f"<@{self._bot.user_id}>"))
        await self._engine.handle_message(incoming)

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
            for_sibling = message_parser.is_for_other_account(bot, message)
            return (
                None
                if for_sibling
                else message_parser.to_incoming_message(bot, message, place, bot.to_member(author), previous)
            )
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


def _earliest_id(span: timedelta = CATCH_UP_WINDOW) -> int:
    return discord.utils.time_snowflake(discord.utils.utcnow() - span)


def _describe_no_content(bot: str) -> str:
    return N_(
        "The bot can read only messages that mention it directly. Write that again with {bot}, or "
        "ask its operator to switch on the Message Content intent.",
        bot=bot,
    )
