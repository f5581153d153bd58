"""Applies the config's allowlists: who may use the bot in which place, and who may use which repository."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from threadcrew.config.sections.discord import Account, ChannelRule, GuildRule, PlaceRule
from threadcrew.config.sections.limits import Tier
from threadcrew.config.sections.tools import Repo, ToolRules
from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place, PlaceKind
from threadcrew.core.errors import Forbidden
from threadcrew.core.i18n import _

Rule = TypeVar("Rule", GuildRule, ChannelRule)

_ANY_GUILD, _ANY_CHANNEL = GuildRule(), ChannelRule()

CHECKOUT_MEMO_PREFIX = (
    "repo:"  # in a session's memo, before the name of each configured repository that it has checked out
)


@dataclass(frozen=True, slots=True)
class Grant:
    """What the config allows one member in one place."""

    require_mention: bool
    system_prompt: str = ""
    tools: ToolRules | None = None  # what the place narrows them to, for this member


def find_grant(account: Account, place: Place, member: Member) -> Grant | None:
    """Return what the account allows this member in this place, or None if it does not serve them there."""
    if place.kind is PlaceKind.DM:
        listed = member.owner or _includes_any(account.allow_from, member.id)
        allowed = account.dm_policy == "open" or (account.dm_policy == "allowlist" and listed)
        return Grant(require_mention=False) if allowed and member.id != AUTOMATION_ID else None
    guild = find_guild_rule(account, place)
    channel = find_channel_rule(guild, place) if guild else None
    if guild is None or channel is None:
        return None
    # A channel that names anyone replaces both of its server's lists, or a role would reopen what it closed.
    users, roles = (channel.users, channel.roles) if channel.users or channel.roles else (guild.users, guild.roles)
    if (users or roles) and member.id != AUTOMATION_ID and not is_listed(users, roles, place, member):
        return None
    require_mention = guild.require_mention if channel.require_mention is None else channel.require_mention
    return Grant(
        require_mention,
        channel.system_prompt,
        tools=_find_tool_rules(channel, member) or _find_tool_rules(guild, member),
    )


def find_guild_rule(account: Account, place: Place) -> GuildRule | None:
    """Return the config's rule for the place's server, or None if the bot does not serve it."""
    if account.group_policy == "disabled":
        return None
    if rule := _find_rule(account.guilds, place.guild, _slugify(place.guild_name)):
        return rule
    served = place.with_owner if account.serves_owners_servers else account.group_policy == "open"
    return _ANY_GUILD if served else None


def find_channel_rule(guild: GuildRule, place: Place) -> ChannelRule | None:
    """Return the server's rule for the place's channel, or None if the bot does not serve it."""
    if not guild.channels:
        return _ANY_CHANNEL
    by_id = place.channel in guild.channels or place.parent in guild.channels
    if place.unnamed and not by_id and any(key != "*" and not key.isdigit() for key in guild.channels):
        return None  # any rule by name could be its own
    # Any member can name a thread, so only its id and its parent count.
    rule = _find_rule(
        guild.channels, place.channel, place.parent, _slugify(place.parent_name if place.parent else place.name)
    )
    return rule if rule and rule.enabled else None


def find_tier(tiers: Iterable[Tier], place: Place, member: Member) -> Tier | None:
    """Return the first tier that lists the member or one of their roles, or that lists nobody. A DM has no roles."""
    for tier in tiers:
        if is_listed(tier.users, tier.roles, place, member) or (tier.users is None and tier.roles is None):
            return tier
    return None


def is_listed(users: tuple[str, ...] | None, roles: tuple[str, ...] | None, place: Place, member: Member) -> bool:
    """Whether the member is among `users` or has one of `roles`. A server's id is also that of its @everyone role."""
    return _includes_any(users, member.id) or _includes_any(roles, place.guild, *member.roles)


def find_sender_key(rules: Mapping[str, ToolRules], member: Member) -> str | None:
    """Return the key of the `toolsBySender` entry that applies to this member."""
    return next((key for key in (member.id, f"username:{member.username.lower()}", "*") if key in rules), None)


def find_sender_rules(rules: Mapping[str, ToolRules], member: Member) -> ToolRules | None:
    """Return the `toolsBySender` entry that applies to this member."""
    return rules[key] if (key := find_sender_key(rules, member)) else None


def _find_tool_rules(rule: PlaceRule, member: Member) -> ToolRules | None:
    return find_sender_rules(rule.tools_by_sender, member) or rule.tools


def _find_rule(rules: Mapping[str, Rule], *keys: str) -> Rule | None:
    """Return the rule under the first key that has one. The last key is a name, which never stands for an id."""
    *ids, name = keys
    if by_id := next((rules[key] for key in ids if key in rules), None):
        return by_id
    by_name = (rule for key, rule in rules.items() if name and not key.isdigit() and _slugify(key) == name)
    return next(by_name, None) or rules.get("*")


def _slugify(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.casefold()).strip("-")


def _includes_any(allowed: tuple[str, ...] | None, *ids: str) -> bool:
    return any(entry == "*" or entry in ids for entry in allowed or ())


def find_repo_name(asked: str, repos: Mapping[str, Repo]) -> str | None:
    """Return the key in `repos` for a name or a URL, since people paste a URL as often as they use the name."""
    if asked in repos:
        return asked
    return next(
        (
            name
            for name, repo in repos.items()
            if normalize_repo_url(asked) in (normalize_repo_url(name), normalize_repo_url(repo.url))
        ),
        None,
    )


def normalize_repo_url(url: str) -> str:
    """Lower the case of a URL, and strip a trailing slash or `.git`."""
    return url.lower().rstrip("/").removesuffix(".git")


def may_read_repo(repo: Repo, place: Place, member: Member) -> bool:
    """Whether the member may check it out. One that has a token and lists nobody is private, and for the staff."""
    if repo.users is not None or repo.roles is not None:
        return is_listed(repo.users, repo.roles, place, member)
    publishes = repo.publish is not None and is_listed(repo.publish.users, repo.publish.roles, place, member)
    return not repo.token or member.owner or member.moderator or publishes or member.id == AUTOMATION_ID


def list_checkouts(memo: Iterable[str]) -> list[str]:
    """List the configured repositories that have been checked out in the working directory with this memo."""
    return [mark.removeprefix(CHECKOUT_MEMO_PREFIX) for mark in memo if mark.startswith(CHECKOUT_MEMO_PREFIX)]


def find_checkout_refusal(
    repos: Mapping[str, Repo], memo: Iterable[str], place: Place, member: Member
) -> Forbidden | None:
    """Return the refusal to raise if the directory holds a repository that this member may not read."""
    for name in list_checkouts(memo):
        if name not in repos:
            why = _("{name} is no longer in `repos`.", name=name)
        elif not may_read_repo(repos[name], place, member):
            why = describe_closed_repo(name, member)
        else:
            continue
        return Forbidden(
            _("This conversation holds a checkout of {name}. {why} Start a new run instead.", name=name, why=why)
        )
    return None


def describe_closed_repo(name: str, member: Member) -> str:
    """Say that the member may not read a repository, and which config keys decide that."""
    return _("{member} may not read {name} (`repos.{name}.roles` and `users`).", name=name, member=member.mention)
