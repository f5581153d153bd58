"""What becomes of an envelope that cannot be delivered as it is."""

import logging
from dataclasses import replace

from threadcrew.core.posts import DM_PREFIX, Envelope, Post, Priority, Purpose, with_log
from threadcrew.core.surface import Undeliverable, WordsRefused
from threadcrew.core.text import plain
from threadcrew.store.posts import EnvelopeChanges

from ..crew import Crew
from ..runs import killing, threads
from .sending import DISPOSABLE

_ROOM_FOR_A_NOTE = 1800

log = logging.getLogger(__name__)


def reroute(crew: Crew, envelope: Envelope, refusal: Undeliverable, *, for_good: bool = False) -> None:
    log.warning("post %d to %s was refused: %s", envelope.id, envelope.channel, refusal)
    with crew.store.transaction():
        if (current := crew.store.posts.get(envelope.id)) is None:
            return
        anew: EnvelopeChanges = {"message": None, "tried": None, "priority": Priority.MESSAGE, "due": crew.clock.now()}
        movable = current.due is not None and current.purpose not in DISPOSABLE and not (current.message or for_good)
        if current.opens:
            threads.refused(crew, current, str(refusal))
        elif current.purpose is not envelope.purpose:
            pass  # a draft was refused, and has become the answer meanwhile, which gets an attempt of its own
        elif replaces_a_draft(current):
            # Its draft cannot be edited, but the answer is still owed.
            crew.outbox.add(replace(current, id=0, purpose=Purpose.RETRACT, fallbacks=()))
            crew.outbox.change(current, **anew)
        elif movable and isinstance(refusal, WordsRefused) and (notice := _in_its_place(current, refusal)):
            anew["post"] = notice
            crew.outbox.change(current, **anew)
        elif movable and current.fallbacks:
            channel, *rest = current.fallbacks
            anew |= {"channel": channel, "fallbacks": tuple(rest), "post": _displaced(current, channel)}
            crew.outbox.change(current, **anew)
        else:
            crew.outbox.change(current, due=None, tried=None)
        if refusal.gone:
            killing.thread_lost(crew, envelope.channel, "deleted or locked")


def replaces_a_draft(envelope: Envelope) -> bool:
    return envelope.message is not None and envelope.purpose in (Purpose.RESULT, Purpose.NOTICE)


def _in_its_place(envelope: Envelope, refusal: WordsRefused) -> Post | None:
    """A notice with the way to read what was refused. None if it was this notice that was refused."""
    post = envelope.post
    what = "a question" if envelope.purpose is Purpose.QUESTION else "a message"
    remedy = "A slash command gets its reply in private."
    if envelope.run:
        remedy = f"To read it in private, press Log or use `/subagents log target:{envelope.run}`."
    text = f"⚠️ Discord refused {what} ({plain(str(refusal), 100)}). {remedy}" + (
        f" <@{post.ping}>" if post.ping else ""
    )
    return None if text == post.text else with_log(replace(post, text=text), envelope.run)


def _displaced(envelope: Envelope, channel: str) -> Post:
    """A DM out of nowhere says where it belongs."""
    text = envelope.post.text
    if channel.startswith(DM_PREFIX) and len(text) < _ROOM_FOR_A_NOTE:
        text = f"-# The bot could not post this in <#{envelope.channel}>.\n{text}"
    return replace(envelope.post, text=text, reply_to=None)
