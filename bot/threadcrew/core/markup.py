"""Takes reasoning and tool traffic out of a model's text, where a server has not understood its chat template.

A tag that is shown as code, or that a sentence is about, is part of the answer.
"""

import re
from dataclasses import dataclass
from itertools import islice

from .named_tags import follows_a_word, is_mid_sentence, is_named, may_be_named, quoted_block
from .text import CODE

# What follows this many brackets and code spans is left as it is, which bounds the time that a message can take.
MAX_MARKS = 5000
_DOUBTFUL_REACH = 500  # characters within which a tag in mid-sentence must be closed, to count as markup
_MOST_NAMED = 8  # times that a block may speak of its own closing tag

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
_ELEMENT_END = rf"</(?:{_ELEMENT}|function|invoke)>"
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
    (r"\[Called [\w-]{1,64} with (?=\{)", r"\}\](?=\n|\Z)"),  # and from those that we do
    (r"<start_function_call>", r"<end_function_call>"),  # FunctionGemma
    (r"\[TOOL_CALLS\]", _AFTER_THE_CALL),  # Mistral
    (r"\[TOOL_(?:CALL|REQUEST|RESULT)\]", r"\[(?:/|END_)TOOL_(?:CALL|REQUEST|RESULT)\]"),  # MiniMax, LM Studio
    (r"```tool_(?:code|call|outputs)\n", r"```"),  # Gemini
    (r"<\|start\|>assistant to=|<\|channel\|>(?!final)", _FINAL_CHANNEL),  # gpt-oss, whose reasoning this is too
)  # fmt: skip
_WRAPPER = (
    rf"{_FINAL_CHANNEL}|<\|start\|>assistant|</?(?:{_FINAL}|crew:\w+){_ATTRIBUTES}>|<{_THINK}></{_THINK}>"
    r"|<\|(?:im_start|start_header_id)\|>assistant|<end_of_turn>|\[(?:BEGIN|END) FINAL RESPONSE\]"
    rf"|<(?:{_THINK}|{_ELEMENT}){_ATTRIBUTES}/>|{_ELEMENT_END}|\[\[reply_to[^\]\n]{{0,40}}\]\]"
)
TAG_BEFORE_ITS_BRACKET = rf"(?i:<(?:{_THINK}|{_FINAL}|{_ELEMENT}|crew:\w+){_ATTRIBUTES})"
_OTHER_FENCES = r"````[\s\S]*?````|(?<![^\n])~~~[\s\S]*?\n~~~"
_ANSWER = re.compile(r"<(answer|response)>(.*?)(?:</\1>)?", re.DOTALL)
_CANDIDATE = re.compile(r"[<\[◁`~]")
_NOT_A_CALL = re.compile("result|response|output", re.IGNORECASE)
_MARK = re.compile(
    "|".join(f"(?P<traffic{row}>{opening})" for row, (opening, _) in enumerate(_TRAFFIC))
    + rf"|(?P<code>{_OTHER_FENCES}|{CODE})|(?P<wrapper>{_WRAPPER})"
    + rf"|(?P<reasoning>{_REASONING})|(?P<reasoning_end>{_REASONING_END})"
    + rf"|<(?P<element>{_ELEMENT}){_ATTRIBUTES}>|(?P<token><[|｜][\w▁]{{1,30}}[|｜]>)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Parts:
    text: str  # without the markup
    calls: list[str]  # the tool calls that were written outside reasoning
    discarded: list[str]  # text that a further closing tag hid, after the reasoning had ended
    reasoning_ended: bool
    opened_by_template: bool  # reasoning ended that the text had not opened


def without_markup(text: str, *, whole: bool = True) -> str:
    return split_markup(text, whole=whole).text


def split_markup(text: str, *, whole: bool = True) -> Parts:
    """Text that is not yet `whole` may still close any block that it seems to open."""
    if text.startswith("analysis"):  # gpt-oss, from a server that drops its special tokens
        text = text.split("assistantfinal", 1)[-1]
    kept: list[str] = []
    calls: list[str] = []
    discarded: list[str] = []
    absent: set[str] = set()
    start = position = 0
    spoken_of = opened_by_template = False
    reasoned_until: int | None = None  # how much had been kept when a block of reasoning last closed
    for _ in range(MAX_MARKS):
        if not (candidate := _CANDIDATE.search(text, position)):
            break
        mark = _MARK.match(text, candidate.start())
        position = (mark or candidate).end()
        if not mark or mark["code"]:
            continue
        if mark["reasoning"] and (block := quoted_block(mark)):
            position = block.end()
            continue
        if is_named(mark) or (end := _end(mark, whole, absent)) is None:
            spoken_of = spoken_of or bool(mark["reasoning"])
            continue
        if mark["reasoning_end"] and (mark[0] == "</reason>" or (spoken_of and is_mid_sentence(mark))):
            continue
        kept.append(text[start : mark.start()])
        if mark["reasoning_end"] and reasoned_until is None:
            kept, calls, opened_by_template = [], [], True
        elif mark["reasoning_end"] and text[end : end + 80].strip():
            discarded.append("".join(kept[reasoned_until:]))
            del kept[reasoned_until:]
        elif _opens_call(mark, end):
            calls.append(text[mark.start() : end])
        if mark["reasoning"] or mark["reasoning_end"]:
            reasoned_until = len(kept)
        start = position = end
    text = "".join([*kept, text[start:]]).strip()
    answer = _ANSWER.fullmatch(text) if reasoned_until is not None else None
    return Parts(
        answer[2].strip() if answer else text, calls, discarded, reasoned_until is not None, opened_by_template
    )


def _opens_call(mark: re.Match[str], end: int) -> bool:
    if mark["wrapper"] or mark["token"] or mark["reasoning"] or mark["reasoning_end"]:
        return False
    if mark[0].startswith("<|channel|>"):  # gpt-oss reasons in a channel too, but addresses only its calls
        return " to=" in mark.string[mark.start() : end]
    return not _NOT_A_CALL.search(mark["element"] or mark[0].partition(":")[0])


def _end(mark: re.Match[str], whole: bool, absent: set[str]) -> int | None:
    """Where what this mark hides is over. None if it turns out to open nothing.

    `absent` gathers the endings that were sought in vain, so that the rest of the text is searched once for each.
    """
    if mark["wrapper"] or mark["token"] or mark["reasoning_end"]:
        return mark.end()
    text, doubtful = mark.string, whole and may_be_named(mark)
    reach = mark.end() + _DOUBTFUL_REACH if doubtful else len(text)
    for ending in _endings(mark):
        if ending in absent:
            continue
        named = None
        for closing in islice(re.compile(ending, re.IGNORECASE).finditer(text, mark.end(), reach), _MOST_NAMED):
            if not is_named(closing):
                return closing.end()
            named = named or closing  # reasoning may itself speak of its tag
        if not doubtful:
            if named and whole:
                return named.end()
            absent.add(ending)
    return None if doubtful or (whole and mark["reasoning"] and follows_a_word(mark)) else len(text)


def _endings(mark: re.Match[str]) -> list[str]:
    """The likeliest first."""
    if mark["reasoning"]:
        return [f"{_REASONING_END}|{_FINAL_INSIDE}", f"<{_FINAL}>", "(?=<answer>)"]
    if mark["element"]:
        return [f"</{re.escape(mark['element'])}>", _ELEMENT_END]
    return [closing for row, (_, closing) in enumerate(_TRAFFIC) if mark[f"traffic{row}"]]
