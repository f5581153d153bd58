"""Runs a command for a slash command or a button, and answers it in time."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

import discord

from threadcrew.core.chat.commands import Command
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.chat.posts import Envelope, Post, Reply
from threadcrew.core.surface import TryAgain

from . import payloads
from .access import why_mute
from .answering import Answer
from .api import Refused
from .client import FAILURES, CrewBot

Interaction = discord.Interaction[CrewBot]

_DEFER_AFTER_SECONDS = 0.6  # Discord allows three, for the way there and back

log = logging.getLogger(__name__)


async def perform(interaction: Interaction, command: Command) -> None:
    answer, engine = _answer_to(interaction), interaction.client.engine
    working = asyncio.create_task(_outcome(interaction, command, answer), name=f"/{command.name}")
    try:
        if not (await asyncio.wait([working], timeout=_DEFER_AFTER_SECONDS))[0]:
            with suppress(Refused, TryAgain):  # the command goes on all the same, and must not be left without an owner
                await answer.defer()
        match await working:
            case Envelope() as edit:
                await answer.update(edit.post if edit.by_webhook else payloads.named(edit.post))
                engine.record_edit(edit)
            case Reply(card=int()) as reply if answer.deferred:
                # The placeholder is private, so it cannot be the card, which the outbox then posts.
                await answer.show(Post(reply.post.text), private=True)
            case Reply(replaces=True) as reply if interaction.message and not answer.deferred:
                await answer.update(reply.post)
            case Reply() as reply:
                if (message := await answer.show(reply.post, private=reply.private)) and reply.card:
                    engine.record_card_message(reply.card, message)
    except (Refused, TryAgain) as error:
        log.warning("cannot answer /%s: %s", command.name, error)


async def refuse_early(interaction: Interaction, command: Command) -> bool:
    """Before a form opens, so that nobody writes a message that would be refused."""
    place, member = await who_and_where(interaction)
    if refusal := interaction.client.engine.precheck_command(
        replace(place, mute=await why_mute(interaction)), member, command
    ):
        await _answer_to(interaction).show(refusal.post, private=True)
    return refusal is not None


async def who_and_where(interaction: Interaction) -> tuple[Place, Member]:
    bot = interaction.client
    assert interaction.channel_id
    place = await bot.place_of(interaction.channel_id, interaction.guild_id, interaction.channel)
    return place, bot.member_of(interaction.user)


def _answer_to(interaction: Interaction) -> Answer:
    return Answer(interaction.client.api, interaction.application_id, interaction.id, interaction.token)


async def _outcome(interaction: Interaction, command: Command, answer: Answer) -> Reply | Envelope | None:
    """A reply; or, for a button that has done its work and goes, the edit of its message, which says it all."""
    engine = interaction.client.engine
    try:
        place, member = await who_and_where(interaction)
    except FAILURES as error:
        log.warning("cannot look up channel %s: %r", interaction.channel_id, error)
        return Reply(Post("Discord did not answer the bot, so nothing was done. Try again."))
    place = replace(place, mute=await why_mute(interaction))
    reply = await engine.handle_command(place, member, command, str(interaction.id))
    if reply and interaction.type is discord.InteractionType.component and interaction.message and not answer.deferred:
        pressed = payloads.button_for(interaction.custom_id or "")
        return (pressed and engine.claim_edit(str(interaction.message.id), pressed)) or reply
    return reply
