"""Whether the servers and channels that an account serves exist, and what it may do in them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import discord
from discord.abc import GuildChannel

from threadcrew.config.sections.discord import Account, Binding, ChannelRule, GuildRule
from threadcrew.config.settings import Settings
from threadcrew.core.chat.people import Place
from threadcrew.core.formatting import pluralize
from threadcrew.core.policy.access import find_channel_rule, find_guild_rule
from threadcrew.discord.access import titles
from threadcrew.discord.application import INVITE_PERMISSIONS, Application
from threadcrew.discord.client import find_member

from .finding import Finding, error, note, ok, warning

_NAMES_SHOWN = 10
_INVITED = tuple(name for name, granted in INVITE_PERMISSIONS if granted)
_THREAD_PERMISSIONS = ("create_public_threads", "send_messages_in_threads", "manage_webhooks")
_COPY_ID = "With Developer Mode on in Discord, right-click it and Copy ID."
_ALLOW_VIEW = "Allow it View Channel under Edit Channel, Permissions."


class Survey:
    def __init__(self, client: discord.Client, name: str, account: Account, about: Application) -> None:
        self._client, self._name, self._account, self._about = client, name, account, about
        self.ids: set[int] = set()  # of every server, channel and role that it came across

    async def run(self) -> list[Finding]:
        findings, places, served = [], [], 0
        invite = f"Invite it: {self._about.invite_url}"
        async for partial in self._client.fetch_guilds(limit=None, with_counts=False):
            guild = await self._client.fetch_guild(partial.id, with_counts=False)
            channels = await guild.fetch_channels()
            self.ids |= {thing.id for thing in (guild, *guild.roles, *channels)}
            place = Place(account=self._name, channel="", guild=str(guild.id), guild_name=guild.name)
            places.append(place := replace(place, with_owner=await self._has_owner(guild)))
            if rule := find_guild_rule(self._account, place):
                served += 1
                findings += await self._server(guild, channels, rule)
            elif self._account.group_policy != "disabled":
                by_owner = self._account.serves_owners_servers
                why = "the application's owner is not in it" if by_owner else "the config does not list it"
                remedy = f'To serve it, add "{guild.id}" to channels.discord.guilds.'
                findings.append(note(f"{guild.name} is not served: {why}.", remedy))
        if self._account.group_policy == "disabled":
            return findings
        for key in self._account.guilds:
            if key != "*" and not any(find_guild_rule(Account(guilds={key: GuildRule()}), place) for place in places):
                text = f'The config lists the server "{key}", but the bot is in no such server.'
                findings.append(error(text, f"Correct the id. {invite}"))
        return findings if served else [*findings, warning("The bot serves no server.", invite)]

    async def threads_among(self, bindings: Iterable[Binding]) -> set[int]:
        """A server's list of channels has no threads."""
        peers = {b.match.peer.id for b in bindings if b.match.peer and b.match.peer.kind == "channel"}
        unknown = (peer for peer in peers if peer.isdecimal() and int(peer) not in self.ids)
        return {int(peer) for peer in unknown if await _find_channel(self._client, peer)}

    async def _has_owner(self, guild: discord.Guild) -> bool:
        for owner in self._about.owners if self._account.serves_owners_servers else ():
            if await find_member(guild, int(owner)):
                return True
        return False

    async def _server(self, guild: discord.Guild, channels: Sequence[GuildChannel], rule: GuildRule) -> list[Finding]:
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
                findings += await self._unlisted(guild, key, wanted=entry.enabled)
        for role in (*(rule.roles or ()), *(role for entry in rule.channels.values() for role in entry.roles or ())):
            if role.isdecimal() and not guild.get_role(int(role)):
                findings.append(warning(f"{guild.name} has no role {role}.", f"Correct it in the config. {_COPY_ID}"))
        served = [
            channel
            for channel, place in places.items()
            if find_channel_rule(rule, place) and (channel in listed or not _is_voice(channel))
        ]
        if not (served or rule.channels):
            findings.append(error(f"{guild.name}: the bot can view no text channel.", _ALLOW_VIEW))
        return [*findings, *self._permissions(await _own_member(self._client, guild), served)]

    async def _unlisted(self, guild: discord.Guild, key: str, *, wanted: bool) -> list[Finding]:
        """Discord's list leaves out threads, and the channels that the bot cannot view."""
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

    def _permissions(self, me: discord.Member, served: list[GuildChannel]) -> Iterator[Finding]:
        server = me.guild.name
        by_lack: dict[tuple[str, ...], list[GuildChannel]] = defaultdict(list)
        for channel in served:
            by_lack[_lacking(channel, me, _needed(channel))].append(channel)
        if fine := by_lack.pop((), None):
            yield ok(f"{server}: the bot has every permission in {pluralize(len(fine), 'channel')}.")
        for lack, channels in by_lack.items():
            text = f"{server}: the bot lacks {titles(lack)} in {_names(channels)}."
            if "read_message_history" in lack:
                text += " Without Read Message History, a second copy of a post is possible after a crash."
            if all(getattr(me.guild_permissions, name) for name in lack):
                remedy = "Allow it under Edit Channel, Permissions; or leave the channel out in the config."
            elif "connect" in lack:  # which the invite link does not ask for
                remedy = "Give that to its role, or allow it under Edit Channel, Permissions."
            else:
                remedy = f"Give that to its role, or invite it again: {self._about.invite_url}"
            yield error(text, remedy)


async def check_log_channel(client: discord.Client, channel_id: str) -> Finding:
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
    if lack := _lacking(parent, await _own_member(client, guild), [needed]):
        text = f"moderation.logChannel: the bot lacks {titles(lack)} in #{parent.name}."
        return error(text, "Allow it under Edit Channel, Permissions.")
    return ok(f"The bot can post in the log channel, #{parent.name}.")


def check_named_ids(settings: Settings, known: set[int]) -> Iterator[Finding]:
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


async def _own_member(client: discord.Client, guild: discord.Guild) -> discord.Member:
    assert client.user
    return await guild.fetch_member(client.user.id)


def _is_voice(channel: GuildChannel) -> bool:
    return isinstance(channel, discord.VoiceChannel | discord.StageChannel)


def _needed(channel: GuildChannel) -> list[str]:
    # A voice channel's chat has no threads, and a forum's posts are opened with Send Messages.
    if _is_voice(channel):
        return ["connect", *(name for name in _INVITED if name not in _THREAD_PERMISSIONS)]
    forum = ("create_public_threads",) if isinstance(channel, discord.ForumChannel) else ()
    return [name for name in _INVITED if name not in forum]


def _lacking(channel: GuildChannel, me: discord.Member, needed: Iterable[str]) -> tuple[str, ...]:
    granted = channel.permissions_for(me)
    return tuple(name for name in needed if not getattr(granted, name)) if granted.view_channel else ("view_channel",)


def _names(channels: Sequence[GuildChannel]) -> str:
    shown = ", ".join(f"#{channel.name}" for channel in channels[:_NAMES_SHOWN])
    return f"{shown} and {len(channels) - _NAMES_SHOWN} more" if len(channels) > _NAMES_SHOWN else shown
