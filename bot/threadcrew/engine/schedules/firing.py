"""One firing of a job. What it starts and the job's next time are stored together, so a crash cannot part them."""

import logging
from dataclasses import dataclass
from functools import partial

from threadcrew.core.errors import Busy, Forbidden, Refusal
from threadcrew.core.incoming import SpawnOptions
from threadcrew.core.people import Member, Place, mention
from threadcrew.core.posts import DM_PREFIX
from threadcrew.core.records import Run
from threadcrew.core.status import Status
from threadcrew.core.text import closed, plain
from threadcrew.store.schedules import Job

from ..crew import Crew
from ..policy import admission
from ..posts import audit
from ..provenance import pass_words
from ..runs import unattended
from ..text.scenes import moment
from . import keeping

MAX_FAILURES = 3
_FAILED = (Status.FAILED, Status.TIMED_OUT, Status.LIMIT_REACHED)

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Standing:
    """A job's place and owner as they are now."""

    place: Place | None
    member: Member | None = None
    sees_place: bool = True
    may_write: bool = True


class Lapsed(Forbidden):
    """The job may never run again."""


async def locate(crew: Crew, job: Job) -> Standing:
    """Which server a channel is in, which the surface can tell before it is connected. Raises `TryAgain`."""
    for account in crew.settings.accounts:
        if place := await crew.surface.directory.place(account, job.place.channel):
            return Standing(place)
    return Standing(None)


async def look_up(crew: Crew, job: Job) -> Standing:
    """Raises `TryAgain`."""
    directory, account = crew.surface.directory, job.place.account
    if job.name:
        return Standing(await unattended.served_place(crew, job.place.channel), unattended.nobody("the operator"))
    if (place := await unattended.place_afresh(crew, account, job.place.channel)) is None:
        return Standing(None)
    member, audience = await directory.member(account, place.guild, job.member), directory.audience(place)
    if not (member and audience and place.guild):
        return Standing(place, member)
    if audience.private:
        audience = await directory.with_invited(audience, member.id)
    return Standing(place, member, audience.may_show_to(member.id, member.roles), audience.lets_write(member))


def fire(crew: Crew, job: Job, standing: Standing, now: float, *, late: bool) -> None:
    """Raises `Busy` if it has to wait for room."""
    store = crew.store
    try:
        with store.transaction():
            if store.servers.of(job.guild).paused:
                return store.schedules.update(job, wake_at=None)
            if is_running(crew, job):
                store.after_commit(partial(log.info, "schedule %s skips a time: its last run goes on", job.handle))
            else:
                start(crew, job, standing, late=late)
            _advance(crew, job, now)
    except Busy:
        raise
    except Refusal as why:
        with store.transaction():
            if isinstance(why, Lapsed) and not job.name:
                return _end(crew, job, standing, str(why))
            _miss(crew, store.schedules[job.id], standing, now, str(why))


def is_running(crew: Crew, job: Job) -> bool:
    return job.run is not None and crew.store.runs.is_live(job.run)


def start(crew: Crew, job: Job, standing: Standing, *, late: bool = False) -> None:
    """Part of a transaction, which a `Refusal` must undo."""
    place, member = _with_rights(crew, job, standing)
    if job.remind:
        admission.check_standing(crew, place, member)
        note = f"Reminder {job.handle}" + (f" · late: it was due <t:{int(job.due)}:f>" if late else "")
        keeping.tell(crew, job, f"⏰ {member.mention} {closed(job.task)}\n-# {note}")
        return
    label = f"⏰ Schedule {job.handle}{', late' * late}: {job.task}"
    since = [f"It was last due at {moment(job.last_due)} UTC."] if job.last_due else []
    run = unattended.start(crew, place, member, SpawnOptions(task=job.task, agent=job.agent, label=label), since)
    pass_words(crew, run.session, members=job.contributors)
    crew.store.schedules.update(job, run=run.id)


def run_ended(crew: Crew, run: Run) -> None:
    """Part of the transaction that ends any run. A kill counts neither way."""
    if run.number and not run.parent and (job := crew.store.schedules.started(run.id)):
        if run.status in _FAILED:
            _count_failure(crew, job, reachable=True)
        elif run.status is Status.DONE:
            crew.store.schedules.update(job, failures=0)


def _with_rights(crew: Crew, job: Job, standing: Standing) -> tuple[Place, Member]:
    place, member = standing.place, standing.member
    if place is None:
        unserved = ", or the config does not serve it" if job.name else ""
        raise Lapsed(f"Its channel, <#{job.place.channel}>, is deleted or closed to the bot{unserved}.")
    if member is None:
        raise Lapsed("Its owner has left the server.")
    if member.id in crew.store.servers.of(place.guild).blocked:
        raise Lapsed("A moderator has blocked its owner.")
    if not standing.sees_place:
        raise Lapsed("Its owner can no longer see this channel.")
    try:
        keeping.require_rights(crew, place, member, job.agent, remind=job.remind)
    except Refusal as why:
        raise Lapsed(str(why)) from None
    if not standing.may_write:  # or a schedule would go on speaking for a member whom the moderators have muted
        raise Forbidden(f"Its owner may not write in <#{place.channel}> just now.")
    return place, member


def _advance(crew: Crew, job: Job, now: float) -> None:
    if not job.cron:
        crew.store.schedules.remove(job)
        return
    due = job.next_after(max(now, job.due))
    crew.store.schedules.update(job, last_due=job.due, due=due, wake_at=due, planned_at=now)


def _end(crew: Crew, job: Job, standing: Standing, why: str) -> None:
    crew.store.schedules.remove(job)
    notice = f"⏰ Schedule {job.handle} of {mention(job.member)} has ended. {why}"
    audit.record(crew, job.place, notice)
    if standing.place and job.guild:
        keeping.tell(crew, job, notice, ping=bool(standing.member))
    else:
        keeping.tell(crew, job, f"{notice}\n-# {plain(job.task, 200)}", channel=DM_PREFIX + job.member)


def _miss(crew: Crew, job: Job, standing: Standing, now: float, why: str) -> None:
    crew.store.after_commit(partial(log.warning, "schedule %s did not run: %s", job.handle, why))
    notice = f"⏰ Schedule {job.handle} of {mention(job.member)} did not run. {why}"
    audit.record(crew, job.place, notice)
    if standing.place:
        channel = None if standing.may_write else DM_PREFIX + job.member
        keeping.tell(crew, job, f"{notice}\n-# {plain(job.task, 200)}", ping=not job.cron, channel=channel)
    _advance(crew, job, now)
    if job.cron:
        _count_failure(crew, job, reachable=bool(standing.place))


def _count_failure(crew: Crew, job: Job, *, reachable: bool) -> None:
    crew.store.schedules.update(job, failures=job.failures + 1)
    if job.failures >= MAX_FAILURES and job.cron and not job.paused:
        keeping.pause(crew, job, "failures")
        notice = (
            f"⏰ Schedule {job.handle} of {mention(job.member)} is paused: it failed {MAX_FAILURES} times in a row."
        )
        audit.record(crew, job.place, notice)
        if reachable:
            keeping.tell(crew, job, f"{notice} `/schedule resume {job.handle}` starts it again.")
