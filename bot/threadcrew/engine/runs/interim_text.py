"""Keeps what a model wrote beside its tool calls until the run next posts, since it may be the answer.

Commentary on its own work is dropped. It is told from an answer by its size and its calls, never by its wording.
"""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile

from threadcrew.core.formatting import UNSPACED_LETTERS
from threadcrew.core.llm.transcript import Message
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.records import Run, RunKind
from threadcrew.engine.crew import Crew

MAX_REMARKS = 20

_JUDGED_CHARACTERS = 4000  # characters of a remark
# Sizes are in UTF-8 bytes, in which a sentence is about as long in Chinese as in English.
_REPEAT_BYTES = 40  # a shorter paragraph may well be said twice
_SENTENCE_BYTES = 60
_PARAGRAPH_BYTES = 160
_ANSWER_RATIO = 3.5  # how many times longer than the last message a sentence must be, to be the real answer
_RESTATED_SHARE = 0.6
_NUMBER = re.compile(r"\d")
_WORD = re.compile(rf"[^\W{UNSPACED_LETTERS}]{{4,}}|\d+")
_LETTER_PAIR = re.compile(rf"(?=([{UNSPACED_LETTERS}]{{2}}))")


def remember_interim_text(crew: Crew, run: Run, entry: int, reply: Message) -> None:
    """Keep the reply's text for later, if it says something. `entry` is the reply's place in the transcript."""
    text = extract_visible_text(reply.text)
    if run.progress.last_posted_step < run.progress.steps and _is_answer(text, "", _only_records(crew, reply)):
        crew.store.runs.update(run, interim_entries=(*run.progress.interim_entries, entry)[-MAX_REMARKS:])


def compose_text(crew: Crew, run: Run, last: str, *more_remarks: str) -> str:
    """Return what to post now: the answers among the kept texts, then `last`.

    Call it in the transaction that posts it.
    """
    entries = list(filter(None, map(crew.store.transcript.get, run.progress.interim_entries)))
    for entry in entries:
        crew.store.transcript.link_to_answer(run, entry)
    remarks = [extract_visible_text(entry.message.text) for entry in entries]
    final = {remark for remark, entry in zip(remarks, entries, strict=True) if _only_records(crew, entry.message)}
    text = prepend_answers([*remarks, *more_remarks], last, final)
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


def prepend_answers(remarks: Sequence[str], last: str, final: Collection[str] = ()) -> str:
    """Return the last message, after those remarks that say something which it does not.

    `final` are the remarks after which the model had nothing left to find out.
    """
    kept: list[str] = []
    for remark in reversed(remarks):
        if _is_answer(remark, last, remark in final) and not any(
            _restates(later, remark[:_JUDGED_CHARACTERS]) for later in (last, *kept[:5])
        ):
            kept.insert(0, remark)
    if not last or (len(last) <= _JUDGED_CHARACTERS and any(last in remark for remark in kept)):
        return "\n\n".join(kept)
    return "\n\n".join([*kept, last])


def _strip_repeats(text: str, said: Sequence[str]) -> str:
    """Remove those first paragraphs which have been posted word for word."""
    posted = {paragraph.strip() for post in said for paragraph in post.split("\n\n")}
    posted = {paragraph for paragraph in posted if len(paragraph.encode()) >= _REPEAT_BYTES}
    paragraphs = text.split("\n\n", len(posted))
    is_repeat = (each.strip() in posted and "```" not in each for each in paragraphs)
    return "\n\n".join(paragraphs[len(list(takewhile(bool, is_repeat))) :]).lstrip()


def _only_records(crew: Crew, reply: Message) -> bool:
    recording = {tool.spec.name for tool in crew.tools if tool.only_records}
    return bool(reply.calls) and all(call.name in recording for call in reply.calls)


def _is_answer(remark: str, last: str, is_final: bool) -> bool:
    """Whether a remark has too much in it to be commentary, given the message that ends the work."""
    size, last_size = (len(text[:_JUDGED_CHARACTERS].encode()) for text in (remark, last))
    leads_on = remark.endswith((":", "：", "…", "..."))
    if "```" in remark or size >= _PARAGRAPH_BYTES * (2 if leads_on else 1):
        return True
    if is_final and remark and not leads_on and last_size < _SENTENCE_BYTES:
        return True
    if leads_on or last_size >= _SENTENCE_BYTES or _NUMBER.search(last):
        return False
    says_more = size >= _ANSWER_RATIO * last_size or last in remark
    return (size >= _SENTENCE_BYTES and says_more) or bool(_NUMBER.search(remark))


def _find_words(text: str) -> set[str]:
    """Return the longer words and the numbers. Where a script has no spaces, each pair of letters is a word."""
    return {*_WORD.findall(text), *_LETTER_PAIR.findall(text)}


def _restates(later: str, statement: str) -> bool:
    """Whether `later` has most of the statement's words, and every number and every name in capitals."""
    words = _find_words(statement)
    there = {word.lower() for word in _find_words(later[: 2 * _JUDGED_CHARACTERS])}
    missing = [word for word in words if word.lower() not in there]
    if not words or any(word.isupper() or any(map(str.isdigit, word)) for word in missing):
        return statement in later[: 2 * _JUDGED_CHARACTERS]
    return len(missing) <= len(words) * (1 - _RESTATED_SHARE)
