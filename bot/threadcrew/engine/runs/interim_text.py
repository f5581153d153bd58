"""Keeps what a model wrote beside its tool calls until the run next posts, since it may be the answer.

A remark is left out only where something later takes its place: a text that repeats it, or, if it is short, a look-up
or a full report. Wording plays no part. In doubt it is posted, as a needless line costs less than a lost answer.
Form alone cannot tell "It is Paris." from "Let me look.", so the prompts ask for the whole answer in the last message.
"""

import re
from collections.abc import Sequence
from heapq import nlargest
from itertools import takewhile
from typing import NamedTuple

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.formatting import UNSPACED_LETTERS
from threadcrew.core.llm.transcript import Message
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.policy.views import Viewer
from threadcrew.core.records import Run, RunKind, TranscriptEntry
from threadcrew.engine.crew import Crew

MAX_REMARKS = 20

_JUDGED_CHARACTERS = 4000  # characters of a remark
# Sizes are in UTF-8 bytes, in which a sentence is about as long in Chinese as in English.
_REPEAT_BYTES = 40  # a shorter paragraph may well be said twice
_SENTENCE_BYTES = 60
_PARAGRAPH_BYTES = 160
_MUCH_LONGER = 3.5
_RESTATED_SHARE = 0.6
_NUMBER = re.compile(r"\d")
_WORD = re.compile(rf"[^\W{UNSPACED_LETTERS}]{{4,}}|\d+")
_ONE_WORD_SENTENCE = re.compile(rf"\W*(?:[^\s{UNSPACED_LETTERS}]+|[{UNSPACED_LETTERS}]{{1,3}})[.。]\W*")
_LETTER_PAIR = re.compile(rf"(?=([{UNSPACED_LETTERS}]{{2}}))")


class Remark(NamedTuple):
    """What a model wrote beside its tool calls."""

    text: str
    before_lookup: bool = False  # the model then called a tool that may have told it something new


def remember_interim_text(crew: Crew, run: Run, entry: int, reply: Message) -> None:
    """Keep the reply's text for later. `entry` is the reply's place in the transcript."""
    if run.progress.last_posted_step >= run.progress.steps or not extract_visible_text(reply.text):
        return
    kept = run.progress.interim_entries
    if len(kept) >= MAX_REMARKS:
        longest = nlargest(MAX_REMARKS - 1, _load_entries(crew, run), key=lambda each: len(each.message.text))
        kept = tuple(sorted(each.id for each in longest))
    crew.store.runs.update(run, interim_entries=(*kept, entry))


def drop_hidden_text(crew: Crew, ctx: RunContext, viewer: Viewer) -> None:
    """Give up the kept texts that were written after reading what the run may no longer be shown."""
    if hidden := {entry.id for entry in _load_entries(crew, ctx.run) if not viewer.may_see_all(entry.reads)}:
        with ctx.transaction_if_running() as run:
            kept = tuple(entry for entry in run.progress.interim_entries if entry not in hidden)
            crew.store.runs.update(run, interim_entries=kept)


def compose_text(crew: Crew, run: Run, last: str, latest_remark: str = "") -> str:
    """Return what to post now: the answers among the kept texts, then `last`.

    Call it in the transaction that posts. Unless the run ends there, `_mark_posted` must follow.
    """
    remarks, looked_up = [Remark(latest_remark)] if latest_remark else [], False
    is_silent_turn = not last and _is_turn_without_outcomes(crew, run)
    for entry in reversed(_load_entries(crew, run)):
        crew.store.transcript.link_to_answer(run, entry)
        looked_up = looked_up or _has_lookup(crew, entry.message, is_silent_turn=is_silent_turn)
        text = extract_visible_text(entry.message.text, [tool.spec.name for tool in crew.tools])
        remarks.insert(0, Remark(text, looked_up))
    is_report = run.kind is not RunKind.TURN and len(last.encode()) >= _PARAGRAPH_BYTES
    if remarks and is_report and crew.store.sessions[run.session].thread:  # which has shown them, so none is lost
        remarks = [each for each in remarks if not each.before_lookup or len(each.text) > len(last)]
    text = prepend_answers(remarks, last)
    if run.kind is RunKind.TURN and run.progress.last_posted_step and crew.store.runs.children(run.id):
        text = _strip_repeats(text, crew.store.posts.recent_notices(run.session, run.id))  # before it yielded
    return text


def _is_turn_without_outcomes(crew: Crew, run: Run) -> bool:
    """Whether it is a turn that has read no child's outcome, in place of which any words of its own would be posted."""
    return run.kind is RunKind.TURN and not any(child.read_by_parent for child in crew.store.runs.children(run.id))


def _has_lookup(crew: Crew, reply: Message, *, is_silent_turn: bool) -> bool:
    confirming = {tool.spec.name for tool in crew.tools if tool.only_confirms}
    if is_silent_turn:  # it has learned nothing from a spawn, and says nothing in the remark's place
        confirming.add("sessions_spawn")
    return any(call.name not in confirming for call in reply.calls)


def _mark_posted(crew: Crew, run: Run) -> None:
    crew.store.runs.update(run, interim_entries=(), last_posted_step=run.progress.steps)


def compose_progress_text(crew: Crew, run: Run, last: str) -> str:
    """Return what to post before the run is over. A child without a thread posts nothing before its result."""
    if run.kind is RunKind.TURN:
        last = compose_text(crew, run, last)
    elif not crew.store.sessions[run.session].thread:  # which has shown the kept texts
        return ""
    _mark_posted(crew, run)
    return last


def compose_question(crew: Crew, run: Run, question: str) -> str:
    """Return the question after the kept texts, which it may refer to."""
    if not question:
        return ""
    if run.kind is not RunKind.TURN and crew.store.sessions[run.session].thread:
        return compose_progress_text(crew, run, question)
    step = crew.store.steps.of_run(run) if run.progress.last_posted_step < run.progress.steps else None
    text = compose_text(crew, run, question, extract_visible_text(step.reply.text) if step else "")
    _mark_posted(crew, run)
    return text


def prepend_answers(remarks: Sequence[Remark], last: str) -> str:
    """Return the last message, after those remarks that say something which it does not."""
    kept: list[str] = []
    for remark in reversed(remarks):
        start = remark.text[:_JUDGED_CHARACTERS]
        if not (_is_narration(remark, last) or any(_restates(later, start) for later in (last, *kept[:5]))):
            kept.insert(0, remark.text)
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


def _load_entries(crew: Crew, run: Run) -> list[TranscriptEntry]:
    return list(filter(None, map(crew.store.transcript.get, run.progress.interim_entries)))


def _is_narration(remark: Remark, last: str) -> bool:
    """Whether a remark is short, and a look-up or a full report has taken its place."""
    size, last_size = (len(text[:_JUDGED_CHARACTERS].encode()) for text in (remark.text, last))
    if "```" in remark.text:
        return False
    if not remark.before_lookup:
        return size < _SENTENCE_BYTES and last_size >= _PARAGRAPH_BYTES
    if remark.text.endswith((":", "：", "…", "...")):  # it leads on to the call
        return size < 2 * _PARAGRAPH_BYTES
    if last and size < _SENTENCE_BYTES and _ONE_WORD_SENTENCE.fullmatch(remark.text):  # too short to tell of a plan
        return last_size >= _PARAGRAPH_BYTES
    if last_size >= _SENTENCE_BYTES or _NUMBER.search(last):
        return size < _PARAGRAPH_BYTES
    # So short a last message may only close the matter, and cannot stand for a figure or for a much longer text.
    return not _NUMBER.search(remark.text) and size < max(_SENTENCE_BYTES, _MUCH_LONGER * last_size)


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
