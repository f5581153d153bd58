"""Records when the bot was last up, and the latest time that can be trusted enough to delete data by."""

import logging
from functools import partial

from .database import Database

WRONG_YEAR_SECONDS = 180 * 86400  # a longer gap between two beats is a wrong clock rather than downtime
_DAY_SECONDS = 86400

log = logging.getLogger(__name__)


class Heartbeat:
    """The one row that compares each reading of the machine's clock with the last."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._last_beat: float | None = None  # since this start

    def beat(self) -> float:
        """Record that the bot is up, and return by how much the clock has jumped: at start, that is the downtime.

        The trusted time follows the clock by up to a day at a time. After a longer jump it waits until the clock has
        kept to its new time for a day, or until a later start bears that time out.
        """
        db, now, tick = self._db, self._db.clock.now(), self._db.clock.monotonic()
        last, trusted, jumped_at = db.execute("SELECT at, trusted, jumped_at FROM heartbeat").fetchone()
        up = 0 if self._last_beat is None else tick - self._last_beat
        jump: float = now - last - up if last else 0
        if abs(jump) > _DAY_SECONDS:
            jumped_at = now
            if 0 < jump < WRONG_YEAR_SECONDS:  # or a bot that runs now and then would never delete anything
                trusted = max(trusted, last)
            db.after_commit(partial(log.warning, "the clock has moved by %+.0f days", jump / _DAY_SECONDS))
        if abs(now - trusted) <= _DAY_SECONDS or now - jumped_at >= _DAY_SECONDS:
            trusted, jumped_at = now, 0
        db.execute("UPDATE heartbeat SET at = ?, trusted = ?, jumped_at = ?", (now, trusted, jumped_at))
        db.after_commit(partial(setattr, self, "_last_beat", tick))
        return jump

    def trusted_time(self) -> float:
        """Return the latest time that has surely come."""
        return min(float(self._db.execute("SELECT trusted FROM heartbeat").fetchone()[0]), self._db.clock.now())

    def is_clock_trusted(self) -> bool:
        """Whether the clock showed the trusted time at the last beat."""
        return bool(self._db.execute("SELECT trusted = at FROM heartbeat").fetchone()[0])
