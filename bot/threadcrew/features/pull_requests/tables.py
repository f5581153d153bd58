"""Stores the publications: patches on their way to a pull request, and those that have arrived."""

from dataclasses import dataclass
from typing import TypedDict, Unpack

from threadcrew.core.chat.people import Member, Place
from threadcrew.store.database import Database
from threadcrew.store.table import Table


@dataclass(slots=True, kw_only=True)
class Publication:
    """One request to push a patch and to open or extend its pull request."""

    id: int = 0
    patch: int
    branch: str
    run: str  # whose result or request was approved, which may be the parent of the patch's own
    question: int | None = None  # if a model asked for it
    place: Place  # where the outcome goes
    approver: Member | None = None  # set from the approval until the outcome
    title: str
    body: str
    attempts: int = 0  # starts of the bot that have worked on it
    head: str = ""  # stored before the push, which may succeed without our hearing of it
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

    def pending(self) -> list[Publication]:
        """List those that are approved and have no outcome yet."""
        return self._all("INDEXED BY owed_publications WHERE approver IS NOT NULL ORDER BY id")

    def of_branch(self, branch: str) -> list[Publication]:
        return self._all("WHERE branch = ? ORDER BY id", branch)

    def find_by_question(self, question: int) -> Publication | None:
        return self._one("WHERE question = ?", question)

    def delete_unapproved(self, batch: int) -> int:
        """Delete requests that were never approved and whose run is gone.

        They do not go with their patch, which may be another session's.
        """
        gone = "approver IS NULL AND outcome = '' AND NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = publications.run)"
        statement = f"DELETE FROM publications WHERE id IN (SELECT id FROM publications WHERE {gone} LIMIT ?)"
        return self._db.execute(statement, (batch,)).rowcount
