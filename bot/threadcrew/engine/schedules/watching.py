"""Sleeps until the next job is due. The jobs stay in the database, where an index finds the first."""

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
from threadcrew.store.schedules import Job

from . import firing

_AT_A_TIME = 10
_LATE_SECONDS = 60
_SOONEST_RETRY_SECONDS, _LATEST_RETRY_SECONDS = 0.25, 60
_LOOK_UP_SECONDS = 10

log = logging.getLogger(__name__)


async def keep_watch(crew: Crew) -> None:
    chore = partial(_round, up_since=crew.clock.monotonic())
    await background_work.run_periodically(
        crew, chore, crew.rescheduled, failure="the schedules broke", retry_seconds=_LATEST_RETRY_SECONDS
    )


async def _round(crew: Crew, up_since: float) -> float:
    """Fire some of the jobs that are due, or else wait for the first."""
    if _replan(crew):
        return 0
    now, jobs = crew.clock.now(), crew.store.schedules.waking(-math.inf, math.inf, _AT_A_TIME)
    if due := [job for job in jobs if (job.wake_at or 0) <= now]:
        for write_error in await asyncio.gather(*(_attend(crew, job, up_since) for job in due)):
            if write_error:
                raise write_error
    else:
        await crew.clock.wait_until(crew.rescheduled, min((job.wake_at or 0 for job in jobs), default=math.inf))
    return 0


def _replan(crew: Crew) -> bool:
    """Brings back the repeating jobs whose next time was worked out while the clock was far ahead."""
    schedules, now = crew.store.schedules, crew.clock.now()
    strays = schedules.planned_after(now + 86400, _AT_A_TIME)
    for job in strays:
        if (due := job.next_after(now)) == job.last_due:
            due = job.next_after(due)
        with crew.store.transaction():
            schedules.update(job, due=due, wake_at=None if job.paused else due, planned_at=now)
    return bool(strays)


async def _attend(crew: Crew, job: Job, up_since: float) -> WriteFailed | None:
    """The trouble is returned, so that no job of the round is still under way when the next begins."""
    standing, early = None, job.due > crew.clock.now()  # one from the config first learns its server
    with _tried_again(job):
        async with crew.clock.timeout(_LOOK_UP_SECONDS):
            standing = await (firing.locate if early else firing.look_up)(crew, job)
    current = crew.store.schedules.get(job.id)
    try:
        if current and (current.wake_at, current.place) == (job.wake_at, job.place):
            now, uptime = crew.clock.now(), crew.clock.monotonic() - up_since
            _settle(crew, current, standing, now, uptime, early=early)
    except WriteFailed as write_error:
        return write_error
    return None


def _settle(crew: Crew, job: Job, standing: firing.Standing | None, now: float, uptime: float, *, early: bool) -> None:
    store, overdue = crew.store, now - job.due
    if standing and standing.place and standing.place != job.place:
        with store.transaction():
            store.schedules.update(job, place=standing.place, guild=standing.place.guild)
    if standing and early:
        if standing.place is None:
            log.warning("schedule %s: the bot cannot see its channel, %s", job.handle, job.place.channel)
        with store.transaction():
            store.schedules.update(job, wake_at=job.due)
        return
    if standing:
        with _tried_again(job):
            firing.fire(crew, job, standing, now, late=overdue > min(_LATE_SECONDS, uptime))
            return
    with store.transaction():  # each wait is as long as all before it
        wait = min(max(min(abs(overdue), uptime), _SOONEST_RETRY_SECONDS), _LATEST_RETRY_SECONDS)
        store.schedules.update(job, wake_at=min(now + wait, job.due) if early else now + wait)


@contextmanager
def _tried_again(job: Job) -> Iterator[None]:
    """Whatever keeps one job from firing must not hold up the others."""
    try:
        yield
    except (Busy, TryAgain, TimeoutError):
        pass
    except Exception:
        log.exception("schedule %s broke, and is tried again", job.handle)
