"""The HTTP connection pool that every model call shares, with its limits on time and size, and server-sent events."""

import asyncio
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.connector import Connection

from threadcrew.config.sections.models import Provider
from threadcrew.core.proxy import ProxyConnector

from .faults import FaultKind, ProviderFault

LARGEST_STREAM = 128 * 2**20
_LARGEST_BODY = 16 * 2**20
_CONNECT_SECONDS = 30.0
_LINGER_SECONDS = 0.25
_ROUND_TRIP_SECONDS = 1.0
_RESENDS = 2

_LARGEST_EVENT = 16 * 2**20
_HTTP_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError)

_reused_at: ContextVar[float] = ContextVar("reused_at")


class HttpResponse:
    """A provider's response, whose reads are limited in size and raise only `ProviderFault`."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status = response.status
        self._response = response

    @property
    def content_type(self) -> str:
        return self._response.content_type

    @property
    def retry_after(self) -> str:
        return self._response.headers.get("Retry-After", "")

    async def read(self, limit: int | None = None) -> bytes:
        """Return what has arrived of the body, or nothing at its end."""
        if self._response.content.total_bytes > (limit or LARGEST_STREAM):
            raise ProviderFault(FaultKind.ENDLESS, f"more than {limit or LARGEST_STREAM} bytes")
        try:
            return await self._response.content.readany()
        except _HTTP_ERRORS as error:
            raise _to_fault(error, FaultKind.CUT) from error

    async def read_all(self) -> bytes:
        body = bytearray()
        while chunk := await self.read(_LARGEST_BODY):
            body += chunk
        return bytes(body)

    async def drain(self) -> None:
        """Read briefly on to the body's end.

        The body's end may trail its last event, and only a connection that has reached it is used again.
        """
        if not self._response.content.is_eof():
            with suppress(ProviderFault, TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while await self.read():
                        pass

    def close(self) -> None:
        """Release the connection. Before the body's end this hangs up, which stops the model."""
        self._response.release()


class _Connector(ProxyConnector):
    """Notes in `_reused_at` when a task is given a kept connection. aiohttp's tracing would cost each call more."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._used: WeakSet[object] = WeakSet()

    async def connect(self, *args: Any, **options: Any) -> Connection:
        connection = await super().connect(*args, **options)
        if connection.protocol in self._used:
            _reused_at.set(time.monotonic())
        self._used.add(connection.protocol)
        return connection


class HttpPool:
    """The one HTTP session for all providers."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=_Connector(keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),  # agents with keys of their own share this session
            headers={"Content-Type": "application/json", "User-Agent": "threadcrew"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def post(self, url: str, headers: Mapping[str, str], body: bytes, silence_seconds: float) -> HttpResponse:
        """Send a request, and send it again at once if a reused connection turns out to be closed."""
        timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence_seconds)
        # A redirect would take the key and the transcript to an address that the operator never named.
        send = partial(self._session.post, url, data=body, headers=headers, timeout=timeout, allow_redirects=False)
        try:
            for _ in range(_RESENDS):
                # A server may close a kept connection just as we write to it; llama.cpp does after every stream.
                # That is no attempt, and needs no wait.
                _reused_at.set(-math.inf)
                try:
                    return HttpResponse(await send())
                except (aiohttp.ClientConnectionError, ConnectionError) as error:
                    if isinstance(error, TimeoutError) or time.monotonic() - _reused_at.get() > _ROUND_TRIP_SECONDS:
                        raise
            return HttpResponse(await send())
        except _HTTP_ERRORS as error:
            raise _to_fault(error, FaultKind.UNREACHABLE) from error


def provider_url(provider: Provider, path: str) -> str:
    """Join a provider's base URL and a path. The base URL's query, such as Azure's `api-version`, stays at the end."""
    base, mark, query = provider.base_url.partition("?")
    base = base.rstrip("/")
    if provider.api == "anthropic-messages":
        base = base.removesuffix("/v1") + "/v1"
    return base + path + mark + query


def auth_headers(provider: Provider) -> dict[str, str]:
    """Return the headers that carry a provider's key, with those that the config adds."""
    headers = {}
    if key := provider.api_key and provider.api_key.get_secret_value().strip():
        headers = {"x-api-key": key} if provider.api == "anthropic-messages" else {"authorization": f"Bearer {key}"}
    return headers | {name.lower(): value.get_secret_value().strip() for name, value in provider.headers.items()}


def redact_keys(detail: str, provider: Provider) -> str:
    """Hide a provider's key and header values in an error's text. Some servers quote the key that they refuse."""
    for secret in filter(None, (provider.api_key, *provider.headers.values())):
        detail = detail.replace(secret.get_secret_value(), "***")
    return detail.encode(errors="replace").decode()


def _to_fault(error: Exception, kind: FaultKind) -> ProviderFault:
    if isinstance(error, aiohttp.SocketTimeoutError):
        return ProviderFault(FaultKind.SILENT, error)
    is_unsendable = isinstance(error, ValueError)  # an address or a header
    return ProviderFault(FaultKind.MISCONFIGURED if is_unsendable else kind, f"{type(error).__name__}: {error}")


class SseParser:
    """Parses server-sent events, as sloppy servers send them. A plain JSON body is one event."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._is_json: bool | None = None  # content types are not to be trusted

    def feed(self, chunk: bytes) -> list[bytes]:
        """Add a chunk of the body, and return the data of each event that it completes. An empty chunk is the end."""
        self._size += len(chunk)
        if self._size > _LARGEST_EVENT:
            raise ProviderFault(FaultKind.ENDLESS, "an event of over 16 MiB")
        self._pending += chunk
        if self._is_json is None and (start := chunk.lstrip()):
            self._is_json = start.startswith(b"{")
        if self._is_json:
            return [] if chunk else [bytes(self._pending)]
        if not chunk:
            self._pending += b"\n\n"
        elif b"\n" not in chunk:
            return []
        *lines, rest = bytes(self._pending).split(b"\n")
        self._pending[:] = rest
        return self._parse_lines(lines)

    def _parse_lines(self, lines: list[bytes]) -> list[bytes]:
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif line.startswith(b"error:"):  # llama.cpp's own field
                self._data.append(b'{"error":%b}' % line[6:])
            elif line in (b"", b"\r") and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
                self._size = len(self._pending)
        return events
