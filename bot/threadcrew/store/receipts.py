"""What has been done under a key, so that asking again does nothing more. None holds anyone's words."""

from hashlib import sha256

from .database import Database

_BEYOND_RETENTION_SECONDS = 7 * 86400  # however short that is, a sender may repeat a delivery for days


class Receipts:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, key: str) -> str | None:
        row = self._db.execute("SELECT outcome FROM receipts WHERE key = ?", (_digest(key),)).fetchone()
        return str(row[0]) if row else None

    def add(self, key: str, outcome: str) -> None:
        self._db.execute("INSERT INTO receipts VALUES (?, ?, ?)", (_digest(key), outcome, self._db.clock.now()))

    def forget(self, member: str, guild: str | None, batch: int) -> int:
        return 0

    def expire(self, cutoff: float, batch: int) -> int:
        delete = "DELETE FROM receipts WHERE key IN (SELECT key FROM receipts WHERE at < ? LIMIT ?)"
        return self._db.execute(delete, (cutoff - _BEYOND_RETENTION_SECONDS, batch)).rowcount


def _digest(key: str) -> bytes:
    return sha256(key.encode(errors="surrogatepass")).digest()
