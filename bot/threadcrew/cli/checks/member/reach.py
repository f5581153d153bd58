"""The agents, models and tools that a member's requests reach. The permit decides; this finds the reasons."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from threadcrew.config.load.config_document import KeyPath
from threadcrew.config.sections.tools import ToolRules
from threadcrew.config.settings import Agent
from threadcrew.core.agent.tools import Tool
from threadcrew.core.errors import Forbidden
from threadcrew.core.policy.permit import is_tool_allowed, matches_tool, restricts_tools

from ..finding import Finding, Level
from .case import Case


def agents(case: Case) -> Iterator[Finding]:
    permit = case.permit
    route, allowed = permit.route, permit.allowed_agents()
    if route.binding is None:
        text, key = f"{route.agent.id} answers here: {route.why}.", case.of_agent(route.agent)
        yield case.yes(text, (*key, "default"), key, ("agents", "list"))
    else:
        text = f"{route.agent.id} answers here, by {route.why.replace('your', 'their')}."
        yield case.yes(text, case.lines.binding_key(route.binding))
    allowlist = case.inherited(route.agent, "subagents", "allowAgents")
    if allowed:
        yield case.yes(f"They may use {_names(allowed)}.", case.of_tier("agents"), *allowlist)
    for agent in (agent for agent in permit.settings.agents.values() if agent not in allowed):
        objection, named = permit.explain_denial(agent), permit.tier.agents
        if not objection:
            yield case.no(f"Not {agent.id}: {route.agent.id} may not call on it.", *allowlist)
        elif named is not None and not any(fnmatchcase(agent.id, pattern) for pattern in named):
            yield case.no(objection, case.of_tier("agents"))
        else:
            yield case.no(objection, *(key for rules, key in case.narrowings(agent) if restricts_tools(rules)))


def models(case: Case) -> Iterator[Finding]:
    permit = case.permit
    lists = case.of_tier("models"), ("limits", "models")
    for agent in _built_in(case):
        session = case.session(agent)
        try:
            choice = permit.choose_model(agent, session)
        except Forbidden as why:
            yield case.no(str(why), *lists)
            continue
        as_child = case.inherited(agent, "subagents", "model") if session.depth else ()
        keys = case.of_tier("model"), *as_child, *case.inherited(agent, "model")
        yield case.yes(f"{agent.id} runs on {', then '.join(choice.names)}.", *keys)
    named = "any model" if permit.model_patterns is None else ", ".join(permit.model_patterns) or "no other model"
    yield case.yes(f"By name, they may ask for {named}.", *lists)


def tools(case: Case, every: Sequence[Tool]) -> Iterator[Finding]:
    withheld: dict[str, dict[str, list[Agent]]] = {}  # by the line that says so, and then by tool
    for agent in _built_in(case):
        session = case.session(agent)
        offered = case.permit.filter_tools(agent, session, every)
        text = f"{agent.id}{', as a child,' * session.depth} has {', '.join(offered) or 'no tools'}."
        yield case.yes(text, case.of_agent(agent, "tools", "profile"), ("tools", "profile"))
        for tool in every:
            if tool.spec.name not in offered and tool.usable(agent, session):
                line = case.lines.locate(*_withholder(case, agent, tool))
                withheld.setdefault(line, {}).setdefault(tool.spec.name, []).append(agent)
    for line, lacking in withheld.items():
        whose = dict.fromkeys(agent for agents in lacking.values() for agent in agents)
        yield Finding(Level.NOTE, f"Not for {_names(list(whose))}: {', '.join(lacking)}.", line)
    for agent in case.permit.allowed_agents():
        if agent.acp:
            yield case.yes(f"{agent.id}, an external agent, brings its own.", case.of_agent(agent, "runtime"))


def _withholder(case: Case, agent: Agent, tool: Tool) -> Sequence[KeyPath]:
    shared, depth = case.permit.settings.tools, case.session(agent).depth
    layers: list[tuple[ToolRules, KeyPath]] = case.narrowings(agent)
    if depth:
        layers.append((shared.subagents.tools, ("tools", "subagents", "tools")))
    if not is_tool_allowed(tool, agent.tools, shared):
        layers += [(agent.tools, case.of_agent(agent, "tools")), (shared, ("tools",))]
    for rules, key in layers:
        if matches_tool(tool, rules.deny):
            return (*key, "deny"), key
        if not is_tool_allowed(tool, rules):
            return (*key, "allow"), (*key, "profile"), key
    return case.inherited(agent, "subagents", "maxSpawnDepth")


def approvals(case: Case, every: Sequence[Tool]) -> Iterator[Finding]:
    permit, rules = case.permit, case.permit.settings.tools
    guarded: dict[str, None] = {}
    for agent in _built_in(case):
        session = case.session(agent)
        offered = permit.filter_tools(agent, session, every)
        guarded |= {name: None for name, tool in offered.items() if matches_tool(tool, rules.approve)}
        if "exec" in offered and not case.engine.is_sandboxed(agent, session.depth):
            why = "" if case.engine.workdirs.can_sandbox else " This machine has none."
            text = f"Each command of {agent.id} waits for one, as it runs outside a sandbox.{why}"
            yield case.no(text, *case.inherited(agent, "sandbox", "mode"))
    if guarded:
        yield case.no(f"Each call of these waits for one: {', '.join(guarded)}.", ("tools", "approve"))
    else:
        yield case.yes("None of their tools is listed as needing one.", ("tools", "approve"))
    may = permit.member.owner or permit.member.id in rules.exec.approvers
    why = ", as they own the application" * permit.member.owner
    say = case.yes if may else case.no
    yield say(f"They may {'' if may else 'not '}approve{why}.", ("tools", "exec", "approvers"))


def _built_in(case: Case) -> list[Agent]:
    return [agent for agent in case.permit.allowed_agents() if not agent.acp]


def _names(agents: Sequence[Agent]) -> str:
    return ", ".join(agent.id for agent in agents)
