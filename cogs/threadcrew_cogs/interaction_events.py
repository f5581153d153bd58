"""Adds the slash commands and menus, and handles buttons and forms.

A button's id holds all there is to know, so it outlives a restart.
"""

from typing import Any, cast

import discord
from discord.ext import commands

from threadcrew.discord import command_tree
from threadcrew.discord.bot import CrewBot
from threadcrew.discord.command_tree import Forms, fill_in_command
from threadcrew.discord.interactions import Interaction, run_command
from threadcrew.discord.payloads import parse_button_id
from threadcrew.discord.server_commands import ServerCommands
from threadcrew.discord.service import register_commands


class InteractionEvents(commands.Cog):
    def __init__(self, bot: CrewBot) -> None:
        self._bot, self._catalog, self._forms = bot, bot.engine.commands, Forms()
        self._server_commands = ServerCommands(bot)
        command_tree.add_commands(bot.tree, self._catalog, self._forms)

    @commands.Cog.listener()
    async def on_config_reload(self) -> None:
        """Register the commands again if the reload has loaded a feature."""
        bot = self._bot
        if self._catalog is not bot.engine.commands:
            self._catalog = bot.engine.commands
            bot.tree.clear_commands(guild=None)
            command_tree.add_commands(bot.tree, self._catalog, self._forms)
            await register_commands(bot)
        for guild in bot.guilds:
            await self.on_accounts_change(guild.id)

    @commands.Cog.listener("on_guild_available")
    @commands.Cog.listener("on_guild_join")
    @commands.Cog.listener("on_guild_remove")
    async def announce_presence(self, guild: discord.Guild) -> None:
        for bot in self._bot.siblings:
            bot.dispatch("accounts_change", guild.id)

    @commands.Cog.listener()
    async def on_accounts_change(self, guild_id: int) -> None:
        """See who registers `/crew` in a server that an account has entered or left."""
        if len(self._bot.siblings) > 1:
            await self._server_commands.update(guild_id)

    @commands.Cog.listener()
    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        self._forms.discard(event.message_id)

    @commands.Cog.listener()
    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        for message in event.message_ids:
            self._forms.discard(message)

    @commands.Cog.listener()
    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        if edited_at := event.message.edited_at:
            self._forms.discard(event.message_id, edited_at)

    @commands.Cog.listener()
    async def on_interaction(self, interaction: Interaction) -> None:
        data = cast(dict[str, Any], interaction.data or {})
        submitted = interaction.type is discord.InteractionType.modal_submit
        button = parse_button_id(next(iter(data.get("values", ())), data.get("custom_id", "")))  # a menu's pick
        if button:
            signature = self._catalog.get_button(button.verb)
            command = self._catalog.command_for_button(button.verb, button.target, button.text)
            if signature.form is None:
                await run_command(interaction, command)
            elif submitted:
                await run_command(interaction, fill_in_command(signature.form, command, data))
            else:
                await self._forms.open(interaction, signature.form, command, data["custom_id"])
        elif submitted:
            await self._forms.submit_for_menu(interaction, data)


async def setup(bot: CrewBot) -> None:
    await bot.add_cog(InteractionEvents(bot))
