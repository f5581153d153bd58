"""Explains what one member may do in one place, and cites the config. The permit decides; this finds the reasons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from threadcrew.config.load.config_document import KeyPath
from threadcrew.config.load.key_locations import KeyLocator
from threadcrew.config.sections.discord import Account, ChannelRule, GuildRule
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.tools import ToolRules
from threadcrew.config.settings import Agent
from threadcrew.core.agent.tools import Tool
from threadcrew.core.chat.people import Place, PlaceKind
from threadcrew.core.errors import Forbidden
from threadcrew.core.policy import access
from threadcrew.core.policy.access import find_guild_rule
from threadcrew.core.policy.audience_rule import Audience
from threadcrew.core.policy.permit import Permit, is_tool_allowed, matches_tool, restricts_tools
from threadcrew.core.records import ServerSettings, Session
from threadcrew.engine.engine import Engine

from .finding import Finding, Level, note


@dataclass(frozen=True)
class MemberCase:
    """One member in one place, and the config keys under which the rules for them are written."""

    permit: Permit
    place: Place
    server: ServerSettings
    audience: Audience | None
    engine: Engine
    citations: KeyLocator

    def allowed(self, text: str, *keys: KeyPath) -> Finding:
        """Return an OK finding that cites the first of `keys` which the config has."""
        return Finding(Level.OK, text, self.citations.locate(*keys))

    def denied(self, text: str, *keys: KeyPath) -> Finding:
        """Return a note that cites the first of `keys` which the config has."""
        return Finding(Level.NOTE, text, self.citations.locate(*keys))

    @property
    def account(self) -> Account:
        return self.permit.settings.accounts[self.place.account]

    def account_key(self, name: str) -> KeyPath:
        return self.citations.account_key(self.place.account, name)

    def agent_key(self, agent: Agent, *key: str) -> KeyPath:
        return *self.citations.agent_key(list(self.permit.settings.agents).index(agent.id)), *key

    def agent_and_default_keys(self, agent: Agent, *key: str) -> tuple[KeyPath, KeyPath]:
        return self.agent_key(agent, *key), ("agents", "defaults", *key)

    def tier_key(self, *key: str) -> KeyPath:
        """Return a key inside the member's tier. Where no tier applies, it is a key that the config does not have."""
        tiers = self.permit.settings.tiers
        return "tiers", tiers.index(self.permit.tier) if self.permit.tier.name else len(tiers), *key

    def place_rules(self) -> list[tuple[GuildRule | ChannelRule, KeyPath]]:
        """Return the server's rule and then the channel's, as far as the config has them, even if switched off."""
        guild = access.find_guild_rule(self.account, self.place) if self.place.guild else None
        if guild is None or (index := _index_of(self.account.guilds, guild)) is None:
            return []
        key = (*self.account_key("guilds"), index)
        opened = {name: rule.model_copy(update={"enabled": True}) for name, rule in guild.channels.items()}
        index = _index_of(opened, access.find_channel_rule(guild.model_copy(update={"channels": opened}), self.place))
        channel = [] if index is None else [(list(guild.channels.values())[index], (*key, "channels", index))]
        return [(guild, key), *channel]

    def tool_restrictions(self, agent: Agent) -> list[tuple[ToolRules, KeyPath]]:
        """Return the tool rules that restrict this member with this agent, each with its key."""
        written = list(self._tool_rules(agent))
        return [next(each for each in written if each[0] is rules) for rules in self.permit.member_tool_rules(agent)]

    def make_session(self, agent: Agent) -> Session:
        """Return a session like the one in which the agent would work for this member.

        The place's own agent takes turns there. Any other is started as a child.
        """
        return Session(key="", agent=agent.id, place=self.place, depth=int(agent is not self.permit.route.agent))

    def _tool_rules(self, agent: Agent) -> Iterator[tuple[ToolRules, KeyPath]]:
        shared, places = self.permit.settings.tools, self.place_rules()
        yield self.permit.tier.tools, self.tier_key("tools")
        yield from ((rule.tools, (*key, "tools")) for rule, key in places if rule.tools)
        for senders, key in (
            *((rule.tools_by_sender, key) for rule, key in places),
            (agent.tools_by_sender, self.agent_key(agent, "tools")),
            (shared.tools_by_sender, ("tools",)),
        ):
            if sender := access.find_sender_key(senders, self.permit.member):
                yield senders[sender], self.citations.sender_key((*key, "toolsBySender"), sender)


def _index_of(rules: Mapping[str, object], wanted: object) -> int | None:
    return next((index for index, rule in enumerate(rules.values()) if rule is wanted), None)


def explain_access(case: MemberCase) -> Iterator[Finding]:
    """Explain whether the bot serves this member here."""
    member, place, grant = case.permit.member, case.place, case.permit.grant
    where = "in a DM" if place.kind is PlaceKind.DM else f"in #{place.name or place.channel}"
    verdict = f"{member.name} may {'' if grant else 'not '}use the bot {where}"
    yield _explain_dm_access(case, verdict) if place.kind is PlaceKind.DM else _explain_server_access(case, verdict)
    if not grant:
        return
    if place.guild:
        keys = [(*key, "requireMention") for _, key in reversed(case.place_rules())]
        default = ("channels", "discord", "guilds", place.guild, "requireMention")
        text = (
            "The bot answers when it, or an agent, is mentioned." if grant.require_mention else "It needs no mention."
        )
        yield case.allowed(text, *keys, default)
    if member.bot:
        make_finding = case.allowed if case.account.allow_bots else case.denied
        yield make_finding(
            f"This is a bot, and allowBots is {str(case.account.allow_bots).lower()}.", case.account_key("allowBots")
        )
    if set(member.roles) & set(case.permit.settings.moderation.roles):
        yield case.allowed("They moderate the crew.", ("moderation", "roles"))
    elif member.moderator:
        yield Finding(Level.OK, "They moderate the crew.", "Manage Messages or Timeout Members, on Discord")
    if case.audience and not case.audience.may_be_visible_to(member.id, member.roles):
        yield note("But Discord does not let them view the channel.", "the channel's permissions")
    if member.id in case.server.blocked:
        yield note("But a moderator has blocked them.", "/crew block")
    if case.server.paused:
        yield note("But the crew is paused in this server.", "/crew pause")
    elif {place.channel, place.parent} & set(case.server.paused_channels):
        yield note("But the crew is paused in this channel.", "/crew pause")


def _explain_dm_access(case: MemberCase, verdict: str) -> Finding:
    make_finding, policy = case.allowed if case.permit.grant else case.denied, case.account.dm_policy
    if policy != "allowlist":
        return make_finding(f"{verdict}: DMs are {policy}.", case.account_key("dmPolicy"))
    if case.permit.member.owner:
        return make_finding(f"{verdict}: they own its application.", case.account_key("dmPolicy"))
    return make_finding(
        f"{verdict}: they are {'' if case.permit.grant else 'not '}listed.", case.account_key("allowFrom")
    )


def _explain_server_access(case: MemberCase, verdict: str) -> Finding:
    granted, account, rules = case.permit.grant is not None, case.account, case.place_rules()
    make_finding, policy = case.allowed if granted else case.denied, case.account_key("groupPolicy")
    if account.group_policy == "disabled" or (not rules and account.group_policy == "open"):
        return make_finding(f"{verdict}: servers are {account.group_policy}.", policy)
    if not rules and not account.guilds:
        return make_finding(
            f"{verdict}: no server is listed, and its owner is {'' if granted else 'not '}in this one.", policy
        )
    if (guild := find_guild_rule(account, case.place)) is None:
        return make_finding(f"{verdict}: the server is not listed.", case.account_key("guilds"))
    if guild.channels and len(rules) == 1:
        return make_finding(f"{verdict}: the channel is not listed.", (*rules[0][1], "channels"))
    if not getattr(rules[-1][0], "enabled", True):
        return make_finding(f"{verdict}: the channel is switched off.", (*rules[-1][1], "enabled"))
    for rule, key in reversed(rules):
        if rule.users or rule.roles:
            by_id = bool(rule.users) and (not granted or not {"*", case.permit.member.id}.isdisjoint(rule.users or ()))
            why = f"{'they are' if by_id else 'a role of theirs is'} listed" if granted else "only others are listed"
            return make_finding(f"{verdict}: {why}.", (*key, "users" if by_id else "roles"))
    return make_finding(f"{verdict}: it is served, for everyone.", rules[-1][1])


def explain_tier(case: MemberCase) -> Iterator[Finding]:
    own, member = case.permit.tier, case.permit.member
    if not own.name:
        yield case.allowed("No tier applies, so the shared rules do.", ("tiers",))
    elif own.users is None and own.roles is None:
        yield case.allowed(f"{own.name}, which is for everyone that no earlier tier names.", case.tier_key("name"))
    elif {"*", member.id}.isdisjoint(own.users or ()):
        yield case.allowed(f"{own.name}, by a role of theirs.", case.tier_key("roles"))
    else:
        yield case.allowed(f"{own.name}, which names them.", case.tier_key("users"))


def explain_limits(case: MemberCase) -> Iterator[Finding]:
    """Explain each of the member's limits. Those that have their default share one finding."""
    permit, defaults = case.permit, []
    for name, field in Limits.model_fields.items():
        if name in ("models", "usd_per_day_automated") or field.alias is None:
            continue
        value = getattr(permit.limits, name)
        text = f"{field.alias}: {f'{value:,.10g}' if value else 'off'}"
        if name == "usd_per_day" and permit.pool:
            text += ", in a pool of the tier's own"
        configured = permit.tier.limits if name in permit.tier.limits.model_fields_set else permit.settings.limits
        if value != getattr(configured, name):
            yield Finding(Level.OK, text, "lowered by a moderator, with /crew limit")
        elif name in configured.model_fields_set:
            yield case.allowed(text, case.tier_key("limits", field.alias), ("limits", field.alias))
        else:
            defaults.append(text)
    if defaults:
        yield Finding(Level.OK, "\n".join(defaults), "the defaults of limits")


def explain_agents(case: MemberCase) -> Iterator[Finding]:
    permit = case.permit
    route, allowed = permit.route, permit.allowed_agents()
    if route.binding is None:
        text, key = f"{route.agent.id} answers here: {route.why}.", case.agent_key(route.agent)
        yield case.allowed(text, (*key, "default"), key, ("agents", "list"))
    else:
        text = f"{route.agent.id} answers here, by {route.why.replace('your', 'their')}."
        yield case.allowed(text, case.citations.binding_key(route.binding))
    allowlist = case.agent_and_default_keys(route.agent, "subagents", "allowAgents")
    if allowed:
        yield case.allowed(f"They may use {_format_agents(allowed)}.", case.tier_key("agents"), *allowlist)
    for agent in (agent for agent in permit.settings.agents.values() if agent not in allowed):
        objection, named = permit.explain_denial(agent), permit.tier.agents
        if not objection:
            yield case.denied(f"Not {agent.id}: {route.agent.id} may not call on it.", *allowlist)
        elif named is not None and not any(fnmatchcase(agent.id, pattern) for pattern in named):
            yield case.denied(objection, case.tier_key("agents"))
        else:
            yield case.denied(
                objection, *(key for rules, key in case.tool_restrictions(agent) if restricts_tools(rules))
            )


def explain_models(case: MemberCase) -> Iterator[Finding]:
    permit = case.permit
    lists = case.tier_key("models"), case.tier_key("model"), ("limits", "models")
    for agent in _non_external_agents(case):
        session = case.make_session(agent)
        try:
            choice = permit.choose_model(agent, session)
        except Forbidden as why:
            yield case.denied(str(why), *lists)
            continue
        as_child = case.agent_and_default_keys(agent, "subagents", "model") if session.depth else ()
        keys = case.tier_key("model"), *as_child, *case.agent_and_default_keys(agent, "model")
        yield case.allowed(f"{agent.id} runs on {', then '.join(choice.names)}.", *keys)
    patterns = permit.model_patterns
    named = "any configured or priced model" if patterns is None else ", ".join(patterns) or "no other model"
    yield case.allowed(f"By name, they may ask for {named}.", *lists)


def explain_tools(case: MemberCase, all_tools: Sequence[Tool]) -> Iterator[Finding]:
    """Explain which tools each agent has for this member, and which rule withholds each of the others."""
    withheld: dict[str, dict[str, list[Agent]]] = {}  # by the line that says so, and then by tool
    for agent in _non_external_agents(case):
        session = case.make_session(agent)
        offered = case.permit.filter_tools(agent, session, all_tools)
        text = f"{agent.id}{', as a child,' * session.depth} has {', '.join(offered) or 'no tools'}."
        yield case.allowed(text, case.agent_key(agent, "tools", "profile"), ("tools", "profile"))
        for tool in all_tools:
            if tool.spec.name not in offered and tool.usable(agent, session):
                line = case.citations.locate(*_keys_that_withhold(case, agent, tool))
                withheld.setdefault(line, {}).setdefault(tool.spec.name, []).append(agent)
    for line, lacking in withheld.items():
        whose = dict.fromkeys(agent for agents in lacking.values() for agent in agents)
        yield Finding(Level.NOTE, f"Not for {_format_agents(list(whose))}: {', '.join(lacking)}.", line)
    for agent in case.permit.allowed_agents():
        if agent.acp:
            yield case.allowed(f"{agent.id}, an external agent, brings its own.", case.agent_key(agent, "runtime"))


def _keys_that_withhold(case: MemberCase, agent: Agent, tool: Tool) -> Sequence[KeyPath]:
    shared, depth = case.permit.settings.tools, case.make_session(agent).depth
    layers: list[tuple[ToolRules, KeyPath]] = case.tool_restrictions(agent)
    if depth:
        layers.append((shared.subagents.tools, ("tools", "subagents", "tools")))
    if not is_tool_allowed(tool, agent.tools, shared):
        layers += [(agent.tools, case.agent_key(agent, "tools")), (shared, ("tools",))]
    for rules, key in layers:
        if matches_tool(tool, rules.deny):
            return (*key, "deny"), key
        if not is_tool_allowed(tool, rules):
            return (*key, "allow"), (*key, "profile"), key
    return case.agent_and_default_keys(agent, "subagents", "maxSpawnDepth")


def explain_approvals(case: MemberCase, all_tools: Sequence[Tool]) -> Iterator[Finding]:
    """Explain which tool calls wait for an approval, and whether this member may give one."""
    permit, rules = case.permit, case.permit.settings.tools
    guarded: dict[str, None] = {}
    for agent in _non_external_agents(case):
        session = case.make_session(agent)
        offered = permit.filter_tools(agent, session, all_tools)
        guarded |= {name: None for name, tool in offered.items() if matches_tool(tool, rules.approve)}
        if "exec" in offered and not case.engine.is_sandboxed(agent, session.depth):
            why = "" if case.engine.workdirs.can_sandbox else " This machine has none."
            text = f"Each command of {agent.id} waits for one, as it runs outside a sandbox.{why}"
            yield case.denied(text, *case.agent_and_default_keys(agent, "sandbox", "mode"))
    if guarded:
        yield case.denied(f"Each call of these waits for one: {', '.join(guarded)}.", ("tools", "approve"))
    else:
        yield case.allowed("None of their tools is listed as needing one.", ("tools", "approve"))
    may = permit.member.owner or permit.member.id in rules.exec.approvers
    why = ", as they own the application" * permit.member.owner
    make_finding = case.allowed if may else case.denied
    yield make_finding(f"They may {'' if may else 'not '}approve{why}.", ("tools", "exec", "approvers"))


def _non_external_agents(case: MemberCase) -> list[Agent]:
    return [agent for agent in case.permit.allowed_agents() if not agent.acp]


def _format_agents(agents: Sequence[Agent]) -> str:
    return ", ".join(agent.id for agent in agents)
