"""The floor of free disk space, which no write that a member causes may pass."""

import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

MIN_FREE_BYTES = 200 * 2**20  # below it, the bot takes no new work
NEAR_BYTES = 64 * 2**20  # with less room than this, the disk is shared out
_DATABASE_BYTES = 4 * 2**20  # above the floor, so that files do not take what the next requests' rows need

NO_ROOM = "the bot's disk is nearly full"

# Makes room for a write of so many bytes, and returns how many it still lacks.
MakeRoom = Callable[[int], Awaitable[int]]


def measure_room(path: Path) -> int:
    """Return the bytes that files may still take on the disk of a path, which need not exist. It can be negative."""
    existing = next(each for each in (path, *path.parents) if each.exists())
    return shutil.disk_usage(existing).free - MIN_FREE_BYTES - _DATABASE_BYTES
