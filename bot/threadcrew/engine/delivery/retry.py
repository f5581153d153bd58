"""Handles failed deliveries: when to try again, where else to post, and when to give up."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from threadcrew.core.chat.posts import DM_PREFIX, Envelope, Post, Priority, Purpose, add_log_button
from threadcrew.core.errors import WriteFailed
from threadcrew.core.formatting import escape_markdown, format_duration
from threadcrew.core.i18n import _, localize
from threadcrew.core.immutable import immutable
from threadcrew.core.surface import ContentBlocked, RateLimited, TryAgain, Undeliverable
from threadcrew.engine.crew import Crew
from threadcrew.engine.language import use_language_of
from threadcrew.engine.runs import removal, threads
from threadcrew.store.posts import EnvelopeChanges

from .attempt import DISPOSABLE_PURPOSES, deliver_envelope

GIVE_UP_SECONDS = 24 * 3600  # of failed attempts: time for which the bot was down does not count
_MAX_BACKOFF_SECONDS = 30
_THREAD_TIMEOUT_SECONDS = 10
_USUAL_WAIT_SECONDS = 6  # a channel's allowance is renewed every five

_MAX_LENGTH_FOR_NOTE = 1800

log = logging.getLogger(__name__)


@immutable()
class RetryState:
    """How an envelope's attempts have failed so far, and when the next may be made."""

    purpose: Purpose
    until: float = 0  # on the monotonic clock
    failures: int = 0
    lost_seconds: float = 0  # in failed attempts, and the waits after them
    rate_limited: bool = False  # no failure: the channel is busy
    give_up_at: float | None = None  # on the monotonic clock; set at the first failure


async def try_delivery(crew: Crew, envelope: Envelope, last: RetryState | None) -> RetryState | None:
    """Make one attempt. Returns when to try again, or None once the envelope is dealt with."""
    with use_language_of(crew, envelope):
        last, began = last or RetryState(envelope.purpose), crew.clock.monotonic()
        timeout = _get_timeout(crew, envelope)
        try:
            try:
                async with crew.clock.timeout(timeout) if timeout else nullcontext():
                    await deliver_envelope(crew, envelope)
            except Undeliverable as refusal:
                _reroute(crew, envelope, refusal)
            except WriteFailed:
                raise
            except Exception as error:
                if not (isinstance(error, TryAgain) and error.after is not None):
                    expected = isinstance(error, TryAgain | TimeoutError)
                    log.warning("post %d to %s: %r", envelope.id, envelope.channel, error, exc_info=not expected)
                return _plan_retry(crew, envelope, error, last, crew.clock.monotonic() - began)
        except WriteFailed as write_error:
            return replace(last, until=crew.clock.monotonic() + write_error.retry_seconds, rate_limited=False)
        return None


def _plan_retry(crew: Crew, envelope: Envelope, error: Exception, last: RetryState, spent: float) -> RetryState | None:
    now, wait = crew.clock.monotonic(), error.after if isinstance(error, TryAgain) else None
    if wait is None:
        wait = min(2 ** min(last.failures, 10) / 2, _MAX_BACKOFF_SECONDS)
    elif isinstance(error, RateLimited) and wait <= _USUAL_WAIT_SECONDS:
        return replace(last, until=now + wait, rate_limited=True)
    give_up_at = last.give_up_at or now + GIVE_UP_SECONDS
    lost_seconds = last.lost_seconds + spent + wait
    retry = RetryState(last.purpose, now + wait, last.failures + 1, lost_seconds, give_up_at=give_up_at)
    if (timeout := _get_timeout(crew, envelope)) and retry.lost_seconds > timeout:
        why = (
            _("it asks for a wait of {duration}", duration=format_duration(wait))
            if wait > timeout
            else _("none came in {duration}", duration=format_duration(timeout))
        )
        _reroute(crew, envelope, Undeliverable(why))
    elif now > give_up_at:
        _reroute(crew, envelope, Undeliverable(_("a day of retries ({error})", error=error)), for_good=True)
    else:
        return retry
    return None


def _get_timeout(crew: Crew, envelope: Envelope) -> float | None:
    """Return how long a result may wait for something that it can do without: its thread, or the edit of its draft."""
    if envelope.new_thread:
        session = crew.store.sessions.get(envelope.session)
        return _THREAD_TIMEOUT_SECONDS if session and session.awaits_thread else None
    return _USUAL_WAIT_SECONDS if _replaces_draft(envelope) else None


def _reroute(crew: Crew, envelope: Envelope, refusal: Undeliverable, *, for_good: bool = False) -> None:
    """Deal with an envelope that was refused: send it anew, as a notice or to a fallback channel, or else drop it."""
    log.warning("post %d to %s was refused: %s", envelope.id, envelope.channel, refusal)
    with crew.store.transaction():
        if (current := crew.store.posts.get(envelope.id)) is None:
            return
        anew: EnvelopeChanges = {
            "message": None,
            "attempted_text": None,
            "priority": Priority.MESSAGE,
            "due": crew.clock.now(),
        }
        movable = (
            current.due is not None and current.purpose not in DISPOSABLE_PURPOSES and not (current.message or for_good)
        )
        if current.new_thread:
            threads.handle_thread_refused(crew, current, localize(refusal))
        elif current.purpose is not envelope.purpose:
            pass  # a draft was refused, and has become the answer meanwhile, which gets an attempt of its own
        elif _replaces_draft(current):
            # Its draft cannot be edited, but the answer is still owed.
            crew.outbox.add(replace(current, id=0, purpose=Purpose.RETRACT, fallbacks=()))
            crew.outbox.update(current, **anew)
        elif movable and isinstance(refusal, ContentBlocked) and (notice := _build_blocked_notice(current, refusal)):
            anew["post"] = notice
            crew.outbox.update(current, **anew)
        elif movable and current.fallbacks:
            channel, *rest = current.fallbacks
            anew |= {"channel": channel, "fallbacks": tuple(rest), "post": _adapt_for_fallback(current, channel)}
            crew.outbox.update(current, **anew)
        else:
            crew.outbox.update(current, due=None, attempted_text=None)
        if refusal.gone:
            crew.store.after_commit(partial(removal.handle_thread_lost, crew, envelope.channel, "unknown"))


def _replaces_draft(envelope: Envelope) -> bool:
    return (
        envelope.message is not None and envelope.purpose in (Purpose.RESULT, Purpose.NOTICE) and not envelope.redacted
    )


def _build_blocked_notice(envelope: Envelope, refusal: ContentBlocked) -> Post | None:
    """Build a notice with the way to read what was refused. None if it was this notice that was refused."""
    post = envelope.post
    why = escape_markdown(str(refusal), 100)
    refused = (
        _("⚠️ Discord refused a question ({why}).", why=why)
        if envelope.purpose is Purpose.QUESTION
        else _("⚠️ Discord refused a message ({why}).", why=why)
    )
    remedy = _("A slash command gets its reply in private.")
    if envelope.run:
        remedy = _("To read it in private, press Log or use `/subagents log target:{run}`.", run=envelope.run)
    text = f"{refused} {remedy}" + (f" <@{post.ping}>" if post.ping else "")
    return None if text == post.text else add_log_button(replace(post, text=text), envelope.run)


def _adapt_for_fallback(envelope: Envelope, channel: str) -> Post:
    """Adapt the post to another channel. A DM out of nowhere says where it belongs, and no run can go on in it."""
    post = replace(envelope.post, reply_to=None)
    if not channel.startswith(DM_PREFIX):
        return post
    if len(post.text) < _MAX_LENGTH_FOR_NOTE:
        note = _("-# The bot could not post this in <#{channel}>.", channel=envelope.channel)
        post = replace(post, text=f"{note}\n{post.text}")
    rows = (tuple(button for button in row if button.verb != "retry") for row in post.buttons)
    return replace(post, buttons=tuple(filter(None, rows)))
