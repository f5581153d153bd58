"""Judges by the words around a tag whether a model used it or wrote about it."""

import re

_AROUND = 12  # characters on each side
_HANDLES = (
    r"(?:emit|print|output|write|add|use|send|see|strip|remove|produce|generate|append|insert|expect|prefill|contain)s?"
)
_MID_SENTENCE = re.compile(r"(?:[^.!?>\s] +|[-=]> |(?:^|\s|[(\[=]r?(?=[\"']))[\"'“‘(*_]+|>[/,…]|>\.\.\.|[「（])\Z")
_SPOKEN_OF_NEXT = re.compile(
    r" (?:tags?|blocks?|tokens?|markers?|is|are|and|or|means|marks|opens|closes|starts|ends|wraps|=|->|→)[ .,]"
    r"| ?(?:标签|タグ|태그)"
)
_VERB_NEXT = re.compile(r" (?:(?!this|yes)[a-z]+s|can|will|must|should|only|just)\b|: [a-z]")
_SPOKEN_OF_BEFORE = re.compile(
    rf"(?:\b(?:an?|the|with|and|or|by|of|in|at|to|is|until|after|before|tag|token|like|as|using|then|{_HANDLES}"
    r"|stray|lone|closing|trailing|missing|literal|unmatched)|[:,=>→]) \Z",
    re.IGNORECASE,
)
_QUOTED_BEFORE = re.compile(rf"\b(?:in|inside|like|as|with|e\.g\.,?|{_HANDLES}):? \Z", re.IGNORECASE)
_QUOTED_BLOCK = re.compile(r"(?:[^<\n]{0,60}|\s{1,4})</\w{1,20}>(?= [a-z]|[.,;:!?)]|\Z)")
_PATTERN_BLOCK = re.compile(r"\(?(?:\.|\[\S{1,6}\])[*+]\??\)?<\\?/\w{1,20}>")  # the rest of a regular expression
_TYPE_ARGUMENT = re.compile(r"(?<=\w)<(?:[A-Z][a-z]\w*>|\w+>(?=[ ,;()>&]))", re.ASCII)
_ITEM_BEFORE = re.compile(r"(?:(?:^|\n) *(?:#{1,4}|\d\.|[-*])|\|) \Z")  # of a heading, a list or a table
_SENTENCE_GOES_ON = re.compile(r" +[a-zß-ÿα-ωа-я(—–-]|[.,;:!?)\"'”’*_/…」）-]|</|\Z")
_PARTICLE = re.compile(r"[\uac00-\ud7a3] [\uac00-\ud7a3]")  # Korean joins one to the name before it
_UNSPACED_SCRIPT = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff，、][\u3040-\u30ff\u4e00-\u9fff，。、]")


def is_named(tag: re.Match[str]) -> bool:
    """Whether a sentence is about this tag, as "it starts with <think>" is."""
    before, after = _around(tag)
    if (
        _TYPE_ARGUMENT.match(tag.string, tag.start())
        or _UNSPACED_SCRIPT.fullmatch(before.rstrip(" ")[-1:] + after.lstrip(" ")[:1])
        or _PARTICLE.fullmatch(before[-2:] + after[:1])
        or (not before[-1:].strip() and _SPOKEN_OF_NEXT.match(after))
        or (_ITEM_BEFORE.search(before) and not after[:1].strip())
    ):
        return True
    if not _MID_SENTENCE.search(before) or after[:1].isalnum():
        return False
    closes = "/" in tag[0]
    return bool(_SENTENCE_GOES_ON.match(after) or (closes and (before[-1] != " " or _SPOKEN_OF_BEFORE.search(before))))


def may_be_named(tag: re.Match[str]) -> bool:
    before, after = _around(tag)
    if not before[-1:].strip() and _VERB_NEXT.match(after):
        return True
    return is_mid_sentence(tag) and not (after[:1].isalnum() or after.lstrip().startswith(("{", "[", "<")))


def is_mid_sentence(tag: re.Match[str]) -> bool:
    return bool(_MID_SENTENCE.search(_around(tag)[0]))


def follows_a_word(tag: re.Match[str]) -> bool:
    return bool(re.search(r"\w \Z", _around(tag)[0]))


def quoted_block(opening: re.Match[str]) -> re.Match[str] | None:
    """The rest of a short block that a sentence shows whole, as "it comes as <think>this</think>" does."""
    text, end = opening.string, opening.end()
    introduced = _QUOTED_BEFORE.search(_around(opening)[0])
    return _PATTERN_BLOCK.match(text, end) or (_QUOTED_BLOCK.match(text, end) if introduced else None)


def _around(tag: re.Match[str]) -> tuple[str, str]:
    return tag.string[max(0, tag.start() - _AROUND) : tag.start()], tag.string[tag.end() : tag.end() + _AROUND]
