"""Which messages and commands the bot has acted on, and how far it has read in each channel."""

from threadcrew.core.chat.people import Place, PlaceKind

from .database import Database


class Reading:
    def __init__(self, db: Database) -> None:
        self._db = db

    def has_seen(self, key: str) -> bool:
        return self._db.execute("SELECT 1 FROM seen WHERE key = ?", (key,)).fetchone() is not None

    def mark_seen(self, key: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (key, self._db.clock.now()))

    def advance(self, place: Place, message: str) -> None:
        update = "UPDATE cursors SET message = max(message, ?) WHERE account = ? AND channel = ?"
        self._db.execute(update, (int(message), place.account, place.channel))

    def start(self, place: Place, message: str) -> None:
        """Begin to follow a channel. A cursor that is there stays, for what lies after it may be unread."""
        values = (place.account, place.channel, place.kind is PlaceKind.DM, message, self._db.clock.now())
        self._db.execute(
            "INSERT INTO cursors VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET at = excluded.at", values
        )

    def cursor(self, account: str, channel: str) -> str | None:
        query = "SELECT message FROM cursors WHERE account = ? AND channel = ?"
        row = self._db.execute(query, (account, channel)).fetchone()
        return str(row[0]) if row else None

    def served_since(self, account: str, since: float) -> list[str]:
        """Channels and threads in servers, the most recent first."""
        query = "SELECT channel FROM cursors WHERE account = ? AND NOT direct AND at > ? ORDER BY at DESC"
        return [channel for (channel,) in self._db.execute(query, (account, since))]

    def direct_channels(self, account: str) -> list[str]:
        rows = self._db.execute("SELECT channel FROM cursors WHERE account = ? AND direct ORDER BY at DESC", (account,))
        return [channel for (channel,) in rows]
