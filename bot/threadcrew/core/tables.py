"""Discord shows a Markdown table as raw pipes. This draws a narrow one as a grid, and any other as a list."""

import re
from itertools import takewhile, zip_longest

from .text import clip

PHONE_COLUMNS = 36  # of a code block, past which its lines wrap
_GAP = "  "
_LABEL_CHARACTERS = 60
_MARGIN = re.compile(r"[ \t>]*")
_RULE_CELL = re.compile(r":?-+:?")
_CELL = re.compile(r"((?:\\.|`[^`]{1,80}`|[^|])*)\|")
_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_STYLED = re.compile(r"`([^`]+)`|(?<![\w*])(\*\*|\*|__)(\S(?:.*?\S)?)\2(?![\w*])")
_LOST_IN_CODE = re.compile(r"https?://|<[@#:/]|<[at]:|```|~~|\|\|")  # links, mentions, emoji, times and spoilers


def readable(text: str) -> str:
    """A table inside a code block is meant to be seen as it was written."""
    if "|" not in text:
        return text
    lines, shown = text.split("\n"), []
    index, in_code = 0, False
    while index < len(lines):
        line = lines[index]
        if not in_code and index + 1 < len(lines) and (rule := _rule(line, lines[index + 1])):
            body = list(takewhile(lambda row: "|" in row, (lines[row] for row in range(index + 2, len(lines)))))
            rows = [_cells(row) for row in (line, *body)]
            quote = "> " * line.lstrip().startswith(">")
            shown += (None if quote else _grid(rows, rule)) or [quote + entry for entry in _list(rows)]
            index += 2 + len(body)
        else:
            shown.append(line)
            in_code ^= line.count("```") % 2 == 1
            index += 1
    return "\n".join(shown)


def _rule(header: str, line: str) -> list[str]:
    """The cells of the line under a table's header, if it is one."""
    if "|" not in header or "|" not in line or "```" in header or line.strip("|:-> \t\r"):
        return []
    cells = _cells(line)
    return cells if all(map(_RULE_CELL.fullmatch, cells)) else []


def _cells(row: str) -> list[str]:
    row = _MARGIN.sub("", row, count=1).rstrip().removeprefix("|")
    cells = _CELL.findall(row if row.endswith("|") and not row.endswith("\\|") else row + " |")
    return [_BREAK.sub(" ", cell).replace("\\|", "|").strip() for cell in cells]


def _grid(rows: list[list[str]], rule: list[str]) -> list[str] | None:
    from rich.cells import cell_len

    if max(map(len, rows)) > PHONE_COLUMNS // 3 or any(
        len(cell) > 2 * PHONE_COLUMNS or _LOST_IN_CODE.search(cell) for row in rows for cell in row
    ):
        return None
    columns = [[_unstyled(cell) for cell in column] for column in zip_longest(*rows, fillvalue="")]
    widths = [max(map(cell_len, column)) for column in columns]
    if sum(widths) + len(_GAP) * (len(widths) - 1) > PHONE_COLUMNS:
        return None
    for index, (column, width) in enumerate(zip(columns, widths, strict=True)):
        to_the_right = index < len(rule) and rule[index].endswith(":") and not rule[index].startswith(":")
        for row, cell in enumerate(column):
            padding = " " * (width - cell_len(cell))
            column[row] = padding + cell if to_the_right else cell + padding
        column.insert(1, "-" * width)
    return ["```", *(_GAP.join(row).rstrip() for row in zip(*columns, strict=True)), "```"]


def _list(rows: list[list[str]]) -> list[str]:
    """Each row is headed by its first cell, and every value stands beside its column's name."""
    header, *body = rows
    if not body:
        return [" · ".join(header)]
    labels = [f"{clip(cell.replace('**', ''), _LABEL_CHARACTERS)}: " if cell else "" for cell in header]
    entries = []
    for row in body:
        first, *rest = (
            f"{labels[at] if at < len(labels) else ''}{cell}" if cell else "" for at, cell in enumerate(row)
        )
        entries += [f"**{first.replace('**', '')}**"] if first else []
        entries += [f"- {value}" for value in rest if value]
    return entries


def _unstyled(cell: str) -> str:
    return _STYLED.sub(lambda styled: styled[1] or _unstyled(styled[3]), cell)
