"""Separates what a model meant for people from its reasoning and control words."""

import re

from .markup import without_markup

_CONTROL_WORDS = ("NO_REPLY", "ANNOUNCE_SKIP", "REPLY_SKIP", "HEARTBEAT_OK")
_CONTROL = rf"[*`]{{0,3}}(?:{'|'.join(_CONTROL_WORDS)})[*`.!]{{0,4}}"
_CONTROL_AT_START = re.compile(rf"{_CONTROL}(?: [—–-] |:? (?!is |means |tells )|\n|\Z)")
_CONTROL_AT_END = re.compile(rf"(?:^|(?<=[.!?] )){_CONTROL}\Z", re.MULTILINE)
_UNFINISHED_TAG = re.compile(r"(?:<[/|｜]?[\w:=|｜▁]{0,40}(?: name=[^<>\n]{0,30})?|\[/?[A-Z_]{0,12}|◁/?\w{0,5})\Z")
_EDGE = 80
# Llama and Qwen write a call as bare JSON. One that a member has asked to see comes in a code block.
_BARE_CALL = re.compile(
    r'\[?\s*\{\s*(?:"type": ?"function",\s*)?"name": ?"[\w.-]{1,64}",\s*"(?:arguments|parameters)": ?[{"]'
)


def spoken(text: str) -> str:
    """The part of a model's message that people may see."""
    return _without_controls(without_markup(text))


def is_silence(text: str) -> bool:
    """The model chose to say nothing, which an empty message does not show."""
    return any(word in text for word in _CONTROL_WORDS) and re.fullmatch(_CONTROL, without_markup(text)) is not None


def spoken_so_far(text: str) -> str:
    """As `spoken`, holding back an end that may yet turn out to be a tag or a control word."""
    text = _cut(_UNFINISHED_TAG, _without_controls(without_markup(text, whole=False), whole=False))
    start, _, last_line = text.rpartition("\n")
    return start.rstrip() if any(word.startswith(last_line) for word in _CONTROL_WORDS) else text


def _without_controls(text: str, *, whole: bool = True) -> str:
    if _BARE_CALL.match(text) and (text.endswith(("}", "]")) or not whole):
        return ""
    control = _CONTROL_AT_START.match(text)
    return _cut(_CONTROL_AT_END, text[control.end() if control else 0 :]).strip()


def _cut(ending: re.Pattern[str], text: str) -> str:
    found = ending.search(text, max(0, len(text) - _EDGE))
    return text[: found.start()] if found else text
