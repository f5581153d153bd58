"""Runs a command for a slash command or a button, and answers it in time."""

import asyncio
import io
import logging
from contextlib import suppress
from typing import Any

import discord

from threadcrew.core.commands import Command
from threadcrew.core.people import Member, Place
from threadcrew.core.posts import Post, Reply

from . import payloads, splitting
from .api import file_name
from .client import FAILURES, CrewBot

Interaction = discord.Interaction[CrewBot]

_DEFER_AFTER_SECONDS = 0.6  # Discord allows three, for the way there and back

log = logging.getLogger(__name__)


async def perform(interaction: Interaction, command: Command) -> None:
    working = asyncio.create_task(_reply_to(interaction, command), name=f"/{command.name}")
    try:
        if not (await asyncio.wait([working], timeout=_DEFER_AFTER_SECONDS))[0]:
            with suppress(*FAILURES):  # the command goes on all the same, and must not be left without an owner
                await interaction.response.defer(ephemeral=True, thinking=True)
        if reply := await working:
            await _show(interaction, reply)
    except FAILURES as error:
        log.warning("cannot answer /%s: %s", command.name, error)


async def refuse_early(interaction: Interaction, command: Command) -> bool:
    """Before a form opens, so that nobody writes a message that would be refused."""
    if refusal := interaction.client.engine.objection(*await who_and_where(interaction), command):
        await _show(interaction, refusal)
    return refusal is not None


async def who_and_where(interaction: Interaction) -> tuple[Place, Member]:
    bot = interaction.client
    assert interaction.channel_id
    place = await bot.place_of(interaction.channel_id, interaction.guild_id, interaction.channel)
    return place, bot.member_of(interaction.user)


async def _reply_to(interaction: Interaction, command: Command) -> Reply | None:
    try:
        place, member = await who_and_where(interaction)
    except FAILURES as error:
        log.warning("cannot look up channel %s: %r", interaction.channel_id, error)
        return Reply(Post("Discord did not answer the bot, so nothing was done. Try again."))
    return await interaction.client.engine.command(place, member, command, str(interaction.id))


async def _show(interaction: Interaction, reply: Reply) -> None:
    pages = splitting.paginate(reply.post)
    if interaction.response.is_done():
        # The placeholder is private, so it cannot be the card, which the outbox then posts.
        first = Post(pages[0].text) if reply.card else pages[0]
        buttons = payloads.view(first) if first.buttons else None
        await interaction.edit_original_response(content=first.text, attachments=_files(first), view=buttons)
    else:
        sent = await interaction.response.send_message(**_options(pages[0]), ephemeral=reply.private)
        if reply.card and sent.message_id:
            interaction.client.engine.card_shown(reply.card, str(sent.message_id))
    for page in pages[1:]:
        await interaction.followup.send(**_options(page), ephemeral=reply.private)


def _options(page: Post) -> dict[str, Any]:
    options = {"content": page.text, "suppress_embeds": True, "allowed_mentions": discord.AllowedMentions.none()}
    return (
        options
        | ({"view": payloads.view(page)} if page.buttons else {})
        | ({"files": _files(page)} if page.files else {})
    )


def _files(page: Post) -> list[discord.File]:
    return [discord.File(io.BytesIO(file.data), file_name(file)) for file in page.files]
