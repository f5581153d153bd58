"""Chooses the channels, threads and DMs in which an account looks for the messages that it missed."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import discord

from threadcrew.core.chat.people import AUTOMATION_ID, Member
from threadcrew.core.policy import access

from .bot import CALL_ERRORS, CrewBot
from .message_listener import (
    MESSAGE_CHANNEL_TYPES,
    POST_WINDOW,
    MessageListener,
    earliest_id,
    find_gap_start,
    get_downtime_id,
)

if TYPE_CHECKING:
    from discord.abc import MessageableChannel

_FIRST_USED_AT_ONCE = 2  # in a queue of their own, since they can be thousands, and few hold a request
_ARCHIVED_THREADS, _ARCHIVED_SERVED_SECONDS = 100, 2 * 86400  # each costs a call at every start
_ANYONE = Member(id=AUTOMATION_ID, name="")  # whom no list of users or roles keeps out

log = logging.getLogger(__name__)


class CatchUp:
    """Finds the places that have unread messages after a gap, and has the listener read them."""

    def __init__(self, bot: CrewBot, listener: MessageListener) -> None:
        self._bot, self._engine, self._listener = bot, bot.engine, listener
        self._servers_read: set[int] = set()  # since the start
        self._first_used_slots = asyncio.Semaphore(_FIRST_USED_AT_ONCE)

    async def read_server(self, guild: discord.Guild) -> None:
        """Read what was missed in a server's channels and threads, and in unanswered posts that need no mention."""
        channels, earliest = [*guild.channels, *guild.threads], earliest_id()
        if guild.id not in self._servers_read:
            earliest = find_gap_start(get_downtime_id(self._engine))
        self._servers_read.add(guild.id)
        behind = self._list_behind(channels)
        behind += [post for post in guild.threads if await self._is_unanswered_post(post, earliest)]
        first_used = await self._list_first_used(guild, set(channels) - set(behind))
        await asyncio.gather(
            self._listener.catch_up_on(behind),
            self._listener.catch_up_on(first_used, self._first_used_slots),
            *(
                self._read_archived_posts(forum, earliest)
                for forum in guild.forums
                if (forum.last_message_id or 0) > earliest  # a forum's is its newest post
            ),
        )

    async def _read_archived_posts(self, forum: discord.ForumChannel, earliest: int) -> None:
        """Read a help desk's posts that were both made and archived during the gap, less those that are locked."""
        posts = []
        try:
            if not self._engine.answers_unasked(await self._bot.get_place(forum.id, forum.guild.id, forum)):
                return
            async for post in forum.archived_threads(limit=None):  # the last to be archived comes first
                if post.archive_timestamp < discord.utils.snowflake_time(earliest):
                    break
                if not post.locked and await self._is_unanswered_post(post, earliest):
                    posts.append(post)
        except CALL_ERRORS as error:
            log.warning("cannot list the archived posts of forum %s: %r", forum.id, error)
        await self._listener.catch_up_on(posts)

    async def read_archived_threads(self) -> None:
        """Read what was missed in recently served threads that are archived now.

        Discord lists none of them, though one may have been closed just after a mention.
        """
        served = self._engine.served_channels(self._bot.account, within=_ARCHIVED_SERVED_SECONDS)
        unlisted = [int(channel) for channel in served if self._bot.get_channel(int(channel)) is None]
        found = []
        for thread in unlisted[:_ARCHIVED_THREADS]:
            with suppress(*CALL_ERRORS):
                found.append(await self._bot.fetch_channel(thread))
        await self._listener.catch_up_on(self._list_behind(found))

    async def read_dms(self) -> None:
        """Read what was missed in the DMs that the account has served. Discord lists no others."""
        await self._listener.catch_up_on(
            self._bot.get_partial_messageable(int(channel), type=discord.ChannelType.private)
            for channel in self._engine.direct_channels(self._bot.account)
        )

    def _list_behind(self, channels: Iterable[object]) -> list["MessageableChannel"]:
        """List the served channels that have unread messages."""
        earliest, behind = find_gap_start(self._listener.last_heard_before_gap), list["MessageableChannel"]()
        for channel in channels:
            if isinstance(channel, MESSAGE_CHANNEL_TYPES) and (cursor := self._listener.get_last_read_id(channel.id)):
                state = self._listener.channels[channel.id]
                if state.missed_after or (channel.last_message_id or 0) > max(cursor, earliest):
                    behind.append(channel)
                else:
                    state.caught_up = True
        return behind

    async def _is_unanswered_post(self, post: discord.Thread, earliest: int) -> bool:
        """Whether this is a recent post that the bot has not read, in a place where the bot answers unasked."""
        if post.id < earliest or self._listener.get_last_read_id(post.id):
            return False
        if awaits := self._engine.answers_unasked(await self._bot.get_place(post.id, post.guild.id, post)):
            state = self._listener.channels[post.id]
            state.caught_up, state.missed_after, state.is_new_post = False, post.id - 1, True
        return awaits

    async def _list_first_used(self, guild: discord.Guild, channels: Iterable[object]) -> list["MessageableChannel"]:
        """List the channels that the bot may serve but never has, and in which someone wrote during the gap."""
        if (me := guild.me) is None:
            return []
        joined = discord.utils.time_snowflake(me.joined_at) if me.joined_at else 0
        after = max(self._listener.last_heard_before_gap, joined, earliest_id(POST_WINDOW))
        found: list[MessageableChannel] = []
        for channel in channels:
            if not isinstance(channel, MESSAGE_CHANNEL_TYPES) or (channel.last_message_id or 0) <= after:
                continue
            with suppress(discord.ClientException):  # a thread whose parent is unknown
                if self._listener.get_last_read_id(channel.id) or not channel.permissions_for(me).read_message_history:
                    continue
                place = await self._bot.get_place(channel.id, guild.id, channel)
                if grant := access.find_grant(self._engine.settings.accounts[place.account], place, _ANYONE):
                    state = self._listener.channels[channel.id]
                    state.caught_up, state.only_requests = False, grant.require_mention
                    state.missed_after = state.missed_after or after
                    found.append(channel)
        return found
