"""Erases words by their source, and has the bot's cards, posts and thread names stop showing them.

A deleted message, an edit, a forgotten memory and a forgotten member all come here.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

from threadcrew.core.chat.posts import Envelope, Purpose, localize_post
from threadcrew.core.llm.parts import DELETED
from threadcrew.core.llm.transcript import Message
from threadcrew.core.records import Run
from threadcrew.core.sources import Selection, format_source_id
from threadcrew.engine.background_work import WorkSteps, run_batch
from threadcrew.engine.crew import Crew
from threadcrew.engine.language import use_language_of
from threadcrew.engine.posts import cards
from threadcrew.engine.runs import threads
from threadcrew.store.sources import Erased

from . import evidence


def delete_words(crew: Crew, selection: Selection) -> None:
    """Erase the selected words. What does not fit in this transaction is stored, and follows in the background."""
    store = crew.store
    with store.transaction():
        must_wait = selection.new_text is not None and store.deletions.has_edit_of(selection.value)
        if must_wait or not run_batch(crew, _delete(crew, selection)):
            store.deletions.add_selection(selection)
        store.after_commit(lambda: _request_cleanup(crew))


def finish_deletions(crew: Crew) -> WorkSteps:
    """Go on with the deletions that did not fit in one transaction."""
    while deletion := crew.store.deletions.find_oldest():
        yield from _delete(crew, deletion.selection)
        crew.store.deletions.remove(deletion)
        crew.store.scrubber.wal_needs_truncating = True


def erase_words(crew: Crew, selection: Selection) -> Iterator[Erased | None]:
    """Erase the selected words step by step, and yield each row that has changed. It keeps no evidence."""
    store = crew.store
    store.footnotes.erase(selection)
    for erased in store.sources.erase(selection):
        if erased and erased.holder == "posts":
            with use_language_of(crew, envelope := store.posts[erased.record.id]):  # a notice may have taken its place
                crew.outbox.update(envelope, post=localize_post(envelope.post))
        elif erased and erased.holder == "runs":
            _stop_showing_task(crew, erased.record, selection)
        yield erased


def erase_remarks(crew: Crew, run: Run) -> None:
    """Erase all that the run has said beside its tool calls. The calls stay, so that it can go on."""
    _rewrite_replies(crew, run, lambda reply: replace(reply, text=""))


def erase_question(crew: Crew, run: Run, page: Envelope) -> None:
    """Erase a question from the call that asked it. An approval's call stays, as the record of what was run."""
    store = crew.store
    if (question := store.questions.find_by_page(run.id, page.id)) is None or question.approval:
        return
    if question.post == page.id:
        store.questions.update(question, choices=())
    has_thread = store.sessions[run.session].thread is not None  # without one, the question's post carried the remarks
    arguments = json.dumps({"question": DELETED})  # still valid, since the call is made again when its wait ends

    def erase(reply: Message) -> Message:
        calls = tuple(replace(call, arguments=arguments) if call.id == question.call else call for call in reply.calls)
        return replace(reply, calls=calls, text=reply.text if has_thread else "")

    _rewrite_replies(crew, run, erase)


def _rewrite_replies(crew: Crew, run: Run, rewrite: Callable[[Message], Message]) -> None:
    """Change each reply of the run's that called a tool, also the one under way."""
    store = crew.store
    store.transcript.rewrite_replies(run, rewrite)
    if step := store.steps.get(run.id):
        store.steps.set_reply(step, rewrite(step.reply))
    store.sources.revision += 1
    store.after_commit(lambda: _request_cleanup(crew))


def erase_thread_name(crew: Crew, thread: str, new_name: str) -> None:
    """Replace the stored copies of a thread's name."""
    crew.store.eraser.rename_thread(thread, new_name)
    if crew.store.sources.has(selection := Selection.of_id(format_source_id("place", thread))):
        delete_words(crew, selection)


def _delete(crew: Crew, selection: Selection) -> WorkSteps:
    for erased in erase_words(crew, selection):
        if erased:
            evidence.keep_if_moderated(crew, erased)
        yield


def _stop_showing_task(crew: Crew, before: Run, selection: Selection) -> None:
    """Redraw the cards of a run whose task has been erased or edited, and rename its thread."""
    run, deleted_channel = crew.store.runs[before.id], selection.value if selection.by == "channel" else None
    if deleted_channel and run.reported_by:
        crew.store.runs.update(run, result="")
    if board := crew.store.posts.get(run.card):
        cards.clear_card(crew, board)
        if board.purpose is Purpose.CARD and board.channel != deleted_channel:
            cards.refresh_card(crew, run)
    if (anchor := crew.store.posts.anchor_of(run.session, run.id)) is None:
        return
    cards.clear_card(crew, anchor)
    if is_shown := anchor.channel != deleted_channel:
        cards.refresh_anchor(crew, run)
    if (name := threads.format_thread_name(run)) == threads.format_thread_name(before):
        return
    if is_shown or anchor.new_thread:
        threads.rename_thread(crew, crew.store.posts[anchor.id], run)
    if anchor.message:
        erase_thread_name(crew, anchor.message, name)


def _request_cleanup(crew: Crew) -> None:
    """Have the erased files deleted, and the database's log emptied. The rows themselves are overwritten already."""
    crew.store.scrubber.wal_needs_truncating = True
    crew.cleanup_needed.set()
