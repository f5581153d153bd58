"""JSON5 text into tables that remember the file and line of each key, so that a message can point at it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import json5

from ..errors import ConfigError

MAX_NESTING = 40

Key = tuple[str | int, ...]

# By the character at which reading stopped. The text itself is never quoted: it may be a secret.
_CAUSES = {
    "": "the file ends too early; an object or a comment is not closed, or there is no object",
    "#": "comments start with //",
    "\n": "this string is not closed on its line",
    **dict.fromkeys("“”‘’„", "curly quotes do not work here; use straight ones"),
}
_NO_KEY_STARTS = tuple("#“”‘’„")
_USUAL_CAUSES = (
    "this is not JSON5. Look for a missing comma or bracket, a lone backslash, or text or an id that lacks its quotes"
)
_TOKEN = re.compile(  # a comment or a string that is not closed runs to the end, so that nothing is read twice
    r"""//[^\n\u2028\u2029]*|/\*(?s:.*?)(?:\*/|\Z)|("(?s:[^"\\]|\\.)*+"?|'(?s:[^'\\]|\\.)*+'?|[^\s:,{}[\]"'/]+)|:"""
)


class Table(dict[str, Any]):
    def __init__(self) -> None:
        self.files: dict[str, Path] = {}
        self.lines: dict[str, int] = {}


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")


def parse(text: str, file: Path) -> Any:
    if not text.strip():  # a failed save must not pass for a config with no allowlists
        raise ConfigError(f"{file}: is empty. For the defaults, write {{}} in it.")
    # json5 takes 20 ms for a page of comments. Without them, all else still has its line and column.
    text = _TOKEN.sub(lambda token: "" if token[0].startswith("//") else token[0], text)
    try:
        value, error, position = json5.parse(text, object_pairs_hook=tuple)
    except RecursionError:
        raise _too_deep(file) from None
    if error:
        if text.endswith(_NO_KEY_STARTS, 0, position):  # where it expects a key, json5 stops one character late
            position -= 1
        line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
        raise ConfigError(f"{file}:{line}:{column}: {_CAUSES.get(text[position : position + 1], _USUAL_CAUSES)}.")
    return _with_tables(value, (), file, _lines_of_keys(text))


def lines_of_items(text: str) -> list[int]:
    """The line on which each item starts, for a text that `parse` has read as a list."""
    lines: list[int] = []
    line, counted, depth, previous = 1, 0, 0, ""
    for token in re.finditer(_TOKEN.pattern + r"|[{}[\],]", text):
        if token[0].startswith("/"):
            continue
        if depth == 1 and previous in ("[", ",") and token[0] != "]":
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            lines.append(line)
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        previous = token[0]
    return lines


def _lines_of_keys(text: str) -> Iterator[int]:
    """In the order in which they are written, since json5 keeps no positions. A key is what comes before a colon."""
    line, counted, word = 1, 0, 0
    for token in _TOKEN.finditer(text):
        if token[1]:
            word = token.start()
        elif token[0] == ":":
            line, counted = line + text.count("\n", counted, word), word
            yield line


def _with_tables(value: Any, key: Key, file: Path, lines: Iterator[int]) -> Any:
    if len(key) > MAX_NESTING:
        raise _too_deep(file)
    if isinstance(value, str):
        return _joined(value)
    if isinstance(value, list):
        return [_with_tables(item, (*key, index), file, lines) for index, item in enumerate(value)]
    if not isinstance(value, tuple):
        return value
    table = Table()
    for written, item in value:
        if (name := _joined(written)) in table:
            raise ConfigError(f"{file}:{next(lines, 0)}: {dotted((*key, name))}: is given twice.")
        table.files[name], table.lines[name] = file, next(lines, 0)
        table[name] = _with_tables(item, (*key, name), file, lines)
    return table


def _joined(text: str) -> str:
    """json5 leaves an escaped emoji in its two halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _too_deep(file: Path) -> ConfigError:
    return ConfigError(f"{file}: values are nested over {MAX_NESTING} deep.")
