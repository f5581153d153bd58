"""Declares how a table's rows are erased when a member is forgotten, and how they expire and are exported.

Erasure and retention do nothing but follow these rules, and a test fails for any table that has none.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

from threadcrew.core.chat.people import Member, Place

from .database import Database
from .erasure import BATCH_ROWS, Erasure, erasure_covers

C = TypeVar("C")


@dataclass(frozen=True, slots=True)
class OfMember:
    """Erase the rows in which this SQL expression is the member's id.

    `guild` gives a row's server. With None the rows belong to no server, and only the member's own request takes them.
    """

    member: str
    guild: str | None = "guild"
    where: str = "TRUE"


@dataclass(frozen=True, slots=True)
class OlderThan:
    """Delete the rows whose time in this indexed column is `grace` seconds past retention."""

    column: str
    where: str = "TRUE"
    grace: float = 0


@dataclass(frozen=True, slots=True)
class GoesWith:
    """The rows are deleted with those of another table, by a foreign key."""

    table: str


@dataclass(frozen=True, slots=True)
class Kept:
    """Nothing is deleted, or exported, for this reason."""

    why: str


@dataclass(frozen=True)
class TableRule(Generic[C]):
    """How one table is erased and expired.

    A function is given the running bot, and the request or the cutoff (0 while retention is off). It runs inside a
    transaction, and yields after each batch that it has deleted.

    `/crew export` lists the rows that an `OfMember` erases. A table that a function erases must say what is exported:
    a function that is given the member and where they asked, or `Kept`.
    """

    name: str
    _: KW_ONLY
    erase: OfMember | GoesWith | Kept | Callable[[C, Erasure], Iterator[None]]
    expire: OlderThan | GoesWith | Kept | Callable[[C, float], Iterator[None]]
    export: OfMember | Kept | Callable[[C, Member, Place], Awaitable[Sequence[object]]] | None = None


class RuleRunner:
    """Deletes the rows that an `OfMember` or an `OlderThan` names, and yields after each batch."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def erase(self, table: str, rule: OfMember, erasure: Erasure) -> Iterator[None]:
        guild = f"{table}.guild" if rule.guild == "guild" else rule.guild  # the check joins a table that has one too
        covered = erasure_covers(guild) if guild else "?2 IS NULL"
        condition = f"{rule.member} = ?1 AND {covered} AND {rule.where}"
        return self._delete(table, condition, erasure.member, erasure.guild)

    def expire(self, table: str, rule: OlderThan, cutoff: float) -> Iterator[None]:
        return self._delete(table, f"{rule.column} < ? AND {rule.where}", cutoff - rule.grace)

    def export(self, table: str, rule: OfMember, member: str) -> list[dict[str, object]]:
        """Return a member's rows in all servers."""
        rows = self._db.execute(f"SELECT * FROM {table} WHERE {rule.member} = ?", (member,))
        return [dict(zip((column[0] for column in rows.description), row, strict=True)) for row in rows]

    def _delete(self, table: str, condition: str, *values: object) -> Iterator[None]:
        columns = self._db.execute("SELECT name FROM pragma_table_info(?) WHERE pk", (table,))
        key = ", ".join(name for (name,) in columns) or "rowid"
        batch = f"SELECT {key} FROM {table} WHERE {condition} LIMIT {BATCH_ROWS}"
        while self._db.execute_bulk(f"DELETE FROM {table} WHERE ({key}) IN ({batch})", values).rowcount:
            yield
