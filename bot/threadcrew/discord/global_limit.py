"""Shares out Discord's limit on all of one account's calls, those of discord.py included."""

import asyncio
import re
import time
from collections.abc import Callable
from weakref import WeakValueDictionary

import aiohttp

from threadcrew.core.surface import RateLimited

_CALL_SECONDS = 1 / 44  # with a burst, that stays under Discord's 50 a second
_BURST_SECONDS = 0.1
_RETURN_SECONDS = 1 / 25  # between one server's calls that gave way, so that they leave room for another's
_LEAST_WAIT_SECONDS = 1
_CHANNEL = re.compile(r"/channels/(\d+)")


class GlobalLimit:
    """Paces an account's calls. Servers take turns, and a call that is not urgent gives way to those that are.

    Large bots and proxies have more than 50 a second, so pacing starts only when Discord first objects.
    """

    def __init__(self) -> None:
        self.find_server: Callable[[int], int] = lambda channel: 0
        self._next_call: float | None = None
        self._turn = asyncio.Lock()
        self._server_turns: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._last_returns: dict[int, float] = {}

    def back_off(self, seconds: float) -> None:
        """Hold back every call for this long, because Discord has objected."""
        self._next_call = max(self._next_call or 0, time.monotonic() + seconds + _BURST_SECONDS)

    def require_room(self, path: str, thread: str = "") -> None:
        """Raise `RateLimited` if a call would have to wait.

        Each is told another time to return, or a thousand would all try again every second.
        """
        if (wait := self._get_wait()) > 0 or self._turn.locked():
            now, server = time.monotonic(), self._find_server_of(path, thread)
            earliest = now + max(wait, _LEAST_WAIT_SECONDS)
            returns = self._last_returns[server] = max(earliest, self._last_returns.get(server, 0) + _RETURN_SECONDS)
            raise RateLimited("giving way to results", after=returns - now)

    async def wait_turn(self, path: str, thread: str = "") -> None:
        """Wait until a call may be made. `thread` is where it goes, if its path is a webhook's."""
        if self._next_call is None:
            return
        # Both locks are fair, and only a server's first call queues for the second.
        async with self._server_turns.setdefault(self._find_server_of(path, thread), asyncio.Lock()), self._turn:
            while (wait := self._get_wait()) > 0:  # noqa: ASYNC110 (Discord may object meanwhile)
                await asyncio.sleep(wait)
            self._next_call = max(self._next_call, time.monotonic()) + _CALL_SECONDS

    def make_trace(self) -> aiohttp.TraceConfig:
        """Make the hooks that put the calls of discord.py's session under this limit."""

        async def before(session: object, context: object, call: aiohttp.TraceRequestStartParams) -> None:
            if "Authorization" in call.headers:
                await self.wait_turn(call.url.path)

        async def after(session: object, context: object, call: aiohttp.TraceRequestEndParams) -> None:
            if "X-RateLimit-Global" in (headers := call.response.headers):
                self.back_off(float(headers.get("Retry-After", 1)))

        trace = aiohttp.TraceConfig()
        trace.on_request_start.append(before)
        trace.on_request_end.append(after)
        return trace

    def _get_wait(self) -> float:
        return 0 if self._next_call is None else self._next_call - _BURST_SECONDS - time.monotonic()

    def _find_server_of(self, path: str, thread: str) -> int:
        channel = match[1] if (match := _CHANNEL.search(path)) else thread
        return self.find_server(int(channel)) if channel else 0
