"""Fires one job. What it starts and the job's next time are stored together, so a crash cannot part them."""

import logging
from dataclasses import dataclass
from functools import partial

from threadcrew.core.chat.incoming import SpawnOptions
from threadcrew.core.chat.people import JOB_PREFIX, Member, Place, format_mention
from threadcrew.core.chat.posts import DM_PREFIX
from threadcrew.core.errors import Busy, Forbidden, Refusal, Unavailable
from threadcrew.core.formatting import close_code_block, escape_markdown
from threadcrew.core.i18n import _, join, localize, ngettext
from threadcrew.core.llm.compaction import shorten_text
from threadcrew.core.llm.parts import Part, make_tagged_part
from threadcrew.core.records import Run
from threadcrew.core.sources import BOT
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.language import use_language_of
from threadcrew.engine.policy import admission
from threadcrew.engine.policy.audience import describe_place
from threadcrew.engine.posts import audit_log
from threadcrew.engine.runs import spawn
from threadcrew.engine.text.prompt_text import format_time

from . import rules
from .tables import Job, Schedules

MAX_FAILURES = 3
_LAST_RESULT_TOKENS = 1500
_FAILED = (Status.FAILED, Status.TIMED_OUT, Status.LIMIT_REACHED)

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class OwnerState:
    """A job's owner and place as they are now. Each is None if it is gone."""

    place: Place | None
    member: Member | None = None
    sees_place: bool = True
    may_write: bool = True


class RightsLost(Forbidden):
    """The job may never run again."""


async def fetch_place(crew: Crew, job: Job) -> OwnerState:
    """Fetch only the job's place, which the surface can tell before it is connected. Raises `TryAgain`."""
    for account in crew.settings.accounts:
        if place := await crew.surface.directory.fetch_place(account, job.place.channel):
            return OwnerState(place)
    return OwnerState(None)


async def fetch_owner_state(crew: Crew, job: Job) -> OwnerState:
    """Fetch the job's place, its owner and their rights there. Raises `TryAgain` or `Refusal`."""
    directory, account = crew.surface.directory, crew.settings.resolve_account(job.place.account)
    if job.name:
        operator = spawn.make_automation_member("the operator", JOB_PREFIX + job.name)
        return OwnerState(await spawn.find_served_place(crew, job.place.channel), operator)
    if (place := await spawn.fetch_current_place(crew, account, job.place.channel)) is None:
        return OwnerState(None)
    member, audience = await directory.fetch_member(account, place.guild, job.member), directory.get_audience(place)
    if not (member and audience and place.guild):
        return OwnerState(place, member)
    if audience.is_private_thread:
        audience = await directory.fetch_invited(audience, member.id)
    is_locked = bool(place.parent) and (await describe_place(crew, place)).locked
    may_write = audience.allows_writing(member, is_locked=is_locked)
    return OwnerState(place, member, audience.may_be_visible_to(member.id, member.roles), may_write)


def fire_job(crew: Crew, job: Job, owner: OwnerState, now: float, *, late: bool) -> None:
    """Start a job that is due and plan its next time, or report why it cannot start. Raises `Busy` if it must wait."""
    with use_language_of(crew, job.place):
        store = crew.store
        try:
            with store.transaction():
                if admission.check_pause(crew, job.place):
                    return store[Schedules].update(job, wake_at=None)
                if is_running(crew, job):
                    store.after_commit(partial(log.info, "schedule %s skips a time: its last run goes on", job.handle))
                else:
                    start_job(crew, job, owner, late=late)
                _plan_next_time(crew, job, now)
        except Busy:
            raise
        except Refusal as why:
            with store.transaction():
                if isinstance(why, RightsLost) and not job.name:
                    return _end_job(crew, job, owner, localize(why))
                _report_missed_time(crew, store[Schedules][job.id], owner, now, why)


def is_running(crew: Crew, job: Job) -> bool:
    """Whether the job's last run has yet to end."""
    return job.run is not None and crew.store.runs.is_live(job.run)


def start_job(crew: Crew, job: Job, owner: OwnerState, *, late: bool = False) -> None:
    """Post the reminder or spawn the run, inside a transaction that a `Refusal` must undo."""
    with use_language_of(crew, job.place):
        place, member = _require_current_rights(crew, job, owner)
        if job.remind:
            admission.require_unblocked(crew, place, member)
            note = join(
                " · ",
                [
                    _("Reminder {handle}", handle=job.handle),
                    _("late: it was due <t:{due}:f>", due=int(job.due)) if late else "",
                ],
            )
            rules.notify_owner(
                crew, job, f"⏰ {member.mention} {close_code_block(job.task)}\n-# {note}", quotes_task=True
            )
            return
        label = (
            _("⏰ Schedule {handle}, late: {task}", handle=job.handle, task=job.task)
            if late
            else _("⏰ Schedule {handle}: {task}", handle=job.handle, task=job.task)
        )
        since = [Part(f"It was last due at {format_time(job.last_due)}.", BOT)] if job.last_due else []
        if (last := crew.store.runs.get(job.result_run)) and last.result and last.asked_in == place.channel:
            text, at = shorten_text(last.result, _LAST_RESULT_TOKENS), format_time(last.created_at)
            since.append(make_tagged_part("last_result", text, (last.answer_source,), at=at))
        run = spawn.spawn_unattended(
            crew, place, member, SpawnOptions(task=job.task, agent=job.agent, label=label), since
        )
        crew.store[Schedules].update(job, run=run.id, skipping=False)


def record_outcome(crew: Crew, run: Run) -> None:
    """Count a run's own failure against its job, or reset the count at its success. A kill does neither."""
    if run.number and not run.parent and (job := crew.store[Schedules].find_by_run(run.id)):
        if run.status in _FAILED and not crew.store.requests[run.request].hindered:
            _count_failure(crew, job, reachable=True)
        elif run.status is Status.DONE:
            crew.store[Schedules].update(job, failures=0, result_run=run.id if run.result else job.result_run)


def _require_current_rights(crew: Crew, job: Job, owner: OwnerState) -> tuple[Place, Member]:
    place, member = owner.place, owner.member
    if place is None:
        if job.name:
            raise RightsLost(
                _(
                    "Its channel, <#{channel}>, is deleted or closed to the bot, or the config does not serve it.",
                    channel=job.place.channel,
                )
            )
        raise RightsLost(_("Its channel, <#{channel}>, is deleted or closed to the bot.", channel=job.place.channel))
    if member is None:
        raise RightsLost(_("Its owner has left the server."))
    if member.id in crew.store.servers.get_or_default(place.guild).blocked:
        raise RightsLost(_("A moderator has blocked its owner."))
    if not owner.sees_place:
        raise RightsLost(_("Its owner can no longer see this channel."))
    try:
        rules.require_rights(crew, place, member, job.agent, remind=job.remind)
    except Refusal as why:
        raise RightsLost(localize(why)) from None
    if not owner.may_write:  # or a schedule would go on speaking for a member whom the moderators have muted
        raise Forbidden(_("Its owner may not write in <#{channel}> just now.", channel=place.channel))
    return place, member


def _plan_next_time(crew: Crew, job: Job, now: float) -> None:
    if not job.cron:
        crew.store[Schedules].remove(job)
        return
    due = job.next_after(max(now, job.due))
    crew.store[Schedules].update(job, last_due=job.due, due=due, wake_at=due, planned_at=now)


def _end_job(crew: Crew, job: Job, owner: OwnerState, why: str) -> None:
    crew.store[Schedules].remove(job)
    notice = _(
        "⏰ Schedule {handle} of {member} has ended. {why}",
        handle=job.handle,
        member=format_mention(job.member),
        why=why,
    )
    audit_log.record(crew, job.place, notice)
    if owner.place and job.guild:
        rules.notify_owner(crew, job, notice, ping=bool(owner.member))
    else:
        rules.notify_owner(
            crew,
            job,
            f"{notice}\n-# {escape_markdown(job.task, 200)}",
            channel=DM_PREFIX + job.member,
            quotes_task=True,
        )


def _report_missed_time(crew: Crew, job: Job, owner: OwnerState, now: float, why: Refusal) -> None:
    """Report a time that was missed. A cause outside the job, such as a budget, is no failure, and is told once."""
    crew.store.after_commit(partial(log.warning, "schedule %s did not run: %s", job.handle, why))
    is_outside = isinstance(why, Unavailable)
    if is_outside and job.skipping:
        _plan_next_time(crew, job, now)
        return
    crew.store[Schedules].update(job, skipping=is_outside and not job.remind)
    notice = _(
        "⏰ Schedule {handle} of {member} did not run. {why}",
        handle=job.handle,
        member=format_mention(job.member),
        why=why,
    )
    audit_log.record(crew, job.place, notice)
    if owner.place:
        channel = None if owner.may_write else DM_PREFIX + job.member
        rules.notify_owner(
            crew,
            job,
            f"{notice}\n-# {escape_markdown(job.task, 200)}",
            ping=not job.cron,
            channel=channel,
            quotes_task=True,
        )
    _plan_next_time(crew, job, now)
    if job.cron and not is_outside:
        _count_failure(crew, job, reachable=bool(owner.place))


def _count_failure(crew: Crew, job: Job, *, reachable: bool) -> None:
    with use_language_of(crew, job.place):
        crew.store[Schedules].update(job, failures=job.failures + 1)
        if job.failures >= MAX_FAILURES and job.cron and not job.paused:
            rules.pause_job(crew, job, "failures")
            notice = ngettext(
                "⏰ Schedule {handle} of {member} is paused: it failed {count} time in a row.",
                "⏰ Schedule {handle} of {member} is paused: it failed {count} times in a row.",
                MAX_FAILURES,
                handle=job.handle,
                member=format_mention(job.member),
            )
            audit_log.record(crew, job.place, notice)
            if reachable:
                rules.notify_owner(
                    crew,
                    job,
                    _("{notice} `/schedule resume {handle}` starts it again.", notice=notice, handle=job.handle),
                )
