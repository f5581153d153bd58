"""Redraws Markdown tables, which Discord shows as raw pipes: a narrow one as a grid, and any other as a list."""

import re
from itertools import zip_longest

from threadcrew.core.formatting import truncate

PHONE_COLUMNS = 36  # of a code block, past which its lines wrap
_GAP = "  "
_LABEL_CHARACTERS = 60
_MARGIN = re.compile(r"[ \t>]*")
_RULE = re.compile(r"[ \t>|:+]*[-—–=][-—–= \t\r|:+]*")
_BORDERED = re.compile(r"[ \t>]*\|(?!\|).*[^|]\|\s*")  # and so no spoiler
_ESCAPE = re.compile(r"\\([_*~#<>\[\]$])|&\w{2,6};")
_CELL = re.compile(r"((?:\\.|`[^`]{1,80}`|[^|])*)\|")
_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_STYLED = re.compile(r"`([^`]+)`|(?<![\w*])(\*\*|\*|__)(\S(?:.*?\S)?)\2(?![\w*])")
_LOST_IN_CODE = re.compile(r"https?://|<[@#:/]|<[at]:|```|~~|\|\|")  # links, mentions, emoji, times and spoilers


def redraw_tables(text: str) -> str:
    """Return the text with its tables redrawn. One inside a code block stays as it was written."""
    if "|" not in text:
        return text
    lines, shown = text.split("\n"), []
    index, in_code = 0, False
    while index < len(lines):
        line = lines[index]
        if not in_code and (table := _parse_table(lines, index)):
            rows, rule, index = table
            quote = "> " * line.lstrip().startswith(">")
            shown += (None if quote else _draw_grid(rows, rule)) or [quote + entry for entry in _draw_list(rows)]
        else:
            shown.append(line)
            in_code ^= line.count("```") % 2 == 1
            index += 1
    return "\n".join(shown)


def _parse_table(lines: list[str], start: int) -> tuple[list[list[str]], list[str], int] | None:
    """Return the rows of a table that starts here, the cells of the rule under its header, and the line after it."""
    header, bordered = lines[start], bool(_BORDERED.fullmatch(lines[start]))
    if "|" not in header or "```" in header or _RULE.fullmatch(header):
        return None
    # Some models put a blank line after every row.
    step = 2 if bordered and not "".join(lines[start + 1 : start + 2]).strip() else 1
    end = start + step
    if end >= len(lines) or "|" not in lines[end]:
        return None
    rule = _split_cells(lines[end]) if _RULE.fullmatch(lines[end]) else []
    if not rule and not (step == 1 and bordered and _has_same_columns(header, lines[end])):
        return None
    while end < len(lines) and _is_row(lines[end], bordered) and (step == 1 or not lines[end - 1].strip()):
        end += step
    rows = [_split_cells(row) for row in lines[start:end:step] if not (_RULE.fullmatch(row) and "--" in row)]
    return [rows[0], *(row for row in rows[1:] if row != rule)], rule, end - step + 1


def _has_same_columns(header: str, line: str) -> bool:
    return bool(_BORDERED.fullmatch(line)) and len(_split_cells(header)) == len(_split_cells(line)) > 1


def _is_row(line: str, bordered: bool) -> bool:
    """Whether the line continues the table.

    Under a header with borders, a sentence that happens to hold a pipe is no row.
    """
    return "|" in line and (not bordered or line.lstrip(" \t>").startswith("|") or line.rstrip().endswith("|"))


def _split_cells(row: str) -> list[str]:
    row = _MARGIN.sub("", row, count=1).rstrip().removeprefix("|")
    cells = _CELL.findall(row if row.endswith("|") and not row.endswith("\\|") else row + " |")
    return [_BREAK.sub(" ", cell).replace("\\|", "|").strip() for cell in cells]


def _draw_grid(rows: list[list[str]], rule: list[str]) -> list[str] | None:
    """Draw the rows as a code block, or return None if that would wrap on a phone or break a link."""
    from rich.cells import cell_len

    if max(map(len, rows)) > PHONE_COLUMNS // 3 or any(
        len(cell) > 2 * PHONE_COLUMNS or _LOST_IN_CODE.search(cell) for row in rows for cell in row
    ):
        return None
    columns = [[_strip_styles(cell) for cell in column] for column in zip_longest(*rows, fillvalue="")]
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


def _draw_list(rows: list[list[str]]) -> list[str]:
    """Draw each row under its first cell, with every value beside its column's name."""
    header, *body = rows
    if not body:
        return [" · ".join(header)]
    labels = [f"{truncate(cell.replace('**', ''), _LABEL_CHARACTERS)}: " if cell else "" for cell in header]
    entries = []
    for row in body:
        first, *rest = (
            f"{labels[at] if at < len(labels) else ''}{cell}" if cell else "" for at, cell in enumerate(row)
        )
        entries += [f"**{first.replace('**', '')}**"] if first else []
        entries += [f"- {value}" for value in rest if value]
    return entries


def _strip_styles(cell: str) -> str:
    import html

    if "`" not in cell:
        cell = _ESCAPE.sub(lambda escape: escape[1] or html.unescape(escape[0]), cell)
    return _STYLED.sub(lambda styled: styled[1] or _strip_styles(styled[3]), cell)
