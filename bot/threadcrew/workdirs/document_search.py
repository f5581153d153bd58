"""Lets `grep` search a PDF, an Office file or UTF-16 as the text that `read` shows, with the same line numbers."""

import re
from collections.abc import Iterator, Sequence

from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import pluralize

from .files import Files

MOST = 5  # in one search, since each takes a process
_SUFFIXES = (".pdf", ".docx", ".xlsx", ".pptx")
_STARTS = (b"%PDF-", b"\xff\xfe", b"\xfe\xff")
_NEIGHBOUR_CHARACTERS = 150
_LINE_CHARACTERS = 300


def is_document(name: str, start: bytes) -> bool:
    return name.lower().endswith(_SUFFIXES) or start.startswith(_STARTS)


def around(match: re.Match[str]) -> str:
    """The matching line, or that part of a long one."""
    line = match.string
    start = max(min(match.start() - _LINE_CHARACTERS // 3, len(line) - _LINE_CHARACTERS), 0)
    end = start + _LINE_CHARACTERS
    return f"{'…' * bool(start)}{line[start:end]}{'…' * (end < len(line))}"


def matches(files: Files, pattern: re.Pattern[str], paths: Sequence[str]) -> Iterator[str]:
    """Says what it could not search, lest no match be taken for absence."""
    for path in paths[:MOST]:
        try:
            yield from _matches(pattern, path, files.read(path))
        except Refusal as why:
            yield f"[{path} was not searched. {why}]"
    if rest := paths[MOST:]:
        yield f"[Not searched: {pluralize(len(rest), 'more document')}, from {rest[0]} on. Narrow path or glob.]"


def _matches(pattern: re.Pattern[str], path: str, data: bytes) -> Iterator[str]:
    # Most searches meet no document, and would start slower for these.
    import asyncio

    from threadcrew.documents import reader

    document, first = asyncio.run(reader.read(path, data)), 1
    for part in document.parts:
        lines, label = part.shown.split("\n"), part.label and f"[{part.label}] "
        for index, line in enumerate(lines):
            if match := pattern.search(line):
                shown = around(match)
                if document.kind == "pdf":  # its lines end in mid-sentence
                    before = lines[index - 1][-_NEIGHBOUR_CHARACTERS:] if index > 1 else ""
                    after = "".join(lines[index + 1 : index + 2])[:_NEIGHBOUR_CHARACTERS]
                    shown = f"{before} {shown} {after}".strip()
                yield f"{path}:{first + index}:{label * bool(index)}{shown}"
        first += len(lines)
    if scans := list(document.scans()):
        yield f"[Not searched: {pluralize(len(scans), 'scanned page')} of {path}, from line {scans[0]} on.]"
