"""Searches and reads one agent's documents. Both wait for the disk, so the bot calls them in a thread."""

import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from threadcrew.config.sections.tools import OUTPUT_BYTES
from threadcrew.config.settings import DocumentRoot
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import inline_code, pluralize

from .document_roots import label_roots, root_key
from .index import POSITION_BITS, open_index, passage_id_range
from .links import SiteLinks
from .ranking import rank_passages

RESULT_BYTES = 8000
MAX_RESULTS = 30
INCOMPLETE_NOTE = "The documents are still being indexed, so this search is incomplete. Try again in a minute."
_NO_MATCHES = "Nothing matches any of these words."
_NEAR_COPY_OVERLAP = 0.8  # the share of their words that two passages have in common

DEFAULT_LINES = 120
_CITED_LINES = re.compile(r"(?::|#L)([0-9]{1,9})(?:-L?[0-9]+)?$")


@dataclass(frozen=True)
class Hit:
    """A passage that a search found, with its file, lines and link."""

    path: str
    first: int  # line
    last: int
    heading: str
    url: str
    text: str
    title: str = ""  # its page's

    def __str__(self) -> str:
        citation = " | ".join(filter(None, (f"{self.path}:{self.first}-{self.last}", self.heading, self.url)))
        return f"[{citation}]\n{self.text}"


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
    home: Path, roots: Sequence[DocumentRoot], query: str, count: int | None, max_bytes: int = RESULT_BYTES
) -> list[Hit]:
    """Return the passages of these roots that answer the query best."""
    with open_index(home) as index:
        index.execute("BEGIN")  # one view of an index that may be changing
        return select_hits(_ranked_hits(index, roots, query), count, max_bytes)


def read_lines(
    home: Path,
    roots: Sequence[DocumentRoot],
    path: str,
    first: int = 0,
    count: int = DEFAULT_LINES,
    max_bytes: int = OUTPUT_BYTES,
) -> Hit | str:
    """Return lines of a document as it was indexed, so that no path can lead to any other file; or a folder's list.

    With no `first`, they start where the path says, as in `guide.md:40-52`.
    """
    cited = _CITED_LINES.search(path.strip())
    first = max(first or (int(cited[1]) if cited else 1), 1)
    with open_index(home) as index:
        index.execute("BEGIN")
        if (found := _find_document(index, roots, path)) is None:
            if path and (pages := _list_folder(index, roots, path.strip().removeprefix("./").strip("/"), count)):
                return _format_list(pages, first, count, max_bytes)
            raise Refusal(f"There is no document {inline_code(path)}. Give a path that memory_search gave.")
        document, shown, url, title = found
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
    return Hit(shown, first, number, "", url, "\n".join(lines), title)


def list_contents(home: Path, roots: Sequence[DocumentRoot], max_bytes: int) -> str | None:
    """Return each document's path and title, a line for each, or None if they do not fit."""
    with open_index(home) as index:
        lines = []
        for path, title in _list_pages(index, roots):
            lines.append(line := _format_page(path, title))
            if (max_bytes := max_bytes - len(line.encode()) - 1) < 0:
                return None
    return "\n".join(lines)


def _list_pages(index: sqlite3.Connection, roots: Sequence[DocumentRoot]) -> Iterator[tuple[str, str]]:
    statement = "SELECT name, title FROM documents WHERE root = ? AND problem = '' ORDER BY name"
    for label, root in label_roots(roots).items():
        for name, title in index.execute(statement, (root_key(root),)):
            yield _display_path(label, name), title


def _list_folder(index: sqlite3.Connection, roots: Sequence[DocumentRoot], folder: str, most: int) -> list[str]:
    """List the documents under a folder. Where there are more than `most`, each folder in it takes one line."""
    prefix = f"{folder}/" if folder else ""
    pages = [(path, title) for path, title in _list_pages(index, roots) if path.startswith(prefix)]
    if len(pages) <= most:
        return [_format_page(*page) for page in pages]
    inner = Counter(path[len(prefix) :].partition("/")[0] for path, _ in pages if "/" in path[len(prefix) :])
    own = [_format_page(path, title) for path, title in pages if "/" not in path[len(prefix) :]]
    return [*(f"{prefix}{name}/ | {pluralize(count, 'document')}" for name, count in inner.items()), *own]


def _format_list(entries: list[str], first: int, count: int, max_bytes: int) -> str:
    lines: list[str] = []
    for number, line in enumerate(entries[first - 1 :], first):
        max_bytes -= len(line.encode()) + 1
        if len(lines) == count or (lines and max_bytes < 0):
            lines.append(f"[More: continue with from={number}]")
            break
        lines.append(line)
    return "\n".join(lines) or f"The list ends before line {first}."


def _format_page(path: str, title: str) -> str:
    return f"{path} | {title}" if title else path


def _ranked_hits(index: sqlite3.Connection, roots: Sequence[DocumentRoot], query: str) -> Iterator[Hit]:
    named = {root_key(root): (label, SiteLinks(root)) for label, root in label_roots(roots).items()}
    statement = f"""SELECT root, name, line, heading, text, title, slug, page_id FROM passages
        JOIN documents ON documents.id = passages.id >> {POSITION_BITS} WHERE passages.id = ?"""
    for passage in rank_passages(index, query, list(named)):
        ((key, name, line, heading, text, title, *front),) = index.execute(statement, (passage,))
        label, links = named[key]
        first, text = line + len(text) - len(text.lstrip("\n")), text.lstrip("\n").rstrip()
        path, url = _display_path(label, name), links.get_url(name, *front)
        yield Hit(path, first, first + text.count("\n"), heading, url, text, title or PurePosixPath(path).stem)


def _find_document(
    index: sqlite3.Connection, roots: Sequence[DocumentRoot], path: str
) -> tuple[int, str, str, str] | None:
    """Return a document's id, path, URL and title.

    It takes the path that a search gave, with or without its lines and first folder, or the document's link or whole
    path.
    """
    path = path.strip().removeprefix("./")
    spellings = (path, _CITED_LINES.sub("", path), unquote(path.partition("#")[0]))
    labels = label_roots(roots).items()
    tries = [
        (label, root, each[len(start) + 1 :])
        for each in spellings
        for label, root in labels
        for start in (label, str(root.path), (root.url or label).rstrip("/"))
        if f"{each}/".startswith(f"{start}/")
    ]
    tries += [(label, root, each) for each in spellings if each for label, root in labels]
    for label, root, name in tries:
        statement = "SELECT id, problem, title, slug, page_id FROM documents WHERE root = ? AND name = CAST(? AS TEXT)"
        for document, problem, title, *front in index.execute(
            statement, (root_key(root), name.encode(errors="replace"))
        ):
            if problem:
                raise Refusal(problem)
            shown = _display_path(label, name)
            return document, shown, SiteLinks(root).get_url(name, *front), title or PurePosixPath(shown).stem
    for label, root in labels:
        if root.url and path.startswith(root.url.partition("{page}")[0]):
            links, wanted = SiteLinks(root), path.partition("#")[0].rstrip("/")
            statement = "SELECT id, name, title, slug, page_id FROM documents WHERE root = ? AND problem = ''"
            for document, name, title, *front in index.execute(statement, (root_key(root),)):
                if (url := links.get_url(name, *front)).rstrip("/") == wanted:
                    return document, _display_path(label, name), url, title or PurePosixPath(name or label).stem
    return None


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
