"""Takes reasoning and tool traffic out of a model's text, where a server has not understood its chat template.

A tag that is shown as code, or that a sentence is about, is part of the answer.
"""

import re
from itertools import islice

from .text import CODE

# What follows this many brackets and code spans is left as it is, which bounds the time that a message can take.
MAX_MARKS = 5000

_THINK = r"(?:\w{1,12}[:_]|ant)?(?:think(?:ing)?|thoughts?|reason(?:ing)?|scratch_?pad|monologue)"
_ATTRIBUTES = r"(?:[ =][^<>\n]{0,400})?"
_REASONING = (
    rf"< ?(?!reason>){_THINK}{_ATTRIBUTES}(?<!/)>|\[THINK\]|◁think▷|<\|channel>thought"
    r"|<\|(?:think|begin_of_thought|START_THINKING|inner_prefix)\|>"
)
_REASONING_END = (
    rf"</ ?{_THINK} ?>|\[/THINK\]|◁/think▷|<channel\|>|<\|(?:/think|end_of_thought|END_THINKING|inner_suffix)\|>"
)
_FINAL = r"final(?:_answer)?"
_FINAL_INSIDE = rf"<{_FINAL}>(?=[^<]*</{_FINAL}>\s*(?:{_REASONING_END})\s*\Z)"  # with nothing after the block
_ELEMENT = (
    r"(?:\w{1,12}[:_]|[|｜]{1,2}DSML[|｜]{1,2})?"
    r"(?:(?:tool|function)[_-]?(?:calls?|use|code|results?|responses?|outputs?)|function(?==| name=)"
    r"""|(?:invoke|tool)(?= name=)|mcp_tool|tools(?=>\s{0,9}\[?\{"name"))"""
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
    (r"<\|(?:tools_prefix|FunctionCallBegin)\|>", r"<\|(?:tools_suffix|FunctionCallEnd)\|>"),  # Apertus, Doubao
    (r"\[Tool Call: [^\]\n]{1,200}\]\nArguments:", r"(?<=\})(?:\n|\Z)"),  # from histories that gateways flatten
    (r"<start_function_call>", r"<end_function_call>"),  # FunctionGemma
    (r"\[TOOL_CALLS\]", _AFTER_THE_CALL),  # Mistral
    (r"\[TOOL_(?:CALL|REQUEST|RESULT)\]", r"\[(?:/|END_)TOOL_(?:CALL|REQUEST|RESULT)\]"),  # MiniMax, LM Studio
    (r"```tool_(?:code|call|outputs)\n", r"```"),  # Gemini
    (r"<\|start\|>assistant to=|<\|channel\|>(?!final)", _FINAL_CHANNEL),  # gpt-oss, whose reasoning this is too
)  # fmt: skip
_WRAPPER = (
    rf"{_FINAL_CHANNEL}|<\|start\|>assistant|</?(?:{_FINAL}|crew:\w+){_ATTRIBUTES}>|<{_THINK}></{_THINK}>"
    r"|<\|(?:im_start|start_header_id)\|>assistant|<end_of_turn>|\[(?:BEGIN|END) FINAL RESPONSE\]"
    rf"|<(?:{_THINK}|{_ELEMENT}){_ATTRIBUTES}/>|</(?:{_ELEMENT}|function|invoke)>|\[\[reply_to[^\]\n]{{0,40}}\]\]"
)
_ANSWER = re.compile(r"<(answer|response)>(.*?)(?:</\1>)?", re.DOTALL)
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
_SPOKEN_OF_BEFORE = re.compile(
    r"(?:\b(?:an?|the|with|and|or|by|of|in|at|to|is|until|after|before|tag|token|like|as|using|then"
    r"|(?:emit|print|output|write|add|use|send|see|strip|remove|produce|generate|append|insert|expect)s?)|[:,]) \Z",
    re.IGNORECASE,
)
_QUOTED_BEFORE = re.compile(
    r"\b(?:in|inside|like|as|with|e\.g\.,?|(?:emit|print|output|write|strip|remove|use)s?):? \Z", re.IGNORECASE
)
_PAIR = re.compile(r"[^<\n]{0,60}</\w{1,20}>(?= [a-z]|[.,;:!?)]|\Z)")
_ITEM_BEFORE = re.compile(r"(?:(?:^|\n) *(?:#{1,4}|\d\.|[-*])|\|) \Z")  # of a heading, a list or a table
_SENTENCE_GOES_ON = re.compile(r" +[a-zß-ÿα-ωа-я(—–-]|[.,;:!?)\"'”’*_/…」）-]|</|\Z")
_PARTICLE = re.compile(r"[\uac00-\ud7a3] [\uac00-\ud7a3]")  # Korean joins one to the name before it
_UNSPACED_SCRIPT = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff][\u3040-\u30ff\u4e00-\u9fff，。、]")


def without_markup(text: str, *, whole: bool = True) -> str:
    """Text that is not yet `whole` may still close any block that it seems to open."""
    kept: list[str] = []
    start = position = 0
    spoken_of = False
    reasoned_until: int | None = None  # how much had been kept when a block of reasoning last closed
    for _ in range(MAX_MARKS):
        if not (candidate := _CANDIDATE.search(text, position)):
            break
        mark = _MARK.match(text, candidate.start())
        position = (mark or candidate).end()
        if not mark or mark["code"]:
            continue
        if mark["reasoning"] and _QUOTED_BEFORE.search(_around(mark)[0]) and (pair := _PAIR.match(text, position)):
            position = pair.end()
            continue
        if _is_named(mark) or (end := _end(mark, whole)) is None:
            spoken_of = spoken_of or bool(mark["reasoning"])
            continue
        if mark["reasoning_end"] and (mark[0] == "</reason>" or (spoken_of and _MID_SENTENCE.search(_around(mark)[0]))):
            continue
        kept.append(text[start : mark.start()])
        if mark["reasoning_end"] and (reasoned_until is None or text[end : end + 80].strip()):
            del kept[reasoned_until or 0 :]  # some chat templates open the block themselves
        if mark["reasoning"] or mark["reasoning_end"]:
            reasoned_until = len(kept)
        start = position = end
    text = "".join([*kept, text[start:]]).strip()
    answer = _ANSWER.fullmatch(text) if reasoned_until is not None else None
    return answer[2].strip() if answer else text


def _end(mark: re.Match[str], whole: bool) -> int | None:
    """Where what this mark hides is over. None if it turns out to open nothing."""
    text = mark.string
    if mark["wrapper"] or mark["token"] or mark["reasoning_end"]:
        return mark.end()
    if mark["reasoning"]:
        endings = [f"{_REASONING_END}|{_FINAL_INSIDE}", f"<{_FINAL}>", "(?=<answer>)"]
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
    is_a_word = whole and mark["reasoning"] and re.search(r"\w \Z", _around(mark)[0])
    return None if doubtful or is_a_word else len(text)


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
    if _PARTICLE.fullmatch(before[-2:] + after[:1]) or (_ITEM_BEFORE.search(before) and not after[:1].strip()):
        return True
    if not _MID_SENTENCE.search(before) or after[:1].isalnum():
        return False
    closes = "/" in mark[0]
    return bool(_SENTENCE_GOES_ON.match(after) or (closes and (before[-1] != " " or _SPOKEN_OF_BEFORE.search(before))))


def _around(mark: re.Match[str]) -> tuple[str, str]:
    return mark.string[max(0, mark.start() - 12) : mark.start()], mark.string[mark.end() : mark.end() + 12]
