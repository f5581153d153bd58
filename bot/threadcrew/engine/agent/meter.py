"""Watches a run's model calls: holds them to the limits, and shows a slow answer as it comes."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial

from threadcrew.config.sections.limits import Limits
from threadcrew.core.errors import DiskTrouble, Suspended
from threadcrew.core.models import CostQuote, Hold, Usage
from threadcrew.core.posts import Post
from threadcrew.core.records import Awaits, Kind, Run
from threadcrew.core.spending import Payer
from threadcrew.core.text import clip, closed
from threadcrew.core.waits import waiting_for

from ..crew import Crew
from ..policy import budget, holds, permits
from ..posts import audit, outcomes
from ..runs.partial_work import streamed_text
from ..scheduler import Seat

Owning = Callable[[], AbstractContextManager[Run]]

_DRAFT_AFTER_SECONDS = 1
_DRAFT_CHARACTERS = 1800
_WARNING_CHARACTERS = 1500

log = logging.getLogger(__name__)


class Meter:
    """For a call whose text is not an answer, such as a summary or a search."""

    def __init__(self, crew: Crew, run: Run, owning: Owning, check: Callable[[], None] = lambda: None) -> None:
        """`check` comes before each attempt, and may forbid it."""
        self._crew, self._owning, self._check, self._awaits = crew, owning, check, run.awaits
        self._run = run

    @cached_property
    def _payer(self) -> Payer:
        return budget.payer_of(self._crew, self._run)

    async def reserve(self, quote: CostQuote) -> Hold:
        hold = await holds.reserve(self._crew, self._payer, quote, partial(self._allowed, quote), self._waiting)
        self._note_wait(None)  # one that a crash left behind
        return self._watched(hold)

    def begin(self, quote: CostQuote) -> Hold:
        return self._watched(holds.reserve_now(self._crew, self._payer, quote, partial(self._allowed, quote)))

    def warn(self, text: str) -> None:
        log.warning("run %s: %s", self._run.id, text)
        with suppress(DiskTrouble, Suspended), self._owning() as run:
            place = self._crew.store.requests[run.request].place
            if (place.guild, text) not in self._crew.warnings:
                self._crew.warnings.add((place.guild, text))
                notice = f"⚠️ {clip(text, _WARNING_CHARACTERS)} The bot's log has the details."
                audit.record(self._crew, place, notice, run)

    def _watched(self, hold: Hold) -> Hold:
        return hold

    @contextmanager
    def _allowed(self, quote: CostQuote) -> Iterator[Limits]:
        self._check()
        with self._owning() as run:
            limits = permits.of_run(self._crew, run).limits
            budget.check_steps(self._crew, limits, run)
            yield limits
            if run.model != quote.model:
                self._crew.store.runs.update(run, model=quote.model)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        self._note_wait(Awaits.BUDGET)
        try:
            with waiting_for("other calls to finish, because a spending limit is near"):
                yield
        finally:
            self._note_wait(None)

    def _note_wait(self, awaits: Awaits | None) -> None:
        """So that a reader of the database can tell this wait from a stall."""
        if awaits != self._awaits:
            self._awaits = awaits
            with suppress(DiskTrouble, Suspended), self._owning() as run:
                self._crew.store.runs.update(run, awaits=awaits)


class AnswerMeter(Meter):
    def __init__(self, crew: Crew, run: Run, owning: Owning, check: Callable[[], None], seat: Seat) -> None:
        super().__init__(crew, run, owning, check)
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
        if run and run.status.live and (text := streamed_text(self._crew, run)):
            cursor = "\n\n▍" if text.endswith("|") else " ▍"  # or a table would get one more column
            pages = self._crew.surface.courier.paginate(Post(closed(clip(text, _DRAFT_CHARACTERS) + cursor)))
            _show_draft(self._crew, run, pages[0].text)  # with its tables drawn


def _show_draft(crew: Crew, run: Run, text: str) -> None:
    store = crew.store
    session, request = store.sessions[run.session], store.requests[run.request]
    if run.kind is Kind.BACKGROUND and not session.thread:
        return
    post = (
        Post(text, persona=outcomes.persona(crew, session)) if session.thread else Post(text, reply_to=request.message)
    )
    with store.transaction():
        crew.outbox.draft(run, request.place, post, channel=session.thread)
