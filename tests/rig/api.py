"""The vocabulary of Discord's API: ids, times, type numbers and refusals."""

import itertools
import time
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

TEXT, DM, VOICE, ANNOUNCEMENT, ANNOUNCEMENT_THREAD, THREAD, PRIVATE_THREAD, FORUM = 0, 1, 2, 5, 10, 11, 12, 15
REQUIRE_TAG, OBFUSCATED = 1 << 4, 1 << 17
SUPPRESS_EMBEDS, SUPPRESS_NOTIFICATIONS = 1 << 2, 1 << 12
EPHEMERAL, LOADING, HAS_SNAPSHOT, COMPONENTS_V2 = 1 << 6, 1 << 7, 1 << 14, 1 << 15
MEMBERS_INTENT, MODERATION_INTENT, PRESENCES_INTENT, CONTENT_INTENT = 1 << 1, 1 << 2, 1 << 8, 1 << 15
REACTIONS_INTENT, DM_REACTIONS_INTENT = 1 << 10, 1 << 13
CHAT_INPUT, MESSAGE_MENU = 1, 3

_EPOCH_MS = 1420070400000
_sequence = itertools.count()


class ApiError(Exception):
    """A refusal, with the status and JSON error code that Discord documents for it."""

    def __init__(self, status: int, code: int, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Accepted(dict):
    """A reply that goes out with the status 202."""


class Created(dict):
    """A reply that goes out with the status 201."""


def user_object(id: str, name: str, *, bot: bool) -> Json:
    return {
        "id": id, "username": name, "global_name": name, "discriminator": "0", "avatar": None, "bot": bot,
        "flags": 0, "public_flags": 0, "primary_guild": None,
    }  # fmt: skip


def snowflake(ago: float = 0) -> str:
    return str((int((time.time() - ago) * 1000) - _EPOCH_MS) << 22 | next(_sequence) % (1 << 22))


def timestamp(ago: float = 0) -> str:
    return datetime.fromtimestamp(time.time() - ago, UTC).isoformat()
