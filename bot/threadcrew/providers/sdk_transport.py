"""Sends an SDK's requests through our own connection pool."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import httpx2

from threadcrew.config.sections.models import Provider

from .causes import http_fault
from .connections import Connections, Reply, credentials
from .faults import Fault, Kind
from .prices import ABSURD, counted, reported_usd
from .sse import EventReader

# pydantic-ai drops the charge that a gateway reports, so it is read here for the call that is being made.
charges: ContextVar[list[float]] = ContextVar("charges")
# An SDK also adds headers that it finds in the process's environment. Those were meant for someone else.
_PROTOCOL_HEADERS = ("accept", "anthropic-version", "anthropic-beta")


def http_client(provider: Provider, connections: Connections) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_Transport(provider, connections), trust_env=False)


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, provider: Provider, connections: Connections) -> None:
        self._query = provider.base_url.partition("?")[2]  # an SDK would put its path after it
        self._credentials = credentials(provider)
        self._silence_seconds = provider.silence_seconds
        self._connections = connections

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: request.headers[name] for name in _PROTOCOL_HEADERS if name in request.headers}
        url = request.url.copy_merge_params(self._query) if self._query else request.url
        body = await request.aread()
        reply = await self._connections.post(str(url), headers | self._credentials, body, self._silence_seconds)
        if 300 <= reply.status < 400:  # an SDK would take it for a fault that may pass
            reply.close()
            raise http_fault(reply.status, "a redirect", "")
        passed_on = {"content-type": reply.content_type, "retry-after": reply.retry_after}
        return httpx2.Response(reply.status, headers=passed_on, stream=_Body(reply))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reply: Reply) -> None:
        self._reply, self._events, self._charges = reply, EventReader(), charges.get([])

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._reply.status != 200:
            yield await self._reply.whole()
        while chunk := await self._reply.read():
            for event in self._events.feed(chunk):
                self._read_usage(event)
            yield chunk

    def _read_usage(self, event: bytes) -> None:
        """pydantic-ai takes a count that cannot be true for one that is missing."""
        if b'"usage"' in event:
            with suppress(ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
                fields = json.loads(event)
                usage = (fields.get("response") or fields.get("message") or fields)["usage"]
                if any(counted(count, 0, 0, 0) is ABSURD for count in _counts(usage)):
                    raise Fault(Kind.GARBLED, "its usage figures cannot be true")
                self._charges += filter(None, [reported_usd(usage)])

    async def aclose(self) -> None:
        self._reply.close()


def _counts(usage: dict[str, Any]) -> Iterator[object]:
    for name, value in usage.items():
        if isinstance(value, dict):
            yield from _counts(value)
        elif name.endswith(("_tokens", "_requests")):
            yield value
