"""Watches a run's model calls: forbids those over a limit, records their cost, and shows a slow answer as it comes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from threadcrew.core.models import Usage
from threadcrew.core.posts import Envelope, Post, Priority, Purpose
from threadcrew.core.records import Kind, Run
from threadcrew.core.speech import spoken_so_far
from threadcrew.core.text import clip, closed

from ..crew import Crew
from ..policy import budget
from ..posts import cards, outcomes
from ..scheduler import Seat

Owning = Callable[[], AbstractContextManager[Run]]

_DRAFT_AFTER_SECONDS = 1
_DRAFT_CHARACTERS = 1800


class Meter:
    """For a call whose text is not an answer, such as a summary or a search."""

    def __init__(self, crew: Crew, owning: Owning) -> None:
        self._crew, self._owning = crew, owning

    def begin(self, model: str, estimate: Usage) -> None:
        with self._owning() as run:
            budget.check_call(self._crew, run)
            tokens = estimate.input_tokens + estimate.output_tokens
            self._crew.store.runs.update(run, model=model, unbilled_tokens=tokens, unbilled_usd=estimate.usd)
        self._run = run

    def text(self, delta: str) -> None:
        """Nobody sees it."""

    def end(self, usage: Usage) -> None:
        if self._crew.store.runs.is_live(self._run.id):
            with self._crew.store.transaction():
                budget.charge(self._crew, self._run, usage)
        else:
            # A kill cut this call short. Its connection, and those of the runs killed with it, close first.
            self._crew.timers.set(("charge", self._run.id), self._crew.clock.now(), partial(self._charge_late, usage))

    def _charge_late(self, usage: Usage) -> None:
        with self._crew.store.transaction():
            budget.charge(self._crew, self._run, usage)
            if run := self._crew.store.runs.get(self._run.id):
                cards.touch(self._crew, run)


class AnswerMeter(Meter):
    def __init__(self, crew: Crew, owning: Owning, seat: Seat) -> None:
        super().__init__(crew, owning)
        self._seat = seat

    def begin(self, model: str, estimate: Usage) -> None:
        super().begin(model, estimate)
        self._seat.streamed.clear()

    def text(self, delta: str) -> None:
        self._seat.streamed.append(delta)
        self._crew.timers.set(("draft", self._run.id), self._crew.clock.now() + _DRAFT_AFTER_SECONDS, self._show_draft)

    def end(self, usage: Usage) -> None:
        self._crew.timers.cancel(("draft", self._run.id))
        super().end(usage)

    def _show_draft(self) -> None:
        crew, store = self._crew, self._crew.store
        run = store.runs.get(self._run.id)
        if not (run and run.status.live and (text := spoken_so_far("".join(self._seat.streamed)))):
            return
        session, request = store.sessions[run.session], store.requests[run.request]
        if run.kind is Kind.BACKGROUND and not session.thread:
            return
        text = closed(clip(text, _DRAFT_CHARACTERS) + " ▍")
        post = (
            Post(text, persona=outcomes.persona(crew, session))
            if session.thread
            else Post(text, reply_to=request.message)
        )
        draft = store.posts.draft_of(run.id)
        with store.transaction():
            if draft is None:
                channel = session.thread or request.place.channel
                draft = Envelope(purpose=Purpose.DRAFT, account=request.place.account, channel=channel, post=post)
                draft.priority, draft.session, draft.run, draft.due = (
                    Priority.CARD,
                    run.session,
                    run.id,
                    self._crew.clock.now(),
                )
                crew.outbox.add(draft)
            elif draft.post != post:
                crew.outbox.revise(draft, post)
