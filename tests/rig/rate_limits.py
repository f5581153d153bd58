"""Discord's rate limits and their headers. The global limit is documented; the per-route numbers are folklore."""

import math
import re
import time
from dataclasses import dataclass

from .api import Json
from .calls import Call

GLOBAL_PER_SECOND = 50
WRITES, WINDOW_S = 5, 5
Headers = dict[str, str]


@dataclass
class TooMany(Exception):
    retry_after: float
    scope: str
    bucket: Headers

    @property
    def body(self) -> Json:
        wait = math.ceil(self.retry_after * 1000) / 1000
        return {"message": "You are being rate limited.", "retry_after": wait, "global": self.scope == "global"}

    @property
    def headers(self) -> Headers:
        # Without Via, clients take a 429 for a ban by Cloudflare.
        common = {"Retry-After": str(math.ceil(self.retry_after)), "Via": "1.1 google", "X-RateLimit-Scope": self.scope}
        return common | ({"X-RateLimit-Global": "true"} if self.scope == "global" else self.bucket)


def bucket_headers(limit: int = 1000, remaining: int = 999, reset_after: float = 1) -> Headers:
    return {
        "X-RateLimit-Limit": str(limit),
        "X-RateLimit-Remaining": str(remaining),
        "X-RateLimit-Reset": f"{time.time() + reset_after:.3f}",
        "X-RateLimit-Reset-After": str(math.ceil(reset_after * 1000) / 1000),
    }


class RateLimits:
    def __init__(self) -> None:
        self._windows: dict[tuple[str | None, ...], tuple[float, int]] = {}

    def count_globally(self, call: Call) -> None:
        """Each bot has its own allowance; calls without a token, as to webhooks, share their address's."""
        reset_after, used = self._count((call.bot,), call.at, 1)
        if used > GLOBAL_PER_SECOND:
            raise TooMany(reset_after, "global", {})

    def count_route(self, call: Call) -> Headers:
        """New messages, and apart from them edits, are limited for each channel and each webhook."""
        target = re.match(r"/(channels|webhooks)/(\d+)/(?:messages(?:/\d+)?$|hook)", call.path)
        if not target or call.method not in ("POST", "PATCH"):
            return bucket_headers()
        bucket = f"{call.method}-{target[1]}".lower()
        reset_after, used = self._count((call.bot, bucket, target[2]), call.at, WINDOW_S)
        headers = bucket_headers(WRITES, max(0, WRITES - used), reset_after) | {"X-RateLimit-Bucket": bucket}
        if used > WRITES:
            raise TooMany(reset_after, "user", headers)
        return headers

    def _count(self, key: tuple[str | None, ...], now: float, seconds: float) -> tuple[float, int]:
        """The seconds left of the window that its first call opened, and the calls in it with this one."""
        reset, used = self._windows.get(key, (0, 0))
        if reset <= now:
            reset, used = now + seconds, 0
        self._windows[key] = reset, used + 1
        return reset - now, used + 1
