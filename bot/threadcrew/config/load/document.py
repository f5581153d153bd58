"""One config file with its includes joined in, and the file in which each of its keys was written."""

from pathlib import Path
from typing import Any

from ..errors import ConfigError
from ..text import read_text
from .environment import absolute
from .stamps import Stamps
from .syntax import MAX_NESTING, Key, Table, dotted, parse

MAX_CONFIG_BYTES = 1_000_000
MAX_INCLUDE_DEPTH = 10
MAX_INCLUDES = 1000


class Document:
    def __init__(self, path: Path | None, stamps: Stamps | None = None) -> None:
        self.path = path
        self._stamps = Stamps() if stamps is None else stamps
        self.folder = path.parent if path else Path.cwd()
        self.files: set[Path] = set()  # it and its includes
        self._bytes = self._includes = 0
        self.root = self._read((path,), 0) if path else Table()
        if not isinstance(self.root, Table):
            raise ConfigError(f"{path}: the file must hold one object: {{ key: value, … }}.")

    def error(self, key: Key, cause: str) -> ConfigError:
        return ConfigError(f"{self.place(key)}{dotted(key)}: {cause}".rstrip())

    def place(self, key: Key) -> str:
        """`file: ` of the key, or of the nearest thing around it that was written."""
        node: Any = self.root
        file = self.path
        for part in key:
            if isinstance(node, Table) and part in node.files:
                file, node = node.files[str(part)], node.get(str(part))
            elif isinstance(node, list) and isinstance(part, int) and part < len(node):
                node = node[part]
                file = next(iter(node.files.values()), file) if isinstance(node, Table) else file
            else:
                break
        return f"{file}: " if file else ""

    def _read(self, chain: tuple[Path, ...], depth: int) -> Any:
        text = read_text(self._stamps.note(chain[-1]), MAX_CONFIG_BYTES)
        self.files.add(chain[-1])
        self._bytes += len(text.encode())
        if self._bytes > MAX_CONFIG_BYTES:
            raise ConfigError(f"{chain[0]}: with its includes, is over the limit of 1 MB.")
        value = parse(text, chain[-1])
        return self._expand(value, chain, depth) if "$include" in text else value

    def _expand(self, value: Any, chain: tuple[Path, ...], depth: int) -> Any:
        if depth > MAX_NESTING:
            raise ConfigError(f"{chain[-1]}: values are nested over {MAX_NESTING} deep.")
        if isinstance(value, list):
            return [self._expand(item, chain, depth + 1) for item in value]
        if not isinstance(value, Table):
            return value
        including = "$include" in value
        names = value.pop("$include", None)
        for key, item in value.items():
            value[key] = self._expand(item, chain, depth + 1)
        if not including:
            return value
        where = f"{value.files.pop('$include')}: $include"
        names = names if isinstance(names, list) else [names]
        merged: Any = Table()
        for name in names:
            merged = _merge(merged, self._include(name, where, chain, depth))
        if value and not isinstance(merged, Table):
            raise ConfigError(f"{where}: has keys beside it, so the included file must hold an object.")
        return _merge(merged, value) if value else merged

    def _include(self, name: Any, where: str, chain: tuple[Path, ...], depth: int) -> Any:
        if not isinstance(name, str) or "\0" in name:
            raise ConfigError(f"{where}: expected a file name, or a list of them.")
        path = absolute(name, chain[-1].parent)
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
    """Objects merge key by key and lists join; otherwise the later value wins."""
    if isinstance(earlier, list) and isinstance(later, list):
        return earlier + later
    if not (isinstance(earlier, Table) and isinstance(later, Table)):
        return later
    for key, value in later.items():
        earlier[key] = _merge(earlier.get(key), value)
    earlier.files |= later.files
    earlier.lines |= later.lines
    return earlier
