"""The operator's standing jobs, which follow the config."""

from threadcrew.config.sections.services import ConfigJob
from threadcrew.config.times import next_cron_time
from threadcrew.core.chat.people import AUTOMATION_ID, Place
from threadcrew.engine.crew import Crew
from threadcrew.store.schedules import Job


def follow_config(crew: Crew) -> None:
    """Call at start and whenever `crew.settings` is replaced. A job keeps its next time unless its times changed."""
    schedules = crew.store.schedules
    with crew.store.transaction():
        stored = {job.name: job for job in schedules.of_member(AUTOMATION_ID)}
        for written in crew.settings.schedules:
            wanted = _as_job(crew, written)
            if job := stored.pop(written.id, None):
                _revise(crew, job, wanted)
            else:
                schedules.add(wanted)
        for job in stored.values():
            schedules.remove(job)
        crew.store.after_commit(crew.rescheduled.set)


def _as_job(crew: Crew, written: ConfigJob) -> Job:
    """It wakes at once, to learn the server whose moderators may see it."""
    now, zone = crew.clock.now(), written.tz or crew.settings.timezone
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


def _revise(crew: Crew, job: Job, wanted: Job) -> None:
    schedules = crew.store.schedules
    retimed = (job.cron, job.zone) != (wanted.cron, wanted.zone)
    moved = job.place.channel != wanted.place.channel or not job.guild
    if not (retimed or moved or (job.task, job.agent) != (wanted.task, wanted.agent)):
        return
    if retimed or job.paused:
        schedules.update(job, cron=wanted.cron, zone=wanted.zone, due=wanted.due, planned_at=wanted.planned_at)
    if job.place.channel != wanted.place.channel:
        schedules.update(job, place=wanted.place, guild="")
    schedules.update(job, task=wanted.task, agent=wanted.agent, failures=0)
    if job.paused != "moderator" or not job.guild:  # the change may be the cure for its failures
        schedules.update(job, paused="", wake_at=wanted.wake_at)
