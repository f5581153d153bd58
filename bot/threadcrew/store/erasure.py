"""Erases stored data: for retention, a fresh start, or a member who asks to be forgotten.

A session can be of any size, so one call deletes no more than `BATCH_ROWS` rows of a table.
"""

import json
import logging
import math
import shutil
import sqlite3
from dataclasses import dataclass
from typing import Annotated, TypedDict, Unpack

from threadcrew.core.chat.people import Place
from threadcrew.core.columns import Column
from threadcrew.core.records import AskerDirectory, Run, Session
from threadcrew.core.sources import SourceKind, format_source_id

from .database import DATABASE_FILE, Database
from .table import Table

BATCH_ROWS = 50
OPTED_OUT_KINDS: tuple[SourceKind, ...] = ("message", "quote", "place")  # the words that an opt-out erases
_OTHER_TITLE = (
    "json_extract(place, '$.channel') = ?2 AND json_extract(place, '$.parent') IS NOT NULL"
    " AND json_extract(place, '$.name') NOT IN (?1, '')"
)
_BLANK_POST = """'{"text": ""}'"""

MAX_INLINE_VACUUM_BYTES = 2 * 2**20  # rebuilt so quickly that no write need be turned away

log = logging.getLogger(__name__)


def erasure_covers(guild: str) -> str:
    """Return SQL for whether the erasure of member ?1 covers `guild`.

    Parameter ?2 is one server, or NULL for every server where the erasure is not deferred.
    """
    deferred = "SELECT kept.guild FROM forgettings AS kept WHERE kept.member = ?1 AND kept.deferred_until"
    return f"(?2 = {guild} OR (?2 IS NULL AND coalesce({guild}, '') NOT IN ({deferred})))"


COVERS_PLACE, COVERS_RUN = erasure_covers("json_extract(place, '$.guild')"), erasure_covers("runs.guild")


def drop_summary(db: Database, session: str) -> None:
    """Erase a session's summary, with its copies in forks and the summaries that those have gone into."""
    db.execute_bulk(
        "UPDATE sessions SET summary = '', summary_reads = '[]' WHERE key = ? AND summary != ''", (session,)
    )
    copies = (
        "SELECT transcript.id, key, transcript.id < window_start FROM sources"
        " JOIN transcript ON transcript.id = row JOIN sessions ON key = session"
        " WHERE sources.id = ? AND holder = 'transcript'"
    )
    for entry, fork, is_summarised in db.execute(copies, (format_source_id("summary", session),)).fetchall():
        db.execute_bulk("DELETE FROM transcript WHERE id = ?", (entry,))
        if is_summarised:
            drop_summary(db, fork)


@dataclass(slots=True, kw_only=True)
class Erasure:
    """The erasure of one member's data, and how far it has got."""

    id: int = 0
    member: str
    guild: str | None  # None: everywhere
    asker: str  # empty when it is repeated after a restore, and nobody is told
    place: Place
    message: str | None = None  # set when the command was typed
    sessions: int = 0  # erased so far
    runs: int = 0  # killed so far
    rows_gone: bool = False  # only files are left
    delay_reported: Annotated[bool, Column("excused")] = False  # the asker has been told what holds it up
    deferred_until: float = 0  # for a server that has blocked the member; 0 once it may begin
    rest_kept_until: float = 0  # this one leaves out such a server


class ErasureChanges(TypedDict, total=False):
    sessions: int
    runs: int
    rows_gone: bool
    delay_reported: bool
    deferred_until: float


class Erasures(Table[Erasure]):
    """The unfinished erasures, stored so that a restart goes on with them."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, "forgettings", Erasure)

    def update(self, erasure: Erasure, **changes: Unpack[ErasureChanges]) -> None:
        self._update(erasure, changes)

    def unfinished(self) -> list[Erasure]:
        """Return the erasures that may go ahead now, oldest first."""
        return self._all("WHERE NOT deferred_until ORDER BY id")

    def deferred_by_server(self, member: str) -> dict[str | None, Erasure]:
        """Return a member's erasures that wait for a block to end."""
        return {erasure.guild: erasure for erasure in self._all("WHERE member = ? AND deferred_until", member)}

    def all_deferred(self) -> list[Erasure]:
        return self._all("WHERE deferred_until")

    def of_member(self, member: str) -> list[Erasure]:
        """Return a member's erasures that may go ahead now."""
        return self._all("WHERE member = ? AND NOT deferred_until", member)


class OptOuts:
    """The members whose messages reach a model only if they address the bot."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def __contains__(self, member: str) -> bool:
        return self._db.execute("SELECT 1 FROM opt_outs WHERE member = ?", (member,)).fetchone() is not None

    def add(self, member: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO opt_outs VALUES (?, ?)", (member, self._db.clock.now()))

    def remove(self, member: str) -> None:
        self._db.execute("DELETE FROM opt_outs WHERE member = ?", (member,))


@dataclass(frozen=True, slots=True)
class TrashedDirectory:
    """A working directory whose session is gone, and that has yet to be deleted."""

    directory: str
    memo: dict[str, str]
    members: list[str]  # whose words it may hold


class Eraser:
    """Deletes sessions and what belongs to them, a batch at a time."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def delete_session_batch(self, session: Session) -> bool:
        """Delete one batch of a session's rows, and return True once nothing is left.

        A pending post is kept, to be delivered.
        """
        execute, key = self._db.execute_bulk, session.key
        for table in ("transcript", "inbox", "files"):
            if self._delete_batch(table, "session = ?", key) == BATCH_ROWS:
                return False
        if self._delete_batch("posts", "session = ? AND due IS NULL", key) == BATCH_ROWS:
            return False
        runs = execute("SELECT id, request, card FROM runs WHERE session = ? LIMIT ?", (key, BATCH_ROWS)).fetchall()
        for run in runs:
            self._delete_run_row(*run)
        if len(runs) == BATCH_ROWS:
            return False
        self._trash_directories(session)
        drop_summary(self._db, key)
        execute("DELETE FROM sessions WHERE key = ?", (key,))
        return True

    def delete_run(self, run: Run) -> None:
        """Delete one run with its files. Its posts stay, without words, as a record of whose they were."""
        execute, values = self._db.execute_bulk, (run.session, run.id)
        execute("DELETE FROM files WHERE session = ? AND run = ?", values)
        execute("UPDATE posts SET session = NULL, run = NULL WHERE session = ? AND run = ?", values)
        self._delete_run_row(run.id, run.request, run.card)

    def delete_directory(self, asker: AskerDirectory) -> None:
        """Have a member's directory in a channel deleted. One from before format 3 stays while others share it."""
        self._db.execute("DELETE FROM directories WHERE id = ?", (asker.id,))
        shared = "SELECT 1 FROM directories WHERE session = ? AND directory = ?"
        if not self._db.execute(shared, (asker.session, asker.directory)).fetchone():
            self.trash_directory(asker.session, asker.directory, asker.memo, asker.member)

    def trash_directory(self, session: str, directory: str, memo: dict[str, str], member: str) -> None:
        """Have a directory deleted. The erasure of `member` is not over before that."""
        self._db.execute("DELETE FROM saved_files WHERE session = ? AND directory = ?", (session, directory))
        self._db.execute(
            "INSERT OR IGNORE INTO trash VALUES (?, ?, ?)", (directory, json.dumps(memo), json.dumps([member]))
        )

    def drop_summary(self, session: str) -> None:
        drop_summary(self._db, session)

    def clear_conversation(self, session: Session) -> None:
        """Hide a session's transcript at once, and drop its inbox and directory.

        `delete_cleared_batch` deletes the entries later. Runs stay on record.
        """
        execute, key = self._db.execute_bulk, (session.key,)
        self._trash_directories(session)
        drop_summary(self._db, session.key)
        execute("DELETE FROM inbox WHERE session = ?", key)
        execute("REPLACE INTO cleared SELECT ?1, coalesce(max(id), 0) FROM transcript WHERE session = ?1", key)

    def delete_cleared_batch(self) -> bool:
        """Delete one batch of cleared transcript entries. Returns False once none is left."""
        if (cleared := self._db.execute("SELECT session, until FROM cleared LIMIT 1").fetchone()) is None:
            return False
        if self._delete_batch("transcript", "session = ? AND id <= ?", *cleared) < BATCH_ROWS:
            self._db.execute("DELETE FROM cleared WHERE session = ?", cleared[:1])
        return True

    def blank_notices_batch(self) -> bool:
        """Blank one batch of the posted notices that will never be edited, and return False once none is left."""
        spent = f"purpose = 'notice' AND due IS NULL AND post != {_BLANK_POST} AND quotes = '[]'"
        return bool(self._blank_posts(f"id IN (SELECT id FROM posts WHERE {spent} LIMIT ?)", BATCH_ROWS))

    def rename_thread(self, thread: str, name: str) -> None:
        """Replace a thread's name wherever its place is stored with one."""
        for table in ("requests", "sessions"):
            self._db.execute_bulk(
                f"UPDATE {table} SET place = json_set(place, '$.name', ?1) WHERE {_OTHER_TITLE}", (name, thread)
            )

    def has_other_title(self, thread: str, name: str) -> bool:
        """Whether a thread's place is stored with a name other than this one."""
        query = f"SELECT 1 FROM requests WHERE {_OTHER_TITLE} UNION ALL SELECT 1 FROM sessions WHERE {_OTHER_TITLE}"
        return self._db.execute(f"{query} LIMIT 1", (name, thread)).fetchone() is not None

    def erase_titles_batch(self, member: str, guild: str | None) -> bool:
        """Take the names of a member's threads out of one batch of stored places. Returns False once none is left."""
        changed = 0
        for table in ("requests", "sessions"):
            batch = f"SELECT rowid FROM {table} WHERE json_extract(place, '$.author') = ?1 AND {COVERS_PLACE} LIMIT ?3"
            untitled = "json_remove(place, '$.name', '$.author', '$.opened_at')"
            update = f"UPDATE {table} SET place = {untitled} WHERE rowid IN ({batch})"
            changed += self._db.execute_bulk(update, (member, guild, BATCH_ROWS)).rowcount
        return bool(changed)

    def delete_loose_files_batch(self) -> bool:
        """Delete one batch of the posted files that belong to no session. Returns False once none is left."""
        pending = "SELECT json_extract(value, '$.id') FROM posts, json_each(post, '$.files') WHERE due IS NOT NULL"
        return bool(self._delete_batch("files", f"session IS NULL AND id NOT IN ({pending})"))

    def list_trash(self, after: str) -> list[TrashedDirectory]:
        """Return the next batch of directories to delete, in order of name."""
        query = "SELECT directory, memo, members FROM trash WHERE directory > ? ORDER BY directory LIMIT ?"
        rows = self._db.execute(query, (after, BATCH_ROWS))
        return [TrashedDirectory(directory, json.loads(memo), json.loads(members)) for directory, memo, members in rows]

    def update_trash(self, directory: str, memo: dict[str, str]) -> None:
        self._db.execute("UPDATE trash SET memo = ? WHERE directory = ?", (json.dumps(memo), directory))

    def remove_from_trash(self, directory: str) -> None:
        self._db.execute("DELETE FROM trash WHERE directory = ?", (directory,))

    def mark_forgotten(self, member: str, guild: str, at: float) -> None:
        upsert = "INSERT INTO forgotten VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET at = max(at, excluded.at)"
        self._db.execute(upsert, (member, guild, at))

    def forgotten_at(self, member: str, guild: str) -> float:
        """Return when a member was last forgotten in this server, or 0.

        Their own request, stored under `*`, holds in every server.
        """
        query = "SELECT coalesce(max(at), 0) FROM forgotten WHERE member = ? AND guild IN (?, '*')"
        return float(self._db.execute(query, (member, guild)).fetchone()[0])

    def _trash_directories(self, session: Session) -> None:
        askers = "DELETE FROM directories WHERE session = ? RETURNING directory, memo, member"
        for directory, memo, member in self._db.execute(askers, (session.key,)).fetchall():
            self.trash_directory(session.key, directory, json.loads(memo), member)
        self.trash_directory(session.key, session.directory, session.memo, session.owner)

    def _delete_run_row(self, run: str, request: int, card: int | None) -> None:
        self._blank_posts("id = ?", card)  # shared with other runs, and drawn afresh if need be
        self._db.execute_bulk("DELETE FROM runs WHERE id = ?", (run,))
        self._delete_batch(
            "requests", "id = ? AND NOT EXISTS (SELECT 1 FROM runs WHERE request = requests.id)", request
        )

    def _blank_posts(self, condition: str, *values: object) -> int:
        """Empty the matching posts' text, and return their count.

        A card that has yet to be posted no longer needs to be.
        """
        return self._db.execute_bulk(
            f"UPDATE posts SET post = {_BLANK_POST}, tried = NULL, opens = NULL, revision = revision + 1,"
            f" due = iif(purpose = 'card' AND message IS NULL, NULL, due) WHERE {condition}",
            values,
        ).rowcount

    def _delete_batch(self, table: str, condition: str, *values: object) -> int:
        batch = f"SELECT rowid FROM {table} WHERE {condition} LIMIT {BATCH_ROWS}"
        return self._db.execute_bulk(f"DELETE FROM {table} WHERE rowid IN ({batch})", values).rowcount


class Scrubber:
    """Removes the traces of deleted rows: in the write-ahead log, unused parts of pages, and a migration's backup."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.wal_needs_truncating = False  # the log holds something that a member has asked to have deleted
        self.next_vacuum_at = 0.0  # on the monotonic clock: no rebuilding before then
        self.postponed_since: float | None = None

    async def truncate_wal(self) -> bool:
        """Empty the write-ahead log. Returns False while another process, such as a backup, still reads from it."""
        self.wal_needs_truncating = False
        emptied = await self._db.checkpoint("TRUNCATE")
        self.wal_needs_truncating |= not emptied
        return emptied

    def request_vacuum(self) -> None:
        """Record that the file must be rebuilt.

        `secure_delete` overwrites a row, but not the copies left behind when SQLite moved it between pages.
        """
        self._db.execute("UPDATE heartbeat SET owes_repacking = TRUE")

    @property
    def needs_vacuum(self) -> bool:
        return bool(self._db.execute("SELECT owes_repacking FROM heartbeat").fetchone()[0])

    @property
    def used_bytes(self) -> int:
        """The size of the database's pages that are in use."""
        pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return int(self._db.execute(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}").fetchone()[0])

    async def vacuum(self) -> bool:
        """Rebuild the file from its rows. False if that cannot be done just now."""
        if shutil.disk_usage(self._db.home).free < 3 * self.used_bytes:
            log.warning("the disk has no room to rebuild the database")
            return False
        try:
            if self.used_bytes <= MAX_INLINE_VACUUM_BYTES:
                self._db.execute("VACUUM")
            else:
                await self._db.vacuum()
            self._db.execute("UPDATE heartbeat SET owes_repacking = FALSE")
        except sqlite3.OperationalError as error:
            log.warning("cannot rebuild the database: %s", error)
            return False
        self.wal_needs_truncating = True
        return True

    def delete_migration_backups(self, made_before: float = math.inf) -> None:
        for copy in self._db.home.glob(f"{DATABASE_FILE}.v*.bak*"):
            if copy.stat().st_mtime < made_before:
                copy.unlink()
                log.info("deleted %s, the copy from before a migration, as it holds what has been erased", copy)
