"""Puts an engine together for a surface."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from threadcrew.config.settings import Settings
from threadcrew.core.clock import Clock
from threadcrew.core.host import Runtime
from threadcrew.core.loop import TurnLoop
from threadcrew.core.models import Models
from threadcrew.core.surface import Surface
from threadcrew.core.tools import ToolSource
from threadcrew.core.workdir import Workdirs
from threadcrew.engine.engine import Engine
from threadcrew.providers.catalog import own_models
from threadcrew.providers.client import ModelClient
from threadcrew.store.store import open_store
from threadcrew.tools.work import work_tools
from threadcrew.workdirs.local import LocalWorkdirs

log = logging.getLogger(__name__)


@asynccontextmanager
async def assembled(
    settings: Settings, surface: Surface, models: Models | None = None, clock: Clock | None = None
) -> AsyncIterator[Engine]:
    """An engine that is yet to be started. Without `models`, the configured providers answer."""
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(settings.home, clock))
        models = models or await _providers(settings, stack)
        loop = TurnLoop(models)
        external = _external_agents(settings, stack)
        engine = Engine(
            settings,
            store,
            surface,
            models=models,
            workdirs=_workdirs(settings, stack),
            runtime_for=lambda agent: external if external and agent and agent.acp else loop,
            tools=work_tools(settings, models),
            tool_sources=_mcp_servers(settings, stack),
        )
        stack.push_async_callback(engine.close)
        yield engine


async def _providers(settings: Settings, stack: AsyncExitStack) -> Models:
    client = ModelClient()
    stack.push_async_callback(client.close)
    agents = [agent for agent in settings.agents.values() if not agent.acp]
    await client.warm(agents, settings.tiers)
    used = [(agent, model) for agent in agents for model in own_models(agent, settings.tiers)]
    unpriced = {model for agent, model in used if not client.traits(agent, model).priced}
    for name in (*sorted(unpriced), *(agent.id for agent in settings.agents.values() if agent.acp)):
        log.warning("%s has no price, so the limits in dollars do not bind it; the other limits do", name)
    return client


def _workdirs(settings: Settings, stack: AsyncExitStack) -> Workdirs:
    if settings.workers.temporal:
        from threadcrew.workdirs.remote.workdirs import RemoteWorkdirs

        remote = RemoteWorkdirs(settings.workers.temporal, settings.repos, private=settings.private_paths)
        stack.push_async_callback(remote.close)
        return remote
    local = LocalWorkdirs(settings.home / "work", settings.repos, private=settings.private_paths)
    stack.push_async_callback(local.close)
    if local.sandbox_problem and any(agent.sandbox.mode != "off" for agent in settings.agents.values()):
        log.warning("There is no sandbox, so every command will wait for an approval. %s", local.sandbox_problem)
    return local


def _mcp_servers(settings: Settings, stack: AsyncExitStack) -> list[ToolSource]:
    if not settings.mcp.servers:
        return []
    from threadcrew.tools.mcp import McpTools

    tools = McpTools(settings.mcp.servers)
    stack.push_async_callback(tools.close)
    return [tools]


def _external_agents(settings: Settings, stack: AsyncExitStack) -> Runtime | None:
    if not any(agent.acp for agent in settings.agents.values()):
        return None
    from threadcrew.acp.runtime import AcpRuntime

    runtime = AcpRuntime(settings)
    stack.push_async_callback(runtime.close)
    return runtime
