"""Passes reactions to the engine. The raw events come also for messages that discord.py has not cached."""

import discord
from discord.ext import commands

from threadcrew.core.chat.incoming import Reaction
from threadcrew.discord.bot import CrewBot


class Reactions(commands.Cog):
    def __init__(self, bot: CrewBot) -> None:
        self._engine = bot.engine

    @commands.Cog.listener("on_raw_reaction_add")
    @commands.Cog.listener("on_raw_reaction_remove")
    async def on_reaction_change(self, event: discord.RawReactionActionEvent) -> None:
        if not (event.member and event.member.bot):
            added = event.event_type == "REACTION_ADD"
            self._engine.handle_reaction(Reaction(str(event.message_id), str(event.user_id), str(event.emoji), added))

    @commands.Cog.listener()
    async def on_raw_reaction_clear(self, event: discord.RawReactionClearEvent) -> None:
        self._engine.handle_reaction(Reaction(str(event.message_id)))

    @commands.Cog.listener()
    async def on_raw_reaction_clear_emoji(self, event: discord.RawReactionClearEmojiEvent) -> None:
        self._engine.handle_reaction(Reaction(str(event.message_id), emoji=str(event.emoji)))


async def setup(bot: CrewBot) -> None:
    await bot.add_cog(Reactions(bot))
