"""What one request may do: its agents, models, tools and limits, from the settings, the place and the member."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from threadcrew.config.sections import Limits, ModelChoice
from threadcrew.config.settings import Agent, Settings

from . import access, policy
from .errors import Forbidden, Refusal
from .people import Member, Place
from .records import Session
from .routing import Route, find_agent, route, spawnable
from .text import code
from .tools import Tool


@dataclass(frozen=True, slots=True)
class Permit:
    settings: Settings
    grant: access.Grant | None  # None where the bot is not for this member
    route: Route
    limits: Limits

    def agents(self, caller: Agent | None = None) -> list[Agent]:
        """Those that `caller` may start for this request. By default that is the place's own agent."""
        return spawnable(self.settings, caller or self.route.agent)

    def agent_named(self, name: str, caller: Agent | None = None) -> Agent:
        """One of `agents`, or a `Refusal` that lists them."""
        caller = caller or self.route.agent
        allowed, agent = self.agents(caller), find_agent(self.settings, name)
        choices = f"Choose from: {', '.join(other.id for other in allowed)}."
        if agent is None:
            raise Refusal(f"There is no agent {code(name)}. {choices}")
        if agent not in allowed:
            why = f"The agent here, {caller.id}, may not call on {agent.id} (`subagents.allowAgents`)."
            raise Forbidden(f"{why} {choices}")
        return agent

    def require_within(self, name: str, depth: int) -> None:
        """As `agent_named`, for an agent that others may have started in turn, `depth` spawns down."""
        reached = set(self.agents())
        for level in range(1, depth):
            callers = [agent for agent in reached if level < agent.subagents.max_spawn_depth]
            reached.update(*map(self.agents, callers))
        if self.settings.agents.get(name) not in reached:
            self.agent_named(name)

    @property
    def models(self) -> tuple[str, ...] | None:
        """Those that may be asked for by name, as `policy.lists_model` reads them. None allows all."""
        return self.limits.models

    def model(self, agent: Agent, session: Session) -> ModelChoice:
        """The session's, less whatever has been withdrawn since it began. With none left, the agent's own."""
        usual = agent.child_model if session.depth else agent.model
        if session.model is None:
            return usual
        own = {*usual.names, *agent.model.names}
        left = [
            name
            for name in session.model.names
            if name.partition("/")[0] in agent.providers and (name in own or policy.lists_model(self.models, name))
        ]
        return ModelChoice(primary=left[0], fallbacks=tuple(left[1:])) if left else usual

    def tools(self, agent: Agent, session: Session, tools: Iterable[Tool]) -> dict[str, Tool]:
        return policy.offered(self.settings, agent, session, tools)


def permit(settings: Settings, place: Place, member: Member, lowered: Mapping[str, float] | None = None) -> Permit:
    """`lowered` are the limits that the server's moderators have set, which never raise one."""
    account, limits = settings.accounts.get(place.account), settings.limits
    if lower := {name: value for name, value in (lowered or {}).items() if value < (getattr(limits, name) or math.inf)}:
        limits = limits.model_copy(update=lower)
    grant = access.grant(account, place, member) if account else None
    return Permit(settings, grant, route(settings, place, member), limits)
