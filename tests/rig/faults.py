"""Ways for a REST request to go wrong, on demand."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from .calls import Call


@dataclass
class Fault:
    """Hits the first `times` calls for which `when` is true.

    Nothing is done: `refuse` (500), `unavailable` (503), `rate_limit` (429, with `retry_after`).
    It is done, and then: `lose_reply` (502), `drop` (the connection is cut), `hang` (no answer, ever).
    `delay` holds the call until `released` is set, and then handles it as usual.
    """

    when: Callable[[Call], bool]
    kind: Literal["refuse", "unavailable", "rate_limit", "lose_reply", "drop", "hang", "delay"]
    times: int = 1
    retry_after: float = 0.1
    hits: int = 0
    released: asyncio.Event = field(default_factory=asyncio.Event)


def carrying(text: str, path: str = "") -> Callable[[Call], bool]:
    """Matches a new message with `text`, sent to a path that starts with `path`."""
    return lambda call: call.method == "POST" and text in call.text and call.path.startswith(path)
