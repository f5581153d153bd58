"""Small print that a request is owed, kept until its next answer can carry it."""

from threadcrew.core.records import Run

from .database import Database


class Footnotes:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, run: Run, text: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO footnotes VALUES (?, ?, ?)", (run.request, run.id, text))

    def owed(self, request: int) -> str:
        rows = self._db.execute("SELECT text FROM footnotes WHERE request = ? ORDER BY rowid", (request,))
        return "\n".join(f"-# {text}" for (text,) in rows)

    def clear(self, request: int) -> None:
        self._db.execute("DELETE FROM footnotes WHERE request = ?", (request,))
