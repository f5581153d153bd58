"""Deletes the rows that have been kept long enough."""

from collections.abc import Iterator, Sequence

from .database import Database
from .erasure import BATCH_ROWS, drop_summary

ANSWER_HAS_NO_TICKET = "post NOT IN (SELECT id FROM tickets)"  # a post that outlived its answer would become a gap

_REPLAY_SECONDS = 2 * 86400
_FUTURE_SECONDS = 86400  # a row stamped further ahead than this was stamped by a wrong clock
_FIRST_MARKERS = f"SELECT key FROM seen ORDER BY key LIMIT {BATCH_ROWS}"


class Retention:
    """Expires old rows. Each method is a generator that yields after a small piece of work."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def delete_seen_markers(self, trusted_time: float) -> Iterator[None]:
        """Delete the markers of messages that Discord will no longer replay.

        Keys start with a message id, which rises with time.
        """
        delete = f"DELETE FROM seen WHERE key IN ({_FIRST_MARKERS}) AND at < ?"
        while self._db.execute(delete, (trusted_time - _REPLAY_SECONDS,)).rowcount:
            yield

    def reset_future_timestamps(self) -> Iterator[None]:
        """Set timestamps that lie far in the future to now.

        Otherwise a session would never grow old, and all that a forgotten member goes on to write would be hidden.
        """
        for rows in ("forgotten SET at = ?1 WHERE", f"seen SET at = ?1 WHERE key IN ({_FIRST_MARKERS}) AND"):
            self._db.execute(f"UPDATE {rows} at > ?1 + ?2", (self._db.clock.now(), _FUTURE_SECONDS))
        future = "SELECT key FROM sessions WHERE touched_at > ?1 + ?2 LIMIT ?3"
        update = f"UPDATE sessions SET touched_at = ?1, bound_at = min(bound_at, ?1) WHERE key IN ({future})"
        while self._db.execute_bulk(update, (self._db.clock.now(), _FUTURE_SECONDS, BATCH_ROWS)).rowcount:
            yield

    def delete_old_rows(self, table: str, where: str, cutoff: float) -> Iterator[None]:
        """Delete one table's expired rows that meet the SQL condition `where`.

        Ids rise with time, so the walk ends at a young row. One from the future goes with the next old one.
        """
        execute, horizon = self._db.execute_bulk, self._db.clock.now() + _FUTURE_SECONDS
        expired = f"rowid > ? AND rowid <= ? AND created_at NOT BETWEEN ? AND ? AND {where}"
        read = deleted = 0
        following = f"SELECT rowid, created_at FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {BATCH_ROWS}"
        while rows := execute(following, (read,)).fetchall():
            if old := [rowid for rowid, at in rows if at < cutoff]:
                values = (deleted, deleted := old[-1], cutoff, horizon)
                if table == "transcript":
                    self._drop_summaries(expired, values)
                execute(f"DELETE FROM {table} WHERE {expired}", values)
            yield
            if any(cutoff <= at <= horizon for _, at in rows):
                return
            read = rows[-1][0]

    def _drop_summaries(self, expired: str, values: Sequence[object]) -> None:
        """Drop the summaries of the sessions that are about to lose entries, and have their places described anew."""
        kept = f"summary || scene != '' AND key IN (SELECT session FROM transcript WHERE {expired})"
        update = f"UPDATE sessions SET scene = '' WHERE {kept} RETURNING key"
        for (session,) in self._db.execute_bulk(update, values).fetchall():
            drop_summary(self._db, session)
