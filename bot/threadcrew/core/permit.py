"""What one request may do: its agents, models, tools and limits, from the settings, the place and the member."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.tools import ToolRules
from threadcrew.config.settings import Agent, Settings

from . import access, policy
from .errors import Forbidden, Refusal
from .models import Models
from .people import NOBODY, Member, Place
from .records import Session
from .routing import Route, find_agent, route, spawnable
from .text import code
from .tools import Caller, Result, Tool

_NO_TIER = Tier.model_construct(name="", tools=ToolRules.model_construct(), limits=Limits.model_construct())
_AUTOMATION_POOL = "webhooks and config jobs"
_MOST_AUTOMATED_RUNS = 50  # a burst of events fits, and leaves most of a server's queue to its members


@dataclass(frozen=True, slots=True)
class Permit:
    settings: Settings
    member: Member
    grant: access.Grant | None  # None where the bot is not for this member
    route: Route
    tier: Tier  # without a name, where none applies
    limits: Limits
    catalog: Models | None = None  # knows which models the config still has

    @property
    def pool(self) -> str:
        """Whose `usdPerDay` the request draws on: a tier's own, or with no name the one that all others share."""
        if self.member.id == NOBODY:
            return _AUTOMATION_POOL
        return self.tier.name if "usd_per_day" in self.tier.limits.model_fields_set else ""

    def agents(self, caller: Agent | None = None) -> list[Agent]:
        """Those that `caller` may start for this request. By default that is the place's own agent."""
        return [agent for agent in spawnable(self.settings, caller or self.route.agent) if not self.objection(agent)]

    def agent_named(self, name: str, caller: Agent | None = None) -> Agent:
        """One of `agents`, or a `Refusal` that lists them."""
        caller = caller or self.route.agent
        allowed, agent = self.agents(caller), find_agent(self.settings, name)
        choices = f"Choose from: {', '.join(other.id for other in allowed)}." if allowed else "No agent here is open."
        if agent is None:
            raise Refusal(f"There is no agent {code(name)}. {choices}")
        if agent not in allowed:
            not_listed = f"The agent here, {caller.id}, may not call on {agent.id} (`subagents.allowAgents`)."
            raise Forbidden(f"{self.objection(agent) or not_listed} {choices}")
        return agent

    def require_within(self, name: str, depth: int) -> None:
        """As `agent_named`, for an agent that others may have started in turn, `depth` spawns down."""
        reached = set(self.agents())
        for level in range(1, depth):
            callers = [agent for agent in reached if level < agent.subagents.max_spawn_depth]
            reached.update(*map(self.agents, callers))
        if self.settings.agents.get(name) not in reached:
            self.agent_named(name)

    def require_steerable(self, name: str) -> None:
        """For words to work that is under way. Its allowlists were asked when it began, so only `objection` counts."""
        if (agent := self.settings.agents.get(name)) and self.objection(agent):
            self.agent_named(name)  # refuses, and lists what they may use

    def objection(self, agent: Agent) -> str:
        """Why this member may not reach the agent, whoever calls on it. Empty if they may."""
        named = self.tier.agents
        if named is not None and not any(fnmatchcase(agent.id, pattern) for pattern in named):
            return f"The tier {code(self.tier.name)} may not use {agent.id}."
        if agent.acp and agent.id not in (named or ()) and any(map(policy.narrows, self.narrowings(agent))):
            return f"Tools are limited here, and those of {agent.id}, an external agent, cannot be."
        return ""

    @property
    def models(self) -> tuple[str, ...] | None:
        """Those that may be asked for by name, as `policy.lists_model` reads them. None allows all."""
        listed = self.limits.models if self.tier.models is None else self.tier.models
        if listed is None or self.tier.model is None:
            return listed
        return tuple(dict.fromkeys((*listed, *self.tier.model.names)))

    def model(self, agent: Agent, session: Session) -> ModelChoice:
        """The session's, less what is withdrawn or not for this member; else the usual one. Or a `Forbidden`."""
        usual = self.usual_model(agent, session.depth)
        if agent.acp or (self.tier.models is None and (session.model or usual).names == usual.names):
            return usual
        own = {*usual.names, *agent.model.names} if self.tier.models is None else set()

        def allowed(name: str) -> bool:
            return name in own or policy.lists_model(self.models, name)

        kept = session.model.names if session.model else ()
        if self.tier.model and kept:
            kept = (kept[0], *usual.fallbacks) if session.model_chosen and allowed(kept[0]) else ()
        kept = tuple(name for name in kept if name in usual.names or self._still_has(agent, name))
        if names := list(filter(allowed, kept)) or list(filter(allowed, usual.names)):
            return ModelChoice(primary=names[0], fallbacks=tuple(names[1:]))
        choices = f"It may use: {', '.join(map(code, self.models or ())) or 'no model'}."
        raise Forbidden(
            f"The tier {code(self.tier.name)} may not use {code(usual.primary)}, {agent.id}'s model. {choices}"
        )

    def _still_has(self, agent: Agent, name: str) -> bool:
        """A model that has left the config has lost its price too, and no budget in dollars would bind it."""
        if self.catalog and name not in agent.model.names:
            try:
                self.catalog.resolve(agent, name, self.models)
            except Refusal:
                return False
        return name.partition("/")[0] in agent.providers

    def may_call(self, agent: Agent, session: Session, name: str) -> bool:
        """Whether a call that has begun on this model may go on. It need not be the one that would be chosen now."""
        listed = name in self.model(agent, session).names or policy.lists_model(self.models, name)
        return listed and name.partition("/")[0] in agent.providers

    def usual_model(self, agent: Agent, depth: int) -> ModelChoice:
        return self.tier.model or (agent.child_model if depth else agent.model)

    def tools(self, agent: Agent, session: Session, tools: Iterable[Tool]) -> dict[str, Tool]:
        """What is not among them is not offered, and so cannot be called. Each tier has its own cached prefix."""
        narrowings, guarded = list(filter(policy.narrows, self.narrowings(agent))), self.settings.tools.approve
        offered = policy.offered(self.settings, agent, session, tools)
        if not (narrowings or guarded):
            return offered
        return {
            name: _behind_approval(tool) if policy.matches(tool, guarded) else tool
            for name, tool in offered.items()
            if all(policy.passes(tool, rules) for rules in narrowings)
        }

    def lean_tools(self, agent: Agent, session: Session, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        """Of `tools`, those that are essential in this session or that the operator named, in their short form."""
        layers = self._layers(agent, session)
        named = tuple(name for rules in layers for name in (*(rules.allow or ()), *rules.also_allow) if name != "*")
        return {
            name: replace(tool, spec=tool.lean_spec or tool.spec)
            for name, tool in tools.items()
            if ("child" if session.depth else "channel") in tool.lean_roles or policy.matches(tool, named)
        }

    def denies(self, agent: Agent, session: Session, tool: Tool) -> bool:
        """For a tool that reaches nothing new, and so needs no place in a profile or an `allow` list."""
        return any(policy.matches(tool, rules.deny) for rules in self._layers(agent, session))

    def _layers(self, agent: Agent, session: Session) -> list[ToolRules]:
        of_children = [self.settings.tools.subagents.tools] if session.depth else []
        return [agent.tools, self.settings.tools, *self.narrowings(agent), *of_children]

    def forbids(self, tool: str, group: str) -> bool:
        """For a command that does what a tool does. Only a `deny` reaches it, as it needs no profile."""
        layers = (self.settings.tools, *self.narrowings(self.route.agent))
        return any(policy.names(tool, group, rules.deny) for rules in layers)

    def narrowings(self, agent: Agent) -> list[ToolRules]:
        """The rules for this member, each of which can only take tools away from the agent's own."""
        by_sender = (agent.tools_by_sender, self.settings.tools.tools_by_sender)
        sender = next(filter(None, (access.for_sender(rules, self.member) for rules in by_sender)), None)
        return [rules for rules in (self.grant.tools if self.grant else None, sender, self.tier.tools) if rules]


def permit(
    settings: Settings,
    place: Place,
    member: Member,
    lowered: Mapping[str, float] | None = None,
    catalog: Models | None = None,
) -> Permit:
    """`lowered` are the limits that the server's moderators have set, which never raise one."""
    account, limits = settings.accounts.get(place.account), settings.limits
    tier = access.tier_of(() if member.id == NOBODY else settings.tiers, place, member) or _NO_TIER
    if member.id == NOBODY:
        limits = _for_automation(lowered_limits(limits, lowered or {}))
    if own := tier.limits.model_fields_set:
        limits = limits.model_copy(update={name: getattr(tier.limits, name) for name in own})
    grant = access.grant(account, place, member) if account else None
    limits = lowered_limits(limits, lowered or {})
    return Permit(settings, member, grant, route(settings, place, member), tier, limits, catalog)


def lowered_limits(limits: Limits, lowered: Mapping[str, float]) -> Limits:
    lower = {name: value for name, value in lowered.items() if value < (getattr(limits, name) or math.inf)}
    return limits.model_copy(update=lower) if lower else limits


def _for_automation(limits: Limits) -> Limits:
    budget = min(filter(None, (limits.usd_per_day_automated, limits.usd_per_day)), default=0)
    own = {"usd_per_day": budget, "usd_per_member_per_day": 0, "runs_per_member": _MOST_AUTOMATED_RUNS}
    return limits.model_copy(update=own)


def _behind_approval(tool: Tool) -> Tool:
    async def call(caller: Caller, arguments: dict[str, Any]) -> str | Result:
        outside = tool.spec.name == "exec" and not caller.session.sandboxed  # the command asks no second time
        caller.approve(f"{tool.spec.name} {json.dumps(arguments, ensure_ascii=False, indent=1)}", outside=outside)
        return await tool.call(caller, arguments)

    return replace(tool, call=call)
