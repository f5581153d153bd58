"""The forms that some buttons and menus open before their command is given."""

from dataclasses import replace
from typing import Any

import discord

from threadcrew.core.chat.commands import Command, Form

from .interactions import Interaction, perform, refuse_early

_PICKED = "crew-form:"
_MOST_WAITING = 200
_EXPIRED = "That form is too old, so nothing was done. Pick the message again."


class Forms:
    """A button's form has the button's id, and so outlives a restart.

    A menu's message is kept here meanwhile: Discord does not send it again, and the bot may not be able to read it.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[Form, Command]] = {}

    async def open(self, interaction: Interaction, form: Form, command: Command, button_id: str = "") -> None:
        if await refuse_early(interaction, command):
            return
        custom_id = button_id or f"{_PICKED}{interaction.id}"
        if not button_id:
            self._waiting[custom_id] = form, command
            if len(self._waiting) > _MOST_WAITING:
                del self._waiting[next(iter(self._waiting))]
        await interaction.response.send_modal(_modal(form, custom_id))

    async def submit_for_menu(self, interaction: Interaction, data: dict[str, Any]) -> None:
        if waiting := self._waiting.pop(data["custom_id"], None):
            await perform(interaction, filled(*waiting, data))
        elif data["custom_id"].startswith(_PICKED):
            await interaction.response.send_message(_EXPIRED, ephemeral=True)


def filled(form: Form, command: Command, data: dict[str, Any]) -> Command:
    """A field comes back inside its label, or from older clients inside a row."""
    values = ((each.get("component") or each["components"][0]).get("value") for each in data["components"])
    entered = {field.option: str(value) for field, value in zip(form.fields, values, strict=False) if value}
    return replace(command, options={**command.options, **entered})


def _modal(form: Form, custom_id: str) -> discord.ui.Modal:
    modal = discord.ui.Modal(title=form.title, custom_id=custom_id)
    for field in form.fields:
        style = discord.TextStyle.long if field.long else discord.TextStyle.short
        box = discord.ui.TextInput[discord.ui.Modal](custom_id=field.option, style=style, required=field.required)
        modal.add_item(discord.ui.Label(text=field.label, component=box))
    modal.stop()  # so that discord.py does not keep it
    return modal
