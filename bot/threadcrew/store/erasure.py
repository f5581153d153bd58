"""Deleting sessions: for retention, a fresh start, or a member who asks to be forgotten.

A session can be of any size, so one call deletes no more than `BATCH` rows of a table.
"""

import json
from dataclasses import dataclass

from threadcrew.core.records import Session

from .database import Database
from .forgettings import REACHES_PLACE

BATCH = 50
_BLANK = """'{"text": ""}'"""


@dataclass(frozen=True, slots=True)
class Trash:
    """A working directory whose session is gone."""

    directory: str
    memo: dict[str, str]
    members: list[str]  # whose words it may hold


class Erasure:
    def __init__(self, db: Database) -> None:
        self._db = db

    def part_of(self, session: Session) -> bool:
        """True once nothing is left of it. A post that is still owed is kept, to be delivered."""
        execute, key = self._db.sweep, session.key
        for table in ("transcript", "inbox", "files"):
            if self._delete(table, "session = ?", key) == BATCH:
                return False
        if self._delete("posts", "session = ? AND due IS NULL", key) == BATCH:
            return False
        runs = execute("SELECT seq, request, card FROM runs WHERE session = ? LIMIT ?", (key, BATCH)).fetchall()
        for seq, request, card in runs:
            self._blank("id = ?", card)  # shared with other sessions, and drawn afresh if need be
            execute("DELETE FROM runs WHERE seq = ?", (seq,))
            self._delete("requests", "id = ? AND NOT EXISTS (SELECT 1 FROM runs WHERE request = requests.id)", request)
        if len(runs) == BATCH:
            return False
        self._discard_directory(session)
        execute("DELETE FROM sessions WHERE key = ?", (key,))
        return True

    def conversation(self, session: Session) -> None:
        """What the model would remember: hidden at once, and deleted by `cleared_entries`. Runs stay on record."""
        execute, key = self._db.sweep, (session.key,)
        self._discard_directory(session)
        execute("DELETE FROM inbox WHERE session = ?", key)
        execute("REPLACE INTO cleared SELECT ?1, coalesce(max(id), 0) FROM transcript WHERE session = ?1", key)

    def cleared_entries(self) -> bool:
        """False once there are none left."""
        if (cleared := self._db.execute("SELECT session, until FROM cleared LIMIT 1").fetchone()) is None:
            return False
        if self._delete("transcript", "session = ? AND id <= ?", *cleared) < BATCH:
            self._db.execute("DELETE FROM cleared WHERE session = ?", cleared[:1])
        return True

    def owed_posts(self, session: str) -> set[str]:
        """What is yet to be said is dropped; returns of which runs. What tidies up after the session still happens."""
        execute, owed = self._db.sweep, "session = ? AND due IS NOT NULL"
        said = f"{owed} AND purpose NOT IN ('card', 'retract', 'archive')"
        runs = {run for (run,) in execute(f"SELECT run FROM posts WHERE {said} AND run IS NOT NULL", (session,))}
        drafts = f"{said} AND message IS NOT NULL AND purpose != 'question'"
        execute(f"UPDATE posts SET purpose = 'retract' WHERE {drafts}", (session,))
        execute(f"DELETE FROM posts WHERE {said}", (session,))
        self._blank(owed, session)
        return runs

    def posted_notices(self) -> bool:
        """A notice may quote any number of sessions, and nothing reads it once posted. False once none is left."""
        posted = f"SELECT id FROM posts WHERE purpose = 'notice' AND due IS NULL AND post != {_BLANK} LIMIT ?"
        return bool(self._blank(f"id IN ({posted})", BATCH))

    def loose_files(self) -> bool:
        """The files of posts that belong to no session, once they are posted. False once none is left."""
        owed = "SELECT json_extract(value, '$.id') FROM posts, json_each(post, '$.files') WHERE due IS NOT NULL"
        return bool(self._delete("files", f"session IS NULL AND id NOT IN ({owed})"))

    def requests_of(self, member: str, guild: str | None) -> bool:
        """Those that started no run. False once none is left."""
        theirs = f"json_extract(member, '$.id') = ?1 AND {REACHES_PLACE}"
        unused = "NOT EXISTS (SELECT 1 FROM runs WHERE request = requests.id)"
        return bool(self._delete("requests", f"{theirs} AND {unused}", member, guild))

    def trash(self, after: str) -> list[Trash]:
        query = "SELECT directory, memo, members FROM trash WHERE directory > ? ORDER BY directory LIMIT ?"
        rows = self._db.execute(query, (after, BATCH))
        return [Trash(directory, json.loads(memo), json.loads(members)) for directory, memo, members in rows]

    def emptied(self, directory: str) -> None:
        self._db.execute("DELETE FROM trash WHERE directory = ?", (directory,))

    def mark_forgotten(self, member: str, guild: str) -> None:
        upsert = "INSERT INTO forgotten VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET at = max(at, excluded.at)"
        self._db.execute(upsert, (member, guild, self._db.clock.now()))

    def forgotten_at(self, member: str, guild: str) -> float:
        """0 if never. A member's own wish, stored under `*`, holds in every server."""
        query = "SELECT coalesce(max(at), 0) FROM forgotten WHERE member = ? AND guild IN (?, '*')"
        return float(self._db.execute(query, (member, guild)).fetchone()[0])

    def last_forgetting(self, guild: str) -> float:
        """When anyone was last forgotten in this server; 0 if never."""
        query = "SELECT coalesce(max(at), 0) FROM forgotten WHERE guild IN (?, '*')"
        return float(self._db.execute(query, (guild,)).fetchone()[0])

    def _discard_directory(self, session: Session) -> None:
        self._db.sweep(
            "INSERT OR IGNORE INTO trash SELECT ?, ?, json_group_array(member) FROM participants WHERE session = ?",
            (session.directory, json.dumps(session.memo), session.key),
        )

    def _blank(self, condition: str, value: object) -> int:
        """A card that has yet to be posted no longer needs to be."""
        return self._db.sweep(
            f"UPDATE posts SET post = {_BLANK}, tried = NULL, opens = NULL, revision = revision + 1,"
            f" due = iif(purpose = 'card' AND message IS NULL, NULL, due) WHERE {condition}",
            (value,),
        ).rowcount

    def _delete(self, table: str, condition: str, *values: object) -> int:
        batch = f"SELECT rowid FROM {table} WHERE {condition} LIMIT {BATCH}"
        return self._db.sweep(f"DELETE FROM {table} WHERE rowid IN ({batch})", values).rowcount
