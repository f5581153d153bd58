"""Patches on their way to a pull request, and those that have arrived."""

from dataclasses import dataclass
from typing import TypedDict, Unpack

from threadcrew.core.chat.people import Member, Place

from .database import Database
from .table import Table


@dataclass(slots=True, kw_only=True)
class Publication:
    id: int = 0
    patch: int
    branch: str
    run: str  # whose result or request was approved, which may be the parent of the patch's own
    question: int | None = None  # if a model asked for it
    place: Place  # where the outcome goes
    approver: Member | None = None  # set for as long as the work is owed
    title: str
    body: str
    attempts: int = 0  # starts of the bot that have taken it up
    head: str = ""  # stored before the push, which may land without our hearing of it
    pushed: bool = False
    number: int | None = None
    url: str = ""
    outcome: str = ""
    created_at: float = 0


class PublicationChanges(TypedDict, total=False):
    place: Place
    approver: Member | None
    title: str
    body: str
    attempts: int
    head: str
    pushed: bool
    number: int | None
    url: str
    outcome: str


class Publications(Table[Publication]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "publications", Publication)

    def update(self, publication: Publication, **changes: Unpack[PublicationChanges]) -> None:
        self._update(publication, changes)

    def owed(self) -> list[Publication]:
        return self._all("INDEXED BY owed_publications WHERE approver IS NOT NULL ORDER BY id")

    def to_branch(self, branch: str) -> list[Publication]:
        return self._all("WHERE branch = ? ORDER BY id", branch)

    def asked_by(self, question: int) -> Publication | None:
        return self._one("WHERE question = ?", question)

    def drop_unanswered(self, batch: int) -> int:
        """Requests that were never approved and whose run is gone. Their patch may be another session's, and stay."""
        gone = "approver IS NULL AND outcome = '' AND NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = publications.run)"
        statement = f"DELETE FROM publications WHERE id IN (SELECT id FROM publications WHERE {gone} LIMIT ?)"
        return self._db.execute(statement, (batch,)).rowcount
