"""Makes Discord's slash commands and message menus from the engine's catalog."""

from inspect import Parameter
from inspect import Signature as Parameters
from typing import Any, Literal

import discord
from discord import app_commands

from threadcrew.core.chat.commands import Catalog, Command, Option, Signature, Value

from . import messages
from .client import CrewBot
from .forms import Forms
from .interactions import Interaction, perform, who_and_where

_TYPES: dict[str, Any] = {
    "word": str,
    "text": str,
    "integer": int,
    "number": float,
    "switch": bool,
    "member": discord.User,
    "channel": discord.TextChannel,
    "file": discord.Attachment,
}


def add_all(tree: app_commands.CommandTree[CrewBot], catalog: Catalog, forms: Forms) -> None:
    groups = {name: app_commands.Group(name=name, description=about) for name, about in catalog.groups.values()}
    for path, signature in catalog.paths.items():
        group, _, name = path.rpartition(" ")
        (groups[group] if group else tree).add_command(_slash_command(name, signature))
    for filled in groups.values():
        tree.add_command(filled)
    for signature in catalog.menus.values():
        tree.add_command(_menu(signature, forms))


def _slash_command(name: str, signature: Signature) -> app_commands.Command[Any, ..., None]:
    async def given(interaction: Interaction, **entered: object) -> None:
        await perform(interaction, _command(signature, entered))

    # discord.py reads a command's options from its callback's parameters.
    options = [option for option in signature.options if not option.typed_only]
    parameters = [Parameter("interaction", Parameter.POSITIONAL_OR_KEYWORD), *map(_parameter, options)]
    vars(given)["__signature__"] = Parameters(parameters)
    app_commands.describe(**{option.name: option.description for option in options})(given)
    command = app_commands.Command[Any, ..., None](name=name, description=signature.description, callback=given)
    for option in options:
        if option.complete:
            command.autocomplete(option.name)(_completer(signature, option))
    return command


def _parameter(option: Option) -> Parameter:
    kind = _TYPES[option.kind]
    if option.choices:
        kind = Literal[option.choices]
    elif option.minimum is not None:
        kind = app_commands.Range.__class_getitem__((kind, option.minimum))  # type: ignore[attr-defined]
    default = Parameter.empty if option.required else None
    return Parameter(option.name, Parameter.KEYWORD_ONLY, annotation=kind, default=default)


def _completer(signature: Signature, option: Option) -> Any:
    async def complete(interaction: Interaction, typed: str) -> list[app_commands.Choice[str]]:
        command = _command(signature, dict(iter(interaction.namespace)))
        found = interaction.client.engine.autocomplete(*await who_and_where(interaction), command, option.name, typed)
        return [app_commands.Choice(name=shown, value=value) for shown, value in found]

    return complete


def _command(signature: Signature, entered: dict[str, object]) -> Command:
    options: dict[str, Value] = {}
    for name, value in entered.items():
        if isinstance(value, str | int | float):
            options[name] = value
        elif isinstance(value, discord.abc.Snowflake):
            options[name] = str(value.id)
    files = (messages.attachment(value) for value in entered.values() if isinstance(value, discord.Attachment))
    return Command(signature.name, options, tuple(files))


def _menu(signature: Signature, forms: Forms) -> app_commands.ContextMenu:
    async def picked(interaction: Interaction, message: discord.Message) -> None:
        files = messages.attachments(interaction.client, message)
        command = Command(signature.name, attachments=files, message=messages.quote(interaction.client, message))
        if signature.form:
            await forms.open(interaction, signature.form, command)
        else:
            await perform(interaction, command)

    return app_commands.ContextMenu(name=signature.menu, callback=picked)
