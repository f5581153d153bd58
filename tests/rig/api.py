"""The vocabulary of Discord's API: ids, times, type numbers and refusals."""

import itertools
import time
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

TEXT, DM, ANNOUNCEMENT, ANNOUNCEMENT_THREAD, THREAD, PRIVATE_THREAD, FORUM = 0, 1, 5, 10, 11, 12, 15
REQUIRE_TAG = 1 << 4
EPHEMERAL, LOADING, HAS_SNAPSHOT, COMPONENTS_V2 = 1 << 6, 1 << 7, 1 << 14, 1 << 15
MEMBERS_INTENT, PRESENCES_INTENT, CONTENT_INTENT = 1 << 1, 1 << 8, 1 << 15
CHAT_INPUT, MESSAGE_MENU = 1, 3

_EPOCH_MS = 1420070400000
_sequence = itertools.count()


class ApiError(Exception):
    """A refusal, with the status and JSON error code that Discord documents for it."""

    def __init__(self, status: int, code: int, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def snowflake(ago: float = 0) -> str:
    return str((int((time.time() - ago) * 1000) - _EPOCH_MS) << 22 | next(_sequence) % (1 << 22))


def timestamp(ago: float = 0) -> str:
    return datetime.fromtimestamp(time.time() - ago, UTC).isoformat()
