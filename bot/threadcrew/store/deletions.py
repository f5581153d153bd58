"""The tables of deletions that are yet to be finished, and of the deleted words that moderators may still read."""

from dataclasses import dataclass
from typing import Annotated, Literal

from threadcrew.core.columns import Column
from threadcrew.core.sources import Selection, SourceKind, Sources

from .database import Database
from .table import Table


@dataclass(slots=True, kw_only=True)
class Deletion:
    """A `Selection` that holds in every server, as it is stored."""

    id: int = 0
    by: Annotated[Literal["id", "member", "channel"], Column("selects")]
    value: str
    kinds: tuple[SourceKind, ...]
    file: str | None
    new_text: str | None
    new_task: str

    @property
    def selection(self) -> Selection:
        return Selection(
            self.by, self.value, kinds=self.kinds, file=self.file, new_text=self.new_text, new_task=self.new_task
        )


class Deletions(Table[Deletion]):
    """The deletions and edits that did not fit in one transaction, stored so that a restart goes on with them."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, "deletions", Deletion)

    def add_selection(self, wanted: Selection) -> None:
        kinds = tuple(wanted.kinds)
        self.add(
            Deletion(
                by=wanted.by,
                value=wanted.value,
                kinds=kinds,
                file=wanted.file,
                new_text=wanted.new_text,
                new_task=wanted.new_task,
            )
        )

    def find_oldest(self) -> Deletion | None:
        return self._one("ORDER BY id")

    def has_edit_of(self, message: str) -> bool:
        return bool(self._count("WHERE value = ? AND new_text IS NOT NULL", message))


@dataclass(slots=True, kw_only=True)
class DeletedWords:
    """Words that were deleted from a session, and who wrote them."""

    id: int = 0
    session: str
    member: str
    guild: str
    sources: Sources
    text: str
    created_at: float = 0


class Evidence(Table[DeletedWords]):
    """The deleted words that moderators may read. It is in no index of sources, so only their `log` finds it."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, "evidence", DeletedWords)

    def add_once(self, words: DeletedWords) -> None:
        if not self._count("WHERE session = ? AND text = ?", words.session, words.text):
            self.add(words)

    def latest(self, session: str, since: float, limit: int) -> list[DeletedWords]:
        """Return what was last deleted from a session, oldest first."""
        return self._all("WHERE session = ? AND +created_at > ? ORDER BY id DESC LIMIT ?", session, since, limit)[::-1]
