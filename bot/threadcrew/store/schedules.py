"""Jobs that start by themselves, and the members' time zones. Like memories, both outlast retention."""

from dataclasses import dataclass
from typing import Literal, TypedDict, Unpack

from threadcrew.core.chat.people import Place
from threadcrew.core.times.recurrence import find_next_time

from .database import Database
from .erasure import erasure_covers
from .table import Table

Pause = Literal["", "owner", "moderator", "failures"]


@dataclass(slots=True, kw_only=True)
class Job:
    id: int = 0
    name: str = ""  # its id in the config, if it is from there
    member: str
    guild: str
    place: Place
    contributors: tuple[str, ...] = ()  # the others whose words its task may hold
    task: str
    agent: str = ""  # empty for the place's own
    remind: bool = False
    cron: str = ""  # a rule of `core.repeats`, or empty if it runs once
    zone: str
    due: float
    wake_at: float | None  # `due`, or the next try. None while it or its server is paused
    planned_at: float  # the time from which `due` was worked out
    last_due: float = 0
    paused: Pause = ""
    failures: int = 0  # in a row
    run: str | None = None  # its latest

    @property
    def handle(self) -> str:
        return self.name or str(self.id)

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
    paused: Pause
    failures: int
    run: str | None


class Schedules(Table[Job]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "schedules", Job)

    def update(self, job: Job, **changes: Unpack[JobChanges]) -> None:
        self._update(job, changes)

    def waking(self, start: float, end: float, limit: int) -> list[Job]:
        return self._all("WHERE wake_at BETWEEN ? AND ? ORDER BY wake_at LIMIT ?", start, end, limit)

    def planned_after(self, moment: float, limit: int) -> list[Job]:
        return self._all("WHERE cron != '' AND planned_at > ? LIMIT ?", moment, limit)

    def of_member(self, member: str) -> list[Job]:
        return self._all("WHERE member = ? ORDER BY id", member)

    def in_guild(self, guild: str, limit: int) -> list[Job]:
        return self._all("WHERE guild = ? ORDER BY id DESC LIMIT ?", guild, limit)

    def started(self, run: str) -> Job | None:
        return self._one("WHERE run = ?", run)

    def holding_words_of(self, member: str, guild: str | None, limit: int) -> list[Job]:
        quoting = (
            "SELECT schedules.id FROM schedules, json_each(contributors) WHERE contributors != '[]' AND value = ?1"
        )
        theirs = f"SELECT id FROM schedules WHERE member = ?1 UNION ALL {quoting}"
        return self._all(
            f"WHERE id IN ({theirs}) AND {erasure_covers('+schedules.guild')} LIMIT ?3", member, guild, limit
        )

    def release(self, guild: str) -> None:
        """Those that came due while their server was paused."""
        self._db.execute(
            "UPDATE schedules SET wake_at = due WHERE guild = ? AND wake_at IS NULL AND paused = ''", (guild,)
        )

    def zone_of(self, member: str) -> str | None:
        row = self._db.execute("SELECT zone FROM zones WHERE member = ?", (member,)).fetchone()
        return str(row[0]) if row else None

    def set_zone(self, member: str, zone: str) -> None:
        self._db.execute("REPLACE INTO zones VALUES (?, ?)", (member, zone))

    def forget_zone(self, member: str) -> None:
        self._db.execute("DELETE FROM zones WHERE member = ?", (member,))
