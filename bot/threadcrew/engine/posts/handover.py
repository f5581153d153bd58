"""What one of the bot's accounts has said to another: a post once it is finished, with all of its pages.

The surface shows drafts, cards and single pages alike, so the store has to tell them apart.
"""

from threadcrew.core.incoming import Quote
from threadcrew.core.mentions import mentioned_users
from threadcrew.core.posts import Envelope, Purpose
from threadcrew.core.status import Status

from ..crew import Crew
from .result_files import as_attachments


def finished_post(crew: Crew, message: str) -> Quote | None:
    """The post of which this message is a page, under the id of its first page. None until all of it shows."""
    envelope = crew.store.posts.shown_as(message)
    if envelope is None or envelope.purpose not in (Purpose.NOTICE, Purpose.RESULT, Purpose.QUESTION):
        return None
    pages = _pages(crew, envelope)
    if any(page.due is not None for page in pages):
        return None
    shown = [page for page in pages if page.message and page.channel == envelope.channel]
    first, text = shown[0], "\n".join(page.post.text for page in shown)
    is_speech = _is_agents_speech(crew, envelope)
    return Quote(
        id=first.message or message,
        text=text,
        mentioned=tuple(user for user in mentioned_users(text) if is_speech or user == first.post.ping),
        attachments=as_attachments(file for page in shown for file in page.post.files),
    )


def _pages(crew: Crew, envelope: Envelope) -> list[Envelope]:
    """A post's pages are stored in a row. One that was withdrawn may have left its id to another post."""
    start = envelope.id - envelope.post.page
    stored = (crew.store.posts.get(start + number) for number in range(envelope.post.pages))
    return [page for page in stored if page and page.run == envelope.run and page.id - page.post.page == start]


def _is_agents_speech(crew: Crew, envelope: Envelope) -> bool:
    """Not the work so far of a run that was stopped, a question, or the excerpt of what a thread holds in full."""
    run = crew.store.runs.get(envelope.run)
    if run is None or envelope.purpose is Purpose.QUESTION or not (run.status.live or run.status is Status.DONE):
        return False
    return crew.store.sessions[run.session].thread in (None, envelope.channel)
