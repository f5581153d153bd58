"""One member in one place, and the keys under which the rules for them are written."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from threadcrew.config.load.config_document import KeyPath
from threadcrew.config.load.key_locations import KeyLocator
from threadcrew.config.sections.discord import Account, ChannelRule, GuildRule
from threadcrew.config.sections.tools import ToolRules
from threadcrew.config.settings import Agent
from threadcrew.core.chat.people import Place
from threadcrew.core.policy import access
from threadcrew.core.policy.audience_rule import Audience
from threadcrew.core.policy.permit import Permit
from threadcrew.core.records import ServerSettings, Session
from threadcrew.engine.engine import Engine

from ..finding import Finding, Level


@dataclass(frozen=True)
class Case:
    permit: Permit
    place: Place
    server: ServerSettings
    audience: Audience | None
    engine: Engine
    lines: KeyLocator

    def yes(self, text: str, *keys: KeyPath) -> Finding:
        """The first of `keys` that is written is what says so."""
        return Finding(Level.OK, text, self.lines.locate(*keys))

    def no(self, text: str, *keys: KeyPath) -> Finding:
        return Finding(Level.NOTE, text, self.lines.locate(*keys))

    @property
    def account(self) -> Account:
        return self.permit.settings.accounts[self.place.account]

    def of_account(self, name: str) -> KeyPath:
        return self.lines.account_key(self.place.account, name)

    def of_agent(self, agent: Agent, *key: str) -> KeyPath:
        return *self.lines.agent_key(list(self.permit.settings.agents).index(agent.id)), *key

    def inherited(self, agent: Agent, *key: str) -> tuple[KeyPath, KeyPath]:
        return self.of_agent(agent, *key), ("agents", "defaults", *key)

    def of_tier(self, *key: str) -> KeyPath:
        """Where no tier applies, a key that is not written."""
        tiers = self.permit.settings.tiers
        return "tiers", tiers.index(self.permit.tier) if self.permit.tier.name else len(tiers), *key

    def place_rules(self) -> list[tuple[GuildRule | ChannelRule, KeyPath]]:
        """The server's entry and then the channel's, as far as the config has them, even one that is switched off."""
        guild = access.find_guild_rule(self.account, self.place) if self.place.guild else None
        if guild is None or (index := _position(self.account.guilds, guild)) is None:
            return []
        key = (*self.of_account("guilds"), index)
        opened = {name: rule.model_copy(update={"enabled": True}) for name, rule in guild.channels.items()}
        index = _position(opened, access.find_channel_rule(guild.model_copy(update={"channels": opened}), self.place))
        channel = [] if index is None else [(list(guild.channels.values())[index], (*key, "channels", index))]
        return [(guild, key), *channel]

    def narrowings(self, agent: Agent) -> list[tuple[ToolRules, KeyPath]]:
        written = list(self._tool_rules(agent))
        return [next(each for each in written if each[0] is rules) for rules in self.permit.member_tool_rules(agent)]

    def session(self, agent: Agent) -> Session:
        """The place's own agent takes turns there. Any other is started as a child."""
        return Session(key="", agent=agent.id, place=self.place, depth=int(agent is not self.permit.route.agent))

    def _tool_rules(self, agent: Agent) -> Iterator[tuple[ToolRules, KeyPath]]:
        shared, places = self.permit.settings.tools, self.place_rules()
        yield self.permit.tier.tools, self.of_tier("tools")
        yield from ((rule.tools, (*key, "tools")) for rule, key in places if rule.tools)
        for senders, key in (
            *((rule.tools_by_sender, key) for rule, key in places),
            (agent.tools_by_sender, self.of_agent(agent, "tools")),
            (shared.tools_by_sender, ("tools",)),
        ):
            if sender := access.find_sender_key(senders, self.permit.member):
                yield senders[sender], self.lines.sender_key((*key, "toolsBySender"), sender)


def _position(rules: Mapping[str, object], wanted: object) -> int | None:
    return next((index for index, rule in enumerate(rules.values()) if rule is wanted), None)
