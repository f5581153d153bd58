"""The discord.py bot of one account, and the conversion of its channels and users into places and members."""

import asyncio
import re
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import aiohttp
import discord
from discord import app_commands
from discord.ext import commands

from threadcrew.config.sections.discord import GuildRule
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.policy import access
from threadcrew.core.policy.audience_rule import Audience
from threadcrew.core.proxy import ProxyConnector
from threadcrew.engine.engine import Engine

from .rest import AppInfo, RestClient
from .rosters import Rosters

CALL_ERRORS = (discord.HTTPException, aiohttp.ClientError, OSError)  # of a call through discord.py
_OWNER_CHECK_SECONDS = {True: 600, False: 30}
_HIDDEN_CHANNEL_NAME = "___hidden___"  # what Discord calls a channel that the bot cannot view
_PERMISSION_EVENTS = re.compile(r"READY|(GUILD|GUILD_ROLE|CHANNEL)_(CREATE|UPDATE|DELETE)")


class _AlwaysSet(asyncio.Event):
    def is_set(self) -> bool:
        return True


class CrewBot(commands.Bot):
    """One bot account's connection to Discord, with the engine that it serves."""

    def __init__(
        self, account: str, engine: Engine, rest: RestClient, app_info: AppInfo, siblings: Sequence["CrewBot"]
    ) -> None:
        # Asking for an intent that is switched off would close the connection.
        intents = discord.Intents(
            guilds=True, messages=True, reactions=True, moderation=True, message_content=app_info.has_content_intent
        )
        intents.members = app_info.has_members_intent
        super().__init__(
            command_prefix=commands.when_mentioned,
            help_command=None,
            intents=intents,
            connector=ProxyConnector(),
            http_trace=rest.global_limit.make_trace(),
            max_messages=None,
            member_cache_flags=discord.MemberCacheFlags.none(),
            chunk_guilds_at_startup=False,
            allowed_mentions=discord.AllowedMentions.none(),
            # Left unsaid, a member could install the commands and use them where the bot cannot post.
            allowed_installs=app_commands.AppInstallationType(guild=True),
            allowed_contexts=app_commands.AppCommandContext(guild=True, dm_channel=True),
        )
        self.account, self.engine, self.rest, self.app_info, self.siblings = account, engine, rest, app_info, siblings
        rest.global_limit.find_server = self._find_server
        self._owner_checks: dict[int, tuple[bool, float]] = {}
        self._hidden_names: dict[int, str] = {}
        self.left_messages = deque[int](maxlen=1000)  # the latest that it has left to another account
        parsers = self._connection.parsers
        parsers["INTERACTION_CREATE"] = self._parse_interaction
        for event in ("MESSAGE_CREATE", "MESSAGE_UPDATE"):
            parsers[event] = partial(self._parse_unless_ours, parsers[event])
        self.rosters = Rosters(self)
        self.audiences: dict[Place, Audience] = {}  # emptied whenever permissions may have changed
        self.server_roles: dict[int, tuple[dict[str, int], frozenset[str]]] = {}  # likewise
        self._watch_events(self.rosters.listeners)
        self._watch_events(dict.fromkeys(filter(_PERMISSION_EVENTS.fullmatch, parsers), self._forget_permissions))
        self._watch_events({"GUILD_MEMBER_UPDATE": self._forget_own_permissions})
        parsers["GUILD_MEMBERS_CHUNK"] = self.rosters.listeners["GUILD_MEMBERS_CHUNK"]  # discord.py need not see these

    async def setup_hook(self) -> None:
        # discord.py holds all of its calls back while one sleeps through the global rate limit, and for good if that
        # one is cancelled, as by a kill. `GlobalLimit` does the waiting instead.
        self.http._global_over = _AlwaysSet()

    def _find_server(self, channel: int) -> int:
        guild = getattr(self.get_channel(channel), "guild", None)
        return guild.id if guild else 0

    def _watch_events(self, listeners: Mapping[str, Callable[[Any], None]]) -> None:
        """Call each listener as its event is parsed. A cog's would run later, after tasks that must not miss it."""

        def call_both(listener: Callable[[Any], None], parse: Callable[[Any], None], data: Any) -> None:
            listener(data)
            parse(data)

        for event, listener in listeners.items():
            self._connection.parsers[event] = partial(call_both, listener, self._connection.parsers[event])

    def _forget_permissions(self, data: Any) -> None:
        self.audiences.clear()
        self.server_roles.clear()

    def _forget_own_permissions(self, data: Any) -> None:
        if data["user"]["id"] == str(self.user_id):
            self._forget_permissions(data)

    def _parse_unless_ours(self, parse: Callable[[Any], None], data: Any) -> None:
        """Parse a message event, unless the message is the bot's own.

        The gateway echoes each post and edit of the bot's, which nothing needs.
        """
        by_webhook = data.get("webhook_id") and data.get("application_id") == self.app_info.id
        if not (by_webhook or data.get("author", {}).get("id") == str(self.user_id)):
            parse(data)

    def _parse_interaction(self, data: Any) -> None:
        """Parse an interaction, and remember its channel's name if that is hidden from the bot.

        An interaction has its channel's true name, which discord.py drops for the one in its cache.
        """
        channel = data.get("channel") or {}
        if "name" in channel and _is_hidden(self.get_channel(int(channel["id"]))):
            self._hidden_names[int(channel["id"])] = channel["name"]
        self._connection.parse_interaction_create(data)

    async def on_message(self, message: discord.Message, /) -> None:
        """Do nothing: there are no prefix commands, and the engine reads typed commands."""

    @property
    def user_id(self) -> int:
        assert self.user
        return self.user.id

    @property
    def is_connected(self) -> bool:
        return bool(self.ws and self.ws.open and self.ws.session_id)

    def can_answer_unasked_in(self, place: Place) -> bool:
        """Whether the account is sure to get the words of each message in a server's place, and can reply there."""
        channel = self.get_channel(int(place.parent or place.channel))
        if not (
            self.is_connected and self.app_info.has_content_intent and isinstance(channel, discord.abc.GuildChannel)
        ):
            return False
        if place.kind is PlaceKind.PRIVATE_THREAD:  # it may have been removed, which the cache does not show
            return False
        granted = channel.permissions_for(channel.guild.me)
        may_send = granted.send_messages_in_threads if place.parent else granted.send_messages
        return granted.view_channel and granted.read_message_history and may_send

    def is_own_message(self, message: discord.Message) -> bool:
        """Whether the bot wrote a message, as itself or through one of its webhooks."""
        by_webhook = message.webhook_id is not None and message.application_id == self.application_id
        return by_webhook or message.author.id == self.user_id

    async def get_place(self, channel_id: int, guild_id: int | None, known: object = None) -> Place:
        """Describe a channel as a `Place`, fetching it if need be.

        `known` is the channel's object, where the event brought one.
        """
        if guild_id is None:
            return Place(account=self.account, channel=str(channel_id), kind=PlaceKind.DM)
        channel = (
            known
            if isinstance(known, discord.abc.GuildChannel | discord.Thread)
            else await self.fetch_channel(channel_id)
        )
        guild, parent = self.get_guild(guild_id), channel.parent if isinstance(channel, discord.Thread) else None
        name = self._hidden_names.get(channel_id, "") if _is_hidden(channel) else getattr(channel, "name", "")
        parent_name = parent.name if parent and not _is_hidden(parent) else ""
        author, opened_at = "", 0.0
        if isinstance(channel, discord.Thread) and channel.owner_id != self.user_id:
            author = str(channel.owner_id)
            opened_at = (channel.created_at or discord.utils.snowflake_time(channel_id)).timestamp()
        return Place(
            account=self.account,
            channel=str(channel_id),
            kind=place_kind_of(channel),
            name=name,
            guild=str(guild_id),
            guild_name=guild.name if guild else "",
            parent=str(channel.parent_id) if isinstance(channel, discord.Thread) else "",
            parent_name=parent_name,
            author=author,
            opened_at=opened_at,
            unnamed=not (parent_name if isinstance(channel, discord.Thread) else name),
            with_owner=await self._has_owner(guild),
        )

    def to_member(self, user: discord.User | discord.Member) -> Member:
        """Describe a Discord user as a `Member`."""
        roles: tuple[str, ...] = ()
        moderator = False
        if isinstance(user, discord.Member):
            roles, granted = tuple(str(role.id) for role in user.roles), user.guild_permissions
            by_role = any(role in self.engine.settings.moderation.roles for role in roles)
            moderator = granted.manage_messages or granted.moderate_members or by_role
        owner = str(user.id) in self.app_info.owners
        return Member(
            id=str(user.id),
            name=user.display_name,
            username=user.name,
            roles=roles,
            moderator=moderator,
            owner=owner,
            bot=user.bot,
            timed_out=isinstance(user, discord.Member) and user.is_timed_out(),
        )

    async def find_guild_rule(self, guild: discord.Guild) -> GuildRule | None:
        """Return this account's rule for a server, or None if it does not serve it."""
        place = Place(
            account=self.account,
            channel="",
            kind=PlaceKind.CHANNEL,
            guild=str(guild.id),
            guild_name=guild.name or "",
            with_owner=await self._has_owner(guild),
        )
        return access.find_guild_rule(self.engine.settings.accounts[self.account], place)

    def may_have_owner(self, guild: discord.Guild) -> bool:
        """Whether an owner of the application was in this server when Discord was last asked, if it ever was."""
        return self._owner_checks.get(guild.id, (True, 0))[0]

    async def _has_owner(self, guild: discord.Guild | None) -> bool:
        """Whether an owner of the application owns or manages this server.

        Discord is asked only where that decides access: for an account that lists no servers.
        """
        if guild and str(guild.owner_id) in self.app_info.owners:
            return True  # known for free, and a change of config may make it count for work that is under way
        if guild is None or self.engine.settings.accounts[self.account].guilds:
            return False
        present, until = self._owner_checks.get(guild.id, (False, 0))
        if time.monotonic() > until:
            present = await is_managed_by(guild, self.app_info.owners)
            self._owner_checks[guild.id] = present, time.monotonic() + _OWNER_CHECK_SECONDS[present]
        return present


async def is_managed_by(guild: discord.Guild, users: frozenset[str]) -> bool:
    """Whether one of the users owns the server, or has Manage Server in it."""
    for user in users:
        if (member := await find_member(guild, int(user))) and member.guild_permissions.manage_guild:
            return True
    return False


async def find_member(guild: discord.Guild, user_id: int) -> discord.Member | None:
    """Fetch a member of a server, or return None if they are not in it."""
    try:
        return await guild.fetch_member(user_id)
    except discord.NotFound:
        return None


def _is_hidden(channel: object) -> bool:
    """Whether a channel is hidden from the bot. Its name tells, as discord.py drops the flag that says so."""
    return isinstance(channel, discord.abc.GuildChannel) and channel.name == _HIDDEN_CHANNEL_NAME


def place_kind_of(channel: object) -> PlaceKind:
    if not isinstance(channel, discord.Thread):
        return PlaceKind.CHANNEL
    if channel.is_private():
        return PlaceKind.PRIVATE_THREAD
    return PlaceKind.FORUM_POST if isinstance(channel.parent, discord.ForumChannel) else PlaceKind.THREAD
