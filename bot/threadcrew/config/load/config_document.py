"""Parses a JSON5 config and its includes, keeping the file and line of each key for error messages."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import json5

from ..errors import ConfigError
from ..text_files import read_text
from .environment import absolute_path
from .live_reload import FileStamps

MAX_NESTING = 40

KeyPath = tuple[str | int, ...]

# By the character at which reading stopped. The text itself is never quoted: it may be a secret.
_SYNTAX_ERRORS = {
    "": "the file ends too early; an object or a comment is not closed, or there is no object",
    "#": "comments start with //",
    "\n": "this string is not closed on its line",
    **dict.fromkeys("“”‘’„", "curly quotes do not work here; use straight ones"),
}
_NO_KEY_STARTS = tuple("#“”‘’„")
_GENERIC_SYNTAX_ERROR = (
    "this is not JSON5. Look for a missing comma or bracket, a lone backslash, or text or an id that lacks its quotes"
)
_TOKEN = re.compile(  # a comment or a string that is not closed runs to the end, so that nothing is read twice
    r"""//[^\n\u2028\u2029]*|/\*(?s:.*?)(?:\*/|\Z)|("(?s:[^"\\]|\\.)*+"?|'(?s:[^'\\]|\\.)*+'?|[^\s:,{}[\]"'/]+)|:"""
)


MAX_CONFIG_BYTES = 1_000_000
MAX_INCLUDE_DEPTH = 10
MAX_INCLUDES = 1000


class JsonObject(dict[str, Any]):
    """A JSON5 object that remembers the file and line of each of its keys."""

    def __init__(self) -> None:
        self.files: dict[str, Path] = {}
        self.lines: dict[str, int] = {}


def format_key(key: KeyPath) -> str:
    """Write a key path as people do: `agents.list[0].id`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")


def parse_json5(text: str, file: Path) -> Any:
    """Parse JSON5 text, with a `JsonObject` for each object. A `ConfigError` names the line and column of a fault."""
    if not text.strip():  # a failed save must not pass for a config with no allowlists
        raise ConfigError(f"{file}: is empty. For the defaults, write {{}} in it.")
    # json5 takes 20 ms for a page of comments. Without them, all else still has its line and column.
    text = _TOKEN.sub(lambda token: "" if token[0].startswith("//") else token[0], text)
    try:
        value, error, position = json5.parse(text, object_pairs_hook=tuple)
    except RecursionError:
        raise _nesting_error(file) from None
    if error:
        if text.endswith(_NO_KEY_STARTS, 0, position):  # where it expects a key, json5 stops one character late
            position -= 1
        line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
        raise ConfigError(
            f"{file}:{line}:{column}: {_SYNTAX_ERRORS.get(text[position : position + 1], _GENERIC_SYNTAX_ERROR)}."
        )
    return _build_objects(value, (), file, _key_lines(text))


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


def _key_lines(text: str) -> Iterator[int]:
    """Yield the line of each key in the order of the text, since json5 keeps no positions.

    A key is what comes before a colon.
    """
    line, counted, word = 1, 0, 0
    for token in _TOKEN.finditer(text):
        if token[1]:
            word = token.start()
        elif token[0] == ":":
            line, counted = line + text.count("\n", counted, word), word
            yield line


def _build_objects(value: Any, key: KeyPath, file: Path, lines: Iterator[int]) -> Any:
    if len(key) > MAX_NESTING:
        raise _nesting_error(file)
    if isinstance(value, str):
        return _join_surrogates(value)
    if isinstance(value, list):
        return [_build_objects(item, (*key, index), file, lines) for index, item in enumerate(value)]
    if not isinstance(value, tuple):
        return value
    table = JsonObject()
    for raw, item in value:
        if (name := _join_surrogates(raw)) in table:
            remedy = f"Merge it with the one on line {table.lines[name]}."
            raise ConfigError(f"{file}:{next(lines, 0)}: {format_key((*key, name))}: is given twice. {remedy}")
        table.files[name], table.lines[name] = file, next(lines, 0)
        table[name] = _build_objects(item, (*key, name), file, lines)
    return table


def _join_surrogates(text: str) -> str:
    """Join the two halves in which json5 leaves an escaped emoji."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _nesting_error(file: Path) -> ConfigError:
    return ConfigError(f"{file}: values are nested over {MAX_NESTING} deep.")


class ConfigDocument:
    """One parsed config file, with its includes merged in. With no path, it is empty."""

    def __init__(self, path: Path | None, stamps: FileStamps | None = None) -> None:
        self.path = path
        self._stamps = FileStamps() if stamps is None else stamps
        self.folder = path.parent if path else Path.cwd()
        self.files: set[Path] = set()  # it and its includes
        self._bytes = self._includes = 0
        self.root = self._read((path,), 0) if path else JsonObject()
        if not isinstance(self.root, JsonObject):
            raise ConfigError(f"{path}: the file must hold one object: {{ key: value, … }}.")

    def error(self, key: KeyPath, cause: str) -> ConfigError:
        """Return a `ConfigError` that names the key and its file."""
        return ConfigError(f"{self.file_prefix(key)}{format_key(key)}: {cause}".rstrip())

    def file_prefix(self, key: KeyPath) -> str:
        """Return `file: ` for the key, or for the nearest key above it that was written."""
        node: Any = self.root
        file = self.path
        for part in key:
            if isinstance(node, JsonObject) and part in node.files:
                file, node = node.files[str(part)], node.get(str(part))
            elif isinstance(node, list) and isinstance(part, int) and part < len(node):
                node = node[part]
                file = next(iter(node.files.values()), file) if isinstance(node, JsonObject) else file
            else:
                break
        return f"{file}: " if file else ""

    def _read(self, chain: tuple[Path, ...], depth: int) -> Any:
        text = read_text(self._stamps.record(chain[-1]), MAX_CONFIG_BYTES)
        self.files.add(chain[-1])
        self._bytes += len(text.encode())
        if self._bytes > MAX_CONFIG_BYTES:
            raise ConfigError(f"{chain[0]}: with its includes, is over the limit of 1 MB.")
        value = parse_json5(text, chain[-1])
        return self._expand_includes(value, chain, depth) if "$include" in text else value

    def _expand_includes(self, value: Any, chain: tuple[Path, ...], depth: int) -> Any:
        if depth > MAX_NESTING:
            raise ConfigError(f"{chain[-1]}: values are nested over {MAX_NESTING} deep.")
        if isinstance(value, list):
            return [self._expand_includes(item, chain, depth + 1) for item in value]
        if not isinstance(value, JsonObject):
            return value
        including = "$include" in value
        names = value.pop("$include", None)
        for key, item in value.items():
            value[key] = self._expand_includes(item, chain, depth + 1)
        if not including:
            return value
        where = f"{value.files.pop('$include')}: $include"
        names = names if isinstance(names, list) else [names]
        merged: Any = JsonObject()
        for name in names:
            merged = _merge(merged, self._read_include(name, where, chain, depth))
        if value and not isinstance(merged, JsonObject):
            raise ConfigError(f"{where}: has keys beside it, so the included file must hold an object.")
        return _merge(merged, value) if value else merged

    def _read_include(self, name: Any, where: str, chain: tuple[Path, ...], depth: int) -> Any:
        if not isinstance(name, str) or "\0" in name:
            raise ConfigError(f"{where}: expected a file name, or a list of them.")
        path = absolute_path(name, chain[-1].parent)
        self._includes += 1
        if path in chain:
            raise ConfigError(f"{where}: {path.name} includes itself.")
        if len(chain) > MAX_INCLUDE_DEPTH:
            raise ConfigError(f"{where}: includes are nested over {MAX_INCLUDE_DEPTH} deep.")
        if self._includes > MAX_INCLUDES:
            raise ConfigError(f"{where}: there are over {MAX_INCLUDES} includes.")
        try:
            return self._read((*chain, path), depth)
        except ConfigError as error:
            raise ConfigError(f"{error}\n  included from {chain[-1]}") from None


def _merge(earlier: Any, later: Any) -> Any:
    """Merge two values: objects key by key, and lists end to end. Otherwise the later value wins."""
    if isinstance(earlier, list) and isinstance(later, list):
        return earlier + later
    if not (isinstance(earlier, JsonObject) and isinstance(later, JsonObject)):
        return later
    for key, value in later.items():
        earlier[key] = _merge(earlier.get(key), value)
    earlier.files |= later.files
    earlier.lines |= later.lines
    return earlier
