"""The one connection pool that every model call shares, with its bounds on time and size."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import aiohttp

from threadcrew.config.sections.models import Provider
from threadcrew.core.proxy import ProxyConnector

from .faults import Fault, Kind

LARGEST_STREAM = 128 * 2**20
_LARGEST_BODY = 16 * 2**20
_CONNECT_SECONDS = 30.0
_LINGER_SECONDS = 0.25
_ROUND_TRIP_SECONDS = 1.0
_RESENDS = 2


class Reply:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status = response.status
        self.content_type = response.content_type
        self.retry_after = response.headers.get("Retry-After", "")
        self._response = response

    async def read(self, limit: int | None = None) -> bytes:
        """What has arrived, or nothing at the body's end."""
        if self._response.content.total_bytes > (limit or LARGEST_STREAM):
            raise Fault(Kind.ENDLESS, f"more than {limit or LARGEST_STREAM} bytes")
        with _as_fault(Kind.CUT):
            return await self._response.content.readany()

    async def whole(self) -> bytes:
        body = bytearray()
        while chunk := await self.read(_LARGEST_BODY):
            body += chunk
        return bytes(body)

    async def linger(self) -> None:
        """The body's end may trail its last event, and only a connection that has reached it is used again."""
        if not self._response.content.is_eof():
            with suppress(Fault, TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while await self.read():
                        pass

    def close(self) -> None:
        """Before the body's end this hangs up, which stops the model."""
        self._response.release()


class Connections:
    def __init__(self) -> None:
        trace = aiohttp.TraceConfig()
        trace.on_connection_reuseconn.append(_note_reuse)
        self._session = aiohttp.ClientSession(
            trace_configs=[trace],
            connector=ProxyConnector(keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),  # agents with keys of their own share this session
            headers={"Content-Type": "application/json", "User-Agent": "threadcrew"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def post(self, url: str, headers: Mapping[str, str], body: bytes, silence_seconds: float) -> Reply:
        timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence_seconds)
        # A redirect would take the key and the transcript to an address that the operator never named.
        send = partial(self._session.post, url, data=body, headers=headers, timeout=timeout, allow_redirects=False)
        with _as_fault(Kind.UNREACHABLE):
            for _ in range(_RESENDS):
                # A server may close a kept connection just as we write to it; llama.cpp does after every stream.
                # That is no attempt, and needs no wait.
                use = {"reused_at": -_ROUND_TRIP_SECONDS}
                try:
                    return Reply(await send(trace_request_ctx=use))
                except (aiohttp.ClientConnectionError, ConnectionError) as error:
                    if isinstance(error, TimeoutError) or time.monotonic() - use["reused_at"] > _ROUND_TRIP_SECONDS:
                        raise
            return Reply(await send(trace_request_ctx={}))


async def _note_reuse(_: aiohttp.ClientSession, context: SimpleNamespace, __: object) -> None:
    context.trace_request_ctx["reused_at"] = time.monotonic()


def address(provider: Provider, path: str) -> str:
    """The base URL's query, such as Azure's `api-version`, stays at the end."""
    base, mark, query = provider.base_url.partition("?")
    base = base.rstrip("/")
    if provider.api == "anthropic-messages":
        base = base.removesuffix("/v1") + "/v1"
    return base + path + mark + query


def credentials(provider: Provider) -> dict[str, str]:
    headers = {}
    if key := provider.api_key and provider.api_key.get_secret_value().strip():
        headers = {"x-api-key": key} if provider.api == "anthropic-messages" else {"authorization": f"Bearer {key}"}
    return headers | {name.lower(): value.get_secret_value().strip() for name, value in provider.headers.items()}


def redacted(detail: str, provider: Provider) -> str:
    """Some servers quote the key that they refuse."""
    for secret in filter(None, (provider.api_key, *provider.headers.values())):
        detail = detail.replace(secret.get_secret_value(), "***")
    return detail.encode(errors="replace").decode()


@contextmanager
def _as_fault(kind: Kind) -> Iterator[None]:
    try:
        yield
    except aiohttp.SocketTimeoutError as error:
        raise Fault(Kind.SILENT, error) from error
    except ValueError as error:  # an address or a header that cannot be sent
        raise Fault(Kind.MISCONFIGURED, f"{type(error).__name__}: {error}") from error
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        raise Fault(kind, f"{type(error).__name__}: {error}") from error
