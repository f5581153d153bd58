"""`/schedule`, which needs no model."""

from threadcrew.core import when
from threadcrew.core.commands import Choice, Group, Option
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.people import mention
from threadcrew.core.posts import Post, Reply
from threadcrew.core.surface import TryAgain
from threadcrew.store.schedules import Job

from ..declaring import options
from ..declaring.declaration import command, moderators
from ..declaring.invocation import Invocation, reply
from ..policy import admission, crossing
from ..posts import audit
from . import firing, keeping

SCHEDULE = Group("schedule", "Reminders, and tasks that start by themselves")
_MOST_LISTED = 200
_TYPED_FORM = ' Typed, the time comes first and in quotes: `/schedule add "in 2 hours" stretch --remind`.'


def _controlled(use: Invocation, member: str = "") -> list[Job]:
    schedules, moderating = use.crew.store.schedules, use.member.moderator and use.place.guild
    if member:
        jobs = schedules.of_member(member)
    else:
        jobs = [
            *schedules.of_member(use.member.id),
            *(schedules.in_guild(use.place.guild, _MOST_LISTED) if moderating else ()),
        ]
    allowed = (job for job in jobs if job.member == use.member.id or keeping.moderates(use.member, use.place, job))
    return list({job.id: job for job in allowed}.values())


def _choices(use: Invocation) -> list[Choice]:
    """There is no time here to ask who may read another place."""
    jobs = _controlled(use)
    return [
        Choice(f"{job.handle} · {job.task if job.place.channel == use.place.channel else 'elsewhere'}", job.handle)
        for job in jobs
    ]


_ID = Option("id", "Its number, from /schedule list", required=True, complete=_choices)


def _named(use: Invocation) -> Job:
    return keeping.find(use.crew, use.member, use.place, use.command.text("id") or use.command.target)


@command(
    "schedule add",
    "Have a task done, or be reminded, later or again and again",
    Option("task", "What to do, or to remind you of", "text", required=True),
    Option("when", 'Such as "in 2 hours", "tomorrow 9:00", "every weekday at 9am", or cron', required=True),
    Option("agent", "Who does it", flag=True, complete=options.agents),
    Option("remind", "Only post the text and ping you", "switch"),
)
def add(use: Invocation) -> Reply:
    crew, given = use.crew, use.command
    zone = keeping.zone_for(crew, use.member)
    try:
        wanted = when.read(given.text("when"), zone, crew.clock.now())
    except Refusal as why:
        raise Refusal(f"{why}{_TYPED_FORM if use.message else ''}") from None
    wish = keeping.Wish(given.text("task"), wanted, given.text("agent"), given.switch("remind"))
    job = keeping.add(crew, use.place, use.member, wish)
    admission.check_rate(crew, use.place, use.member, use.message)
    return Reply(keeping.confirmation(job), private=False)


@command(
    "schedule list",
    "Show your schedules; to moderators, the whole server's",
    Option("member", "Moderators: only this member's", "member"),
    also_for=moderators,
)
async def list_schedules(use: Invocation) -> Reply:
    if (member := use.command.text("member")) not in ("", use.member.id):
        use.require_moderator("list another member's schedules")
    jobs = _controlled(use, member)
    readable = await crossing.readable(use.crew, use.member, (job.place for job in jobs))
    lines = []
    for job in jobs:
        shown = job.place in readable or not job.guild  # only its owner is ever listed one from a DM
        words = keeping.subject(job) if shown else "*In a place that is gone, or that you cannot read.*"
        where = f"<#{job.place.channel}>" if job.guild else "a DM"
        lines.append(f"- `{job.handle}` {words}\n  -# {mention(job.member)} in {where} · {keeping.timing(job)}")
    if len(jobs) >= _MOST_LISTED and not member:
        lines.append(f"These are the newest {_MOST_LISTED}. Name a `member` to see all of theirs.")
    return reply("\n".join(lines) or "Nothing is scheduled. Ask an agent, or use `/schedule add`.", secret=True)


@command("schedule remove", "Delete a schedule", _ID, button="unschedule", also_for=moderators)
def remove(use: Invocation) -> Reply:
    keeping.remove(use.crew, job := _named(use), use.member)
    return Reply(Post(f"Schedule {job.handle} is cancelled.{_still_running(use, job)}"), replaces=True)


@command("schedule pause", "Stop a schedule until it is resumed", _ID, also_for=moderators)
def pause(use: Invocation) -> Reply:
    job = _named(use)
    keeping.pause(use.crew, job, "owner" if job.member == use.member.id else "moderator")
    audit.record(use.crew, job.place, f"⏰ {use.member.mention} paused schedule {job.handle}.")
    return reply(f"Schedule {job.handle} is paused until `/schedule resume`.{_still_running(use, job)}")


@command("schedule resume", "Start a paused schedule again", _ID, also_for=moderators)
def resume(use: Invocation) -> Reply:
    if not (job := _unmoderated(use)).paused:
        return reply(f"Schedule {job.handle} is not paused. {keeping.timing(job)}")
    if job.paused == "owner" and job.member != use.member.id:
        raise Forbidden(f"Its owner paused schedule {job.handle}, and only they may resume it.")
    keeping.resume(use.crew, job)
    audit.record(use.crew, job.place, f"⏰ {use.member.mention} resumed schedule {job.handle}.")
    return reply(f"Schedule {job.handle} is resumed. {keeping.timing(job)}")


@command("schedule run", "Run a schedule now as well", _ID, also_for=moderators)
async def run(use: Invocation) -> Reply:
    crew, job = use.crew, _named(use)
    if not (job.name or job.member == use.member.id):
        raise Forbidden(f"Schedule {job.handle} runs with its owner's rights and budget, so only they may run it.")
    admission.check_rate(crew, use.place, use.member, use.message)
    try:
        standing = await firing.look_up(crew, job)
    except TryAgain:
        raise Refusal("Discord did not answer in time, so nothing was started. Try again.") from None
    with crew.store.transaction():
        if firing.is_running(crew, job := _unmoderated(use)):
            raise Refusal(f"The last run of schedule {job.handle} is still going.")
        firing.start(crew, job, standing)
    return reply(f"Schedule {job.handle} runs now in <#{job.place.channel}>. {keeping.timing(job)}")


@command("schedule timezone", "Show or set your time zone", Option("zone", "Such as Europe/Berlin"))
def timezone(use: Invocation) -> Reply:
    zone = keeping.zone_for(use.crew, use.member, written := use.command.text("zone").strip())
    if not written:
        return reply(f"Your time zone is {zone}. Give a `zone`, such as `Europe/Berlin`, to change it.")
    use.crew.store.schedules.set_zone(use.member.id, zone)
    return reply(f"Your time zone is now {zone}. The schedules that you have already keep theirs.")


def _unmoderated(use: Invocation) -> Job:
    if (job := _named(use)).paused == "moderator" and not keeping.moderates(use.member, use.place, job):
        raise Forbidden(f"A moderator paused schedule {job.handle}, so only a moderator may resume it.")
    return job


def _still_running(use: Invocation, job: Job) -> str:
    return " Its last run goes on until it ends or is killed." * firing.is_running(use.crew, job)
