"""Makes one attempt to send, edit or delete an envelope's message, and records the result."""

from dataclasses import replace
from functools import partial

from threadcrew.core.chat.posts import DM_PREFIX, Button, Envelope, Post, Priority, Purpose
from threadcrew.core.i18n import _
from threadcrew.core.llm.parts import DELETED
from threadcrew.core.surface import SentMessage, TryAgain
from threadcrew.engine.crew import Crew
from threadcrew.engine.outbox import EDIT_GAP_SECONDS
from threadcrew.engine.posts import cards
from threadcrew.engine.runs import threads
from threadcrew.store.posts import EnvelopeChanges

DISPOSABLE_PURPOSES = (Purpose.CARD, Purpose.DRAFT, Purpose.REMARK, Purpose.RETRACT, Purpose.ARCHIVE, Purpose.RENAME)
_CLAIM_SECONDS = 3


async def deliver_envelope(crew: Crew, envelope: Envelope) -> None:
    """Do what the envelope needs next: send, edit, delete, or open, rename or archive a thread."""
    courier = crew.surface.courier
    # A send writes first.
    if envelope.message or envelope.attempted_text is not None or envelope.purpose in (Purpose.ARCHIVE, Purpose.RENAME):
        with crew.store.transaction():
            pass  # under a lock nothing could be recorded, and the same call would be made again and again
    if (
        envelope.message is None
        and envelope.attempted_text is not None
        and await _confirm_earlier_attempt(crew, envelope)
    ):
        return None
    if envelope.purpose is Purpose.ARCHIVE:
        await courier.archive(envelope)
    elif envelope.purpose is Purpose.RENAME:
        await courier.rename(envelope)
    elif envelope.purpose is Purpose.RETRACT:
        if envelope.message:
            await courier.delete(envelope)
    elif envelope.message is None:
        if not await _is_in_wrong_server(crew, envelope):
            return await _send(crew, envelope)
    elif envelope.new_thread:
        return threads.record_thread_opened(crew, envelope.id, await courier.open_thread(envelope, envelope.new_thread))
    elif (post := _render_post(crew, envelope)) != envelope.post or envelope.purpose is not Purpose.CARD:
        await courier.edit(envelope, post)
        return record_delivery(crew, envelope, post)
    return record_delivery(crew, envelope, None)


def claim_edit(crew: Crew, message: str, pressed: Button) -> Envelope | None:
    """Return the edit that takes a pressed button off its message, for a surface that can answer the press with it.

    Unless `record_delivery` follows soon, the edit goes out as usual.
    """
    envelope = crew.store.posts.find_by_message(message)
    if envelope is None or envelope.due is None or envelope.new_thread:
        return None
    post = _render_post(crew, envelope)
    if (pressed.verb, pressed.target) in ((button.verb, button.target) for row in post.buttons for button in row):
        return None
    with crew.store.transaction():
        crew.outbox.update(envelope, due=crew.clock.now() + _CLAIM_SECONDS)
    return replace(envelope, post=post)


def record_delivery(
    crew: Crew, envelope: Envelope, shown: Post | None, sent: SentMessage | None = None, *, stale: bool = False
) -> None:
    """Store what the surface now shows.

    The envelope stays due if it has changed meanwhile, or what is shown is `stale`.
    """
    with crew.store.transaction():
        if (current := crew.store.posts.get(envelope.id)) is None:
            return
        now = crew.clock.now()
        changes: EnvelopeChanges = {"due": None}
        if shown:
            changes["sent_at"] = now
        if shown and current.purpose is Purpose.CARD:
            outdated = current.revision != envelope.revision and shown != _render_post(crew, current)
            changes["post"] = Post("") if stale or outdated else shown  # it may hold words that are erased by now
        if sent:
            changes |= {"channel": sent.channel, "message": sent.message, "by_webhook": sent.by_webhook}
            changes |= {"attempted_text": None, "priority": current.priority if current.new_thread else Priority.EDIT}
        if sent and sent.without_files:
            _send_files_privately(crew, current)
        if stale or current.new_thread or current.revision != envelope.revision:
            unhurried = current.purpose in (Purpose.DRAFT, Purpose.REMARK) or cards.is_in_progress(crew, current)
            changes["due"] = now + EDIT_GAP_SECONDS if unhurried and not current.new_thread else now
        crew.outbox.update(current, **changes)


async def _is_in_wrong_server(crew: Crew, envelope: Envelope) -> bool:
    """Whether the post is for one server alone, and its channel is elsewhere. An id does not tell where it is."""
    if not (guild := envelope.post.only_in_guild):
        return False
    place = await crew.surface.directory.fetch_place(envelope.account, envelope.channel)
    return place is not None and place.guild != guild


async def _send(crew: Crew, envelope: Envelope) -> None:
    store, post = crew.store, _render_post(crew, envelope)
    earlier_text, since = envelope.attempted_text, envelope.attempted_at
    with store.transaction():
        store.posts.update(
            envelope, attempted_text=post.text, attempted_at=crew.clock.now() if earlier_text is None else since
        )
    try:
        loaded = replace(post, files=await store.files.load_contents(post.files)) if post.files else post
        sent = await crew.surface.courier.send(envelope, loaded)
    except TryAgain as error:
        if error.after is not None:
            with store.transaction():
                is_erased = (current := store.posts.get(envelope.id)) and current.attempted_text == DELETED
                store.posts.update(envelope, attempted_text=earlier_text and (DELETED if is_erased else earlier_text))
        raise
    crew.totals["posts"] += 1
    # The surface may have answered with an earlier attempt that arrived late.
    await store.retry_until_stored(
        partial(record_delivery, crew, envelope, post, sent, stale=earlier_text not in (None, post.text))
    )


async def _confirm_earlier_attempt(crew: Crew, envelope: Envelope) -> bool:
    """Look for the message of an unconfirmed attempt, and return whether it did arrive.

    A twin that another envelope owns does not count.
    """
    for sent in await crew.surface.courier.find(envelope):
        if crew.store.posts.find_by_message(sent.message) is None:
            stale = envelope.purpose in DISPOSABLE_PURPOSES or envelope.attempted_text != envelope.post.text
            record_delivery(crew, envelope, Post(""), sent, stale=stale)
            return True
    return False


def _render_post(crew: Crew, envelope: Envelope) -> Post:
    return cards.render_card(crew, envelope) if envelope.purpose is Purpose.CARD else envelope.post


def _send_files_privately(crew: Crew, envelope: Envelope) -> None:
    for channel in envelope.fallbacks:
        if channel.startswith(DM_PREFIX):
            post = Post(
                _("-# The bot may not attach these in <#{channel}>.", channel=envelope.channel),
                files=envelope.post.files,
            )
            due = crew.clock.now()
            crew.outbox.add(
                replace(
                    envelope, id=0, channel=channel, fallbacks=(), post=post, quotes=(), attempted_text=None, due=due
                )
            )
