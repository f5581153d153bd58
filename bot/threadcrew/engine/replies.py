"""Replies to a message with no model: a command's reply, a refusal, or that the message cannot be stored yet."""

from collections.abc import Callable, Sequence
from functools import partial

from threadcrew.core.chat.incoming import IncomingMessage
from threadcrew.core.chat.posts import Post, Quote
from threadcrew.core.errors import Refusal, Unavailable, WriteFailed
from threadcrew.core.i18n import _, localize, omit_values
from threadcrew.core.sources import Source
from threadcrew.store.disk_reserve import is_disk_full

from .crew import Crew
from .outbox import dm_fallback
from .policy.request_log import log_request
from .provenance import trace_incoming
from .replay import mark_handled
from .write_queue import PendingWrite

_SILENT_WAIT_SECONDS = 3


def post_refusal(
    crew: Crew,
    incoming: IncomingMessage,
    refusal: Refusal,
    quoted: Sequence[Source] = (),
    *,
    command: str = "",
    sparingly: bool = False,
) -> None:
    """Mark the message as handled, log it, and reply with the refusal.

    An `Unavailable` is always posted `sparingly`, which is once a minute at most for each cause.
    """
    with crew.store.transaction():
        mark_handled(crew, incoming)
        log_request(crew, incoming.place, incoming.member, incoming.id, command, refusal)
        if sparingly or isinstance(refusal, Unavailable):
            if crew.rate_limiter.was_notified(incoming.member.id, cause := omit_values(refusal)):
                return
            crew.store.after_commit(
                partial(crew.rate_limiter.record_notice, incoming.member.id, cause)
            )  # a failed write tells nobody
        post_reply(
            crew,
            incoming,
            Post(localize(refusal), reply_to=incoming.id),
            quoted=quoted,
            fallbacks=dm_fallback(incoming.place, incoming.member),
        )


def post_reply(
    crew: Crew, incoming: IncomingMessage, post: Post, *, quoted: Sequence[Source], fallbacks: tuple[str, ...] = ()
) -> None:
    """Post a reply to a message, which may repeat its words and those that are `quoted`.

    On a full disk it bypasses the outbox, which sends nothing that it cannot record.
    """
    if is_disk_full(crew.settings.home):
        crew.store.after_commit(partial(crew.write_queue.post_directly, incoming.place, post))
    else:
        sources, quotes = trace_incoming(crew, incoming), [Quote(tuple(dict.fromkeys(quoted)))]
        crew.outbox.post(
            incoming.place, post, sources=sources, quotes=quotes, fallbacks=fallbacks, member=incoming.member.id
        )


def submit_write(crew: Crew, incoming: IncomingMessage, write: Callable[[], None]) -> None:
    """Make a message's write, and tell its author if that has to wait or is refused."""
    report_write(crew, incoming, crew.write_queue.submit(write, "refuse"))


def report_write(crew: Crew, incoming: IncomingMessage, pending: PendingWrite) -> None:
    """Tell a message's author that its write was refused, or, after a moment, that it still waits."""
    if pending.state == "given up":
        post_write_error(crew, incoming, pending.error)
    elif pending.state == "waiting":
        text = _("⏳ {cause} This waits for it.", cause=pending.error.cause)
        post_unless_stored(crew, incoming, pending, text, after=_SILENT_WAIT_SECONDS)


def post_write_error(crew: Crew, incoming: IncomingMessage, write_error: WriteFailed) -> None:
    """Tell the member, once a minute at most, that the bot cannot store their message."""
    if crew.rate_limiter.claim_notice(incoming.member.id):
        notice = _("{cause} It takes no new work. Tell its operator.", cause=write_error.cause)
        crew.write_queue.post_directly(incoming.place, Post(notice, reply_to=incoming.id))


def post_unless_stored(
    crew: Crew, incoming: IncomingMessage, pending: PendingWrite, text: str, *, after: float, always: bool = False
) -> None:
    """Post `text` if the write is still waiting `after` this many seconds."""

    def tell() -> None:
        if pending.state == "waiting" and (always or crew.rate_limiter.claim_notice(incoming.member.id)):
            crew.write_queue.post_directly(incoming.place, Post(text, reply_to=incoming.id))

    crew.timers.set(pending, crew.clock.now() + after, tell)
