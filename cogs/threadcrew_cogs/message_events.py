"""Passes new, edited and deleted messages to the engine, and starts a catch-up after each gap in the connection."""

import discord
from discord.ext import commands

from threadcrew.discord.bot import CrewBot
from threadcrew.discord.catch_up import CatchUp
from threadcrew.discord.message_listener import MessageListener


class MessageEvents(commands.Cog):
    def __init__(self, bot: CrewBot) -> None:
        self._engine, self._listener = bot.engine, MessageListener(bot)
        self._catch_up = CatchUp(bot, self._listener)
        bot.engine.watch_posts(self._listener.check_for_handover)

    @commands.Cog.listener()
    async def on_message(self, message: discord.Message) -> None:
        await self._listener.handle_message(message)

    @commands.Cog.listener()
    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        await self._listener.handle_edit(event.message)

    @commands.Cog.listener()
    async def on_handover(self, channel_id: int, message_id: int) -> None:
        await self._listener.handle_handover(channel_id, message_id)

    @commands.Cog.listener()
    async def on_connect(self) -> None:
        self._listener.mark_all_behind()
        await self._catch_up.read_dms()

    @commands.Cog.listener()
    async def on_ready(self) -> None:
        await self._catch_up.read_archived_threads()

    @commands.Cog.listener()
    async def on_guild_unavailable(self, guild: discord.Guild) -> None:
        self._listener.mark_all_behind()

    @commands.Cog.listener()
    @commands.Cog.listener("on_guild_join")  # what discord.py calls it when Discord leaves `unavailable` out
    async def on_guild_available(self, guild: discord.Guild) -> None:
        await self._catch_up.read_server(guild)

    @commands.Cog.listener()
    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        await self._listener.wait_for_earlier_messages(event.channel_id)
        self._engine.handle_message_deleted(str(event.message_id))

    @commands.Cog.listener()
    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        await self._listener.wait_for_earlier_messages(event.channel_id)
        for message in event.message_ids:
            self._engine.handle_message_deleted(str(message))


async def setup(bot: CrewBot) -> None:
    await bot.add_cog(MessageEvents(bot))
