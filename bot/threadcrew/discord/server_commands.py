"""Gives each server one `/crew`, however many of the accounts are in it.

Its commands act on the whole server. The first account registers it everywhere. The others register it for their DMs,
and in each server where no earlier account can stand in for them.
"""

import asyncio
import logging
from contextlib import suppress

import discord
from discord import app_commands

from threadcrew.config.sections.discord import GuildRule

from .bot import CALL_ERRORS, CrewBot

GROUP = "crew"
_IN_SERVERS = 0  # among a command's contexts

log = logging.getLogger(__name__)


def limit_to_dms(tree: app_commands.CommandTree[CrewBot]) -> None:
    """Make the global `/crew` show in DMs only, as it does for every account but the first."""
    if group := tree.get_command(GROUP):
        group.allowed_contexts = app_commands.AppCommandContext(guild=False, dm_channel=True)


async def remove_leftovers(bot: CrewBot) -> None:
    """Remove the per-server `/crew` of an account that is now the only one, before its global one shows there too.

    Discord still has the global one as it was registered last, so an account that was always first costs one call.
    """
    registered = await bot.http.get_global_commands(bot.app_info.id)
    contexts = next((command.get("contexts") for command in registered if command["name"] == GROUP), None)
    if contexts and _IN_SERVERS not in contexts:
        await bot.wait_until_ready()
        for guild in bot.guilds:
            with suppress(discord.Forbidden):  # it was invited there without commands
                await bot.http.bulk_upsert_guild_commands(bot.app_info.id, guild.id, [])


class ServerCommands:
    """Keeps one account's per-server registrations up to date."""

    def __init__(self, bot: CrewBot) -> None:
        self._bot, self._lock = bot, asyncio.Lock()
        self._registered: dict[int, object] = {}  # by server: the group that Discord has, or None

    async def update(self, guild_id: int) -> None:
        """Register or remove `/crew` in a server, if that is not done yet."""
        bot = self._bot
        async with self._lock:
            if (guild := bot.get_guild(guild_id)) is None:
                self._registered.pop(guild_id, None)
            elif not guild.unavailable:
                try:
                    await self._register(guild)
                except CALL_ERRORS as error:
                    log.warning("/%s was not updated in %s, though it works typed: %s", GROUP, guild_id, error)

    async def _register(self, guild: discord.Guild) -> None:
        bot = self._bot
        group = bot.tree.get_command(GROUP) if await self._is_needed(guild) else None
        if guild.id in self._registered and self._registered[guild.id] is group:
            return
        commands = []
        if group and bot.tree.translator:
            # Only global commands have contexts. The tree hands a server's command to the global one of its name.
            payload = await group.get_translated_payload(bot.tree, bot.tree.translator)
            commands = [{key: payload[key] for key in payload.keys() - {"contexts", "integration_types"}}]
        await bot.http.bulk_upsert_guild_commands(bot.app_info.id, guild.id, commands)
        self._registered[guild.id] = group

    async def _is_needed(self, guild: discord.Guild) -> bool:
        bot = self._bot
        earlier = bot.siblings[: bot.siblings.index(bot)]
        if not earlier or (rule := await bot.find_guild_rule(guild)) is None:
            return False
        for other in earlier:
            there = other.get_guild(guild.id)
            if there and (others_rule := await other.find_guild_rule(there)) and _can_stand_in(others_rule, rule):
                return False
        return True


def _can_stand_in(first: GuildRule, second: GuildRule) -> bool:
    """Whether all who may use `/crew` under the second rule may under the first, a help desk's role included."""
    if (first.users, first.roles, first.channels) == (second.users, second.roles, second.channels):
        return True
    serves_all = first.users is None and first.roles is None and not first.channels
    return serves_all and not any(channel.helpdesk for channel in second.channels.values())
