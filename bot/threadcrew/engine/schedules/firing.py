"""One firing of a job. What it starts and the job's next time are stored together, so a crash cannot part them."""

import logging
from dataclasses import dataclass
from functools import partial

from threadcrew.core.chat.incoming import SpawnOptions
from threadcrew.core.chat.people import Member, Place, format_mention
from threadcrew.core.chat.posts import DM_PREFIX
from threadcrew.core.errors import Busy, Forbidden, Refusal
from threadcrew.core.formatting import close_code_block, escape_markdown
from threadcrew.core.records import Run
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission
from threadcrew.engine.posts import audit_log
from threadcrew.engine.provenance import record_source
from threadcrew.engine.runs import spawn
from threadcrew.engine.text.prompt_text import format_time
from threadcrew.store.schedules import Job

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
        if place := await crew.surface.directory.fetch_place(account, job.place.channel):
            return Standing(place)
    return Standing(None)


async def look_up(crew: Crew, job: Job) -> Standing:
    """Raises `TryAgain`."""
    directory, account = crew.surface.directory, job.place.account
    if job.name:
        return Standing(
            await spawn.find_served_place(crew, job.place.channel), spawn.make_automation_member("the operator")
        )
    if (place := await spawn.fetch_current_place(crew, account, job.place.channel)) is None:
        return Standing(None)
    member, audience = await directory.fetch_member(account, place.guild, job.member), directory.get_audience(place)
    if not (member and audience and place.guild):
        return Standing(place, member)
    if audience.is_private_thread:
        audience = await directory.fetch_invited(audience, member.id)
    return Standing(place, member, audience.may_be_visible_to(member.id, member.roles), audience.allows_writing(member))


def fire(crew: Crew, job: Job, standing: Standing, now: float, *, late: bool) -> None:
    """Raises `Busy` if it has to wait for room."""
    store = crew.store
    try:
        with store.transaction():
            if store.servers.get_or_default(job.guild).paused:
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
        admission.require_unblocked(crew, place, member)
        note = f"Reminder {job.handle}" + (f" · late: it was due <t:{int(job.due)}:f>" if late else "")
        keeping.tell(crew, job, f"⏰ {member.mention} {close_code_block(job.task)}\n-# {note}")
        return
    label = f"⏰ Schedule {job.handle}{', late' * late}: {job.task}"
    since = [f"It was last due at {format_time(job.last_due)} UTC."] if job.last_due else []
    run = spawn.spawn_unattended(crew, place, member, SpawnOptions(task=job.task, agent=job.agent, label=label), since)
    record_source(crew, run.session, members=job.contributors)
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
    if member.id in crew.store.servers.get_or_default(place.guild).blocked:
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
    notice = f"⏰ Schedule {job.handle} of {format_mention(job.member)} has ended. {why}"
    audit_log.record(crew, job.place, notice)
    if standing.place and job.guild:
        keeping.tell(crew, job, notice, ping=bool(standing.member))
    else:
        keeping.tell(crew, job, f"{notice}\n-# {escape_markdown(job.task, 200)}", channel=DM_PREFIX + job.member)


def _miss(crew: Crew, job: Job, standing: Standing, now: float, why: str) -> None:
    crew.store.after_commit(partial(log.warning, "schedule %s did not run: %s", job.handle, why))
    notice = f"⏰ Schedule {job.handle} of {format_mention(job.member)} did not run. {why}"
    audit_log.record(crew, job.place, notice)
    if standing.place:
        channel = None if standing.may_write else DM_PREFIX + job.member
        keeping.tell(crew, job, f"{notice}\n-# {escape_markdown(job.task, 200)}", ping=not job.cron, channel=channel)
    _advance(crew, job, now)
    if job.cron:
        _count_failure(crew, job, reachable=bool(standing.place))


def _count_failure(crew: Crew, job: Job, *, reachable: bool) -> None:
    crew.store.schedules.update(job, failures=job.failures + 1)
    if job.failures >= MAX_FAILURES and job.cron and not job.paused:
        keeping.pause(crew, job, "failures")
        notice = (
            f"⏰ Schedule {job.handle} of {format_mention(job.member)} is paused: "
            f"it failed {MAX_FAILURES} times in a row."
        )
        audit_log.record(crew, job.place, notice)
        if reachable:
            keeping.tell(crew, job, f"{notice} `/schedule resume {job.handle}` starts it again.")
