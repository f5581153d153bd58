"""The index file. It holds only what can be read again from the documents, so a damaged or older one is thrown away."""

import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from threadcrew.config.settings import Source

from .sources import files, key_of
from .words import TOKENIZER

FOLDER = "index"
# A passage's id is its document's, then its position. So ids alone tell which passages are neighbours.
POSITION_BITS = 20
# Raise the 1 with any change to the schema, the passages or the words: deleting from FTS5 needs the words as they were.
_FORMAT = 1 * 1000 + int(unicodedata.unidata_version.partition(".")[0])
_SCHEMA = f"""
BEGIN;
CREATE TABLE documents (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, name TEXT NOT NULL, stamp TEXT NOT NULL, problem TEXT NOT NULL,
    UNIQUE (source, name)
);
CREATE TABLE passages (id INTEGER PRIMARY KEY, line INTEGER NOT NULL, heading TEXT NOT NULL, text TEXT NOT NULL);
CREATE VIRTUAL TABLE words USING fts5(heading, text, content='', tokenize="{TOKENIZER}");
PRAGMA user_version = {_FORMAT};
COMMIT;
"""


class NoIndex(Exception):
    """There is none that can be used. The next update makes one."""


@dataclass(frozen=True)
class Changes:
    outdated: list[int]  # documents to take out
    fresh: list[tuple[Source, str, str]]  # files to read: the source, the name and the stamp

    def __bool__(self) -> bool:
        return bool(self.outdated or self.fresh)


def index_path(home: Path) -> Path:
    return home / FOLDER / "documents.db"


@contextmanager
def opened(home: Path) -> Iterator[sqlite3.Connection]:
    """Nothing stays open between uses, so the index costs no memory at rest."""
    path = index_path(home)
    if not path.exists():
        raise NoIndex
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as connection:
            if connection.execute("PRAGMA user_version").fetchone() != (_FORMAT,):
                raise NoIndex
            yield connection
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
        discard(home)
        raise NoIndex from error


def create(home: Path) -> None:
    discard(home)
    with closing(sqlite3.connect(index_path(home))) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.executescript(_SCHEMA)


def discard(home: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{index_path(home)}{suffix}").unlink(missing_ok=True)


def changes(index: sqlite3.Connection, sources: Sequence[Source], home: Path) -> Changes:
    """How the files differ from what was indexed."""
    rows = index.execute("SELECT source, name, stamp, id FROM documents")
    known = {(key, name, stamp): document for key, name, stamp, document in rows}
    fresh = [
        (source, name, stamp)
        for key, source in {key_of(source): source for source in sources}.items()
        for name, stamp in files(source, home)
        if known.pop((key, name, stamp), None) is None
    ]
    return Changes(sorted(known.values()), fresh)


def span(document: int) -> tuple[int, int]:
    """The first and last id that its passages can have."""
    return document << POSITION_BITS, ((document + 1) << POSITION_BITS) - 1
