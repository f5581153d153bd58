"""The tools that the live check shows a model, since a provider may refuse a request over any one of them."""

from collections.abc import Sequence

from threadcrew.config.settings import Agent, Settings
from threadcrew.core.agent.tools import Tool
from threadcrew.core.llm.models import ToolSpec
from threadcrew.core.policy import permit
from threadcrew.engine.agent import context_window
from threadcrew.engine.engine import describe_tools
from threadcrew.providers.client import ModelClient
from threadcrew.tools.builtin import builtin_tools
from threadcrew.tools.mcp import McpTools


async def find_tools(settings: Settings) -> list[Tool]:
    """Ours and the MCP servers'. None of them is ever called."""
    models, servers = ModelClient(), McpTools(settings.mcp.servers)
    try:
        return [*describe_tools(), *builtin_tools(settings, models), *await servers()]
    finally:
        await servers.close()
        await models.close()


def offerable(settings: Settings, agent: Agent, tools: Sequence[Tool], *, lean: bool) -> list[ToolSpec]:
    """Those that the agent's rules allow in some session, in the form that its model is shown."""
    layers = agent.tools, settings.tools
    named = tuple(name for rules in layers for name in (*(rules.allow or ()), *rules.also_allow) if name != "*")

    def is_offered(tool: Tool) -> bool:
        essential = not lean or bool(tool.lean_roles) or permit.matches_tool(tool, named)
        return tool.spec.name == context_window.READ_OUTPUT or (essential and permit.is_tool_allowed(tool, *layers))

    return [(lean and tool.lean_spec) or tool.spec for tool in tools if is_offered(tool)]
