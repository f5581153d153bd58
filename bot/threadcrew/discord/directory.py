"""Looks up people and places by id, and who can see each place."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import discord

from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.policy.audience_rule import Audience, Overwrite, Roster
from threadcrew.core.surface import TryAgain

from .bot import CALL_ERRORS, CrewBot, find_member

_NO_ACCESS_ERRORS = (discord.Forbidden, discord.NotFound)
_KEPT_AUDIENCES = 2000
_CONNECT_POLLS, _CONNECT_POLL_SECONDS = 400, 0.05


class DiscordDirectory:
    """Answers the engine's questions about members and places, from discord.py's cache where it can."""

    def __init__(self, bots: Mapping[str, CrewBot]) -> None:
        self._bots = bots

    async def fetch_member(self, account: str, guild: str, member: str) -> Member | None:
        if (bot := self._bots.get(account)) is None:
            return None
        try:
            if not guild:
                return bot.to_member(await bot.fetch_user(int(member)))
            found = await find_member(await _get_or_fetch_guild(bot, int(guild)), int(member))
        except _NO_ACCESS_ERRORS:
            return None
        except CALL_ERRORS as error:
            raise TryAgain(type(error).__name__) from None
        return bot.to_member(found) if found else None

    async def fetch_place(self, account: str, channel: str) -> Place | None:
        if (bot := self._bots.get(account)) is None:
            return None
        try:
            # The gateway keeps the cache current, but it holds no archived thread, and channels that are hidden too.
            cached = bot.get_channel(int(channel))
            found = cached if cached and _can_bot_view(cached) else await bot.fetch_channel(int(channel))
            guild = getattr(found, "guild", None)
            return await bot.get_place(found.id, guild.id if guild else None, found)
        except (*_NO_ACCESS_ERRORS, discord.InvalidData):
            return None
        except CALL_ERRORS as error:
            raise TryAgain(type(error).__name__) from None

    async def list_places(self, account: str, guild: str) -> Sequence[Place]:
        bot, found = self._bots[account], []
        for server in (each for each in bot.guilds if guild in ("", str(each.id))):
            with suppress(*CALL_ERRORS):
                for channel in filter(_can_bot_view, (*server.channels, *server.threads)):
                    if not isinstance(channel, discord.CategoryChannel):
                        found.append(await bot.get_place(channel.id, server.id, channel))
        return found

    def list_servers(self, account: str) -> Iterable[Place]:
        bot = self._bots.get(account)
        for guild in bot.guilds if bot else ():
            with_owner = bool(bot and bot.may_have_owner(guild))
            yield Place(account=account, channel="", guild=str(guild.id), guild_name=guild.name, with_owner=with_owner)

    def link(self, place: Place, message: str) -> str:
        return f"https://discord.com/channels/{place.guild or '@me'}/{place.channel}/{message}"

    def id_at(self, seconds: float) -> str:
        return str(min(max(int(seconds * 1000) - discord.utils.DISCORD_EPOCH, 1) << 22, 2**63 - 1))

    async def wait_for_server(self, account: str, guild: str) -> None:
        for _ in range(_CONNECT_POLLS):
            bot = self._bots.get(account)
            if bot is None or bot.is_ready() or ((known := bot.get_guild(int(guild))) and not known.unavailable):
                return
            await asyncio.sleep(_CONNECT_POLL_SECONDS)

    def get_guild(self, place: Place) -> str:
        bot = self._bots.get(place.account)
        guild = getattr(bot.get_channel(int(place.channel)), "guild", None) if bot else None
        return str(guild.id) if guild else ""

    def get_locale(self, place: Place) -> str:
        bot = self._bots.get(place.account)
        guild = bot.get_guild(int(place.guild or 0)) if bot else None
        return guild.preferred_locale.value if guild else ""

    def role_names(self, place: Place) -> Mapping[str, str]:
        guild = self._bots[place.account].get_guild(int(place.guild or 0))
        return {str(role.id): role.name for role in guild.roles} if guild else {}

    def can_post(self, place: Place) -> bool:
        channel = self._bots[place.account].get_channel(int(place.parent or place.channel))
        if not isinstance(channel, discord.abc.GuildChannel):
            return True
        granted = channel.permissions_for(channel.guild.me)
        if place.parent:
            return granted.send_messages_in_threads
        return granted.send_messages and isinstance(channel, discord.abc.Messageable)  # a forum or a category is not

    def get_audience(self, place: Place) -> Audience | None:
        if place.kind is PlaceKind.DM:
            return Audience(place=place)
        if (bot := self._bots.get(place.account)) is None:
            return None
        if place not in bot.audiences and (audience := _build_audience(bot, place)):
            if len(bot.audiences) >= _KEPT_AUDIENCES:
                bot.audiences.clear()
            bot.audiences[place] = audience
        return bot.audiences.get(place)

    async def fetch_roster(self, place: Place) -> Roster | None:
        return await self._bots[place.account].rosters.fetch(place.guild)

    async def fetch_invited(self, thread: Audience, asker: str) -> Audience:
        bot, channel = self._bots[thread.place.account], thread.place.channel
        with suppress(*CALL_ERRORS):  # Discord lists them only to an application that has the Server Members intent
            listed = {str(each["user_id"]) for each in await bot.http.get_thread_members(channel)}
            return replace(thread, invited=frozenset(listed - {str(bot.user_id)}), all_invited_known=True)
        with suppress(*CALL_ERRORS):
            await bot.http.get_thread_member(channel, asker)  # raises for someone who is not in it
            return replace(thread, invited=thread.invited | {asker})
        return thread


def _build_audience(bot: CrewBot, place: Place) -> Audience | None:
    guild = bot.get_guild(int(place.guild))
    channel = guild.get_channel(int(place.parent or place.channel)) if guild else None
    # Of a channel that is hidden from the bot, Discord does not tell the true overwrites.
    if guild is None or channel is None or not _can_bot_view(channel):
        return None
    if guild.id not in bot.server_roles:
        granted = {str(role.id): role.permissions.value for role in guild.roles}
        bot.server_roles[guild.id] = granted, frozenset(str(role.id) for role in guild.roles if role.is_bot_managed())
    roles: dict[str, Overwrite] = {}
    members: dict[str, Overwrite] = {}
    for each in channel._overwrites:  # the public form builds a table of every permission for each
        if each.id != guild.me.id:
            (roles if each.is_role() else members)[str(each.id)] = Overwrite(each.allow, each.deny)
    granted, bot_roles = bot.server_roles[guild.id]
    return Audience(
        # The config may serve a channel by its name, which may have changed since the place was stored.
        place=replace(place, parent_name=channel.name) if place.parent else replace(place, name=channel.name),
        owner=str(guild.owner_id),
        roles=granted,
        bot_roles=bot_roles,
        has_roster=bot.app_info.has_members_intent,
        role_overwrites=roles,
        member_overwrites=members,
        age_restricted=getattr(channel, "nsfw", False),
        voice=isinstance(channel, discord.VoiceChannel | discord.StageChannel),
    )


async def cache_server_of(bot: CrewBot, channel: str) -> None:
    """Put a channel's server in the cache as the gateway would, for a command that never connects."""
    try:
        if server := getattr(await bot.fetch_channel(int(channel)), "guild", None):
            guild = await bot.fetch_guild(server.id, with_counts=False)
            guild._add_member(await guild.fetch_member(bot.user_id))
            for each in await guild.fetch_channels():
                guild._add_channel(each)
            bot._connection._add_guild(guild)
    except (*_NO_ACCESS_ERRORS, discord.InvalidData):
        return
    except CALL_ERRORS as error:
        raise TryAgain(type(error).__name__) from None


async def _get_or_fetch_guild(bot: CrewBot, guild: int) -> discord.Guild:
    """Return a server from the cache, or fetch it.

    It is not cached until the gateway has sent it, nor in a command that never connects.
    """
    cached = bot.get_guild(guild)
    return cached if cached and not cached.unavailable else await bot.fetch_guild(guild, with_counts=False)


def _can_bot_view(channel: object) -> bool:
    channel = channel.parent if isinstance(channel, discord.Thread) else channel
    if not isinstance(channel, discord.abc.GuildChannel) or channel.guild.me is None:
        return False
    return channel.permissions_for(channel.guild.me).view_channel
