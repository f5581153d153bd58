"""The statuses of a run, and the table that every change of status goes through."""

from enum import StrEnum, auto

from .i18n import N_, localize


class Status(StrEnum):
    """Where a run is in its life. The first three are live, and the others final."""

    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    TIMED_OUT = "timed out"
    KILLED = "killed"
    LIMIT_REACHED = "limit reached"

    @property
    def label(self) -> str:
        """The status as people are shown it."""
        return localize(_LABELS[self])

    @property
    def live(self) -> bool:
        """Whether the run has yet to end."""
        return self in _TRANSITIONS


_LABELS = {
    Status.QUEUED: N_("queued"),
    Status.RUNNING: N_("running"),
    Status.WAITING: N_("waiting"),
    Status.DONE: N_("done"),
    Status.FAILED: N_("failed"),
    Status.TIMED_OUT: N_("timed out"),
    Status.KILLED: N_("killed"),
    Status.LIMIT_REACHED: N_("limit reached"),
}


class RunEvent(StrEnum):
    """What can happen to a run."""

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
    RunEvent.FAIL: Status.FAILED,
    RunEvent.KILL: Status.KILLED,
    RunEvent.HIT_LIMIT: Status.LIMIT_REACHED,
    RunEvent.TIME_OUT: Status.TIMED_OUT,  # while it waits, only by a limit that is lowered
}
_TRANSITIONS = {
    Status.QUEUED: {RunEvent.START: Status.RUNNING, **_STOPS},
    Status.RUNNING: {
        RunEvent.WAIT: Status.WAITING,
        RunEvent.RESTART: Status.QUEUED,
        RunEvent.FINISH: Status.DONE,
        **_STOPS,
    },
    Status.WAITING: {RunEvent.WAKE: Status.QUEUED, **_STOPS},
}


def next_status(status: Status, event: RunEvent) -> Status | None:
    """Return the status that `event` leads to, or None where it changes nothing."""
    return _TRANSITIONS.get(status, {}).get(event)
