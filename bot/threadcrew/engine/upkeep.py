"""Picks up unfinished work at start, puts it down at exit, and deletes what has been kept long enough."""

import asyncio
import logging
from contextlib import suppress

from threadcrew.core.errors import DiskTrouble, Refusal
from threadcrew.core.models import Usage
from threadcrew.core.records import Run
from threadcrew.core.status import Event, Status

from .crew import Crew
from .policy import budget
from .runs import endings, questions
from .runs.transitions import move

MAX_RESUMES = 3
MAX_DOWNTIME_SECONDS = 24 * 3600
_ROUND_SECONDS = 600
_BATCH = 100

log = logging.getLogger(__name__)


def recover(crew: Crew) -> None:
    """A start after a crash and an ordinary start are the same: whatever is unfinished goes on."""
    store = crew.store
    with store.transaction():
        for run in store.runs.unbilled():
            budget.charge(crew, run, Usage(input_tokens=run.unbilled_tokens, usd=run.unbilled_usd))
        downtime, live = store.beat(), store.runs.live()
        for run in live:
            if run.running_since:
                store.runs.update(run, running_since=None)  # the time that the bot was down does not count
        for run in (store.runs[stale.id] for stale in live):
            if reason := _why_it_cannot_resume(crew, run, downtime):
                endings.end(crew, run, Event.FAIL, reason=reason)
            elif run.status is Status.RUNNING:
                move(crew, run, Event.RESTART, resumes=run.resumes + 1)
            crew.scheduler.advance(run.session)
    for question in store.questions.open():
        questions.watch(crew, question)
    if live:
        log.info("resuming %d unfinished runs and turns", len(live))


def suspend(crew: Crew) -> None:
    """After an orderly exit a run is simply queued again, which does not count against its resumes."""
    with crew.store.transaction():
        crew.store.beat()
        for run in crew.store.runs.live():
            move(crew, run, Event.RESTART)


async def keep_house(crew: Crew) -> None:
    """A round every few minutes, and one at once when someone has asked for a deletion."""
    while True:
        asked = crew.erased.is_set()
        crew.erased.clear()
        try:
            await _tidy(crew)
        except DiskTrouble:
            log.warning("old data stays until the disk takes writes again")
        except Exception:
            log.exception("old data could not be deleted; the next round tries again")
        if asked:
            await crew.store.scrub()
        with suppress(TimeoutError):
            async with crew.clock.timeout(_ROUND_SECONDS):
                await crew.erased.wait()


async def _empty_trash(crew: Crew) -> None:
    for directory, memo in crew.store.erase.trash():
        try:
            await crew.workdirs.remove(directory, _LastMemo(memo))
        except Refusal as why:
            log.warning("working directory %s will be deleted later: %s", directory, why)
            continue
        with crew.store.transaction():
            crew.store.erase.emptied(directory)


class _LastMemo:
    """The memo of a session that no longer exists."""

    def __init__(self, values: dict[str, str]) -> None:
        self.get = values.get

    def set(self, name: str, value: str | None) -> None:
        """There is nowhere left to keep it."""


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


async def _tidy(crew: Crew) -> None:
    store, now = crew.store, crew.clock.now()
    cutoff = now - crew.settings.retention_days * 86400 if crew.settings.retention_days else 0
    crew.throttle.prune()
    while True:
        with store.transaction():
            store.beat()
            idle = store.sessions.idle_since(cutoff, _BATCH)
            for session in idle:
                store.erase.session(session)
            deleted = len(idle) + store.erase.older_than(cutoff, _BATCH) + store.erase.stale_markers(_BATCH)
        if not deleted:
            await store.files.sweep()
            return await _empty_trash(crew)
        await asyncio.sleep(0)  # batches are small, and live work goes on between them
