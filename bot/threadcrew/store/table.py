"""Maps a record to the table that has a column for each of its fields."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache, partial
from operator import attrgetter
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    Protocol,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import aiosqlite
from pydantic import ConfigDict, TypeAdapter

from threadcrew.core.columns import Column, Inline

from .database import Database

Convert = Callable[[Any], Any]

_MOST_CACHED_ROWS = 1500  # of one table. Without a limit, a busy server's cache holds every channel's transcript


class _Record(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


R = TypeVar("R", bound=_Record)


class RowCodec(Generic[R]):
    """Converts between a record's fields and a row's columns. The members of an `Inline` part count as fields."""

    def __init__(self, record: type[R]) -> None:
        self._record = record
        hints = get_type_hints(record, include_extras=True)
        self._parts = {name: get_args(hint)[0] for name, hint in hints.items() if Inline in get_args(hint)}
        self._part_of = {member: name for name, part in self._parts.items() for member in part._fields}
        for name, part in self._parts.items():
            del hints[name]
            hints |= get_type_hints(part, include_extras=True)
        self._names = list(hints)
        self.column_of = {name: _get_column_name(name, hint) for name, hint in hints.items()}
        self.columns = list(self.column_of.values())
        codecs = {name: _codec(hint) for name, hint in hints.items()}
        self._encoders = {name: encode for name, (encode, _) in codecs.items() if encode}
        self._decoders = [(name, decode) for name, (_, decode) in codecs.items() if decode]
        self._encoded = [(self._names.index(name), encode) for name, encode in self._encoders.items()]
        self._read_row = self._make_reader(self._names)

    def to_row(self, record: R) -> list[Any]:
        return _encode(self._read_row(record), self._encoded)

    def decode(self, row: Sequence[Any]) -> R:
        values = dict(zip(self._names, row, strict=True))
        for name, decode in self._decoders:
            if (value := values[name]) is not None:
                values[name] = decode(value)
        for name, part in self._parts.items():
            values[name] = part._make(map(values.pop, part._fields))
        return self._record(**values)

    def plan_update(self, table: str, key: str, names: tuple[str, ...]) -> "_Update":
        members: dict[str, list[tuple[int, str]]] = {}
        for name in names:
            if part := self._part_of.get(name):
                members.setdefault(part, []).append((self._parts[part]._fields.index(name), name))
        assignments = ", ".join(f"{self.column_of[name]} = ?" for name in names)
        return _Update(
            statement=f"UPDATE {table} SET {assignments} WHERE {key} = ?",
            read=self._make_reader([*names, key]),
            encoders=[(names.index(name), encode) for name, encode in self._encoders.items() if name in names],
            fields=[name for name in names if name not in self._part_of],
            members=list(members.items()),
        )

    def _make_reader(self, names: Iterable[str]) -> Callable[[object], tuple[Any, ...]]:
        return attrgetter(*(f"{self._part_of[name]}.{name}" if name in self._part_of else name for name in names))


@dataclass(frozen=True, slots=True)
class _Update:
    """How one set of fields is changed. It is worked out once, since a run's row changes a dozen times."""

    statement: str
    read: Callable[[object], tuple[Any, ...]]  # a record's values for the statement
    encoders: list[tuple[int, Convert]]  # each with its value's position
    fields: list[str]  # of the record itself
    members: list[tuple[str, list[tuple[int, str]]]]  # by part, each with its position there

    def apply(self, record: object, changes: Mapping[str, object]) -> None:
        for name in self.fields:
            setattr(record, name, changes[name])
        for part, members in self.members:
            values = list(old := getattr(record, part))
            for position, name in members:
                values[position] = changes[name]
            setattr(record, part, tuple.__new__(type(old), values))


_get_codec: Callable[[Any], RowCodec[Any]] = cache(RowCodec)  # reading type hints is slow, and a codec has no state


class Table(Generic[R]):
    """Reads and writes one table's records.

    The SQL that it is given is always a constant: values travel as parameters.
    """

    def __init__(self, db: Database, name: str, record: type[R], key: str = "id") -> None:
        self._db, self._name, self._key = db, name, key
        self._codec: RowCodec[R] = _get_codec(record)
        self._plan_update = cache(partial(self._codec.plan_update, name, key))
        names = self._codec.columns
        self._timestamp_columns = [name for name in names if name in ("created_at", "touched_at")]
        self._select = f"SELECT {', '.join(names)} FROM {name}"
        marks = ("nullif(?, 0)" if column == key else "?" for column in names)
        self._insert = f"INSERT INTO {name} ({', '.join(names)}) VALUES ({', '.join(marks)})"

    def __getitem__(self, key: object) -> R:
        if (record := self.get(key)) is None:
            raise KeyError(f"{self._name} has no {key!r}")
        return record

    def get(self, key: object) -> R | None:
        return self._one(f"WHERE {self._key} = ?", key)

    def add(self, record: R) -> R:
        """Insert a record and return it.

        A key of 0 is replaced by the next free one, and a `created_at` or `touched_at` of 0 by the time.
        """
        for name in self._timestamp_columns:
            setattr(record, name, getattr(record, name) or self._db.clock.now())
        cursor = self._db.execute(self._insert, self._codec.to_row(record))
        if getattr(record, self._key) == 0:
            setattr(record, self._key, cursor.lastrowid)
        return record

    def _update(self, record: R, changes: Mapping[str, object]) -> None:
        """Write only the named fields, so that a copy that is stale in others does no harm.

        Each table's `update` names, with their types, the columns that may change.
        """
        update = self._plan_update(tuple(changes))
        update.apply(record, changes)
        self._db.execute(update.statement, _encode(update.read(record), update.encoders))

    def remove(self, record: R) -> None:
        self._db.execute(f"DELETE FROM {self._name} WHERE {self._key} = ?", (getattr(record, self._key),))

    def _all(self, clause: str, *values: object) -> list[R]:
        return [self._codec.decode(row) for row in self._db.execute(f"{self._select} {clause}", values)]

    def _one(self, clause: str, *values: object) -> R | None:
        rows = self._db.execute(f"{self._select} {clause} LIMIT 1", values).fetchall()
        return self._codec.decode(rows[0]) if rows else None

    def _count(self, clause: str, *values: object) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM {self._name} {clause}", values).fetchone()[0])


class CachedTable(Table[R]):
    """A table that caches the rows that a run reads dozens of times.

    Other SQL that changes them goes through `Database.execute_bulk`. The records have no slots, so they copy quickly.
    """

    def __init__(self, db: Database, name: str, record: type[R], key: str = "id") -> None:
        super().__init__(db, name, record, key)
        self._cached: dict[object, R] = db.new_cache()
        self._selected_keys: dict[object, list[Any]] = db.new_cache()

    def get(self, key: object) -> R | None:
        if (cached := self._cached.get(key)) is None:
            found = None if key is None else super()._one(f"WHERE {self._key} = ?", key)
            return found and self._cache_row(found)
        return _copy(cached)

    def add(self, record: R) -> R:
        self._selected_keys.clear()
        return self._cache_row(super().add(record))

    def remove(self, record: R) -> None:
        super().remove(record)
        self._selected_keys.clear()
        self._cached.pop(getattr(record, self._key), None)

    def _update(self, record: R, changes: Mapping[str, object]) -> None:
        if (cached := self._cached.get(getattr(record, self._key))) is None:
            super()._update(record, changes)
            return
        update = self._plan_update(tuple(changes))
        update.apply(record, changes)
        if (values := update.read(record)) != update.read(cached):
            self._db.execute(update.statement, _encode(values, update.encoders))
            update.apply(cached, changes)

    def _all_cached(self, clause: str, *values: object) -> list[R]:
        """Select as `_all` does, but first only the keys, for rows that are likely to be cached or absent.

        The driver's cost grows with the columns even when there is no row.
        """
        if not (rows := self._db.execute(f"SELECT {self._key} FROM {self._name} {clause}", values).fetchall()):
            return []
        if not self._cached.keys() >= set(keys := [key for (key,) in rows]):
            return list(map(self._cache_row, self._all(clause, *values)))
        return list(map(self.__getitem__, keys))

    def _all_fixed(self, clause: str, *values: object) -> list[R]:
        """Select by columns that never change, so that the keys hold until a row is added or removed."""
        if (keys := self._selected_keys.get((clause, values))) is None:
            rows = self._db.execute(f"SELECT {self._key} FROM {self._name} {clause}", values)
            keys = self._selected_keys[clause, values] = [key for (key,) in rows]
        return list(map(self.__getitem__, keys))

    def _one(self, clause: str, *values: object) -> R | None:
        row = self._db.execute(f"SELECT {self._key} FROM {self._name} {clause} LIMIT 1", values).fetchone()
        return row and self[row[0]]

    def _cache_row(self, record: R) -> R:
        if len(self._cached) >= _MOST_CACHED_ROWS:
            self._cached.clear()
        self._cached[getattr(record, self._key)] = _copy(record)
        return record


async def fetch_records(db: aiosqlite.Connection, record: type[R], source: str, **values: object) -> list[R]:
    """Read records off the event loop. `source` is the query's text after FROM."""
    codec = _get_codec(record)
    return [
        codec.decode(row)
        for row in await db.execute_fetchall(f"SELECT {', '.join(codec.columns)} FROM {source}", values)
    ]


def _copy(record: R) -> R:
    """Copy a record, in a fifth of the time that `copy.copy` takes."""
    copy = object.__new__(type(record))
    copy.__dict__ = record.__dict__.copy()
    return copy


def _encode(fields: Sequence[Any], encoders: list[tuple[int, Convert]]) -> list[Any]:
    values = list(fields)
    for position, encode in encoders:
        if (value := values[position]) is not None:
            values[position] = encode(value)
    return values


def _get_column_name(field: str, hint: Any) -> str:
    return next((mark.name for mark in get_args(hint) if isinstance(mark, Column)), field)


@cache
def _codec(hint: Any) -> tuple[Convert | None, Convert | None]:
    """Return the functions that turn a field's value into a column's, and back. None where SQLite takes it as it is."""
    if get_origin(hint) is Annotated:
        hint = get_args(hint)[0]
    if get_origin(hint) in (UnionType, Union):
        (hint,) = (option for option in get_args(hint) if option is not NoneType)
    if hint in (str, int, float) or get_origin(hint) is Literal:
        return None, None
    if hint is bool:
        return None, bool
    if isinstance(hint, type) and issubclass(hint, Enum):
        members = {member.value: member for member in hint}
        return {member: value for value, member in members.items()}.__getitem__, members.__getitem__
    # pydantic would keep thousands of ids and short texts in its string cache. Only a union takes a config.
    adapter: TypeAdapter[Any] = TypeAdapter(hint | None, config=ConfigDict(cache_strings="keys"))
    to_json, from_json = adapter.serializer.to_json, adapter.validator.validate_json

    def encode(value: object) -> str:
        return to_json(value, exclude_defaults=True, by_alias=True).decode()

    def encode_tuple(value: object) -> str:  # most are empty, and need no call
        return to_json(value, exclude_defaults=True, by_alias=True).decode() if value else "[]"

    if get_origin(hint) is tuple:
        return encode_tuple, lambda text: () if text == "[]" else from_json(text)
    return encode, from_json
