"""The tables of sessions, and of their working directories and the files that the bot saved there."""

from collections.abc import Iterable
from typing import Literal, TypedDict, Unpack

from threadcrew.core.chat.people import Place
from threadcrew.core.records import AskerDirectory, SavedFile, Session
from threadcrew.core.sources import Selection, Source, Sources

from .database import Database
from .erasure import COVERS_PLACE
from .sources import SourcedTable
from .table import CachedTable, Table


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
    place_entry: int
    window_start: int
    summary: str
    summary_reads: Sources
    touched_at: float


class Sessions(CachedTable[Session]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "sessions", Session, key="key")

    def update(self, session: Session, **changes: Unpack[SessionChanges]) -> None:
        self._update(session, changes)

    def find_by_thread(self, thread: str) -> Session | None:
        return self._one("WHERE thread = ?", thread)

    def note_read_thread(self, thread: Place) -> None:
        """Record that a session reads a thread from elsewhere."""
        values = thread.parent, thread.channel, self._db.clock.now()
        self._db.execute("REPLACE INTO read_threads VALUES (?, ?, ?)", values)

    def list_threads(self, channel: str) -> set[str]:
        """List the channel's threads in which any session is, to which one is bound, or which one has read."""
        query = (
            "SELECT thread FROM read_threads WHERE parent = ?1 UNION "
            "SELECT json_extract(place, '$.channel') FROM sessions WHERE json_extract(place, '$.parent') = ?1 UNION"
            " SELECT thread FROM sessions WHERE thread IS NOT NULL"
            " AND coalesce(json_extract(place, '$.parent'), json_extract(place, '$.channel')) = ?1"
        )
        return {thread for (thread,) in self._db.execute(query, (channel,))}

    def recent_channel_sessions(self, agent: str, limit: int) -> list[Session]:
        start = f"agent:{agent}:discord:"
        return self._all("WHERE key > ? AND key < ? ORDER BY touched_at DESC LIMIT ?", start, f"{start}~", limit)

    def find_idle(self, cutoff: float) -> Session | None:
        """Return any one session that has been idle since the cutoff.

        Its runs count too, as a clock that was far behind may have stamped its last use.
        """
        recent = "SELECT 1 FROM runs WHERE session = key AND (ended_at IS NULL OR ended_at BETWEEN ?1 AND ?2)"
        return self._one(f"WHERE touched_at < ?1 AND NOT EXISTS ({recent})", cutoff, self._db.clock.now())

    def next_owned(self, member: str, guild: str | None, after: str) -> Session | None:
        """Return the member's next DM or child session, by key: in one server, or with None anywhere."""
        clause = f"INDEXED BY sessions_by_owner WHERE owner != '' AND owner = ?1 AND key > ?3 AND {COVERS_PLACE}"
        return self._one(f"{clause} ORDER BY key", member, guild, after)

    def owned_by(self, member: str) -> list[Session]:
        return self._all("INDEXED BY sessions_by_owner WHERE owner != '' AND owner = ?", member)

    def next_with_old_words(self, member: str, guild: str | None) -> Session | None:
        """Return any one session whose text from before format 3 may hold the member's words."""
        query = (
            f"SELECT key FROM participants CROSS JOIN sessions ON key = session WHERE member = ?1 AND {COVERS_PLACE}"
        )
        return self._one(f"WHERE key = ({query} LIMIT 1)", member, guild)

    def clear_participants(self, session: str) -> None:
        self._db.execute("DELETE FROM participants WHERE session = ?", (session,))


class Directories(Table[AskerDirectory]):
    """The working directories of those who have had a turn in a server's channel."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, "directories", AskerDirectory)

    def update(self, directory: AskerDirectory, *, memo: dict[str, str]) -> None:
        self._update(directory, {"memo": memo})

    def find(self, session: Session, member: str) -> AskerDirectory | Session:
        """Return the row that names the working directory of the member's runs in this session."""
        if session.depth or not session.place.guild:
            return session
        found = self._one("WHERE session = ? AND member = ?", session.key, member)
        if found is None:
            with self._db.transaction():
                found = self.add(AskerDirectory(session=session.key, member=member))
        return found

    def get_memo(self, session: Session, member: str) -> dict[str, str]:
        """Return the memo of the directory that `find` would give, without adding one."""
        if session.depth or not session.place.guild:
            return session.memo
        found = self._one("WHERE session = ? AND member = ?", session.key, member)
        return found.memo if found else {}

    def find_by_name(self, session: str, directory: str) -> AskerDirectory | None:
        return self._one("WHERE session = ? AND directory = ?", session, directory)

    def of_member(self, member: str) -> list[AskerDirectory]:
        return self._all("WHERE member = ?", member)

    def next_of_member(self, member: str, guild: str | None) -> AskerDirectory | None:
        """Return any one of the member's: in one server, or with None anywhere."""
        covered = f"EXISTS (SELECT 1 FROM sessions WHERE key = session AND {COVERS_PLACE})"
        return self._one(f"WHERE member = ?1 AND {covered}", member, guild)


class SavedFiles(SourcedTable[SavedFile]):
    """The attachments and long outputs in working directories. A row outlives its erasure until its file is gone."""

    sourced_fields = frozenset({"sources"})

    def __init__(self, db: Database) -> None:
        super().__init__(db, "saved_files", SavedFile)

    def list_sources(self, record: SavedFile) -> Iterable[Source]:
        return record.sources

    def erase(self, record: SavedFile, selection: Selection) -> None:
        self.mark_erased(record)

    def mark_erased(self, file: SavedFile) -> None:
        self._update(file, {"sources": (), "shared": None, "erased": True})

    def in_directory(self, session: str, directory: str) -> list[SavedFile]:
        return self._all("WHERE session = ? AND directory = ? ORDER BY id", session, directory)

    def shared_elsewhere(self, session: str, directory: str, limit: int) -> list[SavedFile]:
        """Return the newest of the channel's files that other askers' directories hold, and this one does not."""
        here = "SELECT path FROM saved_files WHERE session = ?1 AND directory = ?2"
        clause = f"WHERE session = ?1 AND shared IS NOT NULL AND path NOT IN ({here})"
        return self._all(f"{clause} GROUP BY path ORDER BY max(id) DESC LIMIT ?3", session, directory, limit)

    def list_erased(self, after: int, limit: int) -> list[SavedFile]:
        return self._all("WHERE erased AND id > ? ORDER BY id LIMIT ?", after, limit)
