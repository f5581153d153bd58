"""Brings the index up to date. The bot runs this as a process, which leaves its own loop and memory alone."""

import asyncio
import fcntl
import html
import json
import os
import re
import sqlite3
import sys
from collections.abc import Sequence
from pathlib import Path

from threadcrew.config.settings import Source
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import to_one_line
from threadcrew.documents import reader
from threadcrew.documents.html import to_markdown

from .index import NoIndex, changes, create, index_path, opened, span
from .passages import Passage, passages
from .sources import key_of
from .words import indexed

MAX_FILE_BYTES = 25_000_000
_FILES_PER_COMMIT = 250  # a search sees each batch, and an indexer that is stopped loses one
_TITLE = re.compile(r"<title[^<>]{0,200}>([^<]{1,400})</title>", re.I)


async def update(home: Path, sources: Sequence[Source]) -> None:
    """Blocks its event loop. If another process is at it, this waits for its turn."""
    folder = index_path(home).parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            await _apply(home, sources)
        except NoIndex:
            create(home)
            await _apply(home, sources)


async def _apply(home: Path, sources: Sequence[Source]) -> None:
    with opened(home) as index:
        index.execute("PRAGMA synchronous=NORMAL")
        due = changes(index, sources, home)
        for document in due.outdated:
            _remove(index, document)
        for count, (source, name, stamp) in enumerate(due.fresh, 1):
            try:
                text, problem = await _text(source.path / name), ""
            except Refusal as refusal:
                text, problem = "", str(refusal)
            _add(index, (key_of(source), name, stamp, problem), text)
            if count % _FILES_PER_COMMIT == 0:
                index.commit()
        if len(due.fresh) > _FILES_PER_COMMIT:
            index.execute("INSERT INTO words (words) VALUES ('optimize')")
        index.commit()


async def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES) + 1)
    except OSError as error:
        raise Refusal(f"It cannot be read: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise Refusal(f"It is over the limit of {MAX_FILE_BYTES // 10**6} MB.")
    document = await reader.read(path.name, data)
    if document.kind == "image":
        raise Refusal("It is a picture.")
    text = document.text.encode(errors="replace").decode()  # a PDF can hold half a character
    return _page(text) if path.suffix.lower() in (".html", ".htm") else text


def _page(source: str) -> str:
    """Under its title, unless it starts with a heading of its own."""
    text, title = to_markdown(source), _TITLE.search(source)
    return f"# {to_one_line(html.unescape(title[1]), 200)}\n\n{text}" if title and not text.startswith("# ") else text


def _add(index: sqlite3.Connection, row: tuple[str, str, str, str], text: str) -> None:
    added = index.execute("INSERT INTO documents (source, name, stamp, problem) VALUES (?, ?, ?, ?)", row)
    first, last = span(added.lastrowid or 0)
    cut = list(zip(range(first, last), passages(text), strict=False)) if text.strip() else []
    index.executemany("INSERT INTO passages VALUES (?, ?, ?, ?)", ((n, p.line, p.heading, p.text) for n, p in cut))
    index.executemany(
        "INSERT INTO words (rowid, heading, text) VALUES (?, ?, ?)", ((n, *_words(row[1], p)) for n, p in cut)
    )


def _remove(index: sqlite3.Connection, document: int) -> None:
    ((name,),) = index.execute("DELETE FROM documents WHERE id = ? RETURNING name", (document,))
    rows = index.execute("DELETE FROM passages WHERE id BETWEEN ? AND ? RETURNING *", span(document)).fetchall()
    index.executemany(
        "INSERT INTO words (words, rowid, heading, text) VALUES ('delete', ?, ?, ?)",
        ((number, *_words(name, Passage(*passage))) for number, *passage in rows),
    )


def _words(name: str, passage: Passage) -> tuple[str, str]:
    return indexed(f"{name.rpartition('.')[0]} {passage.heading}"), indexed(passage.text)


if __name__ == "__main__":
    os.nice(10)
    folder, listed = json.load(sys.stdin)
    asyncio.run(update(Path(folder), [Source(Path(path), pattern) for path, pattern in listed]))
