"""Brings the index up to date: reads changed documents and cuts them into passages.

The bot runs this as a process, which leaves its own loop and memory alone.
"""

import asyncio
import fcntl
import html
import json
import logging
import os
import re
import sqlite3
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from threadcrew.config.settings import DocumentRoot
from threadcrew.core.errors import Refusal
from threadcrew.core.files.disk import NEAR_BYTES, NO_ROOM, measure_room
from threadcrew.core.formatting import to_one_line
from threadcrew.documents import reader
from threadcrew.documents.reader import html_to_markdown

from .document_roots import root_key
from .index import NoIndex, create_index, find_changes, index_path, open_index, passage_id_range
from .passages import Passage, find_title, read_front_matter, split_passages
from .tokenizer import prepare_for_index

MAX_FILE_BYTES = 25_000_000
_FILES_PER_COMMIT = 250  # a search sees each batch, and an indexer that is stopped loses one
_DISK_PER_BYTE = 5  # of text: its passages and words, once in the log and once in the index
_TITLE = re.compile(r"<title[^<>]{0,200}>([^<]{1,400})</title>", re.I)

log = logging.getLogger(__name__)


async def update_index(home: Path, roots: Sequence[DocumentRoot]) -> None:
    """Index the files that are new or changed, and drop those that are gone.

    It blocks its event loop, and waits for any other process that is indexing.
    """
    folder = index_path(home).parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            await _apply_changes(home, roots)
        except NoIndex:
            create_index(home)
            await _apply_changes(home, roots)


async def _apply_changes(home: Path, roots: Sequence[DocumentRoot]) -> None:
    with open_index(home) as index:
        index.execute("PRAGMA synchronous=NORMAL")
        changed = find_changes(index, roots, home)
        for document in changed.outdated:
            _remove_document(index, document)
        uncommitted = 0
        for count, (root, name, stamp) in enumerate(changed.fresh, 1):
            text, problem, failed_at = "", "", None
            try:
                text = await _extract_text(root.path / name)
            except reader.ParserFailed as failure:
                problem, failed_at = str(failure), time.time()
                log.warning("%s is left out for now, and will be tried again. %s", root.path / name, failure)
            except Refusal as refusal:
                problem = str(refusal)
            if not _has_room(home, uncommitted + (size := len(text.encode()))):
                index.commit()
                index.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                uncommitted = 0
                if text and not _has_room(home, size):
                    text, size, problem, failed_at = "", 0, f"It was left out, as {NO_ROOM}.", time.time()
                    log.warning("%s is left out for now, as %s.", root.path / name, NO_ROOM)
            uncommitted += size
            _add_document(index, (root_key(root), name, stamp, problem, failed_at), text)
            if count % _FILES_PER_COMMIT == 0:
                index.commit()
                uncommitted = 0
        if len(changed.fresh) > _FILES_PER_COMMIT and _has_room(home, uncommitted + index_path(home).stat().st_size):
            index.execute("INSERT INTO words (words) VALUES ('optimize')")
        index.commit()


def _has_room(home: Path, text_bytes: int) -> bool:
    """Whether so much text can be indexed, and still leave the members room for their files."""
    return measure_room(home) - text_bytes * _DISK_PER_BYTE >= NEAR_BYTES // 2


async def _extract_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES) + 1)
    except OSError as error:
        raise Refusal(f"It cannot be read: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise Refusal(f"It is over the limit of {MAX_FILE_BYTES // 10**6} MB.")
    document = await reader.read_document(path.name, data)
    if document.kind == "image":
        raise Refusal("It is a picture.")
    text = document.text.encode(errors="replace").decode()  # a PDF can hold half a character
    return _convert_html(text) if path.suffix.lower() in (".html", ".htm") else text


def _convert_html(markup: str) -> str:
    """Convert a page to Markdown under its title, unless it starts with a heading of its own."""
    text, title = html_to_markdown(markup), _TITLE.search(markup)
    return f"# {to_one_line(html.unescape(title[1]), 200)}\n\n{text}" if title and not text.startswith("# ") else text


def _add_document(index: sqlite3.Connection, row: tuple[str, str, str, str, float | None], text: str) -> None:
    passages, front = list(split_passages(text)) if text.strip() else [], read_front_matter(text)
    added = index.execute(
        "INSERT INTO documents (root, name, stamp, problem, failed_at, title, slug, page_id) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (*row, find_title(text), front.get("slug", ""), front.get("id", "")),
    )
    cut = list(zip(range(*passage_id_range(added.lastrowid or 0)), passages, strict=False))
    index.executemany("INSERT INTO passages VALUES (?, ?, ?, ?)", ((n, p.line, p.heading, p.text) for n, p in cut))
    index.executemany(
        "INSERT INTO words (rowid, heading, text) VALUES (?, ?, ?)",
        ((n, *_searchable_columns(row[1], p)) for n, p in cut),
    )


def _remove_document(index: sqlite3.Connection, document: int) -> None:
    ((name,),) = index.execute("DELETE FROM documents WHERE id = ? RETURNING name", (document,))
    rows = index.execute(
        "DELETE FROM passages WHERE id BETWEEN ? AND ? RETURNING *", passage_id_range(document)
    ).fetchall()
    index.executemany(
        "INSERT INTO words (words, rowid, heading, text) VALUES ('delete', ?, ?, ?)",
        ((number, *_searchable_columns(name, Passage(*passage))) for number, *passage in rows),
    )


def _searchable_columns(name: str, passage: Passage) -> tuple[str, str]:
    return prepare_for_index(f"{name.rpartition('.')[0]} {passage.heading}"), prepare_for_index(passage.text)


if __name__ == "__main__":
    os.nice(10)
    reader.log.disabled = True  # ours names the file
    folder, listed = json.load(sys.stdin)
    asyncio.run(update_index(Path(folder), [DocumentRoot(Path(path), pattern) for path, pattern in listed]))
