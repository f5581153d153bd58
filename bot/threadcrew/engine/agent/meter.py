"""Watches a run's model calls: holds them to the limits, and shows a wait, or a slow answer as it comes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

from threadcrew.config.sections import Limits
from threadcrew.core.errors import DiskTrouble
from threadcrew.core.models import Hold, Quote, Usage
from threadcrew.core.posts import Envelope, Post, Priority, Purpose
from threadcrew.core.records import Kind, Run
from threadcrew.core.speech import spoken_so_far
from threadcrew.core.text import clip, closed

from ..crew import Crew
from ..policy import budget, holds, permits
from ..posts import cards, outcomes
from ..scheduler import Seat

Owning = Callable[[], AbstractContextManager[Run]]

_DRAFT_AFTER_SECONDS = 1
_DRAFT_CHARACTERS = 1800
_SHOW_WAIT_AFTER_SECONDS = 2
_WAITING = "-# ⏳ Waiting for other answers to finish, because a spending limit is near."


class Meter:
    """For a call whose text is not an answer, such as a summary or a search."""

    def __init__(self, crew: Crew, run: Run, owning: Owning) -> None:
        self._crew, self._run, self._owning = crew, run, owning
        self._payer = budget.payer_of(crew, run)

    async def reserve(self, quote: Quote) -> Hold:
        crew, call = self._crew, object()

        def show_soon() -> None:
            crew.timers.set(call, crew.clock.now() + _SHOW_WAIT_AFTER_SECONDS, partial(self._show_wait, call))

        try:
            hold = await holds.reserve(crew, self._payer, quote, partial(self._allowed, quote), show_soon)
        finally:
            crew.timers.cancel(call)
            if crew.in_flight.waiting.pop(call, None):
                with suppress(DiskTrouble):
                    self._show_wait(None)
        return self._watched(hold)

    def begin(self, quote: Quote) -> Hold:
        return self._watched(holds.reserve_now(self._crew, self._payer, quote, partial(self._allowed, quote)))

    def _watched(self, hold: Hold) -> Hold:
        return hold

    @contextmanager
    def _allowed(self, quote: Quote) -> Iterator[Limits]:
        with self._owning() as run:
            limits = permits.of_run(self._crew, run).limits
            budget.check_steps(self._crew, limits, run)
            yield limits
            if run.model != quote.model:
                self._crew.store.runs.update(run, model=quote.model)

    def _show_wait(self, call: object) -> None:
        """On the card, or in a draft where the run has none. Without a `call`, the wait is over."""
        crew = self._crew
        if call:
            crew.in_flight.waiting[call] = self._run.id
        with crew.store.transaction():
            if not ((run := crew.store.runs.get(self._run.id)) and run.status.live):
                return
            if run.card:
                cards.touch(crew, run)
            elif call:
                _show_draft(crew, run, _WAITING)
            else:
                outcomes.withdraw_draft(crew, run)


class AnswerMeter(Meter):
    def __init__(self, crew: Crew, run: Run, owning: Owning, seat: Seat) -> None:
        super().__init__(crew, run, owning)
        self._seat = seat

    def _watched(self, hold: Hold) -> Hold:
        self._seat.streamed.clear()
        return _WatchedHold(self._crew, self._seat, hold)


class _WatchedHold:
    def __init__(self, crew: Crew, seat: Seat, hold: Hold) -> None:
        self._crew, self._seat, self._hold = crew, seat, hold
        self.cap, self.rationed = hold.cap, hold.rationed

    def text(self, delta: str) -> None:
        self._seat.streamed.append(delta)
        self._crew.timers.set(("draft", self._seat.run), self._crew.clock.now() + _DRAFT_AFTER_SECONDS, self._show)

    def count(self, output_tokens: int) -> None:
        self._hold.count(output_tokens)

    def settle(self, usage: Usage) -> None:
        self._crew.timers.cancel(("draft", self._seat.run))
        self._hold.settle(usage)

    def _show(self) -> None:
        run = self._crew.store.runs.get(self._seat.run)
        if run and run.status.live and (text := spoken_so_far("".join(self._seat.streamed))):
            _show_draft(self._crew, run, closed(clip(text, _DRAFT_CHARACTERS) + " ▍"))


def _show_draft(crew: Crew, run: Run, text: str) -> None:
    store = crew.store
    session, request = store.sessions[run.session], store.requests[run.request]
    if run.kind is Kind.BACKGROUND and not session.thread:
        return
    post = (
        Post(text, persona=outcomes.persona(crew, session)) if session.thread else Post(text, reply_to=request.message)
    )
    draft = store.posts.draft_of(run.id)
    with store.transaction():
        if draft is None:
            channel = session.thread or request.place.channel
            draft = Envelope(purpose=Purpose.DRAFT, account=request.place.account, channel=channel, post=post)
            draft.priority, draft.session, draft.run, draft.due = Priority.CARD, run.session, run.id, crew.clock.now()
            crew.outbox.add(draft)
        elif draft.post != post:
            crew.outbox.revise(draft, post)
