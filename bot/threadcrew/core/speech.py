"""Separates what a model meant for people from its reasoning and control words."""

import re
from collections.abc import Collection

from .bare_calls import split_bare_calls, split_offered_calls, without_last_object
from .markup import TAG_BEFORE_ITS_BRACKET, split_markup, without_markup
from .text import CODE

_CONTROL_WORDS = ("NO_REPLY", "ANNOUNCE_SKIP", "REPLY_SKIP", "HEARTBEAT_OK")
_ANY_WORD = re.compile("|".join(_CONTROL_WORDS).replace("_", r"\\?_"))  # some models escape every underscore
_WORD = f"(?:{_ANY_WORD.pattern}){{1,3}}"
_CONTROL = rf"[*`]{{0,3}}{_WORD}[*`.!]{{0,4}}"
_DRESSED = rf"""(?:{_CONTROL}|(?:["'\[(_]|<\w{{1,6}}>|\{{"\w+": ?"){_WORD}(?:["'\])_]|</\w{{1,6}}>|"\}})\.?)"""
_CONTROL_LINE = re.compile(rf"^ ?{_DRESSED}[ \r]{{0,4}}(?:\n|\Z)|({CODE})", re.MULTILINE)
_CONTROL_AT_START = re.compile(
    rf"{_CONTROL}(?: [—–-] |: | (?![a-z]+s (?!(?:is|are|ok|fine)\b)|will |can |should |and |or )|\n|\Z)"
)
_CONTROL_AT_END = re.compile(rf"(?:(?<=[.!?] )|(?<=[.!?。！？])){_CONTROL}\Z|(?:,| [—–-])? \**{_WORD}\**\Z")
_NAMED_AT_END = re.compile(
    r"\b(?:is|be|an?|the|with|and|or|as|of|for|to|word|token|just|only|exactly|called|repl(?:y|ies)"
    rf"|(?:say|send|answer|write|emit|output|return|print|use|type|mean)s?):? {_CONTROL}\Z"
    rf"|\n[-*] {_CONTROL}\Z",
    re.IGNORECASE,
)
_UNFINISHED_TAG = re.compile(
    rf"(?:{TAG_BEFORE_ITS_BRACKET}"
    r"|<[/|｜]?[\w:=|｜▁]{0,40}(?: n[^<>\n]{0,60})?|\[/?[A-Z_]{0,12}|◁/?\w{0,5})\Z"
)
_EDGE = 80
_MOST_DISCARDED = 5


def spoken(text: str, offered: Collection[str] = ()) -> str:
    """The part of a model's message that people may see. `offered` are the names of its tools."""
    text = _without_controls(without_markup(text))
    return split_offered_calls(text, offered)[0] if offered else text


def written_calls(text: str, offered: Collection[str]) -> list[str]:
    """The tool calls that a model wrote as text, outside its reasoning."""
    parts = split_markup(text)
    calls = list(parts.calls)
    for part in (*parts.discarded[:_MOST_DISCARDED], parts.text):
        rest, bare = split_bare_calls(part.strip())
        calls += [*bare, *split_offered_calls(rest, offered)[1]]
    return calls


def is_silence(text: str) -> bool:
    """The model chose to say nothing, which an empty message does not show."""
    return _has_control_word(text) and _has_control_word(without_markup(text)) and not spoken(text)


def spoken_so_far(text: str, *, starts_in_reasoning: bool = False) -> str:
    """As `spoken`, holding back an end that may yet turn out to be a tag, a call or a control word."""
    parts = split_markup(text, whole=False)
    if starts_in_reasoning and not parts.reasoning_ended:
        return ""
    text = without_last_object(_cut(_UNFINISHED_TAG, _without_controls(parts.text, whole=False)))
    start, _, last_line = text.rpartition("\n")
    return start.rstrip() if any(word.startswith(last_line.lstrip()) for word in _CONTROL_WORDS) else text


def _without_controls(text: str, *, whole: bool = True) -> str:
    text, _ = split_bare_calls(text, whole=whole)
    if not _has_control_word(text):
        return text
    control = _CONTROL_AT_START.match(text)
    text = _CONTROL_LINE.sub(r"\1", text[control.end() if control else 0 :]).strip()
    return (text if _NAMED_AT_END.search(text[-_EDGE:]) else _cut(_CONTROL_AT_END, text)).strip()


def _has_control_word(text: str) -> bool:
    """`in` goes first, as it is ten times as quick over a huge reply."""
    return any(part in text for part in ("_REPLY", "_SKIP", "_OK")) and bool(_ANY_WORD.search(text))


def _cut(ending: re.Pattern[str], text: str) -> str:
    found = ending.search(text, max(0, len(text) - _EDGE))
    return text[: found.start()] if found else text
