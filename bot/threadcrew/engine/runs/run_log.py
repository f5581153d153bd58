"""Formats a transcript as a log for a person or a model to read."""

import re
from collections.abc import Awaitable, Callable, Iterable

from threadcrew.core.formatting import truncate
from threadcrew.core.i18n import _
from threadcrew.core.llm.transcript import Message
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.policy import views
from threadcrew.core.records import Run, Session, TranscriptEntry
from threadcrew.core.sources import Source
from threadcrew.engine.policy.audience import AdmittedSession
from threadcrew.store.contexts import CONTEXT_TAG, insert_contexts
from threadcrew.store.store import Store

_WRAPPER = re.compile(r"<crew:asked_by[^<>\n]*>\n.*\n</crew:asked_by>|\n?</crew:\w+>|<crew:(\w+)([^<>\n]*)>")
_TOOL_CHARACTERS = 2000


async def format_log(
    store: Store,
    admitted: AdmittedSession,
    fetch_viewer: Callable[[Iterable[Source]], Awaitable[views.Viewer]],
    limit: int,
    *,
    tools: bool,
    only: str | None,
    with_context: bool = False,
    turn: Run | None = None,
) -> tuple[str, list[Source]]:
    """Format what the reader may see of the last `limit` entries, and return that with its sources.

    Several members may have runs in one session. `only` keeps it to one member's, and `turn` to that turn.
    `with_context` adds the passages and memories that each run had.
    """

    def load() -> list[TranscriptEntry]:
        entries = _load_entries(store, admitted.session, limit, only, turn)
        runs = {entry.run for entry in entries if with_context}
        return insert_contexts(entries, filter(None, map(store.contexts.get, runs)))

    revision, entries = store.sources.revision, load()
    viewer = await fetch_viewer(source for entry in entries for source in entry.sources)
    if store.sources.revision != revision:
        entries = load()
    lines, sources = list[str](), list[Source]()
    for shown in reversed(views.render(entries, viewer)):
        if len(lines) < limit and (written := format_entries([shown.message], tools=tools)):
            lines[:0] = written
            sources += shown.sources
    return "\n\n".join(lines[-limit:]), sources


def _load_entries(
    store: Store, session: Session, limit: int, only: str | None, turn: Run | None
) -> list[TranscriptEntry]:
    """Load the end of the transcript, with the step under way and what is yet to be read."""
    runs = [run for run in ([turn] if turn else store.runs.of_session(session.key)) if only in (None, run.member)]
    wanted: set[str | None] = {run.id for run in runs}
    if only in (None, session.owner) and not turn:
        wanted.add(None)  # what a fork brought, and what an ended run left unread
    latest = (
        store.transcript.latest_of_turn(turn, limit * 10) if turn else store.transcript.latest(session.key, limit * 10)
    )
    entries = [entry for entry in latest if entry.run in wanted]
    unread = [item.to_entry(session) for item in store.inbox.unread(session.key, None)] if None in wanted else []
    for run in (run for run in runs if run.status.live):
        if step := store.steps.get(run.id):
            entries += store.steps.to_entries(run, step, missing=_("(not finished)"))
        unread += (
            TranscriptEntry.of_run(run, Message("user"), item.parts) for item in store.inbox.unread(session.key, run.id)
        )
    return entries + unread


def page_from_end(text: str, size: int, offset: int) -> str:
    """Return what fits in `size` bytes, ending `offset` characters before the end, where the result is."""
    rest = text[: max(len(text) - max(offset, 0), 0)]
    page = rest[-size:].encode(errors="replace")[-size:].decode(errors="ignore")
    earlier = len(rest) - len(page)
    return f"[cut: for what came before, call again with offset {len(text) - earlier}.]\n{page}" if earlier else page


def is_context(message: Message) -> bool:
    """Whether a message of a log holds the passages and memories that its run had. Nobody's words can forge the tag."""
    return message.role == "user" and message.text.startswith(f"<crew:{CONTEXT_TAG}>")


def format_entries(messages: Iterable[Message], *, tools: bool) -> list[str]:
    """Format each message as `user:`, `context:` or `agent:`, and with `tools` also each call and result."""
    written = []
    for message in messages:
        if message.role == "user":
            text = _WRAPPER.sub(lambda match: f"[{match[1]}{match[2]}]" if match[1] else "", message.text)
            if is_context(message):
                written.append(_("context: {text}", text=text.removeprefix(f"[{CONTEXT_TAG}]").strip()))
            else:
                written.append(_("user: {text}", text=text.strip()))
        elif message.role == "assistant" and (text := extract_visible_text(message.text)):
            written.append(_("agent: {text}", text=text))
        if tools and message.role == "tool":
            written.append(_("result: {text}", text=truncate(message.text, _TOOL_CHARACTERS)))
        elif tools:
            written += [
                _("call: {tool} {text}", tool=call.name, text=truncate(call.arguments, _TOOL_CHARACTERS))
                for call in message.calls
            ]
    return written
