"""Takes reasoning and tool traffic out of a model's text, where a server has not understood its chat template.

A tag that is shown as code, or that a sentence is about, is part of the answer.
"""

import re
from itertools import islice

from .text import CODE

# What follows this many brackets and code spans is left as it is, which bounds the time that a message can take.
MAX_MARKS = 5000

_THINK = r"(?:\w{1,12}:|ant)?(?:think(?:ing)?|thoughts?|reasoning)"
_ATTRIBUTES = r"(?:[ =][^<>\n]{0,400})?"
_REASONING = (
    rf"<{_THINK}{_ATTRIBUTES}(?<!/)>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel>thought"
)
_REASONING_END = rf"</{_THINK} ?>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>"
_ELEMENT = (
    r"(?:\w{1,12}[:_]|[|｜]{1,2}DSML[|｜]{1,2})?"
    r"(?:(?:tool|function)_?(?:calls?|use|code|results?|responses?|outputs?)|function(?==| name=)|invoke(?= name=))"
)
_FINAL_CHANNEL = r"<\|channel\|>final[^<]{0,20}(?:<\|constrain\|>\w{0,20})?<\|message\|>"
_AFTER_THE_CALL = r"(?<=[}\])])\n\n"
# Tool traffic that is not an XML element: what opens it, and what closes it.
_TRAFFIC = (
    (r"<[|｜]tool[▁_]calls\w{0,8}[▁_]begin[|｜]>", r"<[|｜]tool[▁_]calls\w{0,8}[▁_]end[|｜]>"),  # DeepSeek, Kimi
    (r"<[|｜]tool[▁_]call[▁_](?:begin|start)[|｜]>", r"<[|｜]tool[▁_]call[▁_]end[|｜]>"),  # those, and Liquid
    (r"<\|tool_(?:calls?|response)\|?>", r"<(?:\|/)?tool_(?:calls?|response)\|>"),  # Gemma, Granite, Phi
    (r"<\|python_(?:tag|start)\|>", rf"<\|(?:eom_id|eot_id|python_end)\|>|{_AFTER_THE_CALL}"),  # Llama
    (r"<\|(?:START_ACTION|action_start)\|>", r"<\|(?:END_ACTION|action_end)\|>"),  # Command, InternLM
    (r"<start_function_call>", r"<end_function_call>"),  # FunctionGemma
    (r"\[TOOL_CALLS\]", _AFTER_THE_CALL),  # Mistral
    (r"\[TOOL_(?:CALL|REQUEST|RESULT)\]", r"\[(?:/|END_)TOOL_(?:CALL|REQUEST|RESULT)\]"),  # MiniMax, LM Studio
    (r"```tool_(?:code|call|outputs)\n", r"```"),  # Gemini
    (r"<\|start\|>assistant to=|<\|channel\|>(?!final)", _FINAL_CHANNEL),  # gpt-oss, whose reasoning this is too
)  # fmt: skip
_WRAPPER = (
    rf"{_FINAL_CHANNEL}|<\|start\|>assistant|</?(?:final|crew:\w+){_ATTRIBUTES}>|<{_THINK}></{_THINK}>"
    rf"|<(?:{_THINK}|{_ELEMENT}){_ATTRIBUTES}/>|</(?:{_ELEMENT}|function|invoke)>|\[\[reply_to[^\]\n]{{0,40}}\]\]"
)
_CANDIDATE = re.compile(r"[<\[◁`]")
_MARK = re.compile(
    "|".join(f"(?P<traffic{row}>{opening})" for row, (opening, _) in enumerate(_TRAFFIC))
    + rf"|(?P<code>{CODE})|(?P<wrapper>{_WRAPPER})|(?P<reasoning>{_REASONING})|(?P<reasoning_end>{_REASONING_END})"
    + rf"|<(?P<element>{_ELEMENT}){_ATTRIBUTES}>|(?P<token><[|｜][\w▁]{{1,30}}[|｜]>)",
    re.IGNORECASE,
)

_MID_SENTENCE = re.compile(r"(?:[^.!?>\s] +|(?:^|\s)[\"'“‘(*_]+|>[/,…]|>\.\.\.|[「（])\Z")
_SPOKEN_OF_NEXT = re.compile(
    r" (?:tags?|blocks?|tokens?|markers?|is|are|and|or|means|marks|opens|closes|starts|ends|wraps)\b[ .,]"
)
_VERB_NEXT = re.compile(r" (?:(?!this|yes)[a-z]+s|can|will|must|should|only|just)\b|: [a-z]")
_SPOKEN_OF_BEFORE = re.compile(r"(?:\b(?:an?|the|with|and|or|by|of|in|at|to|is|until|after|before|tag)|[:,]) \Z")
_SENTENCE_GOES_ON = re.compile(r" +[a-z(—–-]|[.,;:!?)\"'”’*_/…」）-]|</|\Z")
_UNSPACED_SCRIPT = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff][\u3040-\u30ff\u4e00-\u9fff，。、]")


def without_markup(text: str, *, whole: bool = True) -> str:
    """Text that is not yet `whole` may still close any block that it seems to open."""
    kept: list[str] = []
    start = position = 0
    reasoned_until: int | None = None  # how much had been kept when a block of reasoning last closed
    for _ in range(MAX_MARKS):
        if not (candidate := _CANDIDATE.search(text, position)):
            break
        mark = _MARK.match(text, candidate.start())
        position = (mark or candidate).end()
        if not mark or mark["code"] or _is_named(mark) or (end := _end(mark, whole)) is None:
            continue
        kept.append(text[start : mark.start()])
        if mark["reasoning_end"] and (reasoned_until is None or text[end : end + 80].strip()):
            del kept[reasoned_until or 0 :]  # some chat templates open the block themselves
        if mark["reasoning"] or mark["reasoning_end"]:
            reasoned_until = len(kept)
        start = position = end
    return "".join([*kept, text[start:]]).strip()


def _end(mark: re.Match[str], whole: bool) -> int | None:
    """Where what this mark hides is over. None if it turns out to open nothing."""
    text = mark.string
    if mark["wrapper"] or mark["token"] or mark["reasoning_end"]:
        return mark.end()
    if mark["reasoning"]:
        endings = [_REASONING_END, "<final>"]
    elif mark["element"]:
        endings = [f"</{re.escape(mark['element'])}>"]
    else:
        endings = [closing for row, (_, closing) in enumerate(_TRAFFIC) if mark[f"traffic{row}"]]
    doubtful = whole and _is_in_sentence(mark)
    for ending in endings:
        found = re.compile(ending, re.IGNORECASE).finditer(
            text, mark.end(), mark.end() + 500 if doubtful else len(text)
        )
        named = None
        for closing in islice(found, 3):
            if not _is_named(closing):
                return closing.end()
            named = named or closing  # reasoning may itself speak of its tag
        if named and whole and not doubtful:
            return named.end()
    return None if doubtful else len(text)


def _is_in_sentence(mark: re.Match[str]) -> bool:
    before, after = _around(mark)
    if not before[-1:].strip() and _VERB_NEXT.match(after):
        return True
    return bool(_MID_SENTENCE.search(before)) and not (
        after[:1].isalnum() or after.lstrip().startswith(("{", "[", "<"))
    )


def _is_named(mark: re.Match[str]) -> bool:
    """Whether a sentence is about this tag, as "it starts with <think>" is."""
    before, after = _around(mark)
    if _UNSPACED_SCRIPT.fullmatch(before[-1:] + after[:1]) or (
        not before[-1:].strip() and _SPOKEN_OF_NEXT.match(after)
    ):
        return True
    if not _MID_SENTENCE.search(before) or after[:1].isalnum():
        return False
    closes = "/" in mark[0]
    return bool(_SENTENCE_GOES_ON.match(after) or (closes and (before[-1] != " " or _SPOKEN_OF_BEFORE.search(before))))


def _around(mark: re.Match[str]) -> tuple[str, str]:
    return mark.string[max(0, mark.start() - 12) : mark.start()], mark.string[mark.end() : mark.end() + 12]
