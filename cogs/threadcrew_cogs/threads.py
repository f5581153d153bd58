"""What happens when a thread is opened or goes away."""

import discord
from discord.ext import commands

from threadcrew.discord import watching
from threadcrew.discord.client import CrewBot


class Threads(commands.Cog):
    def __init__(self, bot: CrewBot) -> None:
        self._bot, self._engine = bot, bot.engine

    @commands.Cog.listener()
    async def on_thread_create(self, thread: discord.Thread) -> None:
        watching.thread_created(self._bot, thread)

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
        await watching.check_threads(self._bot, channel.guild)

    @commands.Cog.listener()
    @commands.Cog.listener("on_guild_join")
    async def on_guild_available(self, guild: discord.Guild) -> None:
        await watching.check_threads(self._bot, guild)


async def setup(bot: CrewBot) -> None:
    await bot.add_cog(Threads(bot))
