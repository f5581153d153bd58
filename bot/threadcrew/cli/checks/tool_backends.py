"""Checks what agents' tools run on: the sandbox or the workers, MCP servers and external agents."""

from collections.abc import AsyncIterator, Iterator
from logging import LogRecord

from threadcrew.config.errors import ConfigError
from threadcrew.config.sections.services import Temporal
from threadcrew.config.sections.tools import McpServer
from threadcrew.config.settings import Agent, Settings
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.formatting import pluralize
from threadcrew.core.policy import permit
from threadcrew.providers.catalog import find_endpoint
from threadcrew.tools.mcp import WAIT_SECONDS, McpTools
from threadcrew.workdirs.packages import Packages
from threadcrew.workdirs.remote.remote_workdirs import RemoteWorkdirs
from threadcrew.workdirs.sandbox import find_sandbox_problem

from .finding import Finding, capture_log, error, note, ok, warning

_TEMPORAL_SECONDS = 10


async def check_tools(settings: Settings) -> AsyncIterator[Finding]:
    """Check the sandbox or the workers, web search, each MCP server and each external agent."""
    yield await _check_workers(settings.workers.temporal) if settings.workers.temporal else _check_sandbox(settings)
    for finding in check_packages(settings):
        yield finding
    if no_search := _check_web_search(settings):
        yield no_search
    for name, server in settings.mcp.servers.items():
        yield await _check_mcp_server(name, server)
    for agent in settings.agents.values():
        if agent.acp:
            yield await _check_external_agent(agent)


def _check_sandbox(settings: Settings) -> Finding:
    if all(agent.sandbox.mode == "off" for agent in settings.agents.values()):
        return note("The sandbox is off, so every command waits for an approval.", 'Set sandbox.mode to "all".')
    if not (problem := find_sandbox_problem()):
        return ok("Commands can run in a bubblewrap sandbox.")
    if any(agent.sandbox.mode in ("all", "non-main") for agent in settings.agents.values()):
        return error("The config asks for a sandbox, but this machine has none.", problem)
    return warning("There is no sandbox, so every command waits for an approval.", problem)


def check_packages(settings: Settings) -> Iterator[Finding]:
    """Report how the install of each list in `sandbox.packages` went on this machine, and a missing font."""
    packages, draws = Packages(settings.home / "packages"), False
    for wanted in dict.fromkeys(agent.sandbox.packages for agent in settings.agents.values() if not agent.acp):
        about = f"sandbox.packages ({', '.join(wanted)})"
        if failure := packages.find_failure(wanted):
            remedy = "Check the names and the network. Each needs a wheel for the sandbox's python3."
            yield error(f"{about} could not be installed: {failure}", remedy)
        elif settings.workers.temporal and not packages.is_ready(wanted):
            yield note(f"{about} are installed by each worker.", "Its log says how that went.")
            continue
        elif not packages.is_ready(wanted):
            yield note(f"{about} are not installed yet.", "Start the bot: it installs them if it has a sandbox.")
        elif wanted:
            yield ok(f"{about} are installed.")
        draws = draws or "matplotlib" in packages.list_names(wanted)
    if draws and not packages.font:
        remedy = "Install one under /usr, such as with `apt install fontconfig fonts-wqy-microhei`, and restart."
        yield warning("No font has Chinese characters, so a chart shows them as boxes.", remedy)


def _check_web_search(settings: Settings) -> Finding | None:
    """Return a note if no agent can search the web.

    An agent that cannot search is not offered the tool, so nothing else would tell the operator.
    """
    agents = [agent for agent in settings.agents.values() if not agent.acp]  # external ones bring their own tools
    allowed = [
        agent for agent in agents if permit.is_tool_name_allowed("web_search", "web", agent.tools, settings.tools)
    ]
    if agents and not allowed:
        return note("No agent can search the web: the config withholds web_search.", "Check profile, allow and deny.")
    natively = any(find_endpoint(agent, agent.model.primary).traits.searches for agent in allowed)
    if agents and not (natively or settings.tools.web.search.provider):
        remedy = 'Set tools.web.search.provider to "brave", with a key, or to "searxng", with a baseUrl.'
        return note("No agent can search the web: their models have no search of their own.", remedy)
    return None


async def _check_workers(temporal: Temporal) -> Finding:
    workdirs = RemoteWorkdirs(
        temporal.model_copy(update={"wait_seconds": min(temporal.wait_seconds, _TEMPORAL_SECONDS)}), {}
    )
    if workdirs.problem:
        return error("Workers cannot be used.", workdirs.problem)
    with capture_log() as log:
        try:
            workers = await workdirs.list_workers()
        except Refusal as refusal:
            return error(_last_log_message(log) or str(refusal), "Start Temporal, or correct workers.temporal.")
        finally:
            await workdirs.close()
    if not workers:
        remedy = "Run `threadcrew worker` with the same workers.temporal, on a machine that has bubblewrap."
        return error(f"No worker takes calls from the queue {temporal.task_queue}.", remedy)
    return ok(f"{pluralize(len(workers), 'worker')}: {', '.join(workers)}.")


async def _check_mcp_server(name: str, server: McpServer) -> Finding:
    loader = McpTools({name: server})
    if loader.problem:
        return error(f"The MCP server {name} cannot be used.", loader.problem)
    with capture_log() as log:
        try:
            tools = await loader()
        finally:
            await loader.close()
    if tools:
        return ok(f"The MCP server {name} has {pluralize(len(tools), 'tool')}.")
    if log:
        return error(_last_log_message(log), f"Check mcp.servers.{name}, and that the server starts by hand.")
    text = f"The MCP server {name} listed no tools within {WAIT_SECONDS} seconds."
    return warning(text, "If it is downloaded at its first start, start it once by hand.")


async def _check_external_agent(agent: Agent) -> Finding:
    from threadcrew.acp.probe import probe_agent

    with capture_log() as log:
        try:
            return ok(f"The external agent {agent.id} starts: {await probe_agent(agent)}")
        except (RunFailed, ConfigError) as failure:
            text = f"agent {agent.id}: {failure} {_last_log_message(log)}".strip()
            return error(text, "Install its program, see that it starts by hand, and check its runtime.acp.")


def _last_log_message(log: list[LogRecord]) -> str:
    return log[-1].getMessage() if log else ""
