"""Stores when the bot was last up, and moves the timestamps of unfinished work when the clock jumps."""

from typing import NamedTuple

from .database import Database


class ClockJump(NamedTuple):
    """A jump of the machine's clock that nothing has confirmed yet."""

    seconds: float = 0
    since: float = 0


class Heartbeat:
    """The one row that says when the bot was last up, and whether the clock has jumped."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def beat(self, *, ahead: float = 0) -> float:
        """Record that the bot is up, and return the seconds since it last was. 0 for a new database."""
        (last,), now = self._db.execute("SELECT at FROM heartbeat").fetchone(), self._db.clock.now() + ahead
        self._db.execute("UPDATE heartbeat SET at = ?", (now,))
        return float(now - last) if last else 0

    def get_clock_jump(self) -> ClockJump:
        return ClockJump(*self._db.execute("SELECT doubted, doubted_since FROM heartbeat").fetchone())

    def set_clock_jump(self, jump: ClockJump) -> None:
        self._db.execute("UPDATE heartbeat SET doubted = ?, doubted_since = ?", jump)

    def shift_timestamps(self, seconds: float) -> None:
        """Move what is under way along with the clock, so that every duration and wait stays as long as it was."""
        live = "FROM runs INDEXED BY live_runs_by_guild WHERE ended_at IS NULL"
        edited = (
            "SELECT id FROM posts WHERE due IS NOT NULL UNION ALL SELECT id FROM posts WHERE purpose = 'draft'"
            f" UNION ALL SELECT card {live}"
        )
        for change in (
            "runs SET created_at = created_at + ?1, started_at = started_at + ?1, running_since = running_since + ?1"
            f" WHERE seq IN (SELECT seq {live})",
            f"posts SET due = due + ?1, sent_at = iif(sent_at, sent_at + ?1, 0) WHERE id IN ({edited})",
            "questions SET expires_at = expires_at + ?1 WHERE NOT closed",
            "sessions SET bound_at = bound_at + ?1, touched_at = touched_at + ?1 WHERE thread IS NOT NULL AND bound_at",
        ):
            self._db.execute_bulk(f"UPDATE {change}", (seconds,))

    def cap_post_delays(self, longest_wait: float) -> None:
        """Make posts that wait longer than `longest_wait` due now.

        At a start, the clock may have been set back by less than the time since the last beat, and so unseen.
        """
        update = "UPDATE posts SET due = ?1, sent_at = min(sent_at, ?1) WHERE due IS NOT NULL AND due > ?1 + ?2"
        self._db.execute_bulk(update, (self._db.clock.now(), longest_wait))
