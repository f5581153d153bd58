"""Separates what a model meant for people from its reasoning and control words."""

import re

from .text import CODE

_CONTROL_WORDS = ("NO_REPLY", "ANNOUNCE_SKIP", "REPLY_SKIP")
_CONTROL = rf"[*`]*(?:{'|'.join(_CONTROL_WORDS)})[*`.]*"
_CONTROL_AT_EDGE = re.compile(rf"\A{_CONTROL}(?:\s|\Z)|(?:^|(?<=[.!?] )){_CONTROL}\Z", re.MULTILINE)
_REASONING = ("think", "thinking", "thought", "reasoning")
# Tool traffic, as it shows when a server does not understand its model's chat template.
_TRAFFIC = (r"(?:\w+:)?tool_(?:call|result|response)", r"function_(?:calls|results)", "function(?==)")
_MARK = re.compile(
    rf"{CODE}|<(?P<closing>/)?(?P<private>{'|'.join(_REASONING + _TRAFFIC)})(?:[ =][^<>\n]{{0,80}})?>"
    r"|(?P<channel><\|channel\|>(?P<final>final<\|message\|>)?)"
    r"|(?P<wrapper></?(?:final|crew:\w+)(?: [^<>\n]{0,400})?>|<\|\w{1,30}\|>|\[\[reply_to[^\]\n]{0,40}\]\])",
    re.IGNORECASE,
)
_FINAL_CHANNEL = re.compile(r"<\|channel\|>final<\|message\|>")
_UNFINISHED_TAG = re.compile(r"<[/|]?[\w:=|]{0,40}\Z")


def spoken(text: str) -> str:
    """The part of a model's message that people may see."""
    return _CONTROL_AT_EDGE.sub("", _without_reasoning(text)).strip()


def is_silence(text: str) -> bool:
    """The model chose to say nothing, which an empty message does not show."""
    return re.fullmatch(_CONTROL, _without_reasoning(text)) is not None


def spoken_so_far(text: str) -> str:
    """As `spoken`, holding back an end that may yet turn out to be a tag or a control word."""
    text = _UNFINISHED_TAG.sub("", spoken(text))
    start, _, last_line = text.rpartition("\n")
    return start.rstrip() if any(word.startswith(last_line) for word in _CONTROL_WORDS) else text


def _without_reasoning(text: str) -> str:
    kept: list[str] = []
    start = position = 0
    while match := _MARK.search(text, position):
        position = match.end()
        if not (match["private"] or match["channel"] or match["wrapper"]):
            continue  # a tag that is shown as code is part of the answer
        kept.append(text[start : match.start()])
        if match["closing"] and match["private"].lower() in _REASONING:
            kept.clear()  # some chat templates open the block themselves
        elif ending := _ending(match):
            end = ending.search(text, position)
            position = end.end() if end else len(text)
        start = position
    return "".join([*kept, text[start:]]).strip()


def _ending(mark: re.Match[str]) -> re.Pattern[str] | None:
    """What closes the private block that this mark opens, if it opens one."""
    if mark["channel"]:
        return None if mark["final"] else _FINAL_CHANNEL
    return re.compile(f"</{mark['private']}>", re.IGNORECASE) if mark["private"] and not mark["closing"] else None
