"""What one request may do: its agents, models, tools and limits, from the settings, the place and the member."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Protocol, Self, TypeVar

from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.tools import ToolRules
from threadcrew.config.settings import Agent, Settings
from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import inline_code
from threadcrew.core.i18n import _, join
from threadcrew.core.llm.models import Models, ToolSpec
from threadcrew.core.records import Session

from . import access
from .routing import Route, find_agent, find_route, list_spawnable_agents
from .spending import AUTOMATION_POOL

_NO_TIER = Tier.model_construct(name="", tools=ToolRules.model_construct(), limits=Limits.model_construct())
_MAX_AUTOMATED_RUNS = 100  # unfinished, for one webhook: a burst of events fits

# The narrow profiles name their groups, so that a new one is in neither. `ask_user` has no group.
_PROFILES = {"messaging": ("", "messaging", "web", "mcp"), "minimal": ("",)}

log = logging.getLogger(__name__)


class ToolLike(Protocol):
    """What the rules need of a tool. `Tool` itself lies a layer above, since its context holds a permit."""

    @property
    def spec(self) -> ToolSpec: ...

    @property
    def group(self) -> str: ...

    @property
    def usable(self) -> Callable[[Agent, Session], bool]: ...

    @property
    def lean_roles(self) -> tuple[str, ...]: ...

    def to_lean(self) -> Self: ...

    def with_approval(self) -> Self: ...


T = TypeVar("T", bound=ToolLike)


@dataclass(frozen=True, slots=True)
class Permit:
    """What one member may do in one place under the current settings."""

    settings: Settings
    member: Member
    grant: access.Grant | None  # None where the bot is not for this member
    route: Route
    tier: Tier  # without a name, where none applies
    limits: Limits
    catalog: Models | None = None  # knows which models the config still has
    _allowed_agents: dict[str, list[Agent]] = field(default_factory=dict, init=False, compare=False)  # by caller

    @property
    def pool(self) -> str:
        """The name of the `usdPerDay` budget that the request draws on: a tier's own, or empty for the shared one."""
        if self.member.id == AUTOMATION_ID:
            return AUTOMATION_POOL
        return self.tier.name if "usd_per_day" in self.tier.limits.model_fields_set else ""

    def allowed_agents(self, caller: Agent | None = None) -> list[Agent]:
        """List the agents that `caller` may start for this request. `caller` defaults to the place's own agent."""
        caller = caller or self.route.agent
        if caller.id not in self._allowed_agents:
            spawnable = list_spawnable_agents(self.settings, caller)
            self._allowed_agents[caller.id] = [agent for agent in spawnable if not self.explain_denial(agent)]
        return self._allowed_agents[caller.id]

    def require_agent(self, name: str, caller: Agent | None = None) -> Agent:
        """Return the allowed agent with this name, or raise a `Refusal` that lists the allowed ones."""
        caller = caller or self.route.agent
        allowed, agent = self.allowed_agents(caller), find_agent(self.settings, name)
        if agent and agent in allowed:
            return agent
        choices = (
            _("Choose from: {names}.", names=", ".join(other.id for other in allowed))
            if allowed
            else _("No agent here is open.")
        )
        if agent is None:
            raise Refusal(_("There is no agent {name}. {choices}", name=inline_code(name), choices=choices))
        not_listed = _(
            "The agent here, {caller}, may not call on {agent} (`subagents.allowAgents`).",
            caller=caller.id,
            agent=agent.id,
        )
        raise Forbidden(join(" ", [self.explain_denial(agent) or not_listed, choices]))

    def require_reachable(self, name: str, depth: int) -> None:
        """Raise a `Refusal` unless a chain of at most `depth` allowed spawns leads to the named agent."""
        reached = set(self.allowed_agents())
        for level in range(1, depth):
            callers = [agent for agent in reached if level < agent.subagents.max_spawn_depth]
            reached.update(*map(self.allowed_agents, callers))
        if self.settings.agents.get(name) not in reached:
            self.require_agent(name)

    def require_steerable(self, name: str) -> None:
        """Raise a `Refusal` if the member may not send messages to a live run of this agent.

        The allowlists were checked when the run began, so only `explain_denial` counts.
        """
        if (agent := self.settings.agents.get(name)) and self.explain_denial(agent):
            self.require_agent(name)  # refuses, and lists what they may use

    def explain_denial(self, agent: Agent) -> str:
        """Return why this member may not use the agent, whoever spawns it, or "" if they may."""
        named = self.tier.agents
        if named is not None and not any(fnmatchcase(agent.id, pattern) for pattern in named):
            return _("The tier {name} may not use {agent}.", name=inline_code(self.tier.name), agent=agent.id)
        if agent.acp and agent.id not in (named or ()) and any(map(restricts_tools, self.member_tool_rules(agent))):
            return _("Tools are limited here, and those of {agent}, an external agent, cannot be.", agent=agent.id)
        return ""

    @property
    def model_patterns(self) -> tuple[str, ...] | None:
        """The patterns of the models that may be asked for by name. None allows all."""
        if self.tier.model:
            more = self.tier.limits.models if self.tier.models is None else self.tier.models
            return tuple(dict.fromkeys((*(more or ()), *self.tier.model.names)))
        return self.limits.models if self.tier.models is None else self.tier.models

    def choose_model(self, agent: Agent, session: Session) -> ModelChoice:
        """Return the session's model without those that are withdrawn or closed to this member, or else the default.

        Raises `Forbidden` if none is left.
        """
        usual = self.default_model(agent, session.depth)
        if agent.acp or (self.tier.models is None and (session.model or usual).names == usual.names):
            return usual
        own = {*usual.names, *agent.model.names} if self.tier.models is None and not self.tier.model else set()

        def allowed(name: str) -> bool:
            return name in own or is_model_listed(self.model_patterns, name)

        kept = session.model.names if session.model else ()
        if self.tier.model and kept:
            kept = (kept[0], *usual.fallbacks) if session.model_chosen and allowed(kept[0]) else ()
        kept = tuple(name for name in kept if name in usual.names or self._is_configured(agent, name))
        if names := list(filter(allowed, kept)) or list(filter(allowed, usual.names)):
            return ModelChoice(primary=names[0], fallbacks=tuple(names[1:]))
        choices = _(
            "It may use: {names}.", names=", ".join(map(inline_code, self.model_patterns or ())) or _("no model")
        )
        raise Forbidden(
            _(
                "The tier {name} may not use {usual}, {agent}'s model. {choices}",
                name=inline_code(self.tier.name),
                usual=inline_code(usual.primary),
                agent=agent.id,
                choices=choices,
            )
        )

    def _is_configured(self, agent: Agent, name: str) -> bool:
        """Whether the model is still in the config.

        One that has left has lost its price, so no budget would bind it.
        """
        if self.catalog and name not in agent.model.names:
            try:
                self.catalog.resolve(agent, name, self.model_patterns)
            except Refusal:
                return False
        return name.partition("/")[0] in agent.providers

    def may_keep_model(self, agent: Agent, session: Session, name: str) -> bool:
        """Whether a call that has begun on this model may go on. It need not be the one that would be chosen now."""
        listed = name in self.choose_model(agent, session).names or is_model_listed(self.model_patterns, name)
        return listed and name.partition("/")[0] in agent.providers

    def default_model(self, agent: Agent, depth: int) -> ModelChoice:
        """Return the tier's model, or else the agent's model for this depth."""
        return self.tier.model or (agent.child_model if depth else agent.model)

    def filter_tools(self, agent: Agent, session: Session, tools: Iterable[T]) -> dict[str, T]:
        """Return the tools to offer, by name, with an approval step added where `tools.approve` asks for one.

        A tool that is left out cannot be called. Each tier thus has its own cached prompt prefix.
        """
        member_rules = list(filter(restricts_tools, self.member_tool_rules(agent)))
        guarded = self.settings.tools.approve
        offered = filter_agent_tools(self.settings, agent, session, tools)
        if not (member_rules or guarded):
            return offered
        return {
            name: tool.with_approval() if matches_tool(tool, guarded) else tool
            for name, tool in offered.items()
            if all(is_tool_allowed(tool, rules) for rules in member_rules)
        }

    def filter_lean_tools(self, agent: Agent, session: Session, tools: Mapping[str, T]) -> dict[str, T]:
        """Return the tools that are essential in this session or that the operator named, in their short form."""
        layers = self._list_rule_layers(agent, session)
        named = tuple(name for rules in layers for name in (*(rules.allow or ()), *rules.also_allow) if name != "*")
        return {
            name: tool.to_lean()
            for name, tool in tools.items()
            if ("child" if session.depth else "channel") in tool.lean_roles or matches_tool(tool, named)
        }

    def denies_tool(self, agent: Agent, session: Session, tool: ToolLike) -> bool:
        """Whether a `deny` list names the tool.

        For a tool that reaches nothing new, and so needs no profile or `allow`.
        """
        return any(matches_tool(tool, rules.deny) for rules in self._list_rule_layers(agent, session))

    def _list_rule_layers(self, agent: Agent, session: Session) -> list[ToolRules]:
        of_children = [self.settings.tools.subagents.tools] if session.depth else []
        return [agent.tools, self.settings.tools, *self.member_tool_rules(agent), *of_children]

    def denies_command(self, tool: str, group: str) -> bool:
        """Whether a `deny` list names the tool that a command is the twin of. Commands need no profile or `allow`."""
        layers = (self.settings.tools, *self.member_tool_rules(self.route.agent))
        return any(matches_tool_name(tool, group, rules.deny) for rules in layers)

    def member_tool_rules(self, agent: Agent) -> list[ToolRules]:
        """List the tool rules of this member's place, sender entry and tier. Each can only take tools away."""
        by_sender = (agent.tools_by_sender, self.settings.tools.tools_by_sender)
        sender = next(filter(None, (access.find_sender_rules(each, self.member) for each in by_sender if each)), None)
        return [rules for rules in (self.grant.tools if self.grant else None, sender, self.tier.tools) if rules]


def build_permit(
    settings: Settings,
    place: Place,
    member: Member,
    lowered: Mapping[str, float] | None = None,
    catalog: Models | None = None,
) -> Permit:
    """Work out a member's permit in a place.

    `lowered` are the limits that the server's moderators have set, which never raise one.
    """
    account, limits = settings.accounts.get(place.account), settings.limits
    tier = access.find_tier(() if member.id == AUTOMATION_ID else settings.tiers, place, member) or _NO_TIER
    if member.id == AUTOMATION_ID:
        limits = _limit_automation(lower_limits(limits, lowered or {}))
    if own := tier.limits.model_fields_set:
        limits = limits.model_copy(update={name: getattr(tier.limits, name) for name in own})
    grant = access.find_grant(account, place, member) if account else None
    limits = lower_limits(limits, lowered or {})
    return Permit(settings, member, grant, find_route(settings, place, member), tier, limits, catalog)


def lower_limits(limits: Limits, lowered: Mapping[str, float]) -> Limits:
    """Apply those of the moderators' limits that are lower than the operator's."""
    lower = {name: value for name, value in lowered.items() if value < (getattr(limits, name) or math.inf)}
    return limits.model_copy(update=lower) if lower else limits


def _limit_automation(limits: Limits) -> Limits:
    budget = min(filter(None, (limits.usd_per_day_automated, limits.usd_per_day)), default=0)
    own = {"usd_per_day": budget, "usd_per_member_per_day": 0, "runs_per_member": _MAX_AUTOMATED_RUNS}
    return limits.model_copy(update=own)


def filter_agent_tools(settings: Settings, agent: Agent, session: Session, tools: Iterable[T]) -> dict[str, T]:
    """Return the tools that the agent's and the global rules allow in this session, by name."""
    stacks = [(agent.tools, settings.tools), *[(settings.tools.subagents.tools,)] * bool(session.depth)]
    stacks = [layers for layers in stacks if any(map(restricts_tools, layers))]
    withheld_group = "sessions" if session.depth >= agent.subagents.max_spawn_depth else None
    named: dict[str, T] = {}
    for tool in tools:
        if named.setdefault(tool.spec.name, tool) is not tool:
            log.warning("two tools are named %s, and only the first is used", tool.spec.name)
    named = {name: tool for name, tool in named.items() if tool.group != withheld_group and tool.usable(agent, session)}
    for layers in stacks:
        named = {name: tool for name, tool in named.items() if is_tool_allowed(tool, *layers)}
    return named


def is_tool_allowed(tool: ToolLike, *layers: ToolRules) -> bool:
    """Whether the tool passes all layers of rules."""
    return is_tool_name_allowed(tool.spec.name, tool.group, *layers)


def is_tool_name_allowed(tool: str, group: str, *layers: ToolRules) -> bool:
    """Whether a tool of this name and group passes all layers of rules.

    The first layer that names a profile sets it; every layer's `allow` and `deny` hold.
    """
    profile = next((layer.profile for layer in layers if layer.profile), "coding")
    held_back = profile in _PROFILES and group not in _PROFILES[profile]
    if held_back and not any(matches_tool_name(tool, group, layer.also_allow) for layer in layers):
        return False
    for layer in layers:
        if matches_tool_name(tool, group, layer.deny) or (
            layer.allow and not matches_tool_name(tool, group, layer.allow + layer.also_allow)
        ):
            return False
    return True


def matches_tool(tool: ToolLike, patterns: tuple[str, ...]) -> bool:
    return bool(patterns) and matches_tool_name(tool.spec.name, tool.group, patterns)


def matches_tool_name(tool: str, group: str, patterns: tuple[str, ...]) -> bool:
    return any(each == f"group:{group}" or fnmatchcase(tool.lower(), each) for each in map(str.lower, patterns))


def is_model_listed(patterns: Sequence[str] | None, name: str) -> bool:
    """Whether one of the patterns matches the model.

    Entries are full names, bare ids or globs of either. None lists every model.
    """
    forms = (name.lower(), name.lower().partition("/")[2])
    return patterns is None or any(fnmatchcase(form, pattern.lower()) for pattern in patterns for form in forms)


def restricts_tools(rules: ToolRules) -> bool:
    """Whether these rules could take any tool away."""
    return bool(rules.deny or (rules.allow and "*" not in rules.allow) or rules.profile in _PROFILES)
