"""The HTTP side of an MCP server. The SDK words every refusal alike, so this keeps the status and explains it."""

import asyncio
from contextlib import AsyncExitStack, suppress
from http import HTTPStatus

import httpx2
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client

from threadcrew.config.sections.tools import McpServer

_CONNECT_SECONDS = 60
_PROBE_SECONDS = 5
_OLDER_TRANSPORT = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)


class HttpEndpoint:
    """One MCP server's URL and headers, and the status of its latest answer."""

    def __init__(self, name: str, config: McpServer) -> None:
        self._key, self._url = f"mcp.servers.{name}", config.url or ""
        self._headers = {header: value.get_secret_value() for header, value in config.headers.items()}
        self._status = 0  # of the latest POST

    async def open_transport(self, stack: AsyncExitStack) -> Transport:
        return streamable_http_client(self._url, http_client=await stack.enter_async_context(self._client()))

    def login_problem(self) -> str | None:
        """Explain that the server wants a login, if its latest answer says so."""
        if self._status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return None
        return (
            f"it wants a login (HTTP {self._status}). The bot cannot sign in through a browser: "
            f"put a valid token in {self._key}.headers"
        )

    async def connection_problem(self) -> str | None:
        """Explain a failed attempt to connect, if the server's answers show the cause."""
        if self._status in _OLDER_TRANSPORT and await self._speaks_sse():
            return (
                "it speaks only the older SSE transport, which the bot does not. "
                f"Set {self._key}.url to its Streamable HTTP address, which often ends in /mcp"
            )
        return self.login_problem() or (f"it answered HTTP {self._status}" if self._status >= 400 else None)

    async def _speaks_sse(self) -> bool:
        """A server of revision 2024-11-05 answers a GET with a stream whose first event is `endpoint`."""
        with suppress(httpx2.HTTPError, TimeoutError):
            async with asyncio.timeout(_PROBE_SECONDS), self._client() as http, http.sse(self._url) as events:
                if events.response.status_code == HTTPStatus.UNAUTHORIZED:
                    self._status = events.response.status_code
                async for event in events:
                    return event.event == "endpoint"
        return False

    def _client(self) -> httpx2.AsyncClient:
        timeout = httpx2.Timeout(_CONNECT_SECONDS, read=None)
        return httpx2.AsyncClient(
            headers=self._headers, timeout=timeout, event_hooks={"response": [self._record_status]}
        )

    async def _record_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code
