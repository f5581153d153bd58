"""Messages: heard as they come or are edited, caught up on after a gap, and taken back when deleted."""

import discord
from discord.ext import commands

from threadcrew.discord.client import CrewBot
from threadcrew.discord.listening import Listener


class Mentions(commands.Cog):
    def __init__(self, bot: CrewBot) -> None:
        self._engine, self._listener = bot.engine, Listener(bot)
        bot.engine.watch_posts(self._listener.notice_post)

    @commands.Cog.listener()
    async def on_message(self, message: discord.Message) -> None:
        await self._listener.hear(message)

    @commands.Cog.listener()
    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        await self._listener.hear_edit(event.message)

    @commands.Cog.listener()
    async def on_handover(self, channel_id: int, message_id: int) -> None:
        await self._listener.hear_handover(channel_id, message_id)

    @commands.Cog.listener()
    async def on_connect(self) -> None:
        self._listener.interrupted()
        await self._listener.catch_up_on_dms()

    @commands.Cog.listener()
    async def on_ready(self) -> None:
        await self._listener.catch_up_on_archived_threads()

    @commands.Cog.listener()
    async def on_guild_unavailable(self, guild: discord.Guild) -> None:
        self._listener.interrupted()

    @commands.Cog.listener()
    @commands.Cog.listener("on_guild_join")  # what discord.py calls it when Discord leaves `unavailable` out
    async def on_guild_available(self, guild: discord.Guild) -> None:
        await self._listener.catch_up_on_server(guild)

    @commands.Cog.listener()
    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        await self._listener.settled(event.channel_id)
        self._engine.handle_message_deleted(str(event.message_id))

    @commands.Cog.listener()
    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        await self._listener.settled(event.channel_id)
        for message in event.message_ids:
            self._engine.handle_message_deleted(str(message))


async def setup(bot: CrewBot) -> None:
    await bot.add_cog(Mentions(bot))
