"""Takes reasoning and tool traffic out of a model's text, where a server has not understood its chat template.

A tag that is shown as code, or that a sentence is about, is part of the answer. That is told from the spaces,
punctuation and letter case around the tag, and never from the words.
"""

import re
from itertools import islice

from threadcrew.core.formatting import CODE_PATTERN, UNSPACED_LETTERS
from threadcrew.core.immutable import immutable

# What follows this many brackets and code spans is left as it is, which bounds the time that a message can take.
MAX_MARKS = 5000
_MID_SENTENCE_REACH = 500  # characters within which a tag in mid-sentence must be closed, to count as markup
_MAX_QUOTED_CLOSERS = 8  # times that a block may speak of its own closing tag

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
_TOOL_MARKUP = (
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
UNCLOSED_TAG_PATTERN = rf"(?i:<(?:{_THINK}|{_FINAL}|{_ELEMENT}|crew:\w+){_ATTRIBUTES})"
_OTHER_FENCES = r"````[\s\S]*?````|(?<![^\n])~~~[\s\S]*?\n~~~"
_ANSWER = re.compile(r"<(answer|response)>(.*?)(?:</\1>)?", re.DOTALL)
_CANDIDATE = re.compile(r"[<\[◁`~]")
_NOT_A_CALL = re.compile("result|response|output", re.IGNORECASE)
_MARK = re.compile(
    "|".join(f"(?P<traffic{row}>{opening})" for row, (opening, _) in enumerate(_TOOL_MARKUP))
    + rf"|(?P<code>{_OTHER_FENCES}|{CODE_PATTERN})|(?P<wrapper>{_WRAPPER})"
    + rf"|(?P<reasoning>{_REASONING})|(?P<reasoning_end>{_REASONING_END})"
    + rf"|<(?P<element>{_ELEMENT}){_ATTRIBUTES}>|(?P<token><[|｜][\w▁]{{1,30}}[|｜]>)",
    re.IGNORECASE,
)

_SURROUNDING_CHARACTERS = 12  # characters on each side
_SMALL_LETTER = "[a-zß-ÿα-ωа-я]"
_MID_SENTENCE = re.compile(
    r"(?:[^.!?。！？>}\s] +|[-=]> |(?:^|\s|[(\[=]r?(?=[\"']))[\"'“‘(*_]+|>[/,…]|>\.\.\.|[「（])\Z"
)
_QUOTED_BLOCK = re.compile(rf"(?:[^<\n]{{0,60}}|\s{{1,4}})</\w{{1,20}}>(?= {_SMALL_LETTER}|[.,;:!?)。，；：！？）])")
_PATTERN_BLOCK = re.compile(r"\(?(?:\.|\[\S{1,6}\])[*+]\??\)?<\\?/\w{1,20}>")  # the rest of a regular expression
_TYPE_ARGUMENT = re.compile(r"(?<=\w)<(?:[A-Z][a-z]\w*>|\w+>(?=[ ,;()>&]))", re.ASCII)
_ITEM_BEFORE = re.compile(r"(?:(?:^|\n) *(?:#{1,4}|\d\.|[-*])|\|) \Z")  # of a heading, a list or a table
_SENTENCE_GOES_ON = re.compile(rf" +(?:{_SMALL_LETTER}|[(—–-])|[.,;:!?)\"'”’*_/…」）。，、；：！？-]|</|\Z")
_SUBJECT_NEXT = re.compile(rf":? {_SMALL_LETTER}")
_UNSPACED_BEFORE = re.compile(rf"[{UNSPACED_LETTERS}，、] ?\Z")
_UNSPACED_NEXT = re.compile(rf" ?[{UNSPACED_LETTERS}，。、]")


@immutable()
class SplitReply:
    """A model's text without its markup, and what was found in that markup."""

    text: str  # without the markup
    calls: list[str]  # the tool calls that were written outside reasoning
    discarded: list[str]  # text that a further closing tag hid, after the reasoning had ended
    reasoning_ended: bool
    opened_by_template: bool  # reasoning ended that the text had not opened


def strip_markup(text: str, *, whole: bool = True) -> str:
    """Remove reasoning blocks, tool markup and special tokens."""
    return split_markup(text, whole=whole).text


def split_markup(text: str, *, whole: bool = True) -> SplitReply:
    """Separate a model's text from its reasoning and tool markup.

    Text that is not yet `whole` may still close any block that it seems to open.
    """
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
        if mark["reasoning"] and (block := match_quoted_block(mark)):
            position = block.end()
            continue
        if is_quoted_tag(mark) or (end := _find_block_end(mark, whole, absent)) is None:
            spoken_of = spoken_of or bool(mark["reasoning"])
            continue
        if mark["reasoning_end"] and (mark[0] == "</reason>" or (spoken_of and _is_inside_prose(mark))):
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
    return SplitReply(
        answer[2].strip() if answer else text, calls, discarded, reasoned_until is not None, opened_by_template
    )


def _opens_call(mark: re.Match[str], end: int) -> bool:
    if mark["wrapper"] or mark["token"] or mark["reasoning"] or mark["reasoning_end"]:
        return False
    if mark[0].startswith("<|channel|>"):  # gpt-oss reasons in a channel too, but addresses only its calls
        return " to=" in mark.string[mark.start() : end]
    return not _NOT_A_CALL.search(mark["element"] or mark[0].partition(":")[0])


def _find_block_end(mark: re.Match[str], whole: bool, absent: set[str]) -> int | None:
    """Return where the block that this mark opens ends, or None if it opens none.

    `absent` gathers the endings that were sought in vain, so that the rest of the text is searched once for each.
    """
    if mark["wrapper"] or mark["token"] or mark["reasoning_end"]:
        return mark.end()
    text, doubtful = mark.string, whole and may_be_quoted_tag(mark)
    is_near = doubtful and is_mid_sentence(mark)
    reach = mark.end() + _MID_SENTENCE_REACH if is_near else len(text)
    for ending in _list_closers(mark):
        if ending in absent:
            continue
        named = None
        for closing in islice(re.compile(ending, re.IGNORECASE).finditer(text, mark.end(), reach), _MAX_QUOTED_CLOSERS):
            if doubtful and _is_subject(closing):
                continue
            if not is_quoted_tag(closing):
                return closing.end()
            named = named or closing  # reasoning may itself speak of its tag
        if not is_near:
            if named and whole:
                return named.end()
            absent.add(ending)
    return None if doubtful or (whole and mark["reasoning"] and follows_a_word(mark)) else len(text)


def _list_closers(mark: re.Match[str]) -> list[str]:
    """List the patterns that could close this mark's block, the likeliest first."""
    if mark["reasoning"]:
        return [f"{_REASONING_END}|{_FINAL_INSIDE}", f"<{_FINAL}>", "(?=<answer>)"]
    if mark["element"]:
        return [f"</{re.escape(mark['element'])}>", _ELEMENT_END]
    return [closing for row, (_, closing) in enumerate(_TOOL_MARKUP) if mark[f"traffic{row}"]]


def is_quoted_tag(tag: re.Match[str]) -> bool:
    """Whether a sentence is about this tag, as "it starts with <think>" is."""
    before, after = _get_surrounding_text(tag)
    if _TYPE_ARGUMENT.match(tag.string, tag.start()) or (_ITEM_BEFORE.search(before) and not after[:1].strip()):
        return True
    ends_reasoning = re.fullmatch(_REASONING_END, tag[0], re.IGNORECASE)
    if _UNSPACED_BEFORE.search(before) and _UNSPACED_NEXT.match(after) and not ends_reasoning:
        return True
    if not _MID_SENTENCE.search(before) or after[:1].isalnum():
        return False
    if _SENTENCE_GOES_ON.match(after):
        return True
    if "/" in tag[0]:
        return before[-1] != " " or after[0].isspace()
    return before[-1] == after[0] == " " and not _starts_data(after)


def may_be_quoted_tag(tag: re.Match[str]) -> bool:
    """Whether what surrounds this tag suggests, without proving, that a sentence is about it."""
    after = _get_surrounding_text(tag)[1]
    return _is_subject(tag) or (is_mid_sentence(tag) and not (after[:1].isalnum() or _starts_data(after)))


def _starts_data(text: str) -> bool:
    return text.lstrip().startswith(("{", "[", "<"))


def _is_subject(tag: re.Match[str]) -> bool:
    """Whether the tag stands apart and a sentence goes on from it, as in "<think> opens a block"."""
    before, after = _get_surrounding_text(tag)
    return not before[-1:].strip() and bool(_SUBJECT_NEXT.match(after))


def _is_inside_prose(tag: re.Match[str]) -> bool:
    before, after = _get_surrounding_text(tag)
    is_unspaced = _UNSPACED_BEFORE.search(before) and _UNSPACED_NEXT.match(after)
    return bool(is_unspaced) or is_mid_sentence(tag) or _is_subject(tag)


def is_mid_sentence(tag: re.Match[str]) -> bool:
    return bool(_MID_SENTENCE.search(_get_surrounding_text(tag)[0]))


def follows_a_word(tag: re.Match[str]) -> bool:
    return bool(re.search(r"\w \Z", _get_surrounding_text(tag)[0]))


def match_quoted_block(opening: re.Match[str]) -> re.Match[str] | None:
    """Match the rest of a short block that a sentence shows whole, as "it comes as <think>this</think>" does."""
    text, end = opening.string, opening.end()
    return _PATTERN_BLOCK.match(text, end) or (_QUOTED_BLOCK.match(text, end) if is_mid_sentence(opening) else None)


def _get_surrounding_text(tag: re.Match[str]) -> tuple[str, str]:
    return tag.string[max(0, tag.start() - _SURROUNDING_CHARACTERS) : tag.start()], tag.string[
        tag.end() : tag.end() + _SURROUNDING_CHARACTERS
    ]
