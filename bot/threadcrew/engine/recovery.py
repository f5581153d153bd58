"""Resumes unfinished work at start, and suspends it at exit."""

import logging

from threadcrew.core.i18n import N_, _, ngettext
from threadcrew.core.records import Run
from threadcrew.core.status import RunEvent, Status
from threadcrew.store.heartbeat import WRONG_YEAR_SECONDS

from .crew import Crew
from .policy import admission, holds
from .posts import cards
from .privacy.sessions import kill_own_runs
from .runs import end, questions, stop
from .runs.selector import Selector
from .runs.transitions import apply_event

MAX_RESUMES = 3
MAX_DOWNTIME_SECONDS = 24 * 3600
_BLOCKED = N_("Killed because its member is blocked.")
_PAUSED = N_("Killed because a moderator has paused this work.")

log = logging.getLogger(__name__)


def resume_runs(crew: Crew) -> None:
    """Queue every unfinished run again, or fail it if it cannot go on. A start after a crash is like any other."""
    store = crew.store
    with store.transaction():
        downtime = store.heartbeat.beat()
        clock_is_wrong = abs(downtime) >= WRONG_YEAR_SECONDS
        crew.down_since = crew.clock.now() - (0 if clock_is_wrong else downtime)
        holds.settle_abandoned_holds(crew)
        stop.finish_interrupted_stop(crew)
        _kill_runs_being_erased(crew)
        _kill_blocked_and_paused_runs(crew)
        live = store.runs.live()
        crew.resumed_requests = {run.request for run in live}
        for run in live:
            if run.usage.running_since:
                store.runs.update(run, running_since=None)  # the time that the bot was down does not count
        for run in (store.runs[stale.id] for stale in live):
            if reason := _explain_cannot_resume(crew, run, 0 if clock_is_wrong else downtime):
                end.end_hindered(crew, run, RunEvent.FAIL, reason)
            elif run.status is Status.RUNNING:
                apply_event(crew, run, RunEvent.RESTART, crashes=run.progress.crashes + 1)
            else:
                cards.schedule_wait_notice(crew, run)
            crew.scheduler.start_next(run.session)
    for question in store.questions.all_open():
        questions.schedule_expiry(crew, question, afresh=clock_is_wrong)
    if live:
        log.info("resuming %d unfinished runs and turns", len(live))


def suspend_runs(crew: Crew) -> None:
    """Put the running runs back in the queue at an orderly exit, which does not count against their resumes."""
    with crew.store.transaction():
        crew.store.heartbeat.beat()
        for run in crew.store.runs.live():
            apply_event(crew, run, RunEvent.RESTART)


def _kill_runs_being_erased(crew: Crew) -> None:
    """Kill the runs of members who are to be erased. A restored backup has them live."""
    for erasure in crew.store.erasures.unfinished():
        if not erasure.rows_gone:
            kill_own_runs(crew, erasure)


def _kill_blocked_and_paused_runs(crew: Crew) -> None:
    """Kill the runs that a block or a pause covers. A restored backup has them live."""
    blocked, paused = [], []
    for run in crew.store.runs.live():
        request = crew.store.requests[run.request]
        if admission.check_block(crew, request.place, request.member):
            blocked.append(run)
        elif admission.check_pause(crew, request.place, request.member):
            paused.append(run)
    for runs, why in ((blocked, _BLOCKED), (paused, _PAUSED)):
        if runs:
            stop.stop_in_transaction(crew, stop.Stop(Selector.of(runs), why=why))


def _explain_cannot_resume(crew: Crew, run: Run, downtime: float) -> str:
    if downtime > MAX_DOWNTIME_SECONDS:
        return _("The bot was down for more than a day, so this was not resumed.")
    if run.status is Status.RUNNING and run.progress.crashes >= MAX_RESUMES:
        return ngettext(
            "The bot crashed {count} time during one step of this, so it was not resumed again.",
            "The bot crashed {count} times during one step of this, so it was not resumed again.",
            MAX_RESUMES + 1,
        )
    if (
        run.agent not in crew.settings.agents
        or crew.store.requests[run.request].place.account not in crew.settings.accounts
    ):
        return _("Its agent or bot account is no longer in the config.")
    return ""
