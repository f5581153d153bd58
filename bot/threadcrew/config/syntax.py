"""JSON5 text into tables that remember the file and line of each key, so that every error can point at its cause."""

import re
from pathlib import Path
from typing import Any

from .errors import ConfigError

MAX_NESTING = 40
_TOKEN = re.compile(
    r"""(?:[\s\ufeff]++|//[^\n]*+|/\*.*?\*/)*+
    (?P<token>[{}\[\]:,]|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|[\w$.+-]++|/\*|.|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPES = dict(zip("bfnrtv0", "\b\f\n\r\t\v\0", strict=True)) | dict.fromkeys("\n\u2028\u2029", "")
_WORDS = {"true": True, "false": False, "null": None}
_KEY = re.compile(r"[\w$]+")
_INTEGER = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,99}|0[xX][0-9a-fA-F]{1,99})")
_FLOAT = re.compile(r"[+-]?(?:Infinity|NaN|(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)")
_UNFINISHED = {
    "": "the file ends too early; a closing bracket is missing",
    "/*": "this comment is never closed",
    "#": "comments start with //",
    **dict.fromkeys("\"'", "this string is not closed on its line"),
    **dict.fromkeys("“”‘’„", "curly quotes do not work here; use straight ones"),
}


class Table(dict[str, Any]):
    def __init__(self) -> None:
        self.places: dict[str, tuple[Path, int]] = {}


def parse(text: str, file: Path) -> Any:
    reader = _Reader(text, file)
    if not reader.token:  # a failed save must not pass for a config with no allowlists
        raise ConfigError(f"{file}: is empty. For the defaults, write {{}} in it.")
    value = reader.value(0)
    if reader.token:
        raise reader.expected("the end of the file")
    return value


class _Reader:
    def __init__(self, text: str, file: Path) -> None:
        self.text, self.file = text, file
        self.tokens = _TOKEN.finditer(text)
        self.token, self.start, self.line = "", 0, 1
        self.advance()

    def advance(self) -> None:
        match = next(self.tokens)
        start = match.start("token")
        self.line += self.text.count("\n", self.start, start)
        self.token, self.start = match["token"], start

    def take(self, sign: str) -> bool:
        found = self.token == sign
        if found:
            self.advance()
        return found

    def error(self, cause: str) -> ConfigError:
        # The text itself is never quoted: it may be a secret.
        column = self.start - self.text.rfind("\n", 0, self.start)
        return ConfigError(f"{self.file}:{self.line}:{column}: {cause}.")

    def expected(self, what: str) -> ConfigError:
        return self.error(_UNFINISHED.get(self.token, f"expected {what}"))

    def value(self, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise self.error(f"values are nested over {MAX_NESTING} deep")
        if self.take("{"):
            return self.table(depth + 1)
        if self.take("["):
            items = []
            while not self.take("]"):
                items.append(self.value(depth + 1))
                self.separator("]")
            return items
        value = self.scalar()
        self.advance()
        return value

    def table(self, depth: int) -> Table:
        table = Table()
        while not self.take("}"):
            if not (self.at_string() or _KEY.fullmatch(self.token)):
                raise self.expected("a key (in quotes, unless it is one word) or }")
            key = self.string() if self.at_string() else self.token
            if key in table:
                raise self.error(f'"{key}" is given twice, first on line {table.places[key][1]}')
            table.places[key] = (self.file, self.line)
            self.advance()
            if not self.take(":"):
                raise self.expected("a colon after the key")
            table[key] = self.value(depth)
            self.separator("}")
        return table

    def separator(self, closing: str) -> None:
        if not self.take(",") and self.token != closing:
            raise self.expected(f"a comma or {closing} before this")

    def scalar(self) -> Any:
        if self.at_string():
            return self.string()
        if self.token in _WORDS:
            return _WORDS[self.token]
        if _INTEGER.fullmatch(self.token):
            return int(self.token, 0)
        if _FLOAT.fullmatch(self.token):
            return float(self.token)
        raise self.expected("a value: text in quotes, a number, true, false, null, { or [")

    def at_string(self) -> bool:
        return len(self.token) > 1 and self.token[0] in "\"'"

    def string(self) -> str:
        text = self.token[1:-1]
        if "\\" not in text:
            return text
        # The round trip joins the two halves of an escaped emoji.
        return _ESCAPE.sub(self.unescape, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def unescape(self, match: re.Match[str]) -> str:
        code = match[1]
        if code in "ux123456789":
            raise self.error("this string has a broken escape; write a backslash as \\\\")
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPES.get(code, code)
