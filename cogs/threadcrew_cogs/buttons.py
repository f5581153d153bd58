"""Buttons, and the forms that some of them open. An id holds all there is to know, so both outlive a restart."""

from dataclasses import replace
from typing import Any, cast

import discord
from discord.ext import commands

from threadcrew.core.incoming import Command
from threadcrew.discord.client import CrewBot
from threadcrew.discord.interactions import Interaction, perform, refuse_early
from threadcrew.discord.payloads import command_for

FORMS = {"steer": ("Steer this run", "New instructions"), "answer": ("Answer the question", "Your answer")}


class Buttons(commands.Cog):
    @commands.Cog.listener()
    async def on_interaction(self, interaction: Interaction) -> None:
        data = cast(dict[str, Any], interaction.data or {})
        if (command := command_for(data.get("custom_id", ""))) is None:
            return
        if interaction.type is discord.InteractionType.modal_submit:
            await perform(interaction, replace(command, text=_entered(data["components"][0])))
        elif command.verb not in FORMS:
            await perform(interaction, command)
        elif not await refuse_early(interaction, command):
            await interaction.response.send_modal(_form(command, data["custom_id"]))


def _form(command: Command, custom_id: str) -> discord.ui.Modal:
    title, label = FORMS[command.verb]
    form = discord.ui.Modal(title=title, custom_id=custom_id)
    field: discord.ui.TextInput[discord.ui.Modal] = discord.ui.TextInput(custom_id="text", style=discord.TextStyle.long)
    form.add_item(discord.ui.Label(text=label, component=field))
    form.stop()  # so that discord.py does not keep it
    return form


def _entered(wrapper: dict[str, Any]) -> str:
    """The field comes back inside its label, or from older clients inside a row."""
    return str((wrapper.get("component") or wrapper["components"][0])["value"])


async def setup(bot: CrewBot) -> None:
    await bot.add_cog(Buttons())
