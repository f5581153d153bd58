"""The erasures that members have asked for and that are not finished, so that a restart goes on with them."""

from dataclasses import dataclass
from typing import TypedDict, Unpack

from threadcrew.core.chat.people import Place

from .database import Database
from .table import Table


def reaches(guild: str) -> str:
    """SQL: whether forgetting member ?1 in server ?2, or with NULL wherever it is not deferred, reaches `guild`."""
    deferred = "SELECT kept.guild FROM forgettings AS kept WHERE kept.member = ?1 AND kept.deferred_until"
    return f"(?2 = {guild} OR (?2 IS NULL AND coalesce({guild}, '') NOT IN ({deferred})))"


REACHES_PLACE, REACHES_RUN = reaches("json_extract(place, '$.guild')"), reaches("runs.guild")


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
    deferred_until: float = 0  # for a server that has blocked the member; 0 once it may begin
    rest_kept_until: float = 0  # this one leaves out such a server


class ForgettingChanges(TypedDict, total=False):
    sessions: int
    runs: int
    rows_gone: bool
    excused: bool
    deferred_until: float


class Forgettings(Table[Forgetting]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "forgettings", Forgetting)

    def update(self, forgetting: Forgetting, **changes: Unpack[ForgettingChanges]) -> None:
        self._update(forgetting, changes)

    def unfinished(self) -> list[Forgetting]:
        return self._all("WHERE NOT deferred_until ORDER BY id")

    def deferred(self, member: str) -> dict[str | None, Forgetting]:
        """By server."""
        return {wish.guild: wish for wish in self._all("WHERE member = ? AND deferred_until", member)}

    def all_deferred(self) -> list[Forgetting]:
        return self._all("WHERE deferred_until")

    def of_member(self, member: str) -> list[Forgetting]:
        return self._all("WHERE member = ? AND NOT deferred_until", member)
