"""Formats a transcript as a log for a person or a model to read."""

import re
from collections.abc import Iterable

from threadcrew.core.formatting import truncate
from threadcrew.core.llm.transcript import Message
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.engine.policy.audience import AdmittedSession
from threadcrew.store.store import Store

_WRAPPER = re.compile(r"<crew:asked_by[^<>\n]*>\n.*\n</crew:asked_by>|\n?</crew:\w+>|<crew:(\w+)([^<>\n]*)>")
_TOOL_CHARACTERS = 2000


def format_log(store: Store, admitted: AdmittedSession, limit: int, *, tools: bool, only: str | None) -> str:
    """Format the last `limit` entries, with the step under way and what is yet to be read.

    Several members may have runs in one session. `only` keeps it to one member's.
    """
    session = admitted.session.key
    runs = [run for run in store.runs.of_session(session) if only in (None, run.member)]
    shown: set[str | None] = {run.id for run in runs}
    if only in (None, admitted.session.owner):
        shown.add(None)  # what a fork brought, and what an ended run left unread
    messages = [entry.message for entry in store.transcript.latest(session, limit * 10) if entry.run in shown]
    unread = store.inbox.unread(session, None) if None in shown else []
    for run in (run for run in runs if run.status.live):
        if step := store.steps.get(run.id):
            messages += store.steps.messages(step, missing="(not finished)")
        unread += store.inbox.unread(session, run.id)
    messages += [Message("user", item.text) for item in unread]
    return "\n\n".join(format_entries(messages, tools=tools)[-limit:])


def page_from_end(text: str, size: int, offset: int) -> str:
    """Return what fits in `size` bytes, ending `offset` characters before the end, where the result is."""
    rest = text[: max(len(text) - max(offset, 0), 0)]
    page = rest[-size:].encode(errors="replace")[-size:].decode(errors="ignore")
    earlier = len(rest) - len(page)
    return f"[cut: for what came before, call again with offset {len(text) - earlier}.]\n{page}" if earlier else page


def format_entries(messages: Iterable[Message], *, tools: bool) -> list[str]:
    """Format each message as `user:` or `agent:`, and with `tools` also each call and result."""
    written = []
    for message in messages:
        if message.role == "user":
            text = _WRAPPER.sub(lambda match: f"[{match[1]}{match[2]}]" if match[1] else "", message.text)
            written.append(f"user: {text.strip()}")
        elif message.role == "assistant" and (text := extract_visible_text(message.text)):
            written.append(f"agent: {text}")
        if tools and message.role == "tool":
            written.append(f"result: {truncate(message.text, _TOOL_CHARACTERS)}")
        elif tools:
            written += [f"call: {call.name} {truncate(call.arguments, _TOOL_CHARACTERS)}" for call in message.calls]
    return written
