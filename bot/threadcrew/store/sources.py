"""The index from a source to the rows that hold its words, and the one operation that erases them."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.llm.parts import Part, Parts, erase_parts
from threadcrew.core.sources import Selection, Source

from .database import Database
from .table import R, Table

_BATCH_ROWS = 50
_REMEMBERED_SELECTIONS = 10_000  # far more than arrive while one fetch or tool call is under way


class SourcedTable(Table[R], ABC):
    """A table whose rows hold words with sources. Adding and changing a row keeps the index; a trigger clears it."""

    sourced_fields: frozenset[str]  # those that `list_sources` reads

    def __init__(self, db: Database, name: str, record: type[R], key: str = "id") -> None:
        super().__init__(db, name, record, key)
        db.sourced_tables[name] = self

    @abstractmethod
    def list_sources(self, record: R) -> Iterable[Source]:
        """List the sources whose erasure changes the row."""

    @abstractmethod
    def erase(self, record: R, selection: Selection) -> None:
        """Take the selected words out of the row, or delete it."""

    def list_parts(self, record: R) -> Parts:
        """List the row's words, for whoever must keep what an erasure takes."""
        return getattr(record, "parts", ())

    def add(self, record: R) -> R:
        self._index(super().add(record), self.list_sources(record))
        return record

    def _update(self, record: R, changes: Mapping[str, object]) -> None:
        super()._update(record, changes)
        if not self.sourced_fields.isdisjoint(changes):
            self._db.execute(
                "DELETE FROM sources WHERE holder = ? AND row = ?", (self._name, getattr(record, self._key))
            )
            self._index(record, self.list_sources(record))

    def _extend(self, record: R, changes: Mapping[str, object], added: Iterable[Source]) -> None:
        """Make a change that only adds these sources, and so need not index the others again."""
        super()._update(record, changes)
        self._index(record, added)

    def _index(self, record: R, sources: Iterable[Source]) -> None:
        holder, row, indexed = self._name, getattr(record, self._key), {""}
        for kind, key, member, __, channel, __ in sources:
            if key not in indexed and kind != "repo":
                indexed.add(key)
                self._db.execute(
                    "INSERT OR IGNORE INTO sources VALUES (?, ?, ?, ?, ?)", (holder, row, key, member, channel)
                )

    def _delete_images(self, parts: Iterable[Part]) -> None:
        for image in (image for part in parts for image in part.images):
            self._db.execute("DELETE FROM files WHERE id = ?", (image.file,))

    def _erase_attachments(self, files: Iterable[Attachment], selection: Selection) -> tuple[Attachment, ...]:
        return tuple(file for file in files if not selection.matches_any(file.sources))

    def _erase_parts(self, parts: Parts, selection: Selection) -> Parts:
        self._delete_images(part for part in parts if selection.matches_any(part.sources))
        return erase_parts(parts, selection)


@dataclass(frozen=True, slots=True)
class Erased:
    """A row that an erasure has changed."""

    holder: str  # its table
    record: Any  # as it was
    parts: Parts  # those that were taken


class SourceIndex:
    """Finds and erases words by their source."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._selections: deque[Selection] = deque(maxlen=_REMEMBERED_SELECTIONS)
        self.position = 0  # how many selections have been noted
        self.revision = 0  # rises whenever stored words change, so that a live run reloads them

    def note(self, selection: Selection) -> None:
        """Remember a selection, in memory, for the runs that have fetched its words and have yet to store them."""
        self._selections.append(selection)
        self.position += 1

    def since(self, position: int) -> list[Selection]:
        """List the selections that were noted after `position` was read, oldest first."""
        return list(islice(reversed(self._selections), self.position - position))[::-1]

    def drop_erased(self, parts: Iterable[Part], position: int) -> Parts:
        """Return the parts without what has been erased since `position` was read."""
        for selection in self.since(position):
            parts = erase_parts(parts, selection)
        return tuple(parts)

    def has(self, selection: Selection) -> bool:
        """Whether any row may hold the selected words. It costs one look-up."""
        query = f"SELECT 1 FROM sources WHERE {selection.by} = ? LIMIT 1"
        return self._db.execute(query, (selection.value,)).fetchone() is not None

    def list_stored(self, message: str) -> set[Source]:
        """List the sources under which a message's text and attachments are stored."""
        rows = self._db.execute("SELECT holder, row FROM sources WHERE id = ?", (message,)).fetchall()
        tables = self._db.sourced_tables
        sources = (source for holder, row in rows for source in tables[holder].list_sources(tables[holder][row]))
        return {source for source in sources if source.id == message}

    def record_edit(self, message: str, at: float) -> None:
        self._db.execute("INSERT OR REPLACE INTO edits VALUES (?, ?)", (message, at))

    def is_stale(self, message: str, edited_at: float) -> bool:
        """Whether any words of a message were stored before this edit, and have not followed it."""
        if self._db.execute("SELECT 1 FROM edits WHERE message = ? AND at >= ?", (message, edited_at)).fetchone():
            return False
        rows = self._db.execute("SELECT holder, row FROM sources WHERE id = ?", (message,)).fetchall()
        times = (getattr(self._db.sourced_tables[holder][row], "created_at", None) for holder, row in rows)
        return bool(rows) and min(filter(None, times), default=0) < edited_at

    def rows_of_member(self, holder: str, member: str) -> list[Any]:
        """List the keys of one table's rows that hold words of a member's, in order."""
        query = (
            "SELECT DISTINCT row FROM sources INDEXED BY sources_by_member WHERE member = ? AND holder = ? ORDER BY row"
        )
        return [row for (row,) in self._db.execute(query, (member, holder))]

    async def messages_in(self, channel: str, before: int, limit: int) -> list[str]:
        """List the ids of the channel's earlier messages whose words are stored, the newest first."""
        query = (
            "SELECT DISTINCT id FROM sources WHERE channel = ? AND id NOT GLOB '*[^0-9]*'"
            " AND CAST(id AS INTEGER) < ? ORDER BY CAST(id AS INTEGER) DESC LIMIT ?"
        )
        return [message for (message,) in await self._db.background.execute_fetchall(query, (channel, before, limit))]

    def erase(self, selection: Selection) -> Iterator[Erased | None]:
        """Erase the selected words from every table. Each step is small, and needs a transaction.

        It yields each row that it has changed, and None after a batch that held none. Words can be copied between two
        steps, so it goes round until it finds nothing.
        """
        self.note(selection)
        found = True
        while found:
            found = False
            for erased in self._erase_once(selection):
                found = found or (erased is not None and selection.new_text is None)
                yield erased
        self.note(selection)  # for a run that loaded a row in between

    def _erase_once(self, selection: Selection) -> Iterator[Erased | None]:
        query = (
            f"SELECT DISTINCT holder, row FROM sources WHERE {selection.by} = ? AND (holder, row) > (?, ?)"
            f" ORDER BY holder, row LIMIT {_BATCH_ROWS}"
        )
        after = "", 0
        while rows := self._db.execute(query, (selection.value, *after)).fetchall():
            for holder, row in rows:
                table = self._db.sourced_tables[holder]
                if (record := table.get(row)) and selection.matches_any(table.list_sources(record)):
                    parts = tuple(part for part in table.list_parts(record) if selection.matches_any(part.sources))
                    table.erase(table[row], selection)
                    self.revision += 1
                    yield Erased(holder, record, parts)
            if len(rows) < _BATCH_ROWS:
                return
            after = rows[-1]
            yield None
