"""Keeps what a model wrote beside its tool calls until the run next posts, since it may be the answer.

Mere commentary on its own work is dropped.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from threadcrew.core.llm.transcript import Message
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.records import Run, RunKind
from threadcrew.engine.crew import Crew

MAX_REMARKS = 20

_JUDGED_CHARACTERS = 4000  # characters of a remark
_STATEMENT_BYTES = 40  # anything shorter is an answer only if no other follows
_REPORT_BYTES = 300  # a last message of this size sums up the work by itself
_RESTATED_SHARE = 0.6
_SENTENCE = re.compile(r"(?<=[.!?…;])\s+|(?<=[。！？])|\n+| [—–] |: ")
_LEAD_IN = (
    r"(?:(?:ok(?:ay)?|sure(?: thing)?|of course|absolutely|certainly|alright|right|good|great|perfect|got it|hm+"
    r"|now|first|next|then|so|and|but)\b[\s,.!:]*)*"
    r"(?:to [a-z ]{1,40}, )?"
)
_OPINION = (
    r" (?:just |also )?(?:recommend|suggest|advise|say|mention|point out|stress|warn|go(?:ing)? with|pick|choose"
    r"|not |never|need your?\b|be \w+ by|seeing|getting|missing)"
)
_HAS_A_VERB = r".* (?:is|are|was|were|will|won['’]t|can|takes|needs|requires|[a-z]+s (?:the|an?|your))\b"
_NARRATION = re.compile(
    rf"{_LEAD_IN}(?:$|(?:let(?: me|['’]s| us)|i(?:['’]ll| will| need to| should| want to))\b(?!{_OPINION})"
    rf"|i(?:['’]m| am)(?!{_OPINION}) \w+ing\b|i(?:['’]d be (?:happy|glad) to| can) help\b"
    r"|(?:one|just a|give me a) (?:moment|sec)|on it\b|hold on\b"
    r"|(?:check|look|search|read|fetch|runn|work|start|writ|sav|try|ask|delegat|spawn|wait|think|open|pull)ing\b"
    rf"(?: (?:if|whether|what|that)\b|(?!{_HAS_A_VERB})).{{0,50}}$"
    r"|ich (?:schaue|prüfe|sehe|suche)|lass mich|voy a |déjame|je vais |laisse[z-]|vou |deixa eu|fammi "
    r"|(?:сейчас|давай(?:те)?) (?:я )?(?:посмотр|провер|поищ)|(?:好的，)?(?:让我|我来|我先)"
    r"|.{0,30}(?:確認します|調べます|お待ちください|확인해 ?보겠))",
    re.IGNORECASE,
)
_ACKNOWLEDGEMENT = re.compile(
    r"(?<![\w-])(?:note[ds]?|done|saved|stored|recorded|written|wrote|updated|logged|added|remember|ok(?:ay)?|above"
    r"|created|filed|jotted|got it|hope (?:that|this)|there you go|anything else|let me know|all set"
    r"|notiert|gespeichert|erledigt|anotado|guardado|listo|noté|enregistré"
    r"|готово|записал|сохранил)\b|已(?:记|保存)|(?:記録|保存|メモ)しました|^\W*$",
    re.IGNORECASE,
)
_NOTES_IT = re.compile(
    r"\b(?:sav|not|record|stor|remember|jot)(?:e|t?ing)? (?:this|that|it)\b|(?:this|that|it) down\b", re.IGNORECASE
)
_WORD = re.compile(r"[\u3040-\u9fff]|\w{4,}|\d+")


def remember_interim_text(crew: Crew, run: Run, entry: int, reply: Message) -> None:
    """Keep the reply's text for later, if it says something. `entry` is the reply's place in the transcript."""
    if run.progress.last_posted_step < run.progress.steps and _has_substance(extract_visible_text(reply.text)):
        crew.store.runs.update(run, interim_entries=(*run.progress.interim_entries, entry)[-MAX_REMARKS:])


def compose_text(crew: Crew, run: Run, last: str, *more_remarks: str) -> str:
    """Return what to post now: the answers among the kept texts, then `last`.

    Call it in the transaction that posts it.
    """
    entries = list(filter(None, map(crew.store.transcript.get, run.progress.interim_entries)))
    for entry in entries:
        crew.store.transcript.link_to_answer(run, entry)
    text = prepend_answers([*(extract_visible_text(entry.message.text) for entry in entries), *more_remarks], last)
    if run.kind is RunKind.TURN and run.progress.last_posted_step and crew.store.runs.children(run.id):
        text = _strip_repeats(text, crew.store.posts.recent_notices(run.session, run.id))  # before it yielded
    crew.store.runs.update(run, interim_entries=(), last_posted_step=run.progress.steps)
    return text


def compose_progress_text(crew: Crew, run: Run, last: str) -> str:
    """Return what to post before the run is over. A child without a thread posts nothing before its result."""
    if run.kind is RunKind.TURN:
        return compose_text(crew, run, last)
    if not crew.store.sessions[run.session].thread:
        return ""
    crew.store.runs.update(run, interim_entries=(), last_posted_step=run.progress.steps)  # its thread has shown them
    return last


def compose_question(crew: Crew, run: Run, question: str) -> str:
    """Return the question after the kept texts, which it may refer to."""
    if not question:
        return ""
    if run.kind is not RunKind.TURN and crew.store.sessions[run.session].thread:
        return compose_progress_text(crew, run, question)
    step = crew.store.steps.get(run.id)
    return compose_text(
        crew,
        run,
        question,
        extract_visible_text(step.reply.text) if step and run.progress.last_posted_step < run.progress.steps else "",
    )


def _has_substance(remark: str) -> bool:
    return bool(_strip_narration(remark))


def prepend_answers(remarks: Sequence[str], last: str) -> str:
    """Return the last message, after those remarks that say something which it does not."""
    kept: list[str] = []
    for remark in reversed(remarks):
        if _is_answer(remark, last) and not any(
            _restates(later, _strip_narration(remark)) for later in (last, *kept[:5])
        ):
            kept.insert(0, remark)
    if not last or (len(last) <= _JUDGED_CHARACTERS and any(last in remark for remark in kept)):
        return "\n\n".join(kept)
    return "\n\n".join([*kept, last])


def _strip_repeats(text: str, said: Sequence[str]) -> str:
    """Remove those first paragraphs which have been posted word for word."""
    posted = {paragraph.strip() for post in said for paragraph in post.split("\n\n")}
    paragraphs = text.split("\n\n", len(posted))
    is_repeat = (len(each) >= _STATEMENT_BYTES and "```" not in each and each.strip() in posted for each in paragraphs)
    return "\n\n".join(paragraphs[len(list(takewhile(bool, is_repeat))) :]).lstrip()


def _is_answer(remark: str, last: str) -> bool:
    size, last_size = len(_strip_narration(remark).encode()), len(last[:_JUDGED_CHARACTERS].encode())
    next_step = "".join(filter(_NARRATION.match, _split_sentences(remark)[-1:]))
    if "```" in remark or _NOTES_IT.search(next_step):  # the call only files away what was said
        return size > 0
    if last_size >= _REPORT_BYTES:
        is_commentary = next_step or remark.endswith(":")
        return size >= (_REPORT_BYTES if is_commentary else 2 * _STATEMENT_BYTES)
    only_acknowledges = not last or (last_size < 3 * _STATEMENT_BYTES and _ACKNOWLEDGEMENT.search(last))
    return size >= (1 if only_acknowledges else _STATEMENT_BYTES)


def _split_sentences(remark: str) -> list[str]:
    return [sentence for sentence in map(str.strip, _SENTENCE.split(remark[:_JUDGED_CHARACTERS])) if sentence]


def _strip_narration(remark: str) -> str:
    """Remove "let me look" and its like, which is short."""
    return " ".join(each for each in _split_sentences(remark) if len(each) > 120 or not _NARRATION.match(each))


def _restates(later: str, statement: str) -> bool:
    """Whether `later` has most of the statement's words, and every number and every name in capitals."""
    words = set(_WORD.findall(statement))
    there = {word.lower() for word in _WORD.findall(later[: 2 * _JUDGED_CHARACTERS])}
    missing = [word for word in words if word.lower() not in there]
    if not words or any(word.isupper() or any(map(str.isdigit, word)) for word in missing):
        return statement in later[: 2 * _JUDGED_CHARACTERS]
    return len(missing) <= len(words) * (1 - _RESTATED_SHARE)
