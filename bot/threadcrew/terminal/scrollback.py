"""The terminal's channels, threads and messages, and saving them between sessions.

The full-screen app and the plain-text printer both draw this.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path

from pydantic import TypeAdapter

from threadcrew.config.settings import Settings
from threadcrew.core.chat.posts import Button

KEPT_MESSAGES = 200  # in each room

log = logging.getLogger(__name__)


class MessageKind(StrEnum):
    """Who or what a message in the scrollback comes from."""

    PERSON = auto()
    COMMAND = auto()  # as it was typed
    CREW = auto()
    DRAFT = auto()
    CARD = auto()
    PRIVATE = auto()  # the reply to a command, which no agent sees
    NOTE = auto()  # from the terminal itself


@dataclass(frozen=True, slots=True, kw_only=True)
class RoomMessage:
    """One message. Its id is the time at which it was posted, in microseconds."""

    id: str
    kind: MessageKind
    text: str
    author: str = ""
    buttons: tuple[tuple[Button, ...], ...] = ()
    files: tuple[str, ...] = ()  # where they were saved
    reply_to: str | None = None
    takes_replies: bool = False

    @property
    def posted_at(self) -> float:
        return int(self.id) / 1e6


@dataclass(slots=True)
class Room:
    """A channel or, with a parent, a thread."""

    id: str
    name: str
    parent: str = ""
    archived: bool = False
    entries: dict[str, RoomMessage] = field(default_factory=dict)


class Scrollback:
    """Holds the rooms and their messages, and calls its watchers at each change."""

    def __init__(self) -> None:
        self.rooms: dict[str, Room] = {}
        self.typing: Counter[str] = Counter()  # how many agents, by room
        self.watchers: list[Callable[[Room], object]] = []
        self._last_id = 0

    def restore(self, rooms: list[Room]) -> None:
        """Add rooms that were saved by an earlier session."""
        self.rooms |= {room.id: room for room in rooms}
        self._last_id = max([self._last_id, *(int(key) for room in rooms for key in room.entries)])

    def next_id(self) -> str:
        self._last_id = max(self._last_id + 1, time.time_ns() // 1000)
        return str(self._last_id)

    def open_room(self, room_id: str, name: str, parent: str = "") -> Room:
        """Return the room with this id, creating it if it is new."""
        if room_id not in self.rooms:
            self.rooms[room_id] = Room(room_id, name, parent)
            self.notify_watchers(self.rooms[room_id])
        return self.rooms[room_id]

    def put_message(self, room: Room, entry: RoomMessage) -> RoomMessage:
        """Add a message to a room, or replace the one that has its id."""
        room.entries[entry.id] = entry
        room.archived = False
        if len(room.entries) > KEPT_MESSAGES:
            del room.entries[next(iter(room.entries))]
        self.notify_watchers(room)
        return entry

    def add_note(self, room: Room, text: str) -> None:
        """Add a message from the terminal itself."""
        self.put_message(room, RoomMessage(id=self.next_id(), kind=MessageKind.NOTE, text=text))

    def remove_message(self, room: Room, entry_id: str) -> None:
        room.entries.pop(entry_id, None)
        self.notify_watchers(room)

    def clear(self) -> None:
        """Remove every message, and archive every thread."""
        for room in self.rooms.values():
            room.entries.clear()
            room.archived = bool(room.parent)
            self.notify_watchers(room)

    def notify_watchers(self, room: Room) -> None:
        for watcher in self.watchers:
            watcher(room)


_ROOMS_ADAPTER = TypeAdapter(list[Room])


@contextmanager
def persist_scrollback(scrollback: Scrollback, settings: Settings, cutoff: float) -> Iterator[None]:
    """Restore the scrollback, and save it when the block ends, so that runs come back with their threads and buttons.

    Enter it while the home is locked. The engine's database is the record; this is only what was on screen.
    """
    path = settings.home / "scrollback.json"
    scrollback.restore([room for room in _read_scrollback(path) if _trim_room(room, cutoff)])
    for file in (settings.home / "files").glob("*"):
        if file.is_file() and file.stat().st_mtime < cutoff:
            file.unlink()
    try:
        yield
    finally:
        try:
            draft = path.with_suffix(".new")
            draft.write_bytes(_ROOMS_ADAPTER.dump_json(list(scrollback.rooms.values())))
            draft.replace(path)
        except (OSError, ValueError) as error:
            log.warning("cannot save %s: %s", path, error)


def _read_scrollback(path: Path) -> list[Room]:
    try:
        return _ROOMS_ADAPTER.validate_json(path.read_bytes())
    except FileNotFoundError:
        return []
    except (OSError, ValueError):
        log.warning("%s cannot be read, so earlier messages are not shown. The agents still remember them.", path)
        return []


def _trim_room(room: Room, cutoff: float) -> bool:
    """Drop a room's old and temporary messages, and return whether there is still a reason to show it."""
    lasting = (
        entry
        for entry in room.entries.values()
        if entry.kind not in (MessageKind.NOTE, MessageKind.COMMAND, MessageKind.PRIVATE)
    )
    room.entries = {entry.id: entry for entry in lasting if entry.posted_at >= cutoff}
    return bool(room.entries) or (bool(room.parent) and not room.archived and int(room.id) / 1e6 >= cutoff)
