"""`POST /hooks/<name>`. All but the address is read from the engine's settings at each call."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from threadcrew.core.errors import Busy, Forbidden, OverBudget, Refusal, Unavailable, WriteFailed
from threadcrew.engine.engine import Engine

from . import calls
from .calls import Delivery, Rejection

_MOST_AT_ONCE = 64
_BODY_SECONDS = 10
_MOST_STRANGERS_A_MINUTE = 60
_STATUSES = ((Busy, 429), (OverBudget, 429), (Unavailable, 503), (Forbidden, 403), (Refusal, 400))

log = logging.getLogger(__name__)


@asynccontextmanager
async def listening(engine: Engine) -> AsyncIterator[None]:
    """For an engine that has started. Raises `OSError` if the address cannot be had."""
    hooks, app = engine.settings.hooks, web.Application()
    app.add_routes([web.post("/hooks/{name}", _Listener(engine).answer)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, auto_decompress=False)
    await runner.setup()
    try:
        await web.TCPSite(runner, hooks.host, hooks.port).start()
        log.info("taking webhooks at http://%s:%d/hooks/", hooks.host, hooks.port)
        yield
    finally:
        await runner.cleanup()


class _Listener:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._open = engine, 0
        self._strangers: deque[float] = deque(maxlen=_MOST_STRANGERS_A_MINUTE)

    async def answer(self, request: web.Request) -> web.Response:
        self._open += 1
        try:
            run = await self._take(request)
            return web.json_response({"ok": True, "runId": run} if run else {"ok": True, "ignored": True})
        except Rejection as rejection:
            if rejection.status in (401, 404) and self._is_flood():
                return _error(429, "Too many calls with a wrong name, token or signature.")
            return _error(rejection.status, str(rejection))
        except Refusal as why:
            if not isinstance(why, Busy):
                log.warning("the webhook %s started nothing: %s", request.match_info["name"], why)
            return _error(next(status for kind, status in _STATUSES if isinstance(why, kind)), str(why))
        except WriteFailed as trouble:
            return _error(503, f"{trouble.cause}.")
        finally:
            self._open -= 1

    async def _take(self, request: web.Request) -> str | None:
        if self._open > _MOST_AT_ONCE:
            raise Rejection(429, "Too many calls at once.")
        body = await _body(request, self._engine.settings.hooks.max_body_bytes)
        delivery = Delivery(request.match_info["name"], request.headers, body)
        call = await asyncio.to_thread(calls.read, self._engine.settings.hooks, delivery)
        return await self._engine.handle_hook(call) if call else None

    def _is_flood(self) -> bool:
        """Counted apart from rightful calls, so that no stranger can use up a hook's allowance."""
        self._strangers.append(now := time.monotonic())
        return len(self._strangers) == _MOST_STRANGERS_A_MINUTE and now - self._strangers[0] < 60


async def _body(request: web.Request, limit: int) -> bytes:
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


def _error(status: int, message: str) -> web.Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "60"}}.get(status)
    return web.json_response({"ok": False, "error": message}, status=status, headers=headers)
