"""Sets disk space aside while there is room, for what must still work when the disk is full."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

ENDINGS_RESERVE, _START_RESERVE, _STOPS_RESERVE = "reserve", "reserve.start", "reserve.stops"
RESERVE_SIZES = {_STOPS_RESERVE: 64 * 2**10, _START_RESERVE: 256 * 2**10, ENDINGS_RESERVE: 4 * 2**20}

log = logging.getLogger(__name__)


def create_reserves(home: Path) -> None:
    """Create each missing reserve file that the disk has ample room for."""
    for name, size in RESERVE_SIZES.items():
        if not (home / name).exists() and shutil.disk_usage(home).free > 2 * size:
            with suppress(OSError):
                (home / name).write_bytes(bytes(size))


def release_endings_reserve(home: Path) -> None:
    """Free the largest reserve, so that work under way can still end and a kill can still be stored."""
    with suppress(OSError):
        (home / ENDINGS_RESERVE).unlink()


def is_disk_full(home: Path) -> bool:
    return shutil.disk_usage(home).free < RESERVE_SIZES[_START_RESERVE]


def make_room_to_start(home: Path) -> None:
    """Free the start's reserve if the disk is full.

    SQLite cannot even read until it has made its index of the write-ahead log.
    """
    if is_disk_full(home):
        (home / _START_RESERVE).unlink(missing_ok=True)


class StopJournal:
    """A file of the stops that the database could not take, kept for a restart.

    Writing over a file needs no free space.
    """

    def __init__(self, home: Path) -> None:
        self._path = home / _STOPS_RESERVE

    def read(self) -> list[bytes]:
        try:
            return self._path.read_bytes().rstrip(b"\0").splitlines()
        except FileNotFoundError:
            return []

    def write(self, lines: list[bytes]) -> None:
        try:
            with self._path.open("r+b") as file:
                file.write(b"\n".join(lines).ljust(RESERVE_SIZES[_STOPS_RESERVE], b"\0"))
        except OSError as error:
            log.warning("a stop that is not yet stored may not outlast a restart: %s", error)
