"""The fields at the top of a SKILL.md. Much of what people write there is not quite YAML, so each is read apart."""

import re
from typing import NamedTuple

_RULE = re.compile(r"^[ \t]*(?:-{3,}|\.{3})[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""^([ \t]*)["']?([\w-]{1,40})["']?[ \t]*:""", re.MULTILINE)
_NOT_PROSE = re.compile(r"#|```|<|!?\[!|[\W_]*$")
_SINGLE_QUOTED = re.compile(r"'(.*)'(?:[ \t]+#[^\n']*)?", re.DOTALL)
_DOUBLE_QUOTED = re.compile(r'"(.*)"(?:[ \t]+#[^\n"]*)?', re.DOTALL)
_ESCAPE = re.compile(r'\\(?:[\\"nrt]|(?:x|u[\dA-Fa-f]{2}|U000[\dA-Fa-f]{3})[\dA-Fa-f]{2})', re.ASCII)
_OPENS_WITHIN = 1000  # characters: a title, a licence or a code fence may come first
_LONGEST_VALUE = 10_000


class Page(NamedTuple):
    header: str
    body: str

    def field(self, name: str) -> str:
        """On one line. Of several with this name, the least indented counts."""
        keys = (key for key in _KEY.finditer(self.header) if key[2].lower().replace("_", "-") == name)
        if (key := min(keys, key=lambda key: len(key[1]), default=None)) is None:
            return ""
        first, *more = self.header[key.end() : key.end() + _LONGEST_VALUE].split("\n")
        lines = [first]
        for line in more:
            if (following := _KEY.match(line)) and len(following[1]) <= len(key[1]):
                break
            lines += [] if line.startswith("#") else [line]
        return " ".join(_value("\n".join(lines).strip()).split())

    @property
    def first_sentence(self) -> str:
        lines = (line.strip() for line in self.body.split("\n"))
        return next((line for line in lines if not _NOT_PROSE.match(line)), "")


def split(text: str) -> Page:
    """The rules around the header may be missing, doubled, or not at the very top."""
    start = 0
    if not _KEY.match(text.lstrip()) and (opening := _RULE.search(text)) and opening.start() < _OPENS_WITHIN:
        start = opening.end()
    rest = text[start:].lstrip("-\n")
    first = next((line for line in rest.split("\n", 20) if line.strip() and not line.startswith("#")), "")
    if not _KEY.match(first):
        return Page("", text)
    end = _RULE.search(rest) or re.search(r"\n\n|\Z", rest)
    assert end
    header = rest[: end.start()].removesuffix("---")
    is_header = start or re.search(r"^(?:name|description):", header, re.MULTILINE | re.IGNORECASE)
    return Page(header, rest[end.end() :]) if is_header else Page("", text)


def _value(written: str) -> str:
    """A YAML parser would cut `in #help` short, and refuse `Use when: asked` or a stray quote."""
    if quoted := _SINGLE_QUOTED.fullmatch(written):
        return quoted[1].replace("''", "'")
    if quoted := _DOUBLE_QUOTED.fullmatch(written):
        unfolded = re.sub(r"\\\n\s*(?:\\(?= ))?", "", quoted[1])
        text = _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), unfolded)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON's escapes come in pairs
    return re.sub(r"\A[>|][+\d-]{0,2}(?:[ \t]+#.*)?(?=\s|\Z)", "", written)
