"""Stores what is known of the patches that the bot made itself. A file that an agent attached has no row here."""

from dataclasses import dataclass

from .database import Database
from .table import Table


@dataclass(slots=True, kw_only=True)
class Patch:
    file: int  # its content, with which the row is deleted
    run: str
    number: int | None  # the run's
    repo: str  # a name in `repos`, or a URL
    base: str  # the commit that it applies to
    onto: str  # the branch that was checked out, if one was
    branch: str  # where it would be pushed. It shares that with the patches that it replaces
    replaced_number: int | None = None  # of the run whose patch it replaces: 0 for a turn
    workflows: tuple[str, ...] = ()


class Patches(Table[Patch]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "patches", Patch, key="file")
