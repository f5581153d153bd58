"""Makes Discord's slash commands, message menus and forms from the engine's catalog."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from inspect import Parameter
from inspect import Signature as Parameters
from typing import Any, Literal

import discord
from discord import app_commands

from threadcrew.core.chat.commands import Catalog, Command, Form, Option, Signature, Value
from threadcrew.core.i18n import N_, localize

from . import message_parser, server_commands
from .bot import CrewBot
from .interactions import Interaction, get_place_and_member, refuse_if_not_allowed, run_command

_MENU_FORM_PREFIX = "crew-form:"
_MOST_WAITING = 200
_FIELD_UNITS = 4000  # the most that a text input takes
_FORM_EXPIRED = N_("That form is too old or its message has changed, so nothing was done. Pick the message again.")

_OPTION_TYPES: dict[str, Any] = {
    "word": str,
    "text": str,
    "integer": int,
    "number": float,
    "switch": bool,
    "member": discord.User,
    "channel": discord.TextChannel,
    "file": discord.Attachment,
}


class _AnyChannel(app_commands.Transformer[discord.Client]):
    """A channel, forum or thread. `discord.ForumChannel` would add the media type, which the API's spec lacks."""

    @property
    def type(self) -> discord.AppCommandOptionType:
        return discord.AppCommandOptionType.channel

    @property
    def channel_types(self) -> list[discord.ChannelType]:
        kind = discord.ChannelType
        return [kind.text, kind.news, kind.forum, kind.voice, kind.news_thread, kind.public_thread, kind.private_thread]

    async def transform(self, interaction: discord.Interaction, value: object, /) -> object:
        return value


class Forms:
    """Opens the forms that some buttons and menus show before their command is given. A button's form has the button's
    id, and so outlives a restart.

    A menu's message is kept here meanwhile: Discord does not send it again, and the bot may not be able to read it.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[Form, Command]] = {}

    async def open(self, interaction: Interaction, form: Form, command: Command, button_id: str = "") -> None:
        """Show a form, unless its command would be refused."""
        if await refuse_if_not_allowed(interaction, command):
            return
        custom_id = button_id or f"{_MENU_FORM_PREFIX}{interaction.id}"
        if not button_id:
            self._waiting[custom_id] = form, command
            if len(self._waiting) > _MOST_WAITING:
                del self._waiting[next(iter(self._waiting))]
        values = await interaction.client.engine.prefill_form(*await get_place_and_member(interaction), command)
        await interaction.response.send_modal(_build_modal(form, custom_id, values, str(interaction.locale)))

    def discard(self, message: int, edited_at: datetime | None = None) -> None:
        """Give up the forms about a message that is deleted, or those that were open when it was edited."""
        for custom_id, (__, command) in list(self._waiting.items()):
            if command.message and command.message.id == str(message):
                opened_at = discord.utils.snowflake_time(int(custom_id.removeprefix(_MENU_FORM_PREFIX)))
                if edited_at is None or edited_at >= opened_at:  # a pin or a preview comes with the last edit's time
                    del self._waiting[custom_id]

    async def submit_for_menu(self, interaction: Interaction, data: dict[str, Any]) -> None:
        """Run the command of a form that a message menu opened."""
        if waiting := self._waiting.pop(data["custom_id"], None):
            await run_command(interaction, fill_in_command(*waiting, data))
        elif data["custom_id"].startswith(_MENU_FORM_PREFIX):
            await interaction.response.send_message(localize(_FORM_EXPIRED, str(interaction.locale)), ephemeral=True)


def fill_in_command(form: Form, command: Command, data: dict[str, Any]) -> Command:
    """Return the command with the form's values as options.

    A field comes back inside its label, or from older clients inside a row.
    """
    values = ((each.get("component") or each["components"][0]).get("value") for each in data["components"])
    entered = {field.option: str(value) for field, value in zip(form.fields, values, strict=False) if value}
    return replace(command, options={**command.options, **entered})


def _build_modal(form: Form, custom_id: str, values: Mapping[str, str], locale: str) -> discord.ui.Modal:
    modal = discord.ui.Modal(title=localize(form.title, locale), custom_id=custom_id)
    for field in form.fields:
        style = discord.TextStyle.long if field.long else discord.TextStyle.short
        box = discord.ui.TextInput[discord.ui.Modal](custom_id=field.option, style=style, required=field.required)
        units = values.get(field.option, "").encode("utf-16-le", "replace")[: 2 * _FIELD_UNITS]
        box.default = units.decode("utf-16-le", "ignore") or None
        modal.add_item(discord.ui.Label(text=localize(field.label, locale), component=box))
    modal.stop()  # so that discord.py does not keep it
    return modal


def add_commands(tree: app_commands.CommandTree[CrewBot], catalog: Catalog, forms: Forms) -> None:
    """Add every slash command and message menu of the catalog to a command tree."""
    groups = {
        name: app_commands.Group(name=name, description=_mark_for_translator(about))
        for name, about in catalog.groups.values()
    }
    for path, signature in catalog.paths.items():
        group, _, name = path.rpartition(" ")
        (groups[group] if group else tree).add_command(_build_slash_command(name, signature))
    for filled in groups.values():
        tree.add_command(filled)
    for signature in catalog.menus.values():
        tree.add_command(_build_menu(signature, forms))
    if tree.client is not tree.client.siblings[0]:
        server_commands.limit_to_dms(tree)


def _mark_for_translator(words: str) -> app_commands.locale_str:
    """Wrap a description, or a menu's name, for the translator that `register_commands` sets."""
    return app_commands.locale_str(words, marked=words)


def _build_slash_command(name: str, signature: Signature) -> app_commands.Command[Any, ..., None]:
    async def callback(interaction: Interaction, **entered: object) -> None:
        await run_command(interaction, _to_command(signature, entered))

    # discord.py reads a command's options from its callback's parameters.
    options = [option for option in signature.options if not option.typed_only]
    parameters = [Parameter("interaction", Parameter.POSITIONAL_OR_KEYWORD), *map(_build_parameter, options)]
    vars(callback)["__signature__"] = Parameters(parameters)
    app_commands.describe(**{option.name: _mark_for_translator(option.description) for option in options})(callback)
    command = app_commands.Command[Any, ..., None](
        name=name, description=_mark_for_translator(signature.description), callback=callback
    )
    for option in options:
        if option.complete:
            command.autocomplete(option.name)(_build_autocomplete(signature, option))
    return command


def _build_parameter(option: Option) -> Parameter:
    kind = _AnyChannel if option.any_channel else _OPTION_TYPES[option.kind]
    if option.choices:
        kind = Literal[option.choices]
    elif option.minimum is not None:
        kind = app_commands.Range.__class_getitem__((kind, option.minimum))  # type: ignore[attr-defined]
    default = Parameter.empty if option.required else None
    return Parameter(option.name, Parameter.KEYWORD_ONLY, annotation=kind, default=default)


def _build_autocomplete(signature: Signature, option: Option) -> Any:
    async def complete(interaction: Interaction, typed: str) -> list[app_commands.Choice[str]]:
        command = replace(_to_command(signature, dict(iter(interaction.namespace))), locale=str(interaction.locale))
        found = interaction.client.engine.autocomplete(
            *await get_place_and_member(interaction), command, option.name, typed
        )
        return [app_commands.Choice(name=shown, value=value) for shown, value in found]

    return complete


def _to_command(signature: Signature, entered: dict[str, object]) -> Command:
    options: dict[str, Value] = {}
    for name, value in entered.items():
        if isinstance(value, str | int | float):
            options[name] = value
        elif isinstance(value, discord.abc.Snowflake):
            options[name] = str(value.id)
    files = (message_parser.to_attachment(value) for value in entered.values() if isinstance(value, discord.Attachment))
    return Command(signature.name, options, tuple(files))


def _build_menu(signature: Signature, forms: Forms) -> app_commands.ContextMenu:
    async def callback(interaction: Interaction, message: discord.Message) -> None:
        files = message_parser.to_attachments(interaction.client, message)
        command = Command(
            signature.name, attachments=files, message=message_parser.to_chat_message(interaction.client, message)
        )
        if signature.form:
            await forms.open(interaction, signature.form, command)
        else:
            await run_command(interaction, command)

    return app_commands.ContextMenu(name=_mark_for_translator(signature.menu), callback=callback)
