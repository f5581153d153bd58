"""Takes out a tool call that a model wrote as bare JSON, as Llama and Qwen do.

One in a code block or inside a sentence is there to be read, and so is one that is introduced as an example.
"""

import json
import re
from itertools import islice

from .text import CODE

_MOST_MARKS = 200
_LONGEST_CALL = 100_000
_NAMES, _ARGUMENTS = {"name", "tool", "tool_name", "function"}, {"arguments", "parameters", "args"}
_ENVELOPES = {"tool_calls", "tool_call", "function_call", "function"}
_LABELS = {"id", "type", "index"}
_KEYS = _NAMES | _ARGUMENTS | _ENVELOPES | _LABELS
_MARK = re.compile(
    rf"{CODE}|(?:^|(?<=[.:;!?] ))(?:functools)?"
    rf'(?P<json>\[?\s{{0,9}}\{{\s{{0,9}}"(?:{"|".join(sorted(_KEYS))})":)',
    re.MULTILINE,
)
_OPENS_A_CALL = re.compile(
    r'\[?\s*\{\s*(?:"type": ?"function",\s*)?"name": ?"[\w.-]{1,64}",\s*"(?:arguments|parameters)": ?[{"]'
)
_LINE_END = re.compile(r";? *(?:\n|\Z)|; ")
_INTRODUCED = re.compile(r"\b(?:example|like|format|json|payload|shape)\b[^.\n]*\s*\Z", re.IGNORECASE)


def without_bare_calls(text: str, *, whole: bool = True) -> str:
    if "{" not in text:
        return text
    kept, start = [], 0
    for mark in islice(_MARK.finditer(text), _MOST_MARKS):
        at = mark.start()
        if not mark["json"] or at < start or _INTRODUCED.search(text[max(start, at - 80) : at]):
            continue
        if end := _end(text, mark.start("json"), whole):
            kept.append(text[start:at])
            start = end
    return "".join([*kept, text[start:]]).strip()


def _end(text: str, start: int, whole: bool) -> int | None:
    try:
        value, size = json.JSONDecoder(strict=False).raw_decode(text[start : start + _LONGEST_CALL])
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
    return bool(depth) and any(_is_call(value[key], depth - 1) for key in value.keys() & _ENVELOPES)
