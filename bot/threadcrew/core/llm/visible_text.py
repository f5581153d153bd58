"""Extracts the text that people may see from a model's reply: no reasoning, control words or tool calls written as
text.
"""

import ast
import json
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

from threadcrew.core.formatting import CODE_PATTERN, to_half_width

from .markup import UNCLOSED_TAG_PATTERN, split_markup, strip_markup

_CONTROL_WORDS = ("NO_REPLY", "ANNOUNCE_SKIP", "REPLY_SKIP", "HEARTBEAT_OK")
_ANY_WORD = re.compile("|".join(_CONTROL_WORDS).replace("_", r"\\?[_＿]"))  # some models escape every underscore
_WORD = f"(?:{_ANY_WORD.pattern}){{1,3}}"
_CONTROL = rf"[*`]{{0,3}}{_WORD}[*`.!]{{0,4}}"
_DECORATED_CONTROL = (
    rf"""(?:{_CONTROL}|(?:["'\[(_“「【]|<\w{{1,6}}>|\{{"\w+": ?"){_WORD}(?:["'\])_”」】]|</\w{{1,6}}>|"\}})\.?)"""
)
_CONTROL_LINE = re.compile(rf"^ ?{_DECORATED_CONTROL}[ \r]{{0,4}}(?:\n|\Z)|({CODE_PATTERN})", re.MULTILINE)
# A control word is part of a sentence if no punctuation, symbol or capital sets it off from the word beside it.
_CONTROL_AT_START = re.compile(rf"{_CONTROL}(?: ?[—–]+ ?| - |[:,] ?|(?<=[.!]) ?| (?=[A-Z]|[^\w(])|\n|\Z)")
_CONTROL_AT_END = re.compile(rf"(?:(?<=[.!?] )|(?<=[.!?])){_CONTROL}\Z|(?:, ?| ?[—–]+ ?| - | )\**{_WORD}\**\Z")
_NAMED_AT_END = re.compile(rf"(?:\w:?|\n[-*]) {_CONTROL}\Z")
_UNFINISHED_TAG = re.compile(
    rf"(?:{UNCLOSED_TAG_PATTERN}"
    r"|<[/|｜]?[\w:=|｜▁]{0,40}(?: n[^<>\n]{0,60})?|\[/?[A-Z_]{0,12}|◁/?\w{0,5})\Z"
)
_TAIL_CHARACTERS = 80
_MAX_DISCARDED = 5

_MAX_CALL_STARTS = 200
_MAX_CALL = 100_000
_NAMES, _ARGUMENTS = {"name", "tool", "tool_name", "function"}, {"arguments", "parameters", "args"}
_WRAPPER_KEYS = {"tool_calls", "tool_call", "function_call", "function"}
_LABELS = {"id", "type", "index"}
_KEYS = _NAMES | _ARGUMENTS | _WRAPPER_KEYS | _LABELS
_CALL_START = re.compile(
    rf"{CODE_PATTERN}|(?:^|(?<=[.:;!?] )|(?<=[。：；！？])(?!\s))(?:functools)?"
    rf'(?P<json>\[?\s{{0,9}}\{{\s{{0,9}}"(?:{"|".join(sorted(_KEYS))})":)',
    re.MULTILINE,
)
_OPENS_A_CALL = re.compile(
    r'\[?\s*\{\s*(?:"type": ?"function",\s*)?"name": ?"[\w.-]{1,64}",\s*"(?:arguments|parameters)": ?[{"]'
)
_LINE_END = re.compile(r";? *(?:\n|\Z)|; ")
_INTRODUCED = re.compile(r"[:：][ *]*\n\s*\Z")
_OBJECT_START = rf"""\[?\s{{0,9}}\{{\s{{0,9}}['"](?:{"|".join(sorted(_KEYS))})['"]:"""
_OBJECT = re.compile(
    rf"""{CODE_PATTERN}|^(?P<dict>{_OBJECT_START}[\s\S]*?(?:[}}\]] *$(?!\n[ \t}}\]'"])|\Z))""", re.MULTILINE
)
_LAST_OBJECT = re.compile(rf"^(?:```\w*\s*)?{_OBJECT_START}(?:(?!```)[\s\S]){{0,2000}}(?:```\s*)?\Z", re.MULTILINE)
_FENCE = re.compile(r"\A```\w*|```\Z")


def extract_visible_text(text: str, offered: Collection[str] = ()) -> str:
    """Return the part of a model's message that people may see. `offered` are the names of its tools."""
    text = _strip_control_words(strip_markup(text))
    return split_offered_calls(text, offered)[0] if offered else text


def find_written_calls(text: str, offered: Collection[str]) -> list[str]:
    """Return the tool calls that a model wrote as text, outside its reasoning."""
    parts = split_markup(text)
    calls = list(parts.calls)
    for part in (*parts.discarded[:_MAX_DISCARDED], parts.text):
        rest, bare = split_json_calls(part.strip())
        calls += [*bare, *split_offered_calls(rest, offered)[1]]
    return calls


def is_silent_reply(text: str) -> bool:
    """Whether the model chose to say nothing by a control word such as NO_REPLY. An empty message is not that."""
    return _has_control_word(text) and _has_control_word(strip_markup(text)) and not extract_visible_text(text)


def extract_visible_draft(text: str, *, starts_in_reasoning: bool = False) -> str:
    """Return the visible part of a streaming reply, less an end that may become a tag, a call or a control word."""
    parts = split_markup(text, whole=False)
    if starts_in_reasoning and not parts.reasoning_ended:
        return ""
    text = _strip_ending(_UNFINISHED_TAG, _strip_control_words(_strip_last_object(parts.text), whole=False))
    start, _, last_line = text.rpartition("\n")
    return start.rstrip() if any(word.startswith(last_line.lstrip()) for word in _CONTROL_WORDS) else text


def _strip_control_words(text: str, *, whole: bool = True) -> str:
    text, _ = split_json_calls(text, whole=whole)
    if not _has_control_word(text):
        return text
    if control := _CONTROL_AT_START.match(to_half_width(text[:_TAIL_CHARACTERS]) + text[_TAIL_CHARACTERS:]):
        text = text[control.end() :]
    kept, start = [], 0
    for line in _CONTROL_LINE.finditer(to_half_width(text)):
        if not line[1]:
            kept.append(text[start : line.start()])
            start = line.end()
    text = "".join([*kept, text[start:]]).strip()
    tail = to_half_width(text[-_TAIL_CHARACTERS:])
    ending = None if _NAMED_AT_END.search(tail) else _CONTROL_AT_END.search(tail)
    return text.removesuffix(text[-len(ending[0]) :]).strip() if ending else text


def _has_control_word(text: str) -> bool:
    """Whether the text holds a control word. `in` goes first, as it is ten times as quick over a huge reply."""
    return any(part in text for part in ("REPLY", "SKIP", "HEARTBEAT")) and bool(_ANY_WORD.search(text))


def _strip_ending(ending: re.Pattern[str], text: str) -> str:
    found = ending.search(text, max(0, len(text) - _TAIL_CHARACTERS))
    return text[: found.start()] if found else text


def split_json_calls(text: str, *, whole: bool = True) -> tuple[str, list[str]]:
    """Return the text without the tool calls that a model wrote as bare JSON, as Llama and Qwen do, and those calls.

    One inside a sentence is there to be read, and so is one under a line that ends in a colon.
    """
    if "{" not in text:
        return text, []
    kept, calls, start = [], [], 0
    for mark in islice(_CALL_START.finditer(text), _MAX_CALL_STARTS):
        at = mark.start()
        if not mark["json"] or at < start or _INTRODUCED.search(text[max(start, at - 8) : at]):
            continue
        if end := _find_call_end(text, mark.start("json"), whole):
            kept.append(text[start:at])
            calls.append(text[at:end])
            start = end
    return "".join([*kept, text[start:]]).strip(), calls


def split_offered_calls(text: str, offered: Collection[str]) -> tuple[str, list[str]]:
    """Split off calls written as a Python dict or in a code block, if they name an offered tool.

    Answers use these forms too. One under a line that ends in a colon is an example, and so is a code block that the
    answer goes on after.
    """
    calls: list[str] = []
    marks = list(islice(_OBJECT.finditer(text, 0, _MAX_CALL), _MAX_CALL_STARTS)) if "{" in text else []
    for mark in reversed(marks):
        before, after = text[: mark.start()], text[mark.end() :]
        is_last_block = mark[0].startswith("```") and not after.strip()
        if (mark["dict"] or is_last_block) and not _INTRODUCED.search(before[-8:]):
            value = _parse_json_or_python(_FENCE.sub("", mark[0]).strip())
            written = repr(value) if _is_call(value) else ""
            if any(f"'{key}': '{name}'" in written for key in _NAMES for name in offered):
                text = before + after.removeprefix("\n")
                calls.append(mark[0])
    return text.strip(), calls


def _strip_last_object(text: str) -> str:
    """Remove an object at the end of a draft, which may yet turn out to be a call."""
    found = _LAST_OBJECT.search(text, max(0, len(text) - 2000))
    return text[: found.start()].rstrip() if found else text


def _parse_json_or_python(written: str) -> object:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return parse(written)
    return None


def _find_call_end(text: str, start: int, whole: bool) -> int | None:
    try:
        value, size = json.JSONDecoder(strict=False).raw_decode(text[start : start + _MAX_CALL])
    except (ValueError, RecursionError):
        is_broken_call = _OPENS_A_CALL.match(text, start) and text.endswith(("}", "]"))
        return len(text) if is_broken_call or not whole else None
    line_end = _LINE_END.match(text, start + size)
    return line_end.end() if line_end and _is_call(value) else None


def _is_call(value: object, depth: int = 4) -> bool:
    if isinstance(value, list):
        return bool(value and depth) and all(_is_call(each, depth - 1) for each in value)
    if not isinstance(value, dict) or not value.keys() <= _KEYS:
        return False
    if value.keys() & _NAMES and value.keys() & _ARGUMENTS:
        return True
    return bool(depth) and any(_is_call(value[key], depth - 1) for key in value.keys() & _WRAPPER_KEYS)
