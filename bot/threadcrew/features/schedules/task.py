"""Sleeps until the next job is due, and fires it. The jobs stay in the database, where an index finds the first."""

import asyncio
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from threadcrew.core.errors import Busy, WriteFailed
from threadcrew.core.surface import TryAgain
from threadcrew.engine import background_work
from threadcrew.engine.crew import Crew

from . import config_jobs, firing, recurrence
from .tables import Job, Schedules

_BATCH = 10
_LATE_SECONDS = 60
_SOONEST_RETRY_SECONDS, _LATEST_RETRY_SECONDS = 0.25, 60
_LOOK_UP_SECONDS = 10

log = logging.getLogger(__name__)


async def run_schedules(crew: Crew) -> None:
    """Fire each job when it is due, for as long as the bot runs."""
    crew.write_queue.submit(partial(apply_policy, crew, None), "wait")
    work = partial(_fire_or_wait, up_since=crew.clock.monotonic())
    await background_work.run_periodically(
        crew, work, crew.store[Schedules].changed, failure="the schedules broke", retry_seconds=_LATEST_RETRY_SECONDS
    )


def apply_policy(crew: Crew, guild: str | None) -> None:
    """Wake the jobs of a server that is no longer paused. With no server, follow the config too."""
    with crew.store.transaction():
        if guild is None:
            config_jobs.sync_config_jobs(crew)
        crew.store[Schedules].wake_resumed(guild)


async def _fire_or_wait(crew: Crew, up_since: float) -> float:
    """Fire some of the jobs that are due, or else wait for the first."""
    if _replan_jobs(crew):
        return 0
    schedules, now = crew.store[Schedules], crew.clock.now()
    jobs = schedules.next_to_wake(_BATCH)
    if due := [job for job in jobs if (job.wake_at or 0) <= now]:
        for write_error in await asyncio.gather(*(_wake_job(crew, job, up_since) for job in due)):
            if write_error:
                raise write_error
    else:
        await crew.clock.wait_until(schedules.changed, min((job.wake_at or 0 for job in jobs), default=math.inf))
    return 0


def _replan_jobs(crew: Crew) -> bool:
    """Plan anew some repeating jobs whose time was set while the clock was far ahead.

    Returns whether there were any.
    """
    schedules, now = crew.store[Schedules], crew.clock.now()
    strays = schedules.planned_after(now + recurrence.DAY, _BATCH)
    for job in strays:
        if (due := job.next_after(now)) == job.last_due:
            due = job.next_after(due)
        with crew.store.transaction():
            schedules.update(job, due=due, wake_at=None if job.paused else due, planned_at=now)
    return bool(strays)


async def _wake_job(crew: Crew, job: Job, up_since: float) -> WriteFailed | None:
    """Look up what the job needs, and act on it.

    A failed write is returned, so that no job of this round is still under way when the next begins.
    """
    # One from the config first learns its server, even while it is paused.
    owner, early = None, bool(job.paused) or job.due > crew.clock.now()
    with _suppress_for_retry(job):
        async with crew.clock.timeout(_LOOK_UP_SECONDS):
            owner = await (firing.fetch_place if early else firing.fetch_owner_state)(crew, job)
    current = crew.store[Schedules].get(job.id)
    try:
        if current and (current.wake_at, current.place) == (job.wake_at, job.place):
            now, uptime = crew.clock.now(), crew.clock.monotonic() - up_since
            _fire_or_put_off(crew, current, owner, now, uptime, early=early)
    except WriteFailed as write_error:
        return write_error
    return None


def _fire_or_put_off(
    crew: Crew, job: Job, owner: firing.OwnerState | None, now: float, uptime: float, *, early: bool
) -> None:
    store, overdue = crew.store, now - job.due
    if owner and owner.place and (place := owner.place.without_title()) != job.place:
        with store.transaction():
            store[Schedules].update(job, place=place, guild=place.guild)
    if owner and early:
        if owner.place is None:
            log.warning("schedule %s: the bot cannot see its channel, %s", job.handle, job.place.channel)
        with store.transaction():
            store[Schedules].update(job, wake_at=None if job.paused else job.due)
        return
    if owner:
        with _suppress_for_retry(job):
            firing.fire_job(crew, job, owner, now, late=overdue > min(_LATE_SECONDS, uptime))
            return
    with store.transaction():  # each wait is as long as all before it
        wait = min(max(min(abs(overdue), uptime), _SOONEST_RETRY_SECONDS), _LATEST_RETRY_SECONDS)
        store[Schedules].update(job, wake_at=min(now + wait, job.due) if early and not job.paused else now + wait)


@contextmanager
def _suppress_for_retry(job: Job) -> Iterator[None]:
    """Suppress whatever keeps one job from firing, so that it holds up no other."""
    try:
        yield
    except (Busy, TryAgain, TimeoutError):
        pass
    except Exception:
        log.exception("schedule %s broke, and is tried again", job.handle)
