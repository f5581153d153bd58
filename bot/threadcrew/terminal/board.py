"""What is on show: channels and threads, and the messages in them. The app and the plain printer both draw this."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum, auto

from threadcrew.core.chat.posts import Button

KEPT_MESSAGES = 200  # in each room


class Kind(StrEnum):
    PERSON = auto()
    COMMAND = auto()  # as it was typed
    CREW = auto()
    DRAFT = auto()
    CARD = auto()
    PRIVATE = auto()  # the reply to a command, which no agent sees
    NOTE = auto()  # from the terminal itself


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One message. Its id is the time at which it was posted, in microseconds."""

    id: str
    kind: Kind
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
    entries: dict[str, Entry] = field(default_factory=dict)


class Board:
    def __init__(self) -> None:
        self.rooms: dict[str, Room] = {}
        self.typing: Counter[str] = Counter()  # how many agents, by room
        self.watchers: list[Callable[[Room], object]] = []
        self._last_id = 0

    def restore(self, rooms: list[Room]) -> None:
        self.rooms |= {room.id: room for room in rooms}
        self._last_id = max([self._last_id, *(int(key) for room in rooms for key in room.entries)])

    def next_id(self) -> str:
        self._last_id = max(self._last_id + 1, time.time_ns() // 1000)
        return str(self._last_id)

    def open(self, room_id: str, name: str, parent: str = "") -> Room:
        if room_id not in self.rooms:
            self.rooms[room_id] = Room(room_id, name, parent)
            self.changed(self.rooms[room_id])
        return self.rooms[room_id]

    def put(self, room: Room, entry: Entry) -> Entry:
        """Adds it, or replaces the message that has its id."""
        room.entries[entry.id] = entry
        room.archived = False
        if len(room.entries) > KEPT_MESSAGES:
            del room.entries[next(iter(room.entries))]
        self.changed(room)
        return entry

    def note(self, room: Room, text: str) -> None:
        self.put(room, Entry(id=self.next_id(), kind=Kind.NOTE, text=text))

    def remove(self, room: Room, entry_id: str) -> None:
        room.entries.pop(entry_id, None)
        self.changed(room)

    def clear(self) -> None:
        for room in self.rooms.values():
            room.entries.clear()
            room.archived = bool(room.parent)
            self.changed(room)

    def changed(self, room: Room) -> None:
        for watcher in self.watchers:
            watcher(room)
