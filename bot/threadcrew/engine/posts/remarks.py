"""Shows in a child's thread what it says beside its tool calls. Remarks that follow each other share a message."""

from collections.abc import Collection
from dataclasses import replace

from threadcrew.core.chat.posts import Envelope, Post, Purpose
from threadcrew.core.formatting import close_code_block, hide_secrets
from threadcrew.core.llm.transcript import Message
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.records import Run, RunKind
from threadcrew.engine.crew import Crew

from . import outcomes

_EARLY_ENTRIES = 40


def post_remark(crew: Crew, run: Run, reply: Message, tools: Collection[str]) -> None:
    """Post the words of a reply that calls tools, if the run is a child with a thread. `tools` are the run's."""
    session = crew.store.sessions[run.session]
    if run.kind is RunKind.TURN or not (session.thread and reply.calls):
        return
    if not (text := hide_secrets(extract_visible_text(reply.text, tools), crew.settings.secrets)):
        return
    if last := find_open_remarks(crew, run):
        pages = crew.surface.courier.paginate(replace(last.post, text=f"{close_code_block(last.post.text)}\n\n{text}"))
        if len(pages) == 1 and not pages[0].files:
            crew.outbox.edit(last, pages[0])
            outcomes.delete_draft(crew, run)
            return
    place, post = crew.store.requests[run.request].place, Post(text, persona=outcomes.get_persona(crew, session))
    crew.outbox.post(place, post, sources=(run.answer_source,), channel=session.thread, purpose=Purpose.REMARK, run=run)


def post_early_remarks(crew: Crew, run: Run) -> None:
    """Post what the run said before its thread was open."""
    replies = [entry.message for entry in crew.store.transcript.latest_of_run(run.session, run.id, _EARLY_ENTRIES)]
    if step := crew.store.steps.get(run.id):
        replies.append(step.reply)
    for reply in replies:
        post_remark(crew, run, reply, [tool.spec.name for tool in crew.tools])


def remove_repeated(crew: Crew, run: Run) -> None:
    """Take back the run's last remarks if its result starts with them, as it does where they were the answer."""
    if not (last := find_open_remarks(crew, run)):
        return
    paragraphs, result = last.post.text.split("\n\n"), f"{run.result}\n\n"
    for count in range(len(paragraphs)):
        if result.startswith("\n\n".join([*paragraphs[count:], ""])):
            if count:
                crew.outbox.edit(last, replace(last.post, text="\n\n".join(paragraphs[:count])))
            else:
                crew.outbox.retract(last)
            return


def find_open_remarks(crew: Crew, run: Run) -> Envelope | None:
    """Return the message of the run's latest remarks, unless its session has had another post since."""
    thread = crew.store.sessions[run.session].thread
    last = crew.store.posts.latest_in_session(run.session) if thread else None
    if last is None or last.purpose is not Purpose.REMARK or last.run != run.id or not last.post.text:
        return None
    is_lost = last.message is None and last.due is None
    return None if is_lost or last.channel != thread else last
