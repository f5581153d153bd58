"""Who may use the bot, and where. Every way in asks here."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from threadcrew.config.sections.discord import Account, ChannelRule, GuildRule, PlaceRule
from threadcrew.config.sections.limits import Tier
from threadcrew.config.sections.tools import ToolRules

from .people import NOBODY, Member, Place, PlaceKind

Rule = TypeVar("Rule", GuildRule, ChannelRule)

_ANY_GUILD, _ANY_CHANNEL = GuildRule(), ChannelRule()


@dataclass(frozen=True, slots=True)
class Grant:
    require_mention: bool
    system_prompt: str = ""
    tools: ToolRules | None = None  # what the place narrows them to, for this member


def grant(account: Account, place: Place, member: Member) -> Grant | None:
    if place.kind is PlaceKind.DM:
        listed = member.owner or _lists(account.allow_from, member.id)
        allowed = account.dm_policy == "open" or (account.dm_policy == "allowlist" and listed)
        return Grant(require_mention=False) if allowed and member.id != NOBODY else None
    guild = guild_rule(account, place)
    channel = channel_rule(guild, place) if guild else None
    if guild is None or channel is None:
        return None
    # A channel that names anyone replaces both of its server's lists, or a role would reopen what it closed.
    users, roles = (channel.users, channel.roles) if channel.users or channel.roles else (guild.users, guild.roles)
    if (users or roles) and member.id != NOBODY and not names(users, roles, place, member):
        return None
    require_mention = guild.require_mention if channel.require_mention is None else channel.require_mention
    return Grant(require_mention, channel.system_prompt, tools=_tools(channel, member) or _tools(guild, member))


def guild_rule(account: Account, place: Place) -> GuildRule | None:
    """None where the bot does not serve the server."""
    if account.group_policy == "disabled":
        return None
    if rule := _entry(account.guilds, place.guild, _slug(place.guild_name)):
        return rule
    served = place.with_owner if account.serves_owners_servers else account.group_policy == "open"
    return _ANY_GUILD if served else None


def channel_rule(guild: GuildRule, place: Place) -> ChannelRule | None:
    if not guild.channels:
        return _ANY_CHANNEL
    by_id = place.channel in guild.channels or place.parent in guild.channels
    if place.unnamed and not by_id and any(key != "*" and not key.isdigit() for key in guild.channels):
        return None  # any rule by name could be its own
    # Any member can name a thread, so only its id and its parent count.
    rule = _entry(guild.channels, place.channel, place.parent, _slug(place.parent_name if place.parent else place.name))
    return rule if rule and rule.enabled else None


def tier_of(tiers: Iterable[Tier], place: Place, member: Member) -> Tier | None:
    """The first that names the member or one of their roles, or that names nobody. A DM has no roles."""
    for tier in tiers:
        if names(tier.users, tier.roles, place, member) or (tier.users is None and tier.roles is None):
            return tier
    return None


def names(users: tuple[str, ...] | None, roles: tuple[str, ...] | None, place: Place, member: Member) -> bool:
    """A server's id is also that of its @everyone role."""
    return _lists(users, member.id) or _lists(roles, place.guild, *member.roles)


def sender_key(rules: Mapping[str, ToolRules], member: Member) -> str | None:
    """The entry of a `toolsBySender` that is for this member."""
    return next((key for key in (member.id, f"username:{member.username.lower()}", "*") if key in rules), None)


def for_sender(rules: Mapping[str, ToolRules], member: Member) -> ToolRules | None:
    return rules[key] if (key := sender_key(rules, member)) else None


def _tools(rule: PlaceRule, member: Member) -> ToolRules | None:
    return for_sender(rule.tools_by_sender, member) or rule.tools


def _entry(rules: Mapping[str, Rule], *keys: str) -> Rule | None:
    """The rule under the first key that has one. The last key is a name, which never stands for an id."""
    *ids, name = keys
    if by_id := next((rules[key] for key in ids if key in rules), None):
        return by_id
    by_name = (rule for key, rule in rules.items() if name and not key.isdigit() and _slug(key) == name)
    return next(by_name, None) or rules.get("*")


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.casefold()).strip("-")


def _lists(allowed: tuple[str, ...] | None, *ids: str) -> bool:
    return any(entry == "*" or entry in ids for entry in allowed or ())
