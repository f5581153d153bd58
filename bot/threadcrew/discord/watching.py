"""Keeps the engine's idea of its threads true, where no reply or event would tell it in time."""

import logging

import discord

from threadcrew.core.chat.people import Place

from .client import FAILURES, CrewBot, kind_of

log = logging.getLogger(__name__)


def thread_created(bot: CrewBot, thread: discord.Thread) -> None:
    if thread.owner_id == bot.user_id:
        channel, parent = str(thread.id), str(thread.parent_id)
        place = Place(account=bot.account, channel=channel, kind=kind_of(thread), name=thread.name, parent=parent)
        bot.engine.handle_thread_created(place)


async def check_threads(bot: CrewBot, guild: discord.Guild) -> None:
    """End the runs whose threads were locked or deleted with no event: while the bot was away, or with a channel."""
    for thread in guild.threads:
        if thread.locked:
            bot.engine.handle_thread_lost(str(thread.id), "locked")
    for channel in bot.engine.threads_in_use(bot.account, str(guild.id)):
        try:
            # Discord lists no archived thread, and locking one often archives it.
            found = guild.get_thread(int(channel)) or await bot.fetch_channel(int(channel))
        except discord.NotFound:
            bot.engine.handle_thread_lost(channel, "deleted")
        except FAILURES as error:
            log.warning("cannot check thread %s; the next post to it will: %r", channel, error)
        else:
            if isinstance(found, discord.Thread) and found.locked:
                bot.engine.handle_thread_lost(channel, "locked")
