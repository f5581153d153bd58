"""Offers the tools of MCP servers, each over a connection of its own that may come and go."""

import asyncio
import hashlib
import importlib
import importlib.util
import logging
import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from threadcrew.config.sections.tools import McpServer
from threadcrew.core.agent.tools import Tool, ToolContext, ToolResult
from threadcrew.core.errors import Refusal
from threadcrew.core.llm.models import ToolSpec

from . import mcp_results

if TYPE_CHECKING:
    from mcp import Client, types

    from .mcp_http import HttpEndpoint

log = logging.getLogger(__name__)

WAIT_SECONDS = 10  # how long runs wait for a server's first list of tools
CONNECT_SECONDS = 60  # a server started by npx or uvx may have to be downloaded first
RETRY_SECONDS = 30
CALL_SECONDS = 120
RELIST_SECONDS = 1  # the least time between two lists, however often a server announces changes
DRAIN_SECONDS = 2  # for calls that are under way on a lost connection to get their own answers
MISSING_EXTRA = (
    "mcp.servers needs the mcp extra. In threadcrew's folder, run `uv sync --extra mcp --inexact` or "
    "`pip install '.[mcp]'`."
)


class McpTools:
    """The configured MCP servers. Calling it connects to them and returns their tools."""

    def __init__(self, servers: Mapping[str, McpServer]) -> None:
        self._servers: dict[str, _ServerConnection] = {}
        self._closing: dict[asyncio.Task[None], _ServerConnection] = {}
        self._wait_until: float | None = None
        self.apply_settings(servers)

    def apply_settings(self, servers: Mapping[str, McpServer]) -> None:
        """Switch to a new set of servers.

        An unchanged server keeps its connection. A changed one first finishes its calls; a removed one does not.
        """
        self.problem = MISSING_EXTRA if servers and not importlib.util.find_spec("mcp") else None
        if self.problem:
            log.error(self.problem)
        before, self._servers = self._servers, {}
        for name, config in () if self.problem else servers.items():
            if name in before and before[name].config == config:
                self._servers[name] = before.pop(name)
            else:
                self._servers[name], self._wait_until = _ServerConnection(name, config), None
        for name, server in before.items():
            task = asyncio.create_task(server.close(finish_calls=name in servers), name=f"closing mcp {name}")
            self._closing[task] = server
            task.add_done_callback(self._closing.pop)

    async def __call__(self) -> Sequence[Tool]:
        servers = self._servers.values()
        for server in servers:
            server.connect()
        self._wait_until = self._wait_until or time.monotonic() + WAIT_SECONDS
        with suppress(TimeoutError):
            async with asyncio.timeout(self._wait_until - time.monotonic()):
                for server in servers:
                    await server.settled.wait()
        return [tool for server in servers for tool in server.tools]

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in (*self._servers.values(), *self._closing.values())))


class _ServerConnection:
    def __init__(self, name: str, config: McpServer) -> None:
        self._name, self.config = name, config
        self._client: Client | None = None
        self._task: asyncio.Task[None] | None = None
        self._http: HttpEndpoint | None = None
        self._lost = asyncio.Event()
        self._changed = asyncio.Event()  # its tools are to be listed again
        self._retry_at = 0.0
        self._calls: set[asyncio.Future[None]] = set()  # each is done when its call has ended
        self._requests: set[asyncio.Future[None]] = set()  # the same, for the time that a call is on the wire
        self.settled = asyncio.Event()  # the latest attempt to connect has ended, one way or the other
        self.tools: list[Tool] = []  # kept while it is away, so that the prompt's prefix stays the same

    def connect(self) -> None:
        """Start to connect in the background, unless it is connected or must still wait to try again."""
        if (self._task is None or self._task.done()) and time.monotonic() >= self._retry_at:
            self.settled.clear()
            self._lost.clear()
            self._task = asyncio.create_task(self._keep_connected(), name=f"mcp {self._name}")

    async def close(self, *, finish_calls: bool = False) -> None:
        if finish_calls and self._calls:
            await asyncio.wait(self._calls)
        self._retry_at = float("inf")
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _keep_connected(self) -> None:
        """Connect, list the tools, and stay connected until the connection is lost.

        One task opens and closes the connection, as the SDK's cancel scopes demand.
        """
        try:
            await asyncio.to_thread(importlib.import_module, "mcp")  # slow enough to hold up every run
            async with asyncio.timeout(CONNECT_SECONDS) as deadline, AsyncExitStack() as stack:
                client = await self._open(stack)
                await self._list_tools(client)
                deadline.reschedule(None)
                self._client = client
                self.settled.set()
                await self._track_tools_until_lost(client)
        except Exception as error:  # noqa: BLE001 - whatever a server does, the other tools go on
            connecting = not self.settled.is_set()
            problem = await self._http.connection_problem() if self._http and connecting else None
            self._log_unavailable(problem or _describe_error(error))
            if connecting:
                self._retry_at = max(self._retry_at, time.monotonic() + RETRY_SECONDS)
        finally:
            self._client = None
            self.settled.set()

    def _log_unavailable(self, cause: str) -> None:
        log.warning("MCP server %s is unavailable, and will be tried again: %s", self._name, cause)

    async def _open(self, stack: AsyncExitStack) -> "Client":
        from mcp import Client, StdioServerParameters, stdio_client

        from .mcp_http import HttpEndpoint

        config = self.config
        if config.url:
            self._http = HttpEndpoint(self._name, config)
            transport = await self._http.open_transport(stack)
        else:
            # The SDK adds only PATH, HOME and the like to these, so the server gets none of the bot's secrets.
            env = {name: value.get_secret_value() for name, value in config.env.items()}
            launch = StdioServerParameters(command=config.command or "", args=list(config.args), env=env)
            transport = stdio_client(launch, errlog=sys.__stderr__ or sys.stderr)
        # To validate a result the SDK may list the tools, and a 404 to that would pass for a call that did not run.
        client = Client(transport, message_handler=self._on_message, cache=None, validate_tool_results=False)
        return await stack.enter_async_context(client)

    async def _list_tools(self, client: "Client") -> None:
        self._changed.clear()
        listed = await client.list_tools()
        found = list(listed.tools)
        while listed.next_cursor:
            listed = await client.list_tools(cursor=listed.next_cursor)
            found += listed.tools
        self.tools = [self._wrap_tool(tool) for tool in found]

    async def _on_message(self, message: object) -> None:
        from mcp import types

        if isinstance(message, types.ToolListChangedNotification):
            self._changed.set()

    async def _track_tools_until_lost(self, client: "Client") -> None:
        async with asyncio.TaskGroup() as group:
            followers = [group.create_task(self._relist(client)), group.create_task(self._subscribe(client))]
            await self._lost.wait()
            for follower in followers:
                follower.cancel()
        if self._requests:
            await asyncio.wait(self._requests, timeout=DRAIN_SECONDS)

    async def _relist(self, client: "Client") -> None:
        """List the tools after each change. If that fails, the old list stays, and calls under way go on."""
        from mcp import MCPError
        from mcp.shared.exceptions import SessionNotFoundError

        while await self._changed.wait():
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    await self._list_tools(client)
            except SessionNotFoundError:
                self._drop_client(client)
            except (MCPError, TimeoutError, ValueError) as error:
                log.warning("MCP server %s did not list its changed tools: %s", self._name, _describe_error(error))
                self._changed.set()
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(RELIST_SECONDS)

    async def _subscribe(self, client: "Client") -> None:
        """Ask for changes, which a server of revision 2026-07-28 announces only on request."""
        from mcp import MCPError
        from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost

        pause = RELIST_SECONDS
        while (tools := client.server_capabilities.tools) and tools.list_changed:
            try:
                async with client.listen(tools_list_changed=True) as changes:
                    if not changes.honored.tools_list_changed:
                        return
                    self._changed.set()  # changes from before the subscription are not replayed
                    async for _ in changes:
                        self._changed.set()
            except ListenNotSupportedError:
                return
            except (MCPError, SubscriptionLost) as error:
                log.debug("MCP server %s stopped announcing changes: %s", self._name, _describe_error(error))
            await asyncio.sleep(pause)
            pause = min(2 * pause, RETRY_SECONDS)

    def _wrap_tool(self, tool: "types.Tool") -> Tool:
        schema = {"type": "object", "properties": {}} | tool.input_schema
        spec = ToolSpec(tool_name(self._name, tool.name), tool.description or "", schema)
        hints = tool.annotations
        reads = bool(hints and hints.read_only_hint)
        repeatable = reads or bool(hints and hints.idempotent_hint)
        call = partial(self._call, tool.name)
        return Tool(spec, call, "mcp", repeatable, overlaps=reads, only_confirms=bool(hints) and not reads)

    async def _call(self, tool: str, ctx: ToolContext, arguments: dict[str, Any]) -> str | ToolResult:
        from mcp.shared.exceptions import SessionNotFoundError

        with _track_in(self._calls):
            for _ in range(2):  # a server that has ended the session did not run the call, so it is safe to repeat
                with suppress(SessionNotFoundError):
                    return await mcp_results.convert_result(ctx, await self._send(tool, arguments))
        raise Refusal(f"The {self._name} server ends each new session at once. The call did not run.")

    async def _send(self, tool: str, arguments: dict[str, Any]) -> "types.CallToolResult":
        from mcp import MCPError, types
        from mcp.shared.exceptions import SessionNotFoundError

        client = await self._require_client()
        try:
            with _track_in(self._requests):
                return await client.call_tool(tool, arguments, read_timeout_seconds=CALL_SECONDS)
        except SessionNotFoundError:
            self._drop_client(client)
            raise
        except Exception as error:  # noqa: BLE001 - each transport fails in its own way
            if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
                raise Refusal(error.message) from None
            cause = _describe_error(error)
            if self._http and (problem := self._http.login_problem()):
                self._log_unavailable(problem)
                cause = "it wants a login, which only the operator can give"
            if not await _is_responsive(client):
                self._drop_client(client)
            raise Refusal(
                f"The {self._name} server failed: {cause}. The call may or may not have taken effect."
            ) from None

    def _drop_client(self, client: "Client") -> None:
        if self._client is client:
            self._client = None
            self._lost.set()

    async def _require_client(self) -> "Client":
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                if self._task and self._lost.is_set():
                    await asyncio.wait([self._task])
                self.connect()
                await self.settled.wait()
        if self._client is None:
            raise Refusal(f"The {self._name} server is unavailable. Go on without it, or try again in a minute.")
        return self._client


@contextmanager
def _track_in(pending: set[asyncio.Future[None]]) -> Iterator[None]:
    """Keep a future in `pending` that is done when the block ends."""
    pending.add(ended := asyncio.get_running_loop().create_future())
    try:
        yield
    finally:
        pending.remove(ended)
        ended.set_result(None)


async def _is_responsive(client: "Client") -> bool:
    """Whether the server still answers after a failed call.

    Other runs share the connection, so it is not dropped lightly.
    """
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            await client.list_tools()
    except Exception:  # noqa: BLE001
        return False
    return True


def tool_name(server: str, tool: str) -> str:
    """Return `server__tool`, made safe and unique.

    Providers refuse the whole request if one name has other characters, or more than 64.
    """
    name = f"{server}__{tool}"
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if safe == name and len(name) <= 64 else f"{safe[:57]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _describe_error(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # A server's URL may hold its key.
    return re.sub(r"https?://\S+", "its URL", str(error))[:300] or type(error).__name__
