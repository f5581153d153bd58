"""Serves `POST /hooks/<name>`. All but the address is read from the settings at each call."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from threadcrew.core.errors import Busy, Forbidden, OverBudget, Refusal, Unavailable, WriteFailed
from threadcrew.engine.crew import Crew

from . import calls, rules
from .calls import Delivery, Rejection

_MAX_OPEN_CALLS = 64
_BODY_SECONDS = 10
_MAX_WRONG_CALLS_PER_MINUTE = 60
_STATUSES = ((Busy, 429), (OverBudget, 429), (Unavailable, 503), (Forbidden, 403), (Refusal, 400))

log = logging.getLogger(__name__)


@asynccontextmanager
async def listen(crew: Crew) -> AsyncIterator[None]:
    """Listen on `hooks.port` until the block ends. Raises `Unavailable` if the address cannot be had."""
    hooks, app = crew.settings.hooks, web.Application()
    app.add_routes([web.post("/hooks/{name}", _Listener(crew).answer)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, auto_decompress=False)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, hooks.host, hooks.port).start()
        except OSError as error:
            address = f"{hooks.host}:{hooks.port}"
            raise Unavailable(f"hooks.port: cannot listen on {address} ({error.strerror}). Choose another.") from None
        log.info("taking webhooks at http://%s:%d/hooks/", hooks.host, hooks.port)
        yield
    finally:
        await runner.cleanup()


class _Listener:
    """Answers each request with a status that names its outcome."""

    def __init__(self, crew: Crew) -> None:
        self._crew, self._open = crew, 0
        self._wrong_calls: deque[float] = deque(maxlen=_MAX_WRONG_CALLS_PER_MINUTE)

    async def answer(self, request: web.Request) -> web.Response:
        self._open += 1
        try:
            run = await self._start_run(request)
            return web.json_response({"ok": True, "runId": run} if run else {"ok": True, "ignored": True})
        except Rejection as rejection:
            if rejection.status in (401, 404) and self._is_flood():
                return _error_response(429, "Too many calls with a wrong name, token or signature.")
            return _error_response(rejection.status, str(rejection))
        except Refusal as why:
            if not isinstance(why, Busy):
                log.warning("the webhook %s started nothing: %s", request.match_info["name"], why)
            return _error_response(next(status for kind, status in _STATUSES if isinstance(why, kind)), str(why))
        except WriteFailed as write_error:
            return _error_response(503, f"{write_error.cause}.")
        finally:
            self._open -= 1

    async def _start_run(self, request: web.Request) -> str | None:
        if self._open > _MAX_OPEN_CALLS:
            raise Rejection(429, "Too many calls at once.")
        body = await _read_body(request, self._crew.settings.hooks.max_body_bytes)
        delivery = Delivery(request.match_info["name"], request.headers, body)
        call = await asyncio.to_thread(calls.read_call, self._crew.settings.hooks, delivery)
        return await rules.start_run(self._crew, call) if call else None

    def _is_flood(self) -> bool:
        """Count a wrong call, apart from any hook's allowance, and return whether there have been too many."""
        self._wrong_calls.append(now := time.monotonic())
        return len(self._wrong_calls) == _MAX_WRONG_CALLS_PER_MINUTE and now - self._wrong_calls[0] < 60


async def _read_body(request: web.Request, limit: int) -> bytes:
    too_large, body = Rejection(413, f"The body is over {limit:,} bytes (hooks.maxBodyBytes)."), bytearray()
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ConnectionError):
        raise Rejection(408, "The body did not arrive in time.") from None
    return bytes(body)


def _error_response(status: int, message: str) -> web.Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "60"}}.get(status)
    return web.json_response({"ok": False, "error": message}, status=status, headers=headers)
