"""Who may have which schedules, and how they are made, shown, paused and erased."""

from dataclasses import dataclass

from threadcrew.config.times import normalize_zone
from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place, format_mention
from threadcrew.core.chat.posts import DM_PREFIX, Button, Post
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import escape_markdown, inline_code, truncate
from threadcrew.core.times import recurrence
from threadcrew.core.times.time_parser import ScheduleTime
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission, permissions
from threadcrew.engine.posts import audit_log
from threadcrew.store.schedules import Job, Pause

MAX_CHARACTERS = 4000
SHORTEST_GAP_MINUTES = 15
TOOL, GROUP = "cron", "automation"


@dataclass(frozen=True, slots=True)
class Wish:
    task: str
    when: ScheduleTime
    agent: str = ""
    remind: bool = False
    contributors: tuple[str, ...] = ()


def zone_for(crew: Crew, member: Member, written: str | None = None) -> str:
    if not (written and written.strip()):
        return crew.store.schedules.zone_of(member.id) or crew.settings.timezone
    try:
        return normalize_zone(written)
    except ValueError as error:
        raise Refusal(f"Cannot read {inline_code(written)}: {error}.") from None


def require_rights(crew: Crew, place: Place, member: Member, agent: str, *, remind: bool) -> str:
    """At creation and at each firing. Returns the id of the agent, if one is named."""
    permit = permissions.get_permit(crew, place, member)
    if permit.grant is None:
        raise Forbidden(f"The crew is not available to {member.mention} here.")
    if member.id != AUTOMATION_ID and permit.denies_command(TOOL, GROUP):
        raise Forbidden(f"The operator allows {member.mention} no schedules here.")
    if remind:
        return ""
    chosen = permit.require_agent(agent or permit.route.agent.id)
    return chosen.id if agent else ""


def add(crew: Crew, place: Place, member: Member, wish: Wish) -> Job:
    store, task, when = crew.store, wish.task.strip(), wish.when
    admission.require_may_ask(crew, place, member)
    if not 0 < len(task) <= MAX_CHARACTERS:
        raise Refusal(f"The task takes 1 to {MAX_CHARACTERS:,} characters.")
    agent = require_rights(crew, place, member, wish.agent, remind=wish.remind)
    if when.cron and recurrence.shortest_gap_minutes(when.cron) < SHORTEST_GAP_MINUTES:
        raise Refusal(f"A repeating schedule runs at most every {SHORTEST_GAP_MINUTES} minutes.")
    limit = permissions.get_permit(crew, place, member).limits.schedules_per_member
    if limit and len(store.schedules.of_member(member.id)) >= limit:
        remedy = "Remove one first: `/schedule list` shows them."
        raise Forbidden(
            f"The limit of {limit:.0f} schedules for one member (`schedulesPerMember`) is reached. {remedy}"
        )
    job = Job(
        member=member.id,
        guild=place.guild,
        place=place,
        contributors=wish.contributors,
        task=task,
        agent=agent,
        remind=wish.remind,
        cron=when.cron,
        zone=when.zone,
        due=when.first,
        wake_at=when.first,
        planned_at=crew.clock.now(),
    )
    store.schedules.add(job)
    store.after_commit(crew.rescheduled.set)
    audit_log.record(crew, place, f"⏰ {member.mention} made schedule {job.handle}.")
    return job


def confirmation(job: Job) -> Post:
    text = f"⏰ Schedule {job.handle} for {format_mention(job.member)}: {subject(job)}\n{timing(job)}"
    return Post(text, ((Button("Cancel", "unschedule", str(job.id), style="danger"),),))


def subject(job: Job) -> str:
    doer = "reminder" if job.remind else job.agent
    return escape_markdown(job.task, 200) + (f" ({doer})" if doer else "")


def timing(job: Job) -> str:
    rhythm = f"repeats {truncate(recurrence.describe_rule(job.cron), 200)}" if job.cron else "once"
    if job.paused:
        state = "Paused after failing" if job.paused == "failures" else "Paused"
    else:
        state = f"Next: <t:{int(job.due)}:F>, <t:{int(job.due)}:R>"
    return f"{state} · {rhythm} · time zone {job.zone}"


def moderates(member: Member, place: Place, job: Job) -> bool:
    return member.moderator and job.guild == place.guild != ""


def find(crew: Crew, member: Member, place: Place, handle: str) -> Job:
    """One that the member may control."""
    schedules, wanted = crew.store.schedules, handle.strip().lstrip("#").lower()
    if wanted.isascii() and wanted.isdigit() and len(wanted) < 18:
        job = schedules.get(int(wanted))
    else:
        job = next((job for job in schedules.of_member(AUTOMATION_ID) if job.name.lower() == wanted), None)
    if job is None:
        raise Refusal(f"There is no schedule {inline_code(handle)}. It may be over. `/schedule list` shows yours.")
    if not (job.member == member.id != AUTOMATION_ID or moderates(member, place, job)):
        raise Forbidden(f"Only the owner of schedule {job.handle} or a moderator of its server may do that.")
    if member.id in crew.store.servers.get_or_default(job.guild).blocked and not moderates(member, place, job):
        raise Forbidden("A moderator has blocked you there, so it will not run, and stays for them to read.")
    return job


def remove(crew: Crew, job: Job, by: Member) -> None:
    if job.name:
        raise Refusal(f"Schedule {job.name} is in the operator's config. `/schedule pause` stops it.")
    crew.store.schedules.remove(job)
    audit_log.record(crew, job.place, f"⏰ {by.mention} removed schedule {job.handle} of {format_mention(job.member)}.")


def pause(crew: Crew, job: Job, why: Pause) -> None:
    crew.store.schedules.update(job, paused="moderator" if job.paused == "moderator" else why, wake_at=None)


def resume(crew: Crew, job: Job) -> None:
    """A repeating job does not make up for its pause."""
    now = crew.clock.now()
    due = job.next_after(now) if job.cron and job.due < now else job.due
    crew.store.schedules.update(job, paused="", failures=0, due=due, wake_at=due, planned_at=now)
    crew.store.after_commit(crew.rescheduled.set)


def tell(crew: Crew, job: Job, text: str, *, ping: bool = True, channel: str | None = None) -> None:
    """In the job's place, or failing that in its owner's DM."""
    owner = job.member if ping and job.member != AUTOMATION_ID else ""
    fallbacks = (DM_PREFIX + owner,) if owner and job.guild and not channel else ()
    crew.outbox.post(job.place, Post(text, ping=owner or None), channel=channel, fallbacks=fallbacks, member=owner)


@dataclass(frozen=True, slots=True)
class ScheduleKeeper:
    crew: Crew

    def forget(self, member: str, guild: str | None, batch: int) -> int:
        schedules = self.crew.store.schedules
        if guild is None:
            schedules.forget_zone(member)
        jobs = schedules.holding_words_of(member, guild, batch)
        for job in jobs:
            schedules.remove(job)
            if job.member != member:
                why = "it drew on the words of a member whose data was erased"
                tell(self.crew, job, f"⏰ {format_mention(job.member)}, schedule {job.handle} has ended: {why}.")
        return len(jobs)

    def expire(self, cutoff: float, batch: int) -> int:
        return 0
