"""Reassembles a finished post from its pages, so that one of the bot's accounts can hand work to another.

The surface shows drafts, cards and single pages alike, so the store has to tell them apart.
"""

from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.posts import Envelope, Purpose
from threadcrew.core.policy.routing import find_mentioned_users
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew

from .result_files import to_attachments


def find_finished_post(crew: Crew, message: str) -> ChatMessage | None:
    """Return the post of which this message is a page, under the id of its first page. None until all of it shows."""
    envelope = crew.store.posts.find_by_message(message)
    if envelope is None or envelope.purpose not in (Purpose.NOTICE, Purpose.RESULT, Purpose.QUESTION):
        return None
    pages = _load_pages(crew, envelope)
    if any(page.due is not None for page in pages):
        return None
    shown = [page for page in pages if page.message and page.channel == envelope.channel]
    first, text = shown[0], "\n".join(page.post.text for page in shown)
    is_speech = _is_agents_answer(crew, envelope)
    return ChatMessage(
        id=first.message or message,
        text=text,
        mentioned=tuple(user for user in find_mentioned_users(text) if is_speech or user == first.post.ping),
        attachments=to_attachments(file for page in shown for file in page.post.files),
    )


def _load_pages(crew: Crew, envelope: Envelope) -> list[Envelope]:
    """Load all pages of the envelope's post.

    A post's pages are stored in a row. One that was withdrawn may have left its id to another post.
    """
    start = envelope.id - envelope.post.page
    stored = (crew.store.posts.get(start + number) for number in range(envelope.post.pages))
    return [page for page in stored if page and page.run == envelope.run and page.id - page.post.page == start]


def _is_agents_answer(crew: Crew, envelope: Envelope) -> bool:
    """Whether the post is an agent's own answer, and not a stopped run's work so far, a question or an excerpt."""
    run = crew.store.runs.get(envelope.run)
    if run is None or envelope.purpose is Purpose.QUESTION or not (run.status.live or run.status is Status.DONE):
        return False
    return crew.store.sessions[run.session].thread in (None, envelope.channel)
