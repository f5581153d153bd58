"""Decides when cards are posted and edited. A card is a request's board, or the anchor from which a thread opens.

A turn is on no board, so it shows a long wait in a reply that is deleted again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from threadcrew.core.chat.posts import Envelope, NewThread, Post, Priority, Purpose
from threadcrew.core.i18n import _, join
from threadcrew.core.llm.parts import DELETED
from threadcrew.core.records import Request, Run, RunKind
from threadcrew.core.sources import BOT
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.language import in_public_language
from threadcrew.engine.text import wording

from . import board

FIRST_POST_DELAY_SECONDS = 2  # a run that is over by then needs no board
_AFTER_RESULT_SECONDS = 0.2  # the last ending skips the usual gap between edits, but lets its result go first
_POSITION_REFRESH_SECONDS = 15


WAIT_NOTICE_DELAY_SECONDS = 3
_WAIT_PREFIX = "-# ⏳ "


def get_or_add_board(crew: Crew, request: Request) -> int:
    """Return the id of the request's board, which is where the request was made."""
    place, card = request.place, crew.store.posts.get(crew.store.runs.card_of_request(request.id))
    if card and card.purpose is Purpose.CARD and card.channel == place.channel:
        return card.id
    card = Envelope(purpose=Purpose.CARD, account=place.account, channel=place.channel, post=Post(""), sources=BOT)
    card.member, card.guild = request.member.id, place.guild
    card.priority, card.due = Priority.CARD, crew.clock.now() + FIRST_POST_DELAY_SECONDS
    return crew.outbox.add(card).id


def add_anchor(crew: Crew, run: Run, opening: NewThread) -> None:
    """Add the card from which the run's thread opens. From a thread, that is in the parent channel.

    Where the run is what the request asked for, one message serves as both anchor and board.
    """
    origin = opening.origin
    card = Envelope(
        purpose=Purpose.CARD,
        priority=Priority.ANCHOR,
        account=origin.account,
        channel=origin.parent or origin.channel,
        post=Post(""),
        sources=BOT,  # it is drawn from its runs, which have theirs
        new_thread=opening,
        session=run.session,
        run=run.id,
        member=opening.member,
        guild=origin.guild,
        due=crew.clock.now(),
    )
    crew.outbox.add(card)
    if not (run.parent or origin.parent):
        run.card = card.id


def cancel_anchor(crew: Crew, card: Envelope) -> None:
    """Stop a card from opening its thread. One that is no board has no other use, and goes."""
    crew.outbox.update(card, new_thread=None, priority=Priority.EDIT if card.message else card.priority)
    if not crew.store.runs.on_card(card.id):
        crew.outbox.update(card, post=Post(""))  # erasing the task would no longer find it
        crew.outbox.retract(card)


def refresh_card(crew: Crew, run: Run) -> None:
    """Schedule an edit of the run's board, because something that it shows has changed."""
    if run.card is None or (card := crew.store.posts.get(run.card)) is None:
        return
    if card.attempted_text is not None:
        crew.outbox.update(card)  # on its way: to hurry a claimed card would post a second one
    elif card.message or card.new_thread:
        soon, goes_on = crew.clock.now() + _AFTER_RESULT_SECONDS, run.status.live or is_in_progress(crew, card)
        crew.outbox.update(card, due=crew.outbox.next_edit_time(card) if goes_on else min(card.due or soon, soon))
    elif not (run.status.live or is_in_progress(crew, card)):
        crew.outbox.update(card, due=None)
    elif card.due is None:
        crew.outbox.update(card, due=crew.clock.now() + FIRST_POST_DELAY_SECONDS)


def refresh_anchor(crew: Crew, run: Run) -> None:
    """Schedule an edit of the card that the run's thread opens from, unless that is its board."""
    if run.card and (anchor := crew.store.posts.anchor_of(run.session, run.id)) and anchor.id != run.card:
        is_due = anchor.message and anchor.due is None
        crew.outbox.update(anchor, due=crew.clock.now() + _AFTER_RESULT_SECONDS if is_due else anchor.due)


def clear_card(crew: Crew, card: Envelope) -> None:
    """Erase the stored copy of what a card shows, because words of one of its runs have been erased."""
    crew.outbox.update(card, post=Post(""), attempted_text=None if card.attempted_text is None else DELETED)


def show_card_now(crew: Crew, run: Run) -> None:
    """Post or edit the run's board without the usual delay."""
    if run.card and (card := crew.store.posts.get(run.card)):
        crew.outbox.update(card, due=crew.clock.now() if card.attempted_text is None else card.due)


def claim_card(crew: Crew, card_id: int, timeout: float) -> Post:
    """Return the card's content for a surface that shows it as its reply to a command, and then calls
    `record_card_message`.

    Should that call never come, the card is an unconfirmed attempt like any other.
    """
    card = crew.store.posts[card_id]
    post, now = render_card(crew, card), crew.clock.now()
    crew.outbox.update(card, post=post, attempted_text=post.text, attempted_at=now, due=now + timeout)
    return post


def record_card_message(crew: Crew, card_id: int, message: str) -> None:
    """Record the message in which the surface has shown a claimed card."""
    with crew.store.transaction():
        if (card := crew.store.posts.get(card_id)) and card.message is None:
            priority = card.priority if card.new_thread else Priority.EDIT
            now = crew.clock.now()
            crew.outbox.update(card, message=message, attempted_text=None, priority=priority, sent_at=now, due=now)
            for run in crew.store.runs.on_card(card_id):
                crew.store.requests.update(crew.store.requests[run.request], message=message)


def is_in_progress(crew: Crew, card: Envelope) -> bool:
    """Whether the envelope is a card with a live run on it."""
    return card.purpose is Purpose.CARD and crew.store.runs.has_live_on_card(card.id)


@in_public_language
def render_card(crew: Crew, card: Envelope) -> Post:
    """Build the card's text and buttons from its runs as they are now."""
    if not (runs := crew.store.runs.on_card(card.id)):
        run = crew.store.runs.get(card.run)
        return board.render_anchor(run) if run else Post(_("*These runs were erased.*"))
    live = [run for run in runs if run.status.live]
    if any(run.status is Status.QUEUED and crew.scheduler.position(run) for run in live):
        crew.timers.set(
            ("position", card.id),
            crew.clock.now() + _POSITION_REFRESH_SECONDS,
            partial(_refresh_by_run_id, crew, live[0].id),
        )
    return board.render_board(crew, runs)


def _refresh_by_run_id(crew: Crew, run_id: str) -> None:
    with crew.store.transaction():
        if run := crew.store.runs.get(run_id):
            refresh_card(crew, run)


@contextmanager
def show_wait(crew: Crew, run: str, what: str) -> Iterator[None]:
    """Show that the run waits for `what`, if the block inside its task takes long."""
    wait = object()

    def begin() -> None:
        crew.waits.setdefault(run, {})[wait] = what
        _update_wait(crew, run)

    crew.timers.set(wait, crew.clock.now() + WAIT_NOTICE_DELAY_SECONDS, begin)
    try:
        yield
    finally:
        crew.timers.cancel(wait)
        if crew.waits.get(run, {}).pop(wait, None):
            if not crew.waits[run]:
                del crew.waits[run]
            crew.timers.set(wait, crew.clock.now(), partial(_update_wait, crew, run))


def schedule_wait_notice(crew: Crew, run: Run) -> None:
    """Have a turn say what it waits for, if it is still queued in a few seconds."""
    if run.kind is RunKind.TURN and run.status is Status.QUEUED:
        crew.timers.set(
            ("queued", run.id), crew.clock.now() + WAIT_NOTICE_DELAY_SECONDS, partial(_update_wait, crew, run.id)
        )


def reset_wait_notice(crew: Crew, run: Run) -> None:
    """Remove a turn's wait notice, because its status has changed."""
    if run.kind is RunKind.TURN:
        crew.timers.cancel(("queued", run.id))
        _remove_wait_notice(crew, run)
        schedule_wait_notice(crew, run)


def _update_wait(crew: Crew, run_id: str) -> None:
    with crew.store.transaction():
        if (run := crew.store.runs.get(run_id)) is None or not run.status.live:
            return
        if run.kind is not RunKind.TURN:
            refresh_card(crew, run)
            return
        if what := "" if _is_behind_own_turn(crew, run) else board.describe_wait(crew, run):
            _show_wait_notice(crew, run, what)
        else:
            _remove_wait_notice(crew, run)
        schedule_wait_notice(crew, run)


def _is_behind_own_turn(crew: Crew, turn: Run) -> bool:
    """Whether the member has an earlier queued turn.

    Each gets one notice, or a flood of messages would be met with a flood of notices.
    """
    if turn.status is not Status.QUEUED:
        return False
    queued = (run for run in crew.store.runs.live_in_session(turn.session) if run.status is Status.QUEUED)
    return next(run.id for run in queued if run.member == turn.member) != turn.id


def _remove_wait_notice(crew: Crew, turn: Run) -> None:
    if (draft := crew.store.posts.draft_of(turn.id)) and draft.post.text.startswith(_WAIT_PREFIX):
        crew.outbox.retract(draft)


@in_public_language
def _show_wait_notice(crew: Crew, turn: Run, what: str) -> None:
    """Show the notice as the turn's draft, so that whatever it says next takes its place.

    A draft with words of its own stays.
    """
    draft = crew.store.posts.draft_of(turn.id)
    if draft and not draft.post.text.startswith(_WAIT_PREFIX):
        return
    request = crew.store.requests[turn.request]
    post = Post(_WAIT_PREFIX + join(" · ", [wording.format_name(turn), what]), reply_to=request.message)
    crew.outbox.show_draft(turn, request.place, post)
