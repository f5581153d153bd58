"""Sends an SDK's requests through our own connection pool."""

from collections.abc import AsyncIterator

import httpx2

from threadcrew.config.sections import Provider

from .causes import http_fault
from .connections import Connections, Reply, credentials

# An SDK also adds headers that it finds in the process's environment. Those were meant for someone else.
_PROTOCOL_HEADERS = ("accept", "anthropic-version", "anthropic-beta")


def http_client(provider: Provider, connections: Connections) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_Transport(provider, connections), trust_env=False)


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, provider: Provider, connections: Connections) -> None:
        self._query = provider.base_url.partition("?")[2]  # an SDK would put its path after it
        self._credentials = credentials(provider)
        self._connections = connections

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: request.headers[name] for name in _PROTOCOL_HEADERS if name in request.headers}
        url = request.url.copy_merge_params(self._query) if self._query else request.url
        reply = await self._connections.post(str(url), headers | self._credentials, await request.aread())
        if 300 <= reply.status < 400:  # an SDK would take it for a fault that may pass
            reply.close()
            raise http_fault(reply.status, "a redirect", "")
        passed_on = {"content-type": reply.content_type, "retry-after": reply.retry_after}
        return httpx2.Response(reply.status, headers=passed_on, stream=_Body(reply))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reply: Reply) -> None:
        self._reply = reply

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._reply.status != 200:
            yield await self._reply.whole()
        while chunk := await self._reply.read():
            yield chunk

    async def aclose(self) -> None:
        self._reply.close()
