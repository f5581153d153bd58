"""Picks up unfinished work at start, and puts it down at exit."""

import logging

from threadcrew.core.records import Run
from threadcrew.core.status import Event, Status

from . import timekeeping
from .crew import Crew
from .policy import holds
from .posts import waits
from .runs import endings, killing, questions
from .runs.transitions import move

MAX_RESUMES = 3
MAX_DOWNTIME_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


def recover(crew: Crew) -> None:
    """A start after a crash and an ordinary start are the same: whatever is unfinished goes on."""
    store = crew.store
    with store.transaction():
        downtime = timekeeping.resume(crew)
        holds.recover(crew)
        killing.finish_cut_short(crew)
        live = store.runs.live()
        for run in live:
            if run.running_since:
                store.runs.update(run, running_since=None)  # the time that the bot was down does not count
        for run in (store.runs[stale.id] for stale in live):
            if reason := _why_it_cannot_resume(crew, run, downtime):
                endings.end(crew, run, Event.FAIL, reason=reason)
            elif run.status is Status.RUNNING:
                move(crew, run, Event.RESTART, resumes=run.resumes + 1)
            else:
                waits.watch(crew, run)
            crew.scheduler.advance(run.session)
    for question in store.questions.open():
        questions.watch(crew, question)
    if live:
        log.info("resuming %d unfinished runs and turns", len(live))


def suspend(crew: Crew) -> None:
    """After an orderly exit a run is simply queued again, which does not count against its resumes."""
    timekeeping.follow(crew)
    with crew.store.transaction():
        crew.store.timeline.beat()
        for run in crew.store.runs.live():
            move(crew, run, Event.RESTART)


def _why_it_cannot_resume(crew: Crew, run: Run, downtime: float) -> str:
    if downtime > MAX_DOWNTIME_SECONDS:
        return "The bot was down for more than a day, so this was not resumed."
    if run.status is Status.RUNNING and run.resumes >= MAX_RESUMES:
        return f"The bot crashed {MAX_RESUMES + 1} times during one step of this, so it was not resumed again."
    if (
        run.agent not in crew.settings.agents
        or crew.store.requests[run.request].place.account not in crew.settings.accounts
    ):
        return "Its agent or bot account is no longer in the config."
    return ""
