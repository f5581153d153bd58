"""Checks each bot account's token, application, servers, channels and permissions.

Only REST is used, so a running bot is not disturbed.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import replace

import aiohttp
import discord
from discord.abc import GuildChannel

from threadcrew.config.sections.discord import Account, Binding, ChannelRule, GuildRule
from threadcrew.config.settings import Settings
from threadcrew.core.chat.people import Place
from threadcrew.core.formatting import pluralize
from threadcrew.core.policy.access import find_channel_rule, find_guild_rule
from threadcrew.core.proxy import ProxyConnector
from threadcrew.core.surface import TryAgain
from threadcrew.discord.bot import is_managed_by
from threadcrew.discord.interactions import format_permissions
from threadcrew.discord.rest import INVITE_PERMISSIONS, AppInfo, RestClient, RestError, fetch_app_info

from .finding import Finding, error, note, ok, warning

_TIMEOUT_SECONDS = 120
_UNREACHABLE_REMEDY = "Check the network, DISCORD_API_URL if you set it, and https://discordstatus.com."

_NAMES_SHOWN = 10
_INVITE_PERMISSION_NAMES = tuple(name for name, granted in INVITE_PERMISSIONS if granted)
_THREAD_PERMISSIONS = ("create_public_threads", "send_messages_in_threads", "manage_webhooks")
_COPY_ID = "With Developer Mode on in Discord, right-click it and Copy ID."
_ALLOW_VIEW = "Allow it View Channel under Edit Channel, Permissions."


async def check_accounts(settings: Settings) -> AsyncIterator[Finding]:
    """Check every account, and then the ids that the config names."""
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    if settings.discord_api_url:
        discord.http.Route.BASE = settings.discord_api_url
    known: set[int] = set()
    checked = 0
    for name, account in settings.accounts.items():
        if not account.token:
            yield note(f"The account {name} has no token, so it is not checked.", "Add it to .env.")
            continue
        token = account.token.get_secret_value()
        app_info = await check_token(token, settings.discord_api_url, f"the account {name}")
        if isinstance(app_info, Finding):
            yield app_info
            continue
        findings: list[Finding] = []
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                discord.Client(intents=discord.Intents.none(), connector=ProxyConnector()) as client,
            ):
                await client.login(token)
                findings += _check_application(client, name, app_info)
                server_check = ServerCheck(client, name, account, app_info)
                findings += await server_check.run()
                if log_channel := settings.moderation.log_channel:
                    findings.append(await check_log_channel(client, log_channel))
                known |= server_check.seen_ids | await server_check.find_bound_threads(settings.bindings)
                checked += 1
        except (discord.DiscordException, aiohttp.ClientError, OSError) as exc:
            findings.append(error(f"The check of {name} broke off: {str(exc) or 'no answer'}.", _UNREACHABLE_REMEDY))
        for finding in findings:
            yield finding
    if checked == len(settings.accounts):
        for finding in check_named_ids(settings, known):
            yield finding


async def check_token(token: str, api_url: str | None, owner: str) -> AppInfo | Finding:
    """Return the token's application, or the finding that says why there is none."""
    try:
        async with aiohttp.ClientSession(connector=ProxyConnector()) as session:
            return await fetch_app_info(RestClient(session, token, api_url))
    except RestError as refusal:
        remedy = "Make a new one at https://discord.com/developers/applications: your application, Bot, Reset Token."
        return error(f"Discord refuses the token of {owner} ({refusal}).", remedy)
    except TryAgain as exc:
        return error(f"Discord cannot be reached ({exc}).", _UNREACHABLE_REMEDY)
    except (LookupError, AttributeError):
        return error("The answer is not Discord's.", _UNREACHABLE_REMEDY)


def _check_application(client: discord.Client, account: str, app_info: AppInfo) -> list[Finding]:
    findings = [ok(f"The token of the account {account} belongs to {client.user}.")]
    if app_info.has_content_intent:
        findings.append(ok("The Message Content intent is on."))
    else:
        text = "The Message Content intent is off, so the bot misses `@coder task` and plain messages in threads."
        findings.append(warning(text, f"{app_info.intent_remedy}, then restart the bot."))
    if client.application and client.application.interactions_endpoint_url:
        text = "The application has an Interactions Endpoint URL, so slash commands and buttons never reach the bot."
        findings.append(
            error(text, f"Clear it at https://discord.com/developers/applications/{app_info.id}/information")
        )
    return findings


class ServerCheck:
    """Checks that the servers and channels which one account serves exist, and what it may do in them."""

    def __init__(self, client: discord.Client, name: str, account: Account, app_info: AppInfo) -> None:
        self._client, self._name, self._account, self._app_info = client, name, account, app_info
        self.seen_ids: set[int] = set()  # of every server, channel and role that it came across

    async def run(self) -> list[Finding]:
        findings, places, served = [], [], 0
        invite = f"Invite it: {self._app_info.invite_url}"
        async for partial in self._client.fetch_guilds(limit=None, with_counts=False):
            guild = await self._client.fetch_guild(partial.id, with_counts=False)
            channels = await guild.fetch_channels()
            self.seen_ids |= {thing.id for thing in (guild, *guild.roles, *channels)}
            place = Place(account=self._name, channel="", guild=str(guild.id), guild_name=guild.name)
            places.append(place := replace(place, with_owner=await self._has_owner(guild)))
            if rule := find_guild_rule(self._account, place):
                served += 1
                findings += await self._check_server(guild, channels, rule)
            elif self._account.group_policy != "disabled":
                by_owner = self._account.serves_owners_servers
                why = "the application's owner lacks Manage Server there" if by_owner else "the config does not list it"
                remedy = f'To serve it, add "{guild.id}" to channels.discord.guilds.'
                findings.append(note(f"{guild.name} is not served: {why}.", remedy))
        if self._account.group_policy == "disabled":
            return findings
        for key in self._account.guilds:
            if key != "*" and not any(find_guild_rule(Account(guilds={key: GuildRule()}), place) for place in places):
                text = f'The config lists the server "{key}", but the bot is in no such server.'
                findings.append(error(text, f"Correct the id. {invite}"))
        return findings if served else [*findings, warning("The bot serves no server.", invite)]

    async def find_bound_threads(self, bindings: Iterable[Binding]) -> set[int]:
        """Return the ids of the existing threads that bindings name. A server's list of channels has no threads."""
        peers = {b.match.peer.id for b in bindings if b.match.peer and b.match.peer.kind == "channel"}
        unknown = (peer for peer in peers if peer.isdecimal() and int(peer) not in self.seen_ids)
        return {int(peer) for peer in unknown if await _find_channel(self._client, peer)}

    async def _has_owner(self, guild: discord.Guild) -> bool:
        return self._account.serves_owners_servers and await is_managed_by(guild, self._app_info.owners)

    async def _check_server(
        self, guild: discord.Guild, channels: Sequence[GuildChannel], rule: GuildRule
    ) -> list[Finding]:
        places = {
            channel: Place(account=self._name, channel=str(channel.id), name=channel.name)
            for channel in channels
            if not isinstance(channel, discord.CategoryChannel)
        }
        findings: list[Finding] = []
        listed: set[GuildChannel] = set()
        for key, entry in rule.channels.items():
            alone = GuildRule(channels={key: ChannelRule()})
            found = [channel for channel, place in places.items() if key != "*" and find_channel_rule(alone, place)]
            listed.update(found if entry.enabled else ())
            if key != "*" and not found:
                findings += await self._check_missing_channel(guild, key, wanted=entry.enabled)
        admitted = (role for entry in rule.channels.values() for role in entry.roles or ())
        helpers = (entry.helpdesk.escalate_to for entry in rule.channels.values() if entry.helpdesk)
        for role in (*(rule.roles or ()), *admitted, *helpers):
            if role.isdecimal() and not guild.get_role(int(role)):
                findings.append(warning(f"{guild.name} has no role {role}.", f"Correct it in the config. {_COPY_ID}"))
        served = [
            channel
            for channel, place in places.items()
            if find_channel_rule(rule, place) and (channel in listed or not _is_voice(channel))
        ]
        if not (served or rule.channels):
            findings.append(error(f"{guild.name}: the bot can view no text channel.", _ALLOW_VIEW))
        return [*findings, *self._check_permissions(await _fetch_own_member(self._client, guild), served)]

    async def _check_missing_channel(self, guild: discord.Guild, key: str, *, wanted: bool) -> list[Finding]:
        """Say why a channel of the config is not in the server's list.

        Discord's list leaves out threads, and the channels that the bot cannot view.
        """
        if not key.isdecimal():
            text = f'The config lists the channel "{key}", but the bot can view none of that name in {guild.name}.'
            remedy = "If it is private, allow the bot View Channel there" if wanted else "If it is private, all is well"
            return [(error if wanted else note)(text, f"{remedy}. If not, correct the name.")]
        try:
            if isinstance(await self._client.fetch_channel(int(key)), discord.Thread):
                return []
        except discord.Forbidden:
            text = f'The config lists the channel "{key}", which exists, but the bot lacks View Channel there.'
            return [error(text, _ALLOW_VIEW)] if wanted else []
        except discord.HTTPException as refusal:
            if refusal.status >= 500:
                raise
        text = f'The config lists the channel "{key}", but {guild.name} has no such channel or thread.'
        return [error(text, f"Correct it; a category cannot be listed. {_COPY_ID}")]

    def _check_permissions(self, me: discord.Member, served: list[GuildChannel]) -> Iterator[Finding]:
        server = me.guild.name
        by_lack: dict[tuple[str, ...], list[GuildChannel]] = defaultdict(list)
        for channel in served:
            by_lack[_missing_permissions(channel, me, _required_permissions(channel))].append(channel)
        if fine := by_lack.pop((), None):
            yield ok(f"{server}: the bot has every permission in {pluralize(len(fine), 'channel')}.")
        for missing, channels in by_lack.items():
            text = f"{server}: the bot lacks {format_permissions(missing)} in {_format_channels(channels)}."
            if "read_message_history" in missing:
                text += " Without Read Message History, a second copy of a post is possible after a crash."
            if all(getattr(me.guild_permissions, name) for name in missing):
                remedy = "Allow it under Edit Channel, Permissions; or leave the channel out in the config."
            elif "connect" in missing:  # which the invite link does not ask for
                remedy = "Give that to its role, or allow it under Edit Channel, Permissions."
            else:
                remedy = f"Give that to its role, or invite it again: {self._app_info.invite_url}"
            yield error(text, remedy)


async def check_log_channel(client: discord.Client, channel_id: str) -> Finding:
    """Check that the bot can post in the moderators' log channel."""
    channel = await _find_channel(client, channel_id)
    if isinstance(channel, discord.Thread):
        parent, needed = await _find_channel(client, str(channel.parent_id)), "send_messages_in_threads"
    else:
        parent, needed = channel if isinstance(channel, discord.abc.Messageable) else None, "send_messages"
    if not isinstance(parent, GuildChannel):
        text = f"moderation.logChannel: the bot sees no text channel {channel_id}."
        return error(text, f"Allow it View Channel there, or correct the id. {_COPY_ID}")
    # Permissions are worked out from the server's roles, which a channel that is fetched alone does not have.
    guild = await client.fetch_guild(parent.guild.id, with_counts=False)
    parent = discord.utils.get(await guild.fetch_channels(), id=parent.id) or parent
    if missing := _missing_permissions(parent, await _fetch_own_member(client, guild), [needed]):
        text = f"moderation.logChannel: the bot lacks {format_permissions(missing)} in #{parent.name}."
        return error(text, "Allow it under Edit Channel, Permissions.")
    return ok(f"The bot can post in the log channel, #{parent.name}.")


def check_named_ids(settings: Settings, known: set[int]) -> Iterator[Finding]:
    """Warn of each role, server or channel that the config names and no account sees."""
    named = [("moderation.roles", "role", role) for role in settings.moderation.roles]
    named += [(f"The tier {tier.name}", "role", role) for tier in settings.tiers for role in tier.roles or ()]
    for name, repo in settings.repos.items():
        roles = (*(repo.roles or ()), *((repo.publish and repo.publish.roles) or ()))
        named += [(f"The repository {name}", "role", role) for role in roles]
    for binding in settings.bindings:
        where, match = f"A binding for {binding.agent_id}", binding.match
        named += [(where, "server", match.guild_id or ""), *((where, "role", role) for role in match.roles)]
        if match.peer and match.peer.kind == "channel":
            named.append((where, "channel", match.peer.id))
    for where, kind, key in named:
        if key.isdecimal() and int(key) not in known:
            yield warning(f"{where} names the {kind} {key}, which no account sees.", f"Correct it. {_COPY_ID}")


async def _find_channel(client: discord.Client, key: str) -> object:
    try:
        return await client.fetch_channel(int(key)) if key.isdecimal() else None
    except discord.HTTPException as refusal:
        if refusal.status >= 500:
            raise
        return None


async def _fetch_own_member(client: discord.Client, guild: discord.Guild) -> discord.Member:
    assert client.user
    return await guild.fetch_member(client.user.id)


def _is_voice(channel: GuildChannel) -> bool:
    return isinstance(channel, discord.VoiceChannel | discord.StageChannel)


def _required_permissions(channel: GuildChannel) -> list[str]:
    # A voice channel's chat has no threads, and a forum's posts are opened with Send Messages.
    if _is_voice(channel):
        return ["connect", *(name for name in _INVITE_PERMISSION_NAMES if name not in _THREAD_PERMISSIONS)]
    forum = ("create_public_threads",) if isinstance(channel, discord.ForumChannel) else ()
    return [name for name in _INVITE_PERMISSION_NAMES if name not in forum]


def _missing_permissions(channel: GuildChannel, me: discord.Member, needed: Iterable[str]) -> tuple[str, ...]:
    granted = channel.permissions_for(me)
    return tuple(name for name in needed if not getattr(granted, name)) if granted.view_channel else ("view_channel",)


def _format_channels(channels: Sequence[GuildChannel]) -> str:
    shown = ", ".join(f"#{channel.name}" for channel in channels[:_NAMES_SHOWN])
    return f"{shown} and {len(channels) - _NAMES_SHOWN} more" if len(channels) > _NAMES_SHOWN else shown
