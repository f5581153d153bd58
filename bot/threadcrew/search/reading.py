"""Searches and reads one agent's documents. Both wait for the disk, so the bot calls them in a thread."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from threadcrew.config.sections.tools import OUTPUT_BYTES
from threadcrew.config.settings import Source
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import inline_code

from .index import POSITION_BITS, opened, span
from .ranking import ranked
from .results import RESULT_BYTES, Hit, chosen
from .sources import address, key_of, labelled

LINES = 120
_CITED_LINES = re.compile(r"(?::|#L)([0-9]{1,9})(?:-L?[0-9]+)?$")


def search(home: Path, sources: Sequence[Source], query: str, count: int | None, room: int = RESULT_BYTES) -> list[Hit]:
    with opened(home) as index:
        index.execute("BEGIN")  # one view of an index that may be changing
        return chosen(_hits(index, sources, query), count, room)


def read(
    home: Path, sources: Sequence[Source], path: str, first: int = 0, count: int = LINES, room: int = OUTPUT_BYTES
) -> str:
    """Lines of a document as it was indexed, so that no path can lead to any other file.

    With no `first`, they start where the path says, as in `guide.md:40-52`.
    """
    cited = _CITED_LINES.search(path.strip())
    first = max(first or (int(cited[1]) if cited else 1), 1)
    with opened(home) as index:
        index.execute("BEGIN")
        document, shown, url = _find(index, sources, path)
        lines: list[str] = []
        size = number = 0
        for number, line in _lines(index, document, first):
            size += len(line.encode()) + 1
            if len(lines) == count or (lines and size > room):
                lines.append(f"[More: continue with from={number}]")
                number -= 1
                break
            lines.append(line)
    if not lines:
        raise Refusal(f"{inline_code(shown)} ends before line {first}.")
    return str(Hit(shown, first, number, "", url, "\n".join(lines)))


def _hits(index: sqlite3.Connection, sources: Sequence[Source], query: str) -> Iterator[Hit]:
    named = {key_of(source): (label, source) for label, source in labelled(sources).items()}
    statement = f"""SELECT source, name, line, heading, text FROM passages
        JOIN documents ON documents.id = passages.id >> {POSITION_BITS} WHERE passages.id = ?"""
    for passage in ranked(index, query, list(named)):
        ((key, name, line, heading, text),) = index.execute(statement, (passage,))
        label, source = named[key]
        first, text = line + len(text) - len(text.lstrip("\n")), text.lstrip("\n").rstrip()
        yield Hit(_path(label, name), first, first + text.count("\n"), heading, address(source, name), text)


def _find(index: sqlite3.Connection, sources: Sequence[Source], path: str) -> tuple[int, str, str]:
    """By the path that a search gave, with or without its lines and first folder; or by its link or whole path."""
    path = path.strip().removeprefix("./")
    spellings = (path, _CITED_LINES.sub("", path), unquote(path.partition("#")[0]))
    labels = labelled(sources).items()
    tries = [
        (label, source, each[len(start) + 1 :])
        for each in spellings
        for label, source in labels
        for start in (label, str(source.path), (source.url or label).rstrip("/"))
        if f"{each}/".startswith(f"{start}/")
    ]
    tries += [(label, source, each) for each in spellings if each for label, source in labels]
    for label, source, name in tries:
        statement = "SELECT id, problem FROM documents WHERE source = ? AND name = CAST(? AS TEXT)"
        for document, problem in index.execute(statement, (key_of(source), name.encode(errors="replace"))):
            if problem:
                raise Refusal(problem)
            return document, _path(label, name), address(source, name)
    raise Refusal(f"There is no document {inline_code(path)}. Give a path that memory_search gave.")


def _lines(index: sqlite3.Connection, document: int, first: int) -> Iterator[tuple[int, str]]:
    low, high = span(document)
    statement = """SELECT line, text FROM passages WHERE id BETWEEN
        coalesce((SELECT max(id) FROM passages WHERE id BETWEEN :low AND :high AND line < :first), :low) AND :high"""
    unfinished = ""
    for line, text in index.execute(statement, {"low": low, "high": high, "first": min(first, 2**62)}):
        *whole, unfinished = (unfinished + text).split("\n")
        yield from ((number, each) for number, each in enumerate(whole, line) if number >= first)


def _path(label: str, name: str) -> str:
    return f"{label}/{name}" if name else label
