"""A run's life. Every change of status goes through this table."""

from enum import StrEnum, auto


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    TIMED_OUT = "timed out"
    KILLED = "killed"
    LIMIT_REACHED = "limit reached"

    @property
    def live(self) -> bool:
        return self in _TABLE


class Event(StrEnum):
    START = auto()
    WAIT = auto()
    WAKE = auto()
    RESTART = auto()
    FINISH = auto()
    TIME_OUT = auto()
    FAIL = auto()
    KILL = auto()
    HIT_LIMIT = auto()


_STOPS = {
    Event.FAIL: Status.FAILED,
    Event.KILL: Status.KILLED,
    Event.HIT_LIMIT: Status.LIMIT_REACHED,
    Event.TIME_OUT: Status.TIMED_OUT,  # while it waits, only by a limit that is lowered
}
_TABLE = {
    Status.QUEUED: {Event.START: Status.RUNNING, **_STOPS},
    Status.RUNNING: {
        Event.WAIT: Status.WAITING,
        Event.RESTART: Status.QUEUED,
        Event.FINISH: Status.DONE,
        **_STOPS,
    },
    Status.WAITING: {Event.WAKE: Status.QUEUED, **_STOPS},
}


def after(status: Status, event: Event) -> Status | None:
    """The status that `event` leads to, or None where it changes nothing."""
    return _TABLE.get(status, {}).get(event)
