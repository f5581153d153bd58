"""The erasures that members have asked for and that are not finished, so that a restart goes on with them."""

from dataclasses import dataclass
from typing import TypedDict, Unpack

from threadcrew.core.people import Place

from .database import Database
from .table import Table


@dataclass(slots=True, kw_only=True)
class Forgetting:
    id: int = 0
    member: str
    guild: str | None  # None: everywhere
    asker: str
    place: Place
    message: str | None = None  # set when the command was typed
    sessions: int = 0  # erased so far
    runs: int = 0  # killed so far
    rows_gone: bool = False  # only files are left
    excused: bool = False  # the asker has been told what holds it up


class ForgettingChanges(TypedDict, total=False):
    sessions: int
    runs: int
    rows_gone: bool
    excused: bool


class Forgettings(Table[Forgetting]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "forgettings", Forgetting)

    def update(self, forgetting: Forgetting, **changes: Unpack[ForgettingChanges]) -> None:
        self._update(forgetting, changes)

    def unfinished(self) -> list[Forgetting]:
        return self._all("ORDER BY id")

    def of_member(self, member: str) -> list[Forgetting]:
        return self._all("WHERE member = ?", member)
