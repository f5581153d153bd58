"""Tells the engine when a thread is opened, renamed or locked, a place is deleted, or a member is banned."""

import logging

import discord
from discord.ext import commands

from threadcrew.core.chat.people import Place
from threadcrew.discord.bot import CALL_ERRORS, CrewBot, place_kind_of

log = logging.getLogger(__name__)


def _report_new_thread(bot: CrewBot, thread: discord.Thread) -> None:
    """Tell the engine of a thread that the bot opened, since the event can come before the call's reply."""
    if thread.owner_id == bot.user_id:
        channel, parent = str(thread.id), str(thread.parent_id)
        place = Place(account=bot.account, channel=channel, kind=place_kind_of(thread), name=thread.name, parent=parent)
        bot.engine.handle_thread_created(place)


async def _report_lost_threads(bot: CrewBot, guild: discord.Guild) -> None:
    """End the runs whose threads or channels were locked or deleted while the bot was away."""
    for thread in guild.threads:
        if thread.locked:
            bot.engine.handle_thread_lost(str(thread.id), "locked")
    for channel in bot.engine.channels_in_use(bot.account, str(guild.id)):
        try:
            # Discord lists no archived thread, and locking one often archives it.
            found = guild.get_channel_or_thread(int(channel)) or await bot.fetch_channel(int(channel))
        except discord.NotFound:
            bot.engine.handle_thread_lost(channel, "deleted")
        except CALL_ERRORS as error:
            log.warning("cannot check thread %s; the next post to it will: %r", channel, error)
        else:
            if isinstance(found, discord.Thread) and found.locked:
                bot.engine.handle_thread_lost(channel, "locked")


class ThreadEvents(commands.Cog):
    def __init__(self, bot: CrewBot) -> None:
        self._bot, self._engine = bot, bot.engine

    @commands.Cog.listener()
    async def on_thread_create(self, thread: discord.Thread) -> None:
        _report_new_thread(self._bot, thread)

    @commands.Cog.listener()
    async def on_thread_update(self, before: discord.Thread, after: discord.Thread) -> None:
        if before.name != after.name and after.owner_id != self._bot.user_id:
            self._engine.handle_thread_renamed(str(after.id), after.name)

    # Raw events, because archived threads are not in discord.py's cache.
    @commands.Cog.listener()
    async def on_raw_thread_delete(self, event: discord.RawThreadDeleteEvent) -> None:
        self._engine.handle_thread_lost(str(event.thread_id), "deleted")

    @commands.Cog.listener()
    async def on_raw_thread_update(self, event: discord.RawThreadUpdateEvent) -> None:
        if event.data["thread_metadata"].get("locked"):
            self._engine.handle_thread_lost(str(event.thread_id), "locked")

    @commands.Cog.listener()
    async def on_guild_channel_delete(self, channel: discord.abc.GuildChannel) -> None:
        self._engine.handle_channel_deleted(str(channel.guild.id), str(channel.id))

    # A new session lists every server, even one that is unavailable, and so shows a removal during a downtime.
    @commands.Cog.listener()
    @commands.Cog.listener("on_connect")
    async def on_guild_remove(self, *__: discord.Guild) -> None:
        self._engine.stop_outside_servers(self._bot.account, {str(guild.id) for guild in self._bot.guilds})

    @commands.Cog.listener()
    async def on_member_ban(self, guild: discord.Guild, user: discord.User | discord.Member) -> None:
        self._engine.handle_member_banned(self._bot.account, str(guild.id), str(user.id))

    @commands.Cog.listener()
    @commands.Cog.listener("on_guild_join")
    async def on_guild_available(self, guild: discord.Guild) -> None:
        await _report_lost_threads(self._bot, guild)


async def setup(bot: CrewBot) -> None:
    await bot.add_cog(ThreadEvents(bot))
