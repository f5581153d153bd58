"""Searches and reads one agent's documents. Both wait for the disk, so the bot calls them in a thread."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from threadcrew.config.sections.tools import OUTPUT_BYTES
from threadcrew.config.settings import DocumentSource
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import inline_code

from .index import POSITION_BITS, open_index, passage_id_range
from .ranking import rank_passages
from .sources import label_sources, published_url, source_key

RESULT_BYTES = 8000
MAX_RESULTS = 30
INCOMPLETE_NOTE = "The documents are still being indexed, so this search is incomplete. Try again in a minute."
_NO_MATCHES = "Nothing matches any of these words."
_NEAR_COPY_OVERLAP = 0.8  # the share of their words that two passages have in common

DEFAULT_LINES = 120
_CITED_LINES = re.compile(r"(?::|#L)([0-9]{1,9})(?:-L?[0-9]+)?$")


@dataclass(frozen=True)
class Hit:
    """A passage that a search found, with its source."""

    path: str
    first: int  # line
    last: int
    heading: str
    url: str
    text: str

    def __str__(self) -> str:
        source = " | ".join(filter(None, (f"{self.path}:{self.first}-{self.last}", self.heading, self.url)))
        return f"[{source}]\n{self.text}"


@dataclass(frozen=True)
class SearchResults:
    """The hits of one search, and whether the index was up to date."""

    hits: list[Hit]
    complete: bool = True

    def render(self, before: Iterable[str] = ()) -> str:
        """Return the hits as text for a model, after the entries in `before`."""
        parts = [*before, *map(str, self.hits)] or [_NO_MATCHES]
        return "\n\n".join(parts if self.complete else [INCOMPLETE_NOTE, *parts])


def result_bytes(max_text_bytes: int) -> int:
    """Return the size of a search's result, for a model that can be shown `max_text_bytes` of one text."""
    return min(RESULT_BYTES, max_text_bytes // 2)


def select_hits(hits: Iterable[Hit], count: int | None, max_bytes: int = RESULT_BYTES) -> list[Hit]:
    """Return the best `count` hits, or else as many as fit in `max_bytes`.

    Near copies, as in versioned docs, come last.
    """
    distinct: list[tuple[Hit, set[str]]] = []
    alike, seen = [], set()
    for hit in hits:
        words = hit.text.split()
        if not words or (same := " ".join(words)) in seen:
            continue
        seen.add(same)
        own = set(words)
        if any(len(own & other) > _NEAR_COPY_OVERLAP * len(own | other) for _, other in distinct):
            alike.append(hit)
        else:
            distinct.append((hit, own))
        if len(distinct) == MAX_RESULTS:
            break
    ordered = [*(hit for hit, _ in distinct), *alike][: count or MAX_RESULTS]
    if count:
        return ordered
    max_bytes -= len(INCOMPLETE_NOTE)
    fitting = []
    for hit in ordered:
        if (size := len(str(hit).encode()) + 2) <= max_bytes:
            fitting.append(hit)
            max_bytes -= size
    return fitting


def search_documents(
    home: Path, sources: Sequence[DocumentSource], query: str, count: int | None, max_bytes: int = RESULT_BYTES
) -> list[Hit]:
    """Return the passages of these sources that answer the query best."""
    with open_index(home) as index:
        index.execute("BEGIN")  # one view of an index that may be changing
        return select_hits(_ranked_hits(index, sources, query), count, max_bytes)


def read_lines(
    home: Path,
    sources: Sequence[DocumentSource],
    path: str,
    first: int = 0,
    count: int = DEFAULT_LINES,
    max_bytes: int = OUTPUT_BYTES,
) -> str:
    """Return lines of a document as it was indexed, so that no path can lead to any other file.

    With no `first`, they start where the path says, as in `guide.md:40-52`.
    """
    cited = _CITED_LINES.search(path.strip())
    first = max(first or (int(cited[1]) if cited else 1), 1)
    with open_index(home) as index:
        index.execute("BEGIN")
        document, shown, url = _find_document(index, sources, path)
        lines: list[str] = []
        size = number = 0
        for number, line in _numbered_lines(index, document, first):
            size += len(line.encode()) + 1
            if len(lines) == count or (lines and size > max_bytes):
                lines.append(f"[More: continue with from={number}]")
                number -= 1
                break
            lines.append(line)
    if not lines:
        raise Refusal(f"{inline_code(shown)} ends before line {first}.")
    return str(Hit(shown, first, number, "", url, "\n".join(lines)))


def _ranked_hits(index: sqlite3.Connection, sources: Sequence[DocumentSource], query: str) -> Iterator[Hit]:
    named = {source_key(source): (label, source) for label, source in label_sources(sources).items()}
    statement = f"""SELECT source, name, line, heading, text FROM passages
        JOIN documents ON documents.id = passages.id >> {POSITION_BITS} WHERE passages.id = ?"""
    for passage in rank_passages(index, query, list(named)):
        ((key, name, line, heading, text),) = index.execute(statement, (passage,))
        label, source = named[key]
        first, text = line + len(text) - len(text.lstrip("\n")), text.lstrip("\n").rstrip()
        yield Hit(
            _display_path(label, name), first, first + text.count("\n"), heading, published_url(source, name), text
        )


def _find_document(index: sqlite3.Connection, sources: Sequence[DocumentSource], path: str) -> tuple[int, str, str]:
    """Return a document's id, path and URL.

    It takes the path that a search gave, with or without its lines and first folder, or the document's link or whole
    path.
    """
    path = path.strip().removeprefix("./")
    spellings = (path, _CITED_LINES.sub("", path), unquote(path.partition("#")[0]))
    labels = label_sources(sources).items()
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
        for document, problem in index.execute(statement, (source_key(source), name.encode(errors="replace"))):
            if problem:
                raise Refusal(problem)
            return document, _display_path(label, name), published_url(source, name)
    raise Refusal(f"There is no document {inline_code(path)}. Give a path that memory_search gave.")


def _numbered_lines(index: sqlite3.Connection, document: int, first: int) -> Iterator[tuple[int, str]]:
    low, high = passage_id_range(document)
    statement = """SELECT line, text FROM passages WHERE id BETWEEN
        coalesce((SELECT max(id) FROM passages WHERE id BETWEEN :low AND :high AND line < :first), :low) AND :high"""
    unfinished = ""
    for line, text in index.execute(statement, {"low": low, "high": high, "first": min(first, 2**62)}):
        *whole, unfinished = (unfinished + text).split("\n")
        yield from ((number, each) for number, each in enumerate(whole, line) if number >= first)


def _display_path(label: str, name: str) -> str:
    return f"{label}/{name}" if name else label
