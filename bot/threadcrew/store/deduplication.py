"""Records what the bot has handled already, so that a replayed message or a repeated delivery does nothing twice."""

from hashlib import sha256

from threadcrew.core.chat.people import Place, PlaceKind

from .database import Database


class ReadMarkers:
    """Which messages and commands the bot has acted on, and how far it has read in each channel."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def has_seen(self, key: str) -> bool:
        return self._db.execute("SELECT 1 FROM seen WHERE key = ?", (key,)).fetchone() is not None

    def mark_seen(self, key: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (key, self._db.clock.now()))

    def advance_cursor(self, place: Place, message: str) -> None:
        update = "UPDATE cursors SET message = max(message, ?) WHERE account = ? AND channel = ?"
        self._db.execute(update, (int(message), place.account, place.channel))

    def start_cursor(self, place: Place, message: str) -> None:
        """Begin to track how far a channel has been read.

        A cursor that is there stays, for what lies after it may be unread.
        """
        values = (place.account, place.channel, place.kind is PlaceKind.DM, message, self._db.clock.now())
        self._db.execute(
            "INSERT INTO cursors VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET at = excluded.at", values
        )

    def get_cursor(self, account: str, channel: str) -> str | None:
        """Return the id of the last message that was read in a channel."""
        query = "SELECT message FROM cursors WHERE account = ? AND channel = ?"
        row = self._db.execute(query, (account, channel)).fetchone()
        return str(row[0]) if row else None

    def channels_served_since(self, account: str, since: float) -> list[str]:
        """Return the servers' channels and threads that the account has served since then, the most recent first."""
        query = "SELECT channel FROM cursors WHERE account = ? AND NOT direct AND at > ? ORDER BY at DESC"
        return [channel for (channel,) in self._db.execute(query, (account, since))]

    def dm_channels(self, account: str) -> list[str]:
        rows = self._db.execute("SELECT channel FROM cursors WHERE account = ? AND direct ORDER BY at DESC", (account,))
        return [channel for (channel,) in rows]


class Receipts:
    """The outcome of what was done under each idempotency key. No row holds anyone's words."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, key: str) -> str | None:
        row = self._db.execute("SELECT outcome FROM receipts WHERE key = ?", (_digest(key),)).fetchone()
        return str(row[0]) if row else None

    def add(self, key: str, outcome: str) -> None:
        self._db.execute("INSERT INTO receipts VALUES (?, ?, ?)", (_digest(key), outcome, self._db.clock.now()))


def _digest(key: str) -> bytes:
    return sha256(key.encode(errors="surrogatepass")).digest()
