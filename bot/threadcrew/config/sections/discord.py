"""The sections that say where the bot serves, whom, and with which agent."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from ..values import BotToken, DiscordId, Section
from .tools import ToolRules


class Peer(Section):
    kind: Literal["channel", "direct"] = "channel"
    id: DiscordId


class Match(Section):
    channel: str = "discord"
    account_id: str | None = None
    peer: Peer | None = None
    guild_id: DiscordId | None = None
    roles: tuple[DiscordId, ...] = ()


class Binding(Section):
    agent_id: str
    match: Match
    type: Literal["route", "acp"] = "route"


class PlaceRule(Section):
    tools: ToolRules | None = None
    tools_by_sender: dict[str, ToolRules] = Field(default_factory=dict)


class Helpdesk(Section):
    escalate_to: DiscordId


class ChannelRule(PlaceRule):
    enabled: bool = True
    require_mention: bool | None = None
    users: tuple[DiscordId, ...] | None = None
    roles: tuple[DiscordId, ...] | None = None
    system_prompt: str = ""
    helpdesk: Helpdesk | None = None


class GuildRule(PlaceRule):
    locale: str | None = None
    require_mention: bool = True
    users: tuple[DiscordId, ...] | None = None
    roles: tuple[DiscordId, ...] | None = None
    channels: dict[DiscordId, ChannelRule] = Field(default_factory=dict)


class ThreadBindings(Section):
    idle_hours: NonNegativeFloat = 0
    max_age_hours: NonNegativeFloat = 0


class Account(Section):
    """One bot account, with what it inherits from `channels.discord` filled in."""

    token: BotToken | None = None
    group_policy: Literal["allowlist", "open", "disabled"] = "allowlist"
    guilds: dict[DiscordId, GuildRule] = Field(default_factory=dict)
    dm_policy: Literal["allowlist", "open", "disabled"] = "allowlist"
    allow_from: tuple[DiscordId, ...] = ()
    allow_bots: bool | Literal["mentions"] = False
    history_limit: NonNegativeInt = 20
    thread_bindings: ThreadBindings = Field(default_factory=ThreadBindings)

    @property
    def serves_owners_servers(self) -> bool:
        """Whether the account serves only the servers that the application's owner owns or manages."""
        return self.group_policy == "allowlist" and not self.guilds


class Moderation(Section):
    roles: tuple[DiscordId, ...] = ()
    log_channel: DiscordId | None = None
