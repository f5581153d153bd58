"""Meters a run's model calls: holds them to the limits, and shows a slow answer as a draft while it streams."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial

from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.posts import Post
from threadcrew.core.clock import Alarm
from threadcrew.core.errors import Suspended, WriteFailed
from threadcrew.core.formatting import close_code_block, truncate
from threadcrew.core.i18n import ENGLISH, _, localize
from threadcrew.core.llm.models import CostQuote, Hold, Usage
from threadcrew.core.policy.kept_back import CallPurpose
from threadcrew.core.policy.spending import Payer
from threadcrew.core.records import Run, RunKind, WaitReason
from threadcrew.core.waits import report_wait
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import budget, permissions
from threadcrew.engine.policy.holds import reserve_hold, reserve_hold_now
from threadcrew.engine.posts import audit_log, outcomes, remarks
from threadcrew.engine.runs.end import get_visible_stream
from threadcrew.engine.scheduler import ActiveRun

RunTransaction = Callable[[], AbstractContextManager[Run]]

_DRAFT_AFTER_SECONDS = 1
_DRAFT_CHARACTERS = 1800
_REMARK_CHARACTERS = 400  # a longer text is likely to be the answer
_WARNING_CHARACTERS = 1500

log = logging.getLogger(__name__)


class BudgetMeter:
    """The meter for a call whose text is not an answer, such as a summary or a search."""

    _purpose: CallPurpose = "other"

    def __init__(
        self, crew: Crew, run: Run, transaction: RunTransaction, check: Callable[[], None] = lambda: None
    ) -> None:
        """Meter the calls of `run`. `check` comes before each attempt, and may forbid it."""
        self._crew, self._transaction, self._check = crew, transaction, check
        self._run, self._wait_reason = run, run.progress.wait_reason

    @cached_property
    def _payer(self) -> Payer:
        return budget.get_payer(self._crew, self._run)

    async def reserve(self, quote: CostQuote) -> Hold:
        guard = partial(self._check_limits, quote)
        while True:
            hold = await reserve_hold(self._crew, self._payer, quote, guard, self._wait_without_slot, self._purpose)
            if (slot := self._crew.scheduler.request_slot(self._run)) is None:
                break
            hold.settle(Usage())  # whoever waits for a slot holds no budget either
            self._store_wait_reason(WaitReason.BUDGET)
            with report_wait(_("waits for a free slot")):
                await slot.wait()
        self._store_wait_reason(None)  # one that a crash left behind
        return self._wrap_hold(hold)

    def reserve_now(self, quote: CostQuote) -> Hold:
        return self._wrap_hold(reserve_hold_now(self._crew, self._payer, quote, partial(self._check_limits, quote)))

    def warn(self, text: str) -> None:
        log.warning("run %s: %s", self._run.id, localize(text, ENGLISH))
        with suppress(WriteFailed, Suspended), self._transaction() as run:
            place = self._crew.store.requests[run.request].place
            if (place.guild, text) not in self._crew.warnings:
                self._crew.warnings.add((place.guild, text))
                notice = _(
                    "⚠️ {text} The bot's log has the details.", text=truncate(localize(text), _WARNING_CHARACTERS)
                )
                audit_log.record(self._crew, place, notice, run)

    def _wrap_hold(self, hold: Hold) -> Hold:
        return hold

    @contextmanager
    def _check_limits(self, quote: CostQuote) -> Iterator[Limits]:
        self._check()
        with self._transaction() as run:
            limits = permissions.get_run_permit(self._crew, run).limits
            budget.require_steps_left(self._crew, limits, run, self._purpose)
            yield limits
            if run.usage.model != quote.model:
                self._crew.store.runs.update(run, model=quote.model)

    @contextmanager
    def _wait_without_slot(self) -> Iterator[None]:
        if not self._crew.runtime_for(self._crew.settings.agents.get(self._run.agent)).has_process(self._run):
            self._crew.scheduler.give_up_slot(self._run)
        self._store_wait_reason(WaitReason.BUDGET)
        try:
            with report_wait(_("waits for other calls to finish, because a spending limit is near")):
                yield
        finally:
            self._store_wait_reason(None)

    def _store_wait_reason(self, reason: WaitReason | None) -> None:
        """Store whether the run waits for budget. Its clock stands still meanwhile, so that waiting cannot fail it."""
        if reason or self._wait_reason:
            self._wait_reason, tick = reason, self._crew.clock.monotonic()
            with suppress(WriteFailed, Suspended), self._transaction() as run:
                self._crew.store.runs.update(
                    run, wait_reason=reason, seconds=run.running_seconds(tick), running_since=None if reason else tick
                )


class AnswerMeter(BudgetMeter):
    """The meter for a call whose text is the answer, and so is shown as a draft."""

    def __init__(
        self,
        crew: Crew,
        run: Run,
        transaction: RunTransaction,
        check: Callable[[], None],
        active: ActiveRun,
        purpose: CallPurpose,
    ) -> None:
        super().__init__(crew, run, transaction, check)
        self._active, self._purpose = active, purpose

    def _wrap_hold(self, hold: Hold) -> Hold:
        self._active.streamed.clear()
        return _DraftHold(self._crew, self._active, hold)


class _DraftHold:
    """A hold that also collects the streamed text, and shows it as a draft."""

    def __init__(self, crew: Crew, active: ActiveRun, hold: Hold) -> None:
        self._crew, self._active, self._hold = crew, active, hold
        self.cap, self.rationed = hold.cap, hold.rationed
        self._alarm: Alarm | None = None

    def add_text(self, delta: str) -> None:
        self._active.streamed.append(delta)
        if self._alarm is None:
            self._alarm = self._crew.clock.call_later(_DRAFT_AFTER_SECONDS, self._update_draft)

    def report_output(self, output_tokens: int) -> None:
        self._hold.report_output(output_tokens)

    def settle(self, usage: Usage) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._hold.settle(usage)

    def _update_draft(self) -> None:
        self._alarm, run = None, self._crew.store.runs.get(self._active.run)
        if run and run.status.live and (text := get_visible_stream(self._crew, run)):
            cursor = "\n\n▍" if text.endswith("|") else " ▍"  # or a table would get one more column
            pages = self._crew.surface.courier.paginate(
                Post(close_code_block(truncate(text, _DRAFT_CHARACTERS) + cursor))
            )
            _show_draft(self._crew, run, pages[0].text)  # with its tables drawn


def _show_draft(crew: Crew, run: Run, text: str) -> None:
    store = crew.store
    session, request = store.sessions[run.session], store.requests[run.request]
    if run.kind is RunKind.BACKGROUND and not session.thread:
        return
    if len(text) < _REMARK_CHARACTERS and remarks.find_open_remarks(crew, run):
        return  # it would be posted only to be deleted, as the remark joins the last
    post = (
        Post(text, persona=outcomes.get_persona(crew, session))
        if session.thread
        else Post(text, reply_to=request.message)
    )
    with suppress(WriteFailed), store.transaction():  # the next words try again
        crew.outbox.show_draft(run, request.place, post, channel=session.thread)
