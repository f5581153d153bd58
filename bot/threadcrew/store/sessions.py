"""The tables of sessions, and of their participants, transcripts and inboxes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import dropwhile
from typing import Literal, TypedDict, Unpack

from threadcrew.core.chat.people import Place
from threadcrew.core.llm.transcript import Message
from threadcrew.core.records import InboxItem, Session

from .database import Database
from .erasure import COVERS_PLACE
from .table import CachedTable, Table


@dataclass(slots=True, kw_only=True)
class TranscriptEntry:
    id: int = 0
    session: str
    run: str | None
    message: Message
    created_at: float = 0


class SessionChanges(TypedDict, total=False):
    place: Place
    mode: Literal["run", "session"]
    sandboxed: bool
    closed: bool
    directory: str
    memo: dict[str, str]
    thread: str | None
    confined_to: str | None
    awaits_thread: bool
    bound_at: float
    last_seen_message: str
    place_description: str
    window_start: int
    summary: str
    touched_at: float


class Sessions(CachedTable[Session]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "sessions", Session, key="key")

    def update(self, session: Session, **changes: Unpack[SessionChanges]) -> None:
        self._update(session, changes)

    def find_by_thread(self, thread: str) -> Session | None:
        return self._one("WHERE thread = ?", thread)

    def recent_channel_sessions(self, agent: str, limit: int) -> list[Session]:
        start = f"agent:{agent}:discord:"
        return self._all("WHERE key > ? AND key < ? ORDER BY touched_at DESC LIMIT ?", start, f"{start}~", limit)

    def find_idle(self, cutoff: float) -> Session | None:
        """Return any one session that has been idle since the cutoff.

        Its runs count too, as a clock that was far behind may have stamped its last use.
        """
        recent = "SELECT 1 FROM runs WHERE session = key AND (ended_at IS NULL OR ended_at BETWEEN ?1 AND ?2)"
        return self._one(f"WHERE touched_at < ?1 AND NOT EXISTS ({recent})", cutoff, self._db.clock.now())

    def add_participants(self, session: str, members: Iterable[str]) -> None:
        for member in members:
            self._db.execute("INSERT OR IGNORE INTO participants VALUES (?, ?)", (session, member))

    def copy_participants(self, source: str, target: str) -> None:
        """Add one session's participants to another, when its words pass there."""
        copy = "INSERT OR IGNORE INTO participants SELECT ?, member FROM participants WHERE session = ?"
        self._db.execute(copy, (target, source))

    def participants(self, session: str) -> list[str]:
        """Return the members whose words a session holds."""
        return [
            member for (member,) in self._db.execute("SELECT member FROM participants WHERE session = ?", (session,))
        ]

    def next_with_participant(self, member: str, guild: str | None, after: str, *, of_channels: bool) -> Session | None:
        """Return the next session, by key, that holds the member's words: in one server, or with None anywhere."""
        query = (
            "SELECT key FROM participants CROSS JOIN sessions ON key = session WHERE member = ?1 AND session > ?3"
            f" AND (session GLOB '*:discord:*') = ?4 AND {COVERS_PLACE}"
            " ORDER BY session LIMIT 1"
        )
        return self._one(f"WHERE key = ({query})", member, guild, after, of_channels)


class Transcript(Table[TranscriptEntry]):
    """The messages of every session, in order."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, "transcript", TranscriptEntry)

    def append(self, session: str, run: str | None, messages: Iterable[Message]) -> list[TranscriptEntry]:
        return [self.add(TranscriptEntry(session=session, run=run, message=message)) for message in messages]

    def window(self, session: Session) -> list[TranscriptEntry]:
        """Return the entries since the last compaction.

        Leading tool results are dropped, as retention may have taken their call.
        """
        start = max(session.window_start, self._first_uncleared_id(session.key))
        entries = self._all("WHERE session = ? AND id >= ? ORDER BY id", session.key, start)
        return list(dropwhile(lambda entry: entry.message.role == "tool", entries))

    def get_entry(self, session: str, entry: int) -> TranscriptEntry | None:
        """Return one entry of a session, unless it has been cleared or deleted."""
        return self._one("WHERE id = ? AND session = ? AND id >= ?", entry, session, self._first_uncleared_id(session))

    def latest(self, session: str, limit: int) -> list[TranscriptEntry]:
        """Return a session's latest entries, oldest first."""
        clause = "WHERE session = ? AND id >= ? ORDER BY id DESC LIMIT ?"
        return self._all(clause, session, self._first_uncleared_id(session), limit)[::-1]

    def latest_of_run(self, session: str, run: str, limit: int) -> list[TranscriptEntry]:
        """Return those of the latest `limit` entries of a session that the run wrote."""
        recent = "SELECT id FROM transcript WHERE session = ? ORDER BY id DESC LIMIT ?"
        return self._all(f"WHERE id IN ({recent}) AND +run = ? ORDER BY id", session, limit, run)

    def _first_uncleared_id(self, session: str) -> int:
        """Return the first id after what `/new` has cleared, which may still wait to be deleted."""
        cleared = self._db.execute("SELECT until FROM cleared WHERE session = ?", (session,)).fetchone()
        return cleared[0] + 1 if cleared else 0


class InboxItemChanges(TypedDict, total=False):
    message: str
    previous: str
    place: Place | None
    run: str | None


class Inbox(Table[InboxItem]):
    """What waits for a session to read it. An item with no run is a note for whichever run comes next."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, "inbox", InboxItem)

    def update(self, item: InboxItem, **changes: Unpack[InboxItemChanges]) -> None:
        self._update(item, changes)

    def unread(self, session: str, run: str | None) -> list[InboxItem]:
        return self._all("WHERE session = ? AND run IS ? ORDER BY id", session, run)

    def unread_with_notes(self, session: str, run: str) -> list[InboxItem]:
        """Return the notes that waited for the session's next run, and then the run's own items."""
        items = self._all("WHERE session = ?1 AND coalesce(run, ?2) = ?2", session, run)
        return sorted(items, key=lambda item: (item.run is not None, item.id))

    def count_unread(self, session: str, run: str) -> int:
        return self._count("WHERE session = ? AND run = ?", session, run)

    def has_steer(self, session: str, run: str) -> bool:
        """Whether an unread item makes the run skip the tool calls that have not begun."""
        return bool(self._count("WHERE session = ? AND run = ? AND steers", session, run))

    def keep_newest_notes(self, session: str, count: int) -> None:
        """Delete all but the newest `count` of the notes that wait for a session's next run."""
        older = "SELECT id FROM inbox WHERE session = ? AND run IS NULL ORDER BY id DESC LIMIT -1 OFFSET ?"
        self._db.execute(f"DELETE FROM inbox WHERE id IN ({older})", (session, count))
