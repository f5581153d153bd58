"""Deleting: for retention, a fresh session, or a member who asks to be forgotten."""

import json

from threadcrew.core.records import Session

from .database import Database

_REPLAY_SECONDS = 2 * 86400
_BLANK = '{"text": ""}'


class Erasure:
    def __init__(self, db: Database) -> None:
        self._db = db

    def session(self, session: Session) -> None:
        """Its runs, transcript and inbox go with it. A post that is still owed is kept, to be delivered."""
        execute, key = self._db.execute, (session.key,)
        requests = execute("SELECT DISTINCT request FROM runs WHERE session = ?", key).fetchall()
        self.directory(session)
        cards = "SELECT card FROM runs WHERE session = ?"  # shared with other sessions, and drawn afresh if need be
        execute(f"UPDATE posts SET post = '{_BLANK}' WHERE id IN ({cards})", key)
        execute("DELETE FROM sessions WHERE key = ?", key)
        execute("DELETE FROM posts WHERE session = ? AND due IS NULL", key)
        execute("DELETE FROM files WHERE session = ?", key)
        for request in requests:
            execute(
                "DELETE FROM requests WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE request = ?1)", request
            )

    def conversation(self, session: Session) -> None:
        """What the model would remember. The session's runs stay on record."""
        self.directory(session)
        for table in ("transcript", "inbox"):
            self._db.execute(f"DELETE FROM {table} WHERE session = ?", (session.key,))

    def owed_posts(self, session: Session) -> None:
        """What is yet to be said is dropped. What tidies up after the session still happens."""
        execute, key = self._db.execute, (session.key,)
        execute("DELETE FROM posts WHERE session = ? AND purpose NOT IN ('card', 'retract', 'archive')", key)
        execute(f"UPDATE posts SET post = '{_BLANK}' WHERE session = ?", key)

    def directory(self, session: Session) -> None:
        self._db.execute("INSERT OR IGNORE INTO trash VALUES (?, ?)", (session.directory, json.dumps(session.memo)))

    def trash(self) -> list[tuple[str, dict[str, str]]]:
        return [(name, json.loads(memo)) for name, memo in self._db.execute("SELECT directory, memo FROM trash")]

    def emptied(self, directory: str) -> None:
        self._db.execute("DELETE FROM trash WHERE directory = ?", (directory,))

    def mark_forgotten(self, member: str, guild: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO forgotten VALUES (?, ?, ?)", (member, guild, self._db.clock.now()))

    def forgotten_at(self, member: str, guild: str) -> float:
        """0 if never. A member's own wish, stored under `*`, holds in every server."""
        query = "SELECT coalesce(max(at), 0) FROM forgotten WHERE member = ? AND guild IN (?, '*')"
        return float(self._db.execute(query, (member, guild)).fetchone()[0])

    def older_than(self, cutoff: float, batch: int) -> int:
        """Delete a batch of old rows from sessions that are still in use, and say how many.

        Ids rise with time, so only the oldest rows of each table are looked at.
        """
        conditions = {
            "runs": "ended_at IS NOT NULL",
            "requests": "NOT EXISTS (SELECT 1 FROM runs WHERE request = requests.id)",
            "posts": "due IS NULL",
            "files": "TRUE",
            "transcript": "TRUE",
        }
        oldest = "SELECT session FROM transcript WHERE created_at < ?1 AND id IN (SELECT id FROM transcript LIMIT ?2)"
        self._db.execute(f"UPDATE sessions SET summary = '' WHERE summary != '' AND key IN ({oldest})", (cutoff, batch))
        self._db.execute("DELETE FROM cursors WHERE direct AND at < ?", (cutoff,))  # each costs a request at start
        deleted = 0
        for table, condition in conditions.items():
            first = f"SELECT rowid FROM {table} ORDER BY rowid LIMIT ?"
            delete = f"DELETE FROM {table} WHERE rowid IN ({first}) AND created_at < ? AND {condition}"
            deleted += self._db.execute(delete, (batch, cutoff)).rowcount
        return deleted

    def stale_markers(self, batch: int) -> int:
        first = "SELECT key FROM seen ORDER BY key LIMIT ?"  # keys start with a message id, which rises with time
        delete = f"DELETE FROM seen WHERE key IN ({first}) AND at < ?"
        return self._db.execute(delete, (batch, self._db.clock.now() - _REPLAY_SECONDS)).rowcount
