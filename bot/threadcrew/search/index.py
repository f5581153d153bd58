"""Opens and creates the index file, and compares it with the documents.

It holds only what can be read again from the documents, so a damaged or older one is thrown away.
"""

import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from threadcrew.config.settings import DocumentRoot

from .document_roots import list_files, root_key
from .tokenizer import TOKENIZER

INDEX_FOLDER = "index"
# A passage's id is its document's, then its position. So ids alone tell which passages are neighbours.
POSITION_BITS = 20
# Raise the 4 with any change to the schema, the passages or the words: deleting from FTS5 needs the words as they were.
_FORMAT = 4 * 1000 + int(unicodedata.unidata_version.partition(".")[0])
_SCHEMA = f"""
BEGIN;
CREATE TABLE documents (
    id INTEGER PRIMARY KEY, root TEXT NOT NULL, name TEXT NOT NULL, stamp TEXT NOT NULL, problem TEXT NOT NULL,
    failed_at REAL, title TEXT NOT NULL, slug TEXT NOT NULL, page_id TEXT NOT NULL, UNIQUE (root, name)
);
CREATE TABLE passages (id INTEGER PRIMARY KEY, line INTEGER NOT NULL, heading TEXT NOT NULL, text TEXT NOT NULL);
CREATE VIRTUAL TABLE words USING fts5(heading, text, content='', tokenize="{TOKENIZER}");
PRAGMA user_version = {_FORMAT};
COMMIT;
"""


class NoIndex(Exception):
    """There is no usable index. The next update makes one."""


@dataclass(frozen=True)
class IndexChanges:
    """How the files differ from what was indexed."""

    outdated: list[int]  # documents to take out
    fresh: list[tuple[DocumentRoot, str, str]]  # files to read: the root, the name and the stamp

    def __bool__(self) -> bool:
        return bool(self.outdated or self.fresh)


def index_path(home: Path) -> Path:
    return home / INDEX_FOLDER / "documents.db"


@contextmanager
def open_index(home: Path) -> Iterator[sqlite3.Connection]:
    """Open the index for one use, or raise `NoIndex`.

    Nothing stays open between uses, so the index costs no memory at rest.
    """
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
        delete_index(home)
        raise NoIndex from error


def create_index(home: Path) -> None:
    """Create an empty index in place of any that is there."""
    delete_index(home)
    with closing(sqlite3.connect(index_path(home))) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.executescript(_SCHEMA)


def delete_index(home: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{index_path(home)}{suffix}").unlink(missing_ok=True)


def find_changes(index: sqlite3.Connection, roots: Sequence[DocumentRoot], home: Path) -> IndexChanges:
    """Compare the roots' files with what was indexed."""
    rows = index.execute("SELECT root, name, stamp, id FROM documents")
    known = {(key, name, stamp): document for key, name, stamp, document in rows}
    fresh = [
        (root, name, stamp)
        for key, root in {root_key(root): root for root in roots}.items()
        for name, stamp in list_files(root, home)
        if known.pop((key, name, stamp), None) is None
    ]
    return IndexChanges(sorted(known.values()), fresh)


def retry_failures(index: sqlite3.Connection, before: float) -> None:
    """Forget the documents whose parser failed before this time, so that they count as new."""
    if index.execute("SELECT 1 FROM documents WHERE failed_at < ?", (before,)).fetchone():
        index.execute("DELETE FROM documents WHERE failed_at < ?", (before,))
        index.commit()


def passage_id_range(document: int) -> tuple[int, int]:
    """Return the first and last id that a document's passages can have."""
    return document << POSITION_BITS, ((document + 1) << POSITION_BITS) - 1
