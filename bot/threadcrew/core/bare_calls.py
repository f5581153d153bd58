"""Takes out a tool call that a model wrote as bare JSON, as Llama and Qwen do, as a Python dict, or in a code block.

One inside a sentence is there to be read, and so is one that is introduced as an example.
"""

import ast
import json
import re
from collections.abc import Collection
from contextlib import suppress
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
_OBJECT_START = rf"""\[?\s{{0,9}}\{{\s{{0,9}}['"](?:{"|".join(sorted(_KEYS))})['"]:"""
_OBJECT = re.compile(rf"""{CODE}|^(?P<dict>{_OBJECT_START}[\s\S]*?(?:[}}\]] *$(?!\n[ \t}}\]'"])|\Z))""", re.MULTILINE)
_LAST_OBJECT = re.compile(rf"^(?:```\w*\s*)?{_OBJECT_START}(?:(?!```)[\s\S]){{0,2000}}(?:```\s*)?\Z", re.MULTILINE)
_FENCE = re.compile(r"\A```\w*|```\Z")


def split_bare_calls(text: str, *, whole: bool = True) -> tuple[str, list[str]]:
    """The text without its calls in bare JSON, and those calls."""
    if "{" not in text:
        return text, []
    kept, calls, start = [], [], 0
    for mark in islice(_MARK.finditer(text), _MOST_MARKS):
        at = mark.start()
        if not mark["json"] or at < start or _INTRODUCED.search(text[max(start, at - 80) : at]):
            continue
        if end := _end(text, mark.start("json"), whole):
            kept.append(text[start:at])
            calls.append(text[at:end])
            start = end
    return "".join([*kept, text[start:]]).strip(), calls


def split_offered_calls(text: str, offered: Collection[str]) -> tuple[str, list[str]]:
    """As `split_bare_calls`, for the forms that answers use too, and that count only if they name an offered tool.

    A code block is an example if a colon leads up to it, or if the answer goes on after it.
    """
    calls: list[str] = []
    marks = list(islice(_OBJECT.finditer(text, 0, _LONGEST_CALL), _MOST_MARKS)) if "{" in text else []
    for mark in reversed(marks):
        before, after = text[: mark.start()], text[mark.end() :]
        is_last_block = mark[0].startswith("```") and not after.strip() and not before.rstrip().endswith((":", "："))
        if (mark["dict"] or is_last_block) and not _INTRODUCED.search(before[-80:]):
            value = _parse(_FENCE.sub("", mark[0]).strip())
            if _is_call(value) and any(f"'{name}'" in repr(value) for name in offered):
                text = before + after.removeprefix("\n")
                calls.append(mark[0])
    return text.strip(), calls


def without_last_object(text: str) -> str:
    """For a draft, whose end may yet turn out to be a call."""
    found = _LAST_OBJECT.search(text, max(0, len(text) - 2000))
    return text[: found.start()].rstrip() if found else text


def _parse(written: str) -> object:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return parse(written)
    return None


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
