"""Chat completions, straight over aiohttp: the SDK costs many times the CPU and doubles the bot's memory."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

import aiohttp

from . import wire
from .chat_reply import ChatReply
from .chat_request import encode_request
from .faults import Fault, Kind, http_fault
from .sse import EventReader
from .wire import Answer, Request

_LARGEST_STREAM = 128 * 2**20
_LINGER_SECONDS = 0.25


class ChatWire:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),  # agents with keys of their own share this session
            timeout=aiohttp.ClientTimeout(sock_connect=wire.CONNECT_SECONDS, sock_read=wire.SILENCE_SECONDS),
            headers={"Content-Type": "application/json", "User-Agent": "threadcrew"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def stream(self, request: Request, answer: Answer) -> AsyncGenerator[str, None]:
        provider, reply = request.endpoint.provider, ChatReply(answer)
        headers = {"authorization": f"Bearer {provider.api_key.get_secret_value()}"} if provider.api_key else {}
        headers |= {name.lower(): value.get_secret_value() for name, value in provider.headers.items()}
        base, _, query = provider.base_url.partition("?")
        url = f"{base.rstrip('/')}/chat/completions{query and '?'}{query}"
        body, response = encode_request(request), None
        try:
            # Leaving this block before the body's end closes the connection, which stops the model.
            async with self._session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                if response.status != 200:
                    detail = (await _whole(response)).decode(errors="replace")
                    raise http_fault(response.status, detail, response.headers)
                if response.content_type == "application/json":
                    yield reply.take_whole(await _whole(response))
                else:
                    events = EventReader()
                    while not reply.done:
                        chunk = await _next_chunk(response, _LARGEST_STREAM)
                        for event in events.feed(chunk or b"\n\n"):
                            yield reply.take(event)
                        if not chunk:
                            break
                    await _linger(response)
        except (aiohttp.ClientError, OSError) as error:
            if not reply.finished:  # else only the usage is lost, and a second answer would cost more
                broken = Kind.CUT if response else Kind.UNREACHABLE
                kind = Kind.SILENT if isinstance(error, aiohttp.SocketTimeoutError) else broken
                raise Fault(kind, f"{type(error).__name__}: {error}") from error
        reply.conclude()


async def _next_chunk(response: aiohttp.ClientResponse, limit: int) -> bytes:
    if response.content.total_bytes > limit:
        raise Fault(Kind.ENDLESS, f"more than {limit} bytes")
    return await response.content.readany()


async def _whole(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    while chunk := await _next_chunk(response, 8 * wire.LARGEST_ANSWER):
        body += chunk
    return bytes(body)


async def _linger(response: aiohttp.ClientResponse) -> None:
    """The body's end may trail its last event, and only a connection that has reached it can be used again."""
    if not response.content.is_eof():
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await response.content.wait_eof()
