"""Serves `POST /hooks/<name>`. All but the address is read from the settings at each call."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from threadcrew.core.errors import Unavailable
from threadcrew.engine.crew import Crew

from . import calls, outcomes, rules
from .calls import RawCall, Rejection
from .tables import Outcome

_MAX_OPEN_CALLS, _MAX_BODIES_IN_MEMORY = 256, 64
_BODY_SECONDS = 10
_MAX_WRONG_CALLS_PER_MINUTE = 60
_STATUSES = {
    Outcome.BAD_CALL: 400,
    Outcome.UNTRUSTED: 401,
    Outcome.NOT_ALLOWED: 403,
    Outcome.UNKNOWN_HOOK: 404,
    Outcome.TOO_SLOW: 408,
    Outcome.TOO_LARGE: 413,
    **dict.fromkeys((Outcome.TOO_MANY_OPEN, Outcome.OVER_RATE, Outcome.QUEUE_FULL, Outcome.OVER_BUDGET), 429),
    **dict.fromkeys((Outcome.PAUSED, Outcome.DISCORD_DOWN, Outcome.DISK_FULL, Outcome.DATABASE_BUSY), 503),
}

log = logging.getLogger(__name__)


@asynccontextmanager
async def listen(crew: Crew) -> AsyncIterator[None]:
    """Listen on `hooks.port` until the block ends. Raises `Unavailable` if the address cannot be had."""
    if not crew.settings.hooks.port:  # the feature is loaded only for the counts that it has stored
        yield
        return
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
        outcomes.log_flood(crew)
        crew.write_queue.submit(partial(outcomes.store_counts, crew), "drop")


class _Listener:
    """Answers each request with a status that names its outcome."""

    def __init__(self, crew: Crew) -> None:
        self._crew, self._open = crew, 0
        self._readers = asyncio.Semaphore(_MAX_BODIES_IN_MEMORY)
        self._wrong_calls: deque[float] = deque(maxlen=_MAX_WRONG_CALLS_PER_MINUTE)

    async def answer(self, request: web.Request) -> web.Response:
        self._open += 1
        try:
            run = await self._start_run(request)
            return web.json_response({"ok": True, "runId": run} if run else {"ok": True, "ignored": True})
        except Rejection as rejection:
            return self._refuse(request.match_info["name"], rejection)
        finally:
            self._open -= 1

    async def _start_run(self, request: web.Request) -> str | None:
        if self._open > _MAX_OPEN_CALLS:
            raise Rejection(Outcome.TOO_MANY_OPEN, f"Over {_MAX_OPEN_CALLS} calls are open.")
        async with self._readers:
            body = await _read_body(request, self._crew.settings.hooks.max_body_bytes)
            raw = RawCall(request.match_info["name"], request.headers, body)
            if call := await asyncio.to_thread(calls.read_call, self._crew.settings.hooks, raw):
                return await rules.start_run(self._crew, call)
        outcomes.count_call(self._crew, raw.hook, Outcome.IGNORED)
        return None

    def _refuse(self, name: str, rejection: Rejection) -> web.Response:
        crew, outcome = self._crew, rejection.outcome
        # A stranger chooses the name, and how often to call, so neither may grow the table or the log.
        hook = name if name in rules.list_hook_names(crew) else ""
        if outcome in (Outcome.UNTRUSTED, Outcome.UNKNOWN_HOOK) and self._is_flood():
            outcomes.record_flood(crew, hook, outcome)
            return _error_response(429, "Too many calls with a wrong name, token or signature.")
        outcomes.record_refusal(crew, hook, outcome, str(rejection), rejection.place)
        return _error_response(_STATUSES[outcome], str(rejection))

    def _is_flood(self) -> bool:
        """Count a wrong call, apart from any hook's allowance, and return whether there have been too many."""
        self._wrong_calls.append(now := time.monotonic())
        return len(self._wrong_calls) == _MAX_WRONG_CALLS_PER_MINUTE and now - self._wrong_calls[0] < 60


async def _read_body(request: web.Request, limit: int) -> bytes:
    too_large, body = (
        Rejection(Outcome.TOO_LARGE, f"The body is over {limit:,} bytes (hooks.maxBodyBytes)."),
        bytearray(),
    )
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ConnectionError):
        raise Rejection(Outcome.TOO_SLOW, "The body did not arrive in time.") from None
    return bytes(body)


def _error_response(status: int, message: str) -> web.Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "60"}}.get(status)
    return web.json_response({"ok": False, "error": message}, status=status, headers=headers)
