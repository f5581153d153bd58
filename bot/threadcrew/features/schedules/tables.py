"""Stores jobs, and the members' time zones. Both outlast retention."""

import asyncio
from dataclasses import dataclass
from typing import Literal, TypedDict, Unpack

from threadcrew.core.chat.people import Place
from threadcrew.core.sources import Source, make_source
from threadcrew.store.database import Database
from threadcrew.store.table import Table

from .recurrence import find_next_time

PauseReason = Literal["", "owner", "moderator", "failures"]


@dataclass(slots=True, kw_only=True)
class Job:
    """A reminder or a task that is due once or again and again. Members know it as a schedule."""

    id: int = 0
    name: str = ""  # its id in the config, if it is from there
    member: str
    guild: str
    place: Place
    task: str
    agent: str = ""  # empty for the place's own
    remind: bool = False
    cron: str = ""  # a rule of `recurrence`, or empty if it runs once
    zone: str
    due: float
    wake_at: float | None  # `due`, or the next try. None while it or its server is paused
    planned_at: float  # the time from which `due` was worked out
    last_due: float = 0
    paused: PauseReason = ""
    failures: int = 0  # its own, in a row
    skipping: bool = False  # its last time was missed for a cause outside it, and its owner has been told
    run: str | None = None  # its latest
    result_run: str | None = None  # its latest that finished with something to say

    @property
    def handle(self) -> str:
        """What members call it by."""
        return self.name or str(self.id)

    @property
    def source(self) -> Source:
        """The source of its task, which outlives the message that asked for it."""
        return make_source("request", f"schedule:{self.id}", self.member, self.place)

    def next_after(self, moment: float) -> float:
        return find_next_time(self.cron, self.zone, self.due, moment)


class JobChanges(TypedDict, total=False):
    guild: str
    place: Place
    task: str
    agent: str
    cron: str
    zone: str
    due: float
    wake_at: float | None
    planned_at: float
    last_due: float
    result_run: str | None
    paused: PauseReason
    failures: int
    skipping: bool
    run: str | None


class Schedules(Table[Job]):
    """The tables `schedules` and `zones`."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, "schedules", Job)
        self.changed = asyncio.Event()  # set when a job may have to wake sooner

    def add(self, record: Job) -> Job:
        self._db.after_commit(self.changed.set)
        return super().add(record)

    def update(self, job: Job, **changes: Unpack[JobChanges]) -> None:
        self._update(job, changes)
        if changes.get("wake_at"):
            self._db.after_commit(self.changed.set)

    def next_to_wake(self, limit: int) -> list[Job]:
        return self._all("WHERE wake_at IS NOT NULL ORDER BY wake_at LIMIT ?", limit)

    def planned_after(self, moment: float, limit: int) -> list[Job]:
        return self._all("WHERE cron != '' AND planned_at > ? LIMIT ?", moment, limit)

    def of_member(self, member: str) -> list[Job]:
        return self._all("WHERE member = ? ORDER BY id", member)

    def in_guild(self, guild: str, limit: int) -> list[Job]:
        return self._all("WHERE guild = ? ORDER BY id DESC LIMIT ?", guild, limit)

    def find_by_run(self, run: str) -> Job | None:
        return self._one("WHERE run = ?", run)

    def wake_resumed(self, guild: str | None) -> None:
        """Wake the jobs that came due during a pause that is over, in one server or in all."""
        held = "wake_at IS NULL AND paused = '' AND guild NOT IN (SELECT guild FROM servers WHERE paused)"
        scope = "?1 IS NULL" if guild is None else "guild = ?1"
        if self._db.execute(f"UPDATE schedules SET wake_at = due WHERE {scope} AND {held}", (guild,)).rowcount:
            self._db.after_commit(self.changed.set)

    def get_zone(self, member: str) -> str | None:
        row = self._db.execute("SELECT zone FROM zones WHERE member = ?", (member,)).fetchone()
        return str(row[0]) if row else None

    def set_zone(self, member: str, zone: str) -> None:
        self._db.execute("REPLACE INTO zones VALUES (?, ?)", (member, zone))
