"""Moves a run through the status table, and keeps its clock, card and place in the queue in step."""

import logging
from functools import partial
from typing import Unpack

from threadcrew.core.records import Run
from threadcrew.core.status import Event, Status, after
from threadcrew.store.runs import RunChanges

from ..crew import Crew
from ..posts import cards, waits

log = logging.getLogger(__name__)


def move(crew: Crew, run: Run, event: Event, **changes: Unpack[RunChanges]) -> bool:
    """False, with nothing changed, where the table has no such move. `run` must be read in this transaction."""
    status, now = after(run.status, event), crew.clock.now()
    if status is None:
        return False
    changes |= {"status": status, "elapsed": run.seconds(now), "running_since": None, "tool": ""}
    if status is Status.RUNNING:
        changes |= {"running_since": now, "started_at": run.started_at or now, "generation": run.generation + 1}
    elif not status.live:
        changes |= {"ended_at": now, "awaits": None}
    crew.store.runs.update(run, **changes)
    cards.touch(crew, run)
    waits.moved(crew, run)
    if status is Status.QUEUED:
        crew.scheduler.advance(run.session)
    elif status is not Status.RUNNING:
        crew.scheduler.stop(run)
    if not status.live:
        # A scheduled run's label quotes its task, and forgetting does not reach the log.
        labelled = run.label and not crew.store.requests[run.request].unattended
        who = f"{run.agent}, {run.label}" if labelled else run.agent
        crew.store.after_commit(partial(log.info, "run %s (%s): %s", run.id, who, status))
    return True
