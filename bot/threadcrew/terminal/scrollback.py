"""Keeps the board between sittings, so that unfinished runs come back with their threads and buttons."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import TypeAdapter

from threadcrew.config.settings import Settings

from .board import Board, Kind, Room

_ROOMS = TypeAdapter(list[Room])

log = logging.getLogger(__name__)


@contextmanager
def kept(board: Board, settings: Settings, cutoff: float) -> Iterator[None]:
    """Enter it while the home is locked. The engine's database is the record; this is only what was on screen."""
    path = settings.home / "scrollback.json"
    board.restore([room for room in _read(path) if _trim(room, cutoff)])
    for file in (settings.home / "files").glob("*"):
        if file.is_file() and file.stat().st_mtime < cutoff:
            file.unlink()
    try:
        yield
    finally:
        try:
            draft = path.with_suffix(".new")
            draft.write_bytes(_ROOMS.dump_json(list(board.rooms.values())))
            draft.replace(path)
        except (OSError, ValueError) as error:
            log.warning("cannot save %s: %s", path, error)


def _read(path: Path) -> list[Room]:
    try:
        return _ROOMS.validate_json(path.read_bytes())
    except FileNotFoundError:
        return []
    except (OSError, ValueError):
        log.warning("%s cannot be read, so earlier messages are not shown. The agents still remember them.", path)
        return []


def _trim(room: Room, cutoff: float) -> bool:
    """Whether there is still a reason to show the room."""
    lasting = (entry for entry in room.entries.values() if entry.kind not in (Kind.NOTE, Kind.COMMAND, Kind.PRIVATE))
    room.entries = {entry.id: entry for entry in lasting if entry.posted_at >= cutoff}
    return bool(room.entries) or (bool(room.parent) and not room.archived and int(room.id) / 1e6 >= cutoff)
