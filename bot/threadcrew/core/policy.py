"""Reads the config's lists of tools and models. A tool that is not offered cannot be called."""

import logging
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from threadcrew.config.sections.tools import ToolRules
from threadcrew.config.settings import Agent, Settings

from .records import Session
from .tools import Tool

# The narrow profiles name their groups, so that a new one is in neither. `ask_user` has no group.
_PROFILES = {"messaging": ("", "messaging", "web", "mcp"), "minimal": ("",)}

log = logging.getLogger(__name__)


def offered(settings: Settings, agent: Agent, session: Session, tools: Iterable[Tool]) -> dict[str, Tool]:
    stacks = [(agent.tools, settings.tools), *[(settings.tools.subagents.tools,)] * bool(session.depth)]
    stacks = [layers for layers in stacks if any(map(narrows, layers))]

    def allowed(tool: Tool) -> bool:
        if tool.group == "sessions" and session.depth >= agent.subagents.max_spawn_depth:
            return False
        return (not stacks or all(passes(tool, *layers) for layers in stacks)) and tool.usable(agent, session)

    named: dict[str, Tool] = {}
    for tool in tools:
        if named.setdefault(tool.spec.name, tool) is not tool:
            log.warning("two tools are named %s, and only the first is used", tool.spec.name)
    return {name: tool for name, tool in named.items() if allowed(tool)}


def passes(tool: Tool, *layers: ToolRules) -> bool:
    return permits(tool.spec.name, tool.group, *layers)


def permits(tool: str, group: str, *layers: ToolRules) -> bool:
    """The first layer that names a profile sets it; every layer's `allow` and `deny` hold."""
    profile = next((layer.profile for layer in layers if layer.profile), "coding")
    held_back = profile in _PROFILES and group not in _PROFILES[profile]
    if held_back and not any(names(tool, group, layer.also_allow) for layer in layers):
        return False
    for layer in layers:
        if names(tool, group, layer.deny) or (layer.allow and not names(tool, group, layer.allow + layer.also_allow)):
            return False
    return True


def matches(tool: Tool, patterns: tuple[str, ...]) -> bool:
    return bool(patterns) and names(tool.spec.name, tool.group, patterns)


def names(tool: str, group: str, patterns: tuple[str, ...]) -> bool:
    return any(each == f"group:{group}" or fnmatchcase(tool.lower(), each) for each in map(str.lower, patterns))


def lists_model(patterns: Sequence[str] | None, name: str) -> bool:
    """Entries are full names, bare ids or globs of either. None lists every model."""
    forms = (name.lower(), name.lower().partition("/")[2])
    return patterns is None or any(fnmatchcase(form, pattern.lower()) for pattern in patterns for form in forms)


def narrows(rules: ToolRules) -> bool:
    return bool(rules.deny or (rules.allow and "*" not in rules.allow) or rules.profile in _PROFILES)
