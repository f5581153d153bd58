"""Builds an engine and its services for a surface, and keeps them in step with the settings."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from threadcrew.config.settings import Agent, Settings
from threadcrew.core.agent.interfaces import Runtime
from threadcrew.core.agent.loop import AgentLoop
from threadcrew.core.agent.tools import Tool
from threadcrew.core.clock import Clock
from threadcrew.core.llm.models import Models
from threadcrew.core.surface import Surface
from threadcrew.engine.engine import Engine
from threadcrew.features import load_features
from threadcrew.providers.catalog import configured_models
from threadcrew.providers.model_client import ModelClient
from threadcrew.store.store import open_store
from threadcrew.tools.builtin import builtin_tools
from threadcrew.workdirs.local import LocalWorkdirs

if TYPE_CHECKING:
    from threadcrew.acp.runtime import AcpRuntime
    from threadcrew.tools.mcp import McpTools
    from threadcrew.workdirs.remote.remote_workdirs import RemoteWorkdirs

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_engine(
    settings: Settings,
    surface: Surface,
    models: Models | None = None,
    clock: Clock | None = None,
    *,
    install_packages: bool = False,
    warn: bool = True,
) -> AsyncIterator[Engine]:
    """Build an engine, which is not started yet, and close it afterwards.

    Without `models`, the configured providers answer. Without `install_packages`, `sandbox.packages` are installed
    only once a command needs them. Without `warn`, a missing price or sandbox is not logged.
    """
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(settings.home, clock))
        parts = EngineServices(settings, models, install_packages=install_packages, warn=warn)
        stack.push_async_callback(parts.close)
        engine = Engine(
            settings,
            store,
            surface,
            models=parts.models,
            workdirs=parts.workdirs,
            runtime_for=parts.runtime_for,
            tools=await parts.apply_settings(settings, at_start=True),
            tool_loaders=[parts.mcp_tools],
            apply_settings=parts.apply_settings,
            load_features=load_features,
        )
        stack.push_async_callback(engine.close)
        yield engine


class EngineServices:
    """The models, runtimes, working directories and tools that the engine uses.

    External agents and MCP are loaded only once the settings name one.
    """

    def __init__(
        self, settings: Settings, models: Models | None, *, install_packages: bool = False, warn: bool = True
    ) -> None:
        self._install_packages, self._warn = install_packages, warn
        self._client: ModelClient | None = None
        if models is None:
            models = self._client = ModelClient()
        self.models, self.workdirs = models, _make_workdirs(settings)
        self._loop = AgentLoop(models)
        self._acp: AcpRuntime | None = None
        self._mcp: McpTools | None = None
        self._warned: set[str] = set()

    def runtime_for(self, agent: Agent | None) -> Runtime:
        return self._acp if self._acp and agent and agent.acp else self._loop

    async def mcp_tools(self) -> Sequence[Tool]:
        return await self._mcp() if self._mcp else ()

    async def apply_settings(self, settings: Settings, *, at_start: bool = False) -> list[Tool]:
        """Bring every service up to date with `settings`, and return the tools.

        All that can wait or fail comes first, so the services change together or not at all.
        """
        agents = settings.agents.values()
        if self._client:  # an SDK takes seconds to load, and a withdrawn right must not wait for that
            await self._client.preload([agent for agent in agents if not agent.acp], settings.tiers, sdks=at_start)
        if self._acp:
            self._acp.apply_settings(settings)
        elif any(agent.acp for agent in agents):
            self._acp = (await asyncio.to_thread(import_module, "threadcrew.acp.runtime")).AcpRuntime(settings)
        if self._mcp:
            self._mcp.apply_settings(settings.mcp.servers)
        elif settings.mcp.servers:
            from threadcrew.tools.mcp import McpTools

            self._mcp = McpTools(settings.mcp.servers)
        self.workdirs.apply_settings(settings.repos, settings.private_paths)
        if self._install_packages and isinstance(self.workdirs, LocalWorkdirs):
            self.workdirs.install_packages(agents)
        if self._warn:
            self._warn_of_missing_safeguards(settings)
        return builtin_tools(settings, self.models)

    async def close(self) -> None:
        async with AsyncExitStack() as stack:
            for part in (self._client, self._acp, self.workdirs, self._mcp):
                if part:
                    stack.push_async_callback(part.close)

    def _warn_of_missing_safeguards(self, settings: Settings) -> None:
        agents, gaps = settings.agents.values(), []
        if client := self._client:
            used = [
                (agent, model)
                for agent in agents
                if not agent.acp
                for model in configured_models(agent, settings.tiers)
            ]
            unpriced = sorted({model for agent, model in used if not client.traits(agent, model).priced})
            for name in (*unpriced, *(agent.id for agent in agents if agent.acp)):
                gaps.append(f"{name} has no price, so the limits in dollars do not bind it; the other limits do")
        if (problem := self.workdirs.sandbox_problem) and any(agent.sandbox.mode != "off" for agent in agents):
            gaps.append(f"There is no sandbox, so every command will wait for an approval. {problem}")
        for gap in gaps:
            if gap not in self._warned:
                log.warning("%s", gap)
        self._warned = set(gaps)


def _make_workdirs(settings: Settings) -> "LocalWorkdirs | RemoteWorkdirs":
    local = LocalWorkdirs(settings.home / "work", settings.repos, private=settings.private_paths)
    if settings.workers.temporal:
        from threadcrew.workdirs.remote.remote_workdirs import RemoteWorkdirs

        return RemoteWorkdirs(settings.workers.temporal, settings.repos, private=settings.private_paths, local=local)
    return local
