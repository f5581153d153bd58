"""Stores the latest requests that have no run to show for them: commands, and messages that were refused."""

from dataclasses import dataclass

from threadcrew.core.chat.people import Place

from .database import Database
from .table import Table

MAX_ROWS = 5000  # so that no raid can grow the database


@dataclass(slots=True, kw_only=True)
class LoggedRequest:
    """What one member asked in one channel within one hour, with one outcome. It holds nothing that they wrote."""

    id: int = 0
    hour: int  # since 1970
    member: str
    channel: str
    command: str  # its name, or empty for a message
    cause: str  # the refusal without its values, or empty for a command that was carried out
    guild: str
    member_name: str
    place: Place
    message: str | None  # this and what follows are of the last time
    reason: str
    at: float
    times: int = 1


class RequestLog(Table[LoggedRequest]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "request_log", LoggedRequest)

    def record(self, request: LoggedRequest) -> None:
        """Count a repeat, or else add a row and delete the one that it pushes out."""
        repeat = "times = times + 1, message = excluded.message, reason = excluded.reason, at = excluded.at"
        upsert = f"{self._insert} ON CONFLICT DO UPDATE SET {repeat} RETURNING id, times"
        ((row, times),) = self._db.execute(upsert, self._codec.to_row(request)).fetchall()
        if times == 1 and row > MAX_ROWS:
            self._db.execute("DELETE FROM request_log WHERE id <= ?", (row - MAX_ROWS,))
