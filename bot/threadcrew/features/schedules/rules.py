"""Decides who may have which schedules, and adds, shows, pauses and removes them."""

from dataclasses import dataclass

from threadcrew.config.times import normalize_zone
from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place, format_mention
from threadcrew.core.chat.posts import DM_PREFIX, Button, Post, Quote
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import escape_markdown, inline_code, truncate
from threadcrew.core.i18n import _, join, ngettext
from threadcrew.core.sources import BOT
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission, permissions
from threadcrew.engine.posts import audit_log

from . import recurrence
from .tables import Job, PauseReason, Schedules

MAX_CHARACTERS = 4000
SHORTEST_GAP_MINUTES = 15
TOOL, GROUP = "cron", "automation"


@dataclass(frozen=True, slots=True)
class ScheduleDraft:
    """A schedule that has been asked for, before any rule is checked."""

    task: str
    when: recurrence.ScheduleTime
    agent: str = ""
    remind: bool = False


def resolve_zone(crew: Crew, member: Member, written: str | None = None) -> str:
    """Return the zone that is written, or else the member's own, or else the config's."""
    if not (written and written.strip()):
        return crew.store[Schedules].get_zone(member.id) or crew.zone
    try:
        return normalize_zone(written)
    except ValueError:
        raise Refusal(
            _(
                "Cannot read {written}: expected a time zone such as Europe/Berlin, America/New_York or UTC+2.",
                written=inline_code(written),
            )
        ) from None


def require_rights(crew: Crew, place: Place, member: Member, agent: str, *, remind: bool) -> str:
    """Refuse unless the member may have such a job here. Returns the id of the agent, if one is named."""
    permit = permissions.get_permit(crew, place, member)
    if permit.grant is None:
        raise Forbidden(_("The crew is not available to {member} here.", member=member.mention))
    if member.id != AUTOMATION_ID and permit.denies_command(TOOL, GROUP):
        raise Forbidden(_("The operator allows {member} no schedules here.", member=member.mention))
    if remind:
        return ""
    chosen = permit.require_agent(agent or permit.route.agent.id)
    return chosen.id if agent else ""


def add_job(crew: Crew, place: Place, member: Member, draft: ScheduleDraft) -> Job:
    """Check a draft against the member's rights and limits, and store it."""
    store, task, when = crew.store, draft.task.strip(), draft.when
    admission.require_may_ask(crew, place, member)
    if not 0 < len(task) <= MAX_CHARACTERS:
        raise Refusal(
            ngettext(
                "The task takes 1 to {count:,} character.", "The task takes 1 to {count:,} characters.", MAX_CHARACTERS
            )
        )
    agent = require_rights(crew, place, member, draft.agent, remind=draft.remind)
    if when.cron and recurrence.shortest_gap_minutes(when.cron) < SHORTEST_GAP_MINUTES:
        raise Refusal(
            ngettext(
                "A repeating schedule runs at most every {count} minute.",
                "A repeating schedule runs at most every {count} minutes.",
                SHORTEST_GAP_MINUTES,
            )
        )
    limit = permissions.get_permit(crew, place, member).limits.schedules_per_member
    if limit and len(store[Schedules].of_member(member.id)) >= limit:
        remedy = _("Remove one first: `/schedule list` shows them.")
        raise Forbidden(
            ngettext(
                "The limit of {count} schedule for one member is reached. {remedy}",
                "The limit of {count} schedules for one member is reached. {remedy}",
                int(limit),
                remedy=remedy,
            )
        )
    job = Job(
        member=member.id,
        guild=place.guild,
        place=place.without_title(),
        task=task,
        agent=agent,
        remind=draft.remind,
        cron=when.cron,
        zone=when.zone,
        due=when.first,
        wake_at=when.first,
        planned_at=crew.clock.now(),
    )
    store[Schedules].add(job)
    audit_log.record(crew, place, _("⏰ {member} made schedule {handle}.", member=member.mention, handle=job.handle))
    return job


def render_confirmation(crew: Crew, job: Job) -> Post:
    """Show the whole task: a model may have written it, and it will run with its owner's rights."""
    subject = format_subject(job, MAX_CHARACTERS)
    text = _(
        "⏰ Schedule {handle} for {member}: {subject}\n{timing}",
        handle=job.handle,
        member=format_mention(job.member),
        subject=subject,
        timing=format_timing(job),
    )
    if job.zone == "UTC" and not (crew.settings.timezone or crew.store[Schedules].get_zone(job.member)):
        text += _("\n-# Your time zone is not known. Set it with `/schedule timezone`.")
    return Post(text, ((Button(_("Cancel"), "unschedule", str(job.id), style="danger"),),))


def format_subject(job: Job, limit: int = 200) -> str:
    doer = _("reminder") if job.remind else job.agent
    return escape_markdown(job.task, limit) + (f" ({doer})" if doer else "")


def format_timing(job: Job) -> str:
    rhythm = _("repeats {rule}", rule=truncate(recurrence.describe_rule(job.cron), 200)) if job.cron else _("once")
    if job.paused:
        state = _("Paused after failing") if job.paused == "failures" else _("Paused")
    else:
        state = _("Next: <t:{due}:F>, <t:{due}:R>", due=int(job.due))
    return join(" · ", [state, rhythm, _("time zone {zone}", zone=job.zone)])


def is_job_moderator(member: Member, place: Place, job: Job) -> bool:
    return member.moderator and job.guild == place.guild != ""


def find_job(crew: Crew, member: Member, place: Place, handle: str) -> Job:
    """Find a job by its number or name, and refuse unless the member may control it."""
    schedules, wanted = crew.store[Schedules], handle.strip().lstrip("#").lower()
    if wanted.isascii() and wanted.isdigit() and len(wanted) < 18:
        job = schedules.get(int(wanted))
    else:
        job = next((job for job in schedules.of_member(AUTOMATION_ID) if job.name.lower() == wanted), None)
    if job is None:
        raise Refusal(
            _(
                "There is no schedule {handle}. It may be over. `/schedule list` shows yours.",
                handle=inline_code(handle),
            )
        )
    if not (job.member == member.id != AUTOMATION_ID or is_job_moderator(member, place, job)):
        raise Forbidden(
            _("Only the owner of schedule {handle} or a moderator of its server may do that.", handle=job.handle)
        )
    if member.id in crew.store.servers.get_or_default(job.guild).blocked and not is_job_moderator(member, place, job):
        raise Forbidden(_("A moderator has blocked you there, so it will not run, and stays for them to read."))
    return job


def remove_job(crew: Crew, job: Job, by: Member) -> None:
    if job.name:
        raise Refusal(_("Schedule {name} is in the operator's config. `/schedule pause` stops it.", name=job.name))
    crew.store[Schedules].remove(job)
    audit_log.record(
        crew,
        job.place,
        _(
            "⏰ {by} removed schedule {handle} of {member}.",
            by=by.mention,
            handle=job.handle,
            member=format_mention(job.member),
        ),
    )


def pause_job(crew: Crew, job: Job, why: PauseReason) -> None:
    crew.store[Schedules].update(job, paused="moderator" if job.paused == "moderator" else why, wake_at=None)


def resume_job(crew: Crew, job: Job) -> None:
    """Start a paused job again. A repeating one does not make up for its pause."""
    now = crew.clock.now()
    due = job.next_after(now) if job.cron and job.due < now else job.due
    crew.store[Schedules].update(job, paused="", failures=0, due=due, wake_at=due, planned_at=now)


def notify_owner(
    crew: Crew, job: Job, text: str, *, ping: bool = True, channel: str | None = None, quotes_task: bool = False
) -> None:
    """Post in the job's place, or failing that in its owner's DM."""
    owner = job.member if ping and job.member != AUTOMATION_ID else ""
    fallbacks = (DM_PREFIX + owner,) if owner and job.guild and not channel else ()
    post, sources = Post(text, ping=owner or None), (job.source,) if quotes_task else BOT
    crew.outbox.post(
        job.place, post, sources=sources, quotes=[Quote(sources)], channel=channel, fallbacks=fallbacks, member=owner
    )
