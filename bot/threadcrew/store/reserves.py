"""Space that is set aside while the disk has room, for what must work when it has none."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

FOR_ENDINGS, _FOR_A_START, _FOR_STOPS = "reserve", "reserve.start", "reserve.stops"
SIZES = {_FOR_STOPS: 64 * 2**10, _FOR_A_START: 256 * 2**10, FOR_ENDINGS: 4 * 2**20}

log = logging.getLogger(__name__)


def set_aside(home: Path) -> None:
    for name, size in SIZES.items():
        if not (home / name).exists() and shutil.disk_usage(home).free > 2 * size:
            with suppress(OSError):
                (home / name).write_bytes(bytes(size))


def give_up(home: Path) -> None:
    """So that work under way can still end, and a kill can still be stored."""
    with suppress(OSError):
        (home / FOR_ENDINGS).unlink()


def is_out_of_room(home: Path) -> bool:
    return shutil.disk_usage(home).free < SIZES[_FOR_A_START]


def make_room_to_start(home: Path) -> None:
    """SQLite cannot even read until it has made its index of the write-ahead log."""
    if is_out_of_room(home):
        (home / _FOR_A_START).unlink(missing_ok=True)


class StopNotes:
    """Stops that the database could not take, kept for a restart. Writing over a file needs no free space."""

    def __init__(self, home: Path) -> None:
        self._path = home / _FOR_STOPS

    def read(self) -> list[bytes]:
        try:
            return self._path.read_bytes().rstrip(b"\0").splitlines()
        except FileNotFoundError:
            return []

    def write(self, lines: list[bytes]) -> None:
        try:
            with self._path.open("r+b") as file:
                file.write(b"\n".join(lines).ljust(SIZES[_FOR_STOPS], b"\0"))
        except OSError as error:
            log.warning("a stop that is not yet stored may not outlast a restart: %s", error)
