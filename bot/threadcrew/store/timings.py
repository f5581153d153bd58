"""Stores the time and cost of each model call and tool call."""

from typing import Literal, NamedTuple

from .database import Database


class Timing(NamedTuple):
    """One call that has ended."""

    kind: Literal["model", "tool"]
    name: str
    started_at: float
    seconds: float
    failed: bool = False
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0


class Timings:
    """The table `timings`. Its key rises with the run's, so a row costs one write, near the end of the table."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, run: str | None, timing: Timing) -> None:
        """Add a call to a run, unless that has been erased."""
        # From a SELECT that reads this table, SQLite would copy the row to a temporary one first.
        self._db.execute(
            "INSERT OR IGNORE INTO timings VALUES ((SELECT seq FROM runs WHERE id = ?1),"
            " (SELECT coalesce(max(position), 0) + 1 FROM timings WHERE run = (SELECT seq FROM runs WHERE id = ?1)),"
            " ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (run, *timing),
        )
