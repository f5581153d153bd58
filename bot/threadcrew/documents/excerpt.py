"""Cuts a document that is too long for a prompt, and says which lines of it are left out."""

from .reader import Document, DocumentPart

TABLE_ROWS = 20
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
_GAP_BYTES = 120  # of the note that stands for the lines left out
_LEAST_TABLE_BYTES = 1000


def is_table(name: str, document: Document) -> bool:
    return document.kind == "workbook" or (document.kind == "text" and name.lower().endswith(_TABLE_SUFFIXES))


def count_lines(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n"))


def cut_to_ends(text: str, size: int) -> str:
    """Return a text's start and end in `size` bytes. The end gets more, since a log's errors are mostly there."""
    size = max(size - _GAP_BYTES, 0)
    start, end = _take_start(text, size // 3), _take_end(text[-size - 1 :].removesuffix("\n"), size * 2 // 3)
    first = start.count("\n") + 1
    last = max(first, count_lines(text) - end.count("\n") - bool(end))
    return "\n".join(filter(None, (start.removesuffix("\n"), _describe_gap(first, last), end)))


def cut_to_first_rows(document: Document, size: int) -> str:
    """Return the header and first rows of each table in a document, in `size` bytes."""
    shown, line = [], 1
    for index, part in enumerate(document.parts):
        if index and size < _LEAST_TABLE_BYTES + _GAP_BYTES:
            shown.append(f"Sheets not shown: {len(document.parts) - index}.")
            shown.append(_describe_gap(line, count_lines(document.text)))
            break
        share = min(max(size // (len(document.parts) - index), _LEAST_TABLE_BYTES), size - _GAP_BYTES)
        shown.append(_cut_table(part, line, share))
        size -= len(shown[-1].encode()) + 1
        line += part.labelled_text.count("\n") + 1
    return "\n".join(shown)


def _cut_table(part: DocumentPart, first_line: int, size: int) -> str:
    text, rows = part.labelled_text, list[str]()
    wanted = 1 + TABLE_ROWS + (2 if part.label else 0)  # a sheet starts with its name and its size
    start = _take_start(text, max(size - _GAP_BYTES, 0))
    quotes = 0
    for row in start.removesuffix("\n").split("\n")[: 5 * wanted]:
        rows.append(row)
        quotes += row.count('"')
        wanted -= quotes % 2 == 0  # else the line ends inside a quoted cell
        if not wanted:
            break
    kept = "\n".join(rows)
    if kept == text.removesuffix("\n"):
        return kept
    whole_rows = len(rows) - (text[len(kept)] != "\n")
    return f"{kept}\n{_describe_gap(first_line + whole_rows, first_line + count_lines(text) - 1)}"


def _describe_gap(first: int, last: int) -> str:
    return f"[Lines {first}-{last} are left out. Grep the file, or read from offset {first}.]"


def _take_start(text: str, size: int) -> str:
    start = text[:size].encode()[:size].decode(errors="ignore")
    cut = start.rfind("\n") + 1
    return start[:cut] if cut > len(start) // 2 and len(start) < len(text) else start


def _take_end(text: str, size: int) -> str:
    end = text[-size:].encode()[-size:].decode(errors="ignore") if size else ""
    cut = end.find("\n") + 1
    return end[cut:] if cut < len(end) // 2 else end
