"""Whether the bot could post where a slash command was used. Discord offers commands even where it cannot."""

import asyncio
from collections.abc import Iterable

import discord

from threadcrew.core.surface import TryAgain

from .api import Refused
from .client import CrewBot

_LOOK_UP_SECONDS = 0.5  # the command may be a kill


async def why_mute(interaction: discord.Interaction[CrewBot]) -> str:
    """A refusal with its remedy, or nothing if the bot can post there."""
    if interaction.guild_id is None:
        return ""
    bot, channel, granted = interaction.client, interaction.channel, interaction.app_permissions
    thread = channel if isinstance(channel, discord.Thread) else None
    needed = ["view_channel", "send_messages_in_threads" if thread else "send_messages"]
    needed += ["connect"] if isinstance(channel, discord.VoiceChannel | discord.StageChannel) else []
    lacking = [name for name in needed if not (granted.administrator or getattr(granted, name))]
    if thread and thread.locked and not granted.manage_threads:
        remedy = "This thread is locked: a moderator can unlock it."
    elif thread and thread.is_private() and not (granted.view_channel and await _is_in(bot, thread)):
        remedy = f"Mention <@{bot.user_id}> here to add it to this private thread. It needs View Channel as well."
    elif lacking:
        where = f"<#{thread.parent_id if thread else interaction.channel_id}>"
        remedy = f"A moderator can allow it {titles(lacking)} in {where}, under Edit Channel, Permissions."
    else:
        return ""
    return f"The bot cannot post here, so nothing was started. {remedy} Or ask in another channel."


def titles(permissions: Iterable[str]) -> str:
    """As Discord's settings name them."""
    return ", ".join(name.replace("_", " ").title().replace(" In ", " in ") for name in permissions)


async def _is_in(bot: CrewBot, thread: discord.Thread) -> bool:
    """Discord does not say whether an interaction's permissions count membership."""
    if bot.get_channel(thread.id) is None:  # the gateway sends those that the bot can see, unless they are archived
        try:
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                await bot.api.call("GET", f"/channels/{thread.id}")
        except (Refused, TryAgain, TimeoutError):
            return False
    return True
