"""Annotations that say how a record's field is stored, where that is not in one column of the field's name."""

from typing import NamedTuple


class Column(NamedTuple):
    """The name of the field's column. A stored name stays as it is when a field is renamed."""

    name: str


class Inline:
    """Marks a named tuple whose members each have a column in the record's own row."""
