"""Keeps the stored jobs in step with the config's `schedules`."""

from threadcrew.config.sections.services import ConfigJob
from threadcrew.config.times import next_cron_time
from threadcrew.core.chat.people import AUTOMATION_ID, Place
from threadcrew.engine.crew import Crew

from .tables import Job, Schedules


def sync_config_jobs(crew: Crew) -> None:
    """Add, change and remove jobs to match the config. A job keeps its next time unless its times changed."""
    schedules = crew.store[Schedules]
    stored = {job.name: job for job in schedules.of_member(AUTOMATION_ID)}
    for written in crew.settings.schedules:
        wanted = _build_job(crew, written)
        if job := stored.pop(written.id, None):
            _update_job(crew, job, wanted)
        else:
            schedules.add(wanted)
    for job in stored.values():
        schedules.remove(job)


def _build_job(crew: Crew, written: ConfigJob) -> Job:
    """Build a job that wakes at once, to learn the server whose moderators may see it."""
    now, zone = crew.clock.now(), written.tz or crew.settings.timezone or "UTC"
    return Job(
        name=written.id,
        member=AUTOMATION_ID,
        guild="",
        place=Place(account=crew.settings.default_account, channel=written.channel_id),
        task=written.task,
        agent=written.agent_id or "",
        cron=written.cron,
        zone=zone,
        due=next_cron_time(written.cron, zone, now),
        wake_at=now,
        planned_at=now,
    )


def _update_job(crew: Crew, job: Job, wanted: Job) -> None:
    schedules = crew.store[Schedules]
    retimed = (job.cron, job.zone) != (wanted.cron, wanted.zone)
    moved = job.place.channel != wanted.place.channel or not job.guild
    if not (retimed or moved or (job.task, job.agent) != (wanted.task, wanted.agent)):
        return
    if retimed or job.paused:
        schedules.update(job, cron=wanted.cron, zone=wanted.zone, due=wanted.due, planned_at=wanted.planned_at)
    if job.place.channel != wanted.place.channel:
        schedules.update(job, place=wanted.place, guild="")
    schedules.update(job, task=wanted.task, agent=wanted.agent, failures=0)
    if job.paused != "moderator":  # the change may be the cure for its failures
        schedules.update(job, paused="")
    if not (job.paused and job.guild):
        schedules.update(job, wake_at=wanted.wake_at)
