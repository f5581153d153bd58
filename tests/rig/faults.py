"""Ways for a REST request to go wrong, on demand."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from .calls import Call

REJECTIONS = {
    20009: (400, "Explicit content cannot be sent to the desired recipient(s)"),
    40004: (403, "Send messages has been temporarily disabled"),
    40333: (403, "internal network error"),
    50013: (403, "Missing Permissions"),
    50138: (400, "Failed to resize asset below the maximum size"),
    200000: (400, "Message was blocked by automatic moderation"),
    240000: (400, "Message blocked by harmful links filter"),
    400001: (403, "Access to file uploads has been limited for this guild"),
}


@dataclass
class Fault:
    """Hits the first `times` calls for which `when` is true.

    Nothing is done: `refuse` (500), `unavailable` (503), `rate_limit` (429, with `retry_after`), `reject` (400
    or 403). The last two give `code` as Discord's error code.
    It is done, and then: `lose_reply` (502), `drop` (the connection is cut), `hang` (no answer, ever).
    `delay` holds the call until `released` is set, and then handles it as usual.
    """

    when: Callable[[Call], bool]
    kind: Literal["refuse", "unavailable", "rate_limit", "reject", "lose_reply", "drop", "hang", "delay"]
    times: int = 1
    retry_after: float = 0.1
    code: int = 0
    hits: int = 0
    released: asyncio.Event = field(default_factory=asyncio.Event)


def carrying(text: str, path: str = "") -> Callable[[Call], bool]:
    """Matches a new message with `text`, sent to a path that starts with `path`."""
    return lambda call: call.method == "POST" and text in call.text and call.path.startswith(path)
