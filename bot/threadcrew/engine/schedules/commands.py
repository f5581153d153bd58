"""`/schedule`, which needs no model."""

from threadcrew.core.chat.commands import Choice, Group, Option
from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import Post, Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.surface import TryAgain
from threadcrew.core.times import time_parser
from threadcrew.engine.commands import options
from threadcrew.engine.commands.declaration import Invocation, command, is_moderator, text_reply
from threadcrew.engine.policy import audience
from threadcrew.engine.posts import audit_log
from threadcrew.store.schedules import Job

from . import firing, keeping

SCHEDULE = Group("schedule", "Reminders, and tasks that start by themselves")
_MOST_LISTED = 200
_TYPED_FORM = ' Typed, the time comes first and in quotes: `/schedule add "in 2 hours" stretch --remind`.'


def _controlled(ctx: Invocation, member: str = "") -> list[Job]:
    schedules, moderating = ctx.crew.store.schedules, ctx.member.moderator and ctx.place.guild
    if member:
        jobs = schedules.of_member(member)
    else:
        jobs = [
            *schedules.of_member(ctx.member.id),
            *(schedules.in_guild(ctx.place.guild, _MOST_LISTED) if moderating else ()),
        ]
    allowed = (job for job in jobs if job.member == ctx.member.id or keeping.moderates(ctx.member, ctx.place, job))
    return list({job.id: job for job in allowed}.values())


def _choices(ctx: Invocation) -> list[Choice]:
    """There is no time here to ask who may read another place."""
    jobs = _controlled(ctx)
    return [
        Choice(f"{job.handle} · {job.task if job.place.channel == ctx.place.channel else 'elsewhere'}", job.handle)
        for job in jobs
    ]


_ID = Option("id", "Its number, from /schedule list", required=True, complete=_choices)


def _named(ctx: Invocation) -> Job:
    return keeping.find(ctx.crew, ctx.member, ctx.place, ctx.command.text("id") or ctx.command.target)


@command(
    "schedule add",
    "Have a task done, or be reminded, later or again and again",
    Option("task", "What to do, or to remind you of", "text", required=True),
    Option("when", 'Such as "in 2 hours", "tomorrow 9:00", "every weekday at 9am", or cron', required=True),
    Option("agent", "Who does it", flag=True, complete=options.suggest_agents),
    Option("remind", "Only post the text and ping you", "switch"),
)
def add(ctx: Invocation) -> Reply:
    crew, given = ctx.crew, ctx.command
    zone = keeping.zone_for(crew, ctx.member)
    try:
        wanted = time_parser.parse_time(given.text("when"), zone, crew.clock.now())
    except Refusal as why:
        raise Refusal(f"{why}{_TYPED_FORM if ctx.message else ''}") from None
    wish = keeping.Wish(given.text("task"), wanted, given.text("agent"), given.switch("remind"))
    job = keeping.add(crew, ctx.place, ctx.member, wish)
    return Reply(keeping.confirmation(job), private=False)


@command(
    "schedule list",
    "Show your schedules; to moderators, the whole server's",
    Option("member", "Moderators: only this member's", "member"),
    also_for=is_moderator,
    exempt="read",
)
async def list_schedules(ctx: Invocation) -> Reply:
    if (member := ctx.command.text("member")) not in ("", ctx.member.id):
        ctx.require_moderator("list another member's schedules")
    jobs = _controlled(ctx, member)
    readable = await audience.filter_readable(ctx.crew, ctx.member, (job.place for job in jobs))
    lines = []
    for job in jobs:
        shown = job.place in readable or not job.guild  # only its owner is ever listed one from a DM
        words = keeping.subject(job) if shown else "*In a place that is gone, or that you cannot read.*"
        where = f"<#{job.place.channel}>" if job.guild else "a DM"
        lines.append(f"- `{job.handle}` {words}\n  -# {format_mention(job.member)} in {where} · {keeping.timing(job)}")
    if len(jobs) >= _MOST_LISTED and not member:
        lines.append(f"These are the newest {_MOST_LISTED}. Name a `member` to see all of theirs.")
    return text_reply("\n".join(lines) or "Nothing is scheduled. Ask an agent, or use `/schedule add`.", secret=True)


@command(
    "schedule remove",
    "Delete a schedule",
    _ID,
    button="unschedule",
    also_for=is_moderator,
    while_paused=True,
)
def remove(ctx: Invocation) -> Reply:
    keeping.remove(ctx.crew, job := _named(ctx), ctx.member)
    return Reply(Post(f"Schedule {job.handle} is cancelled.{_still_running(ctx, job)}"), replaces=True)


@command(
    "schedule pause",
    "Stop a schedule until it is resumed",
    _ID,
    also_for=is_moderator,
    while_paused=True,
)
def pause(ctx: Invocation) -> Reply:
    job = _named(ctx)
    keeping.pause(ctx.crew, job, "owner" if job.member == ctx.member.id else "moderator")
    audit_log.record(ctx.crew, job.place, f"⏰ {ctx.member.mention} paused schedule {job.handle}.")
    return text_reply(f"Schedule {job.handle} is paused until `/schedule resume`.{_still_running(ctx, job)}")


@command("schedule resume", "Start a paused schedule again", _ID, also_for=is_moderator)
def resume(ctx: Invocation) -> Reply:
    if not (job := _unmoderated(ctx)).paused:
        return text_reply(f"Schedule {job.handle} is not paused. {keeping.timing(job)}")
    if job.paused == "owner" and job.member != ctx.member.id:
        raise Forbidden(f"Its owner paused schedule {job.handle}, and only they may resume it.")
    keeping.resume(ctx.crew, job)
    audit_log.record(ctx.crew, job.place, f"⏰ {ctx.member.mention} resumed schedule {job.handle}.")
    return text_reply(f"Schedule {job.handle} is resumed. {keeping.timing(job)}")


@command("schedule run", "Run a schedule now as well", _ID, also_for=is_moderator)
async def run(ctx: Invocation) -> Reply:
    crew, job = ctx.crew, _named(ctx)
    if not (job.name or job.member == ctx.member.id):
        raise Forbidden(f"Schedule {job.handle} runs with its owner's rights and budget, so only they may run it.")
    try:
        standing = await firing.look_up(crew, job)
    except TryAgain:
        raise Refusal("Discord did not answer in time, so nothing was started. Try again.") from None
    with crew.store.transaction():
        if firing.is_running(crew, job := _unmoderated(ctx)):
            raise Refusal(f"The last run of schedule {job.handle} is still going.")
        firing.start(crew, job, standing)
    return text_reply(f"Schedule {job.handle} runs now in <#{job.place.channel}>. {keeping.timing(job)}")


@command(
    "schedule timezone",
    "Show or set your time zone",
    Option("zone", "Such as Europe/Berlin"),
    shows_without="zone",
    exempt="read",
    while_paused=True,
)
def timezone(ctx: Invocation) -> Reply:
    zone = keeping.zone_for(ctx.crew, ctx.member, written := ctx.command.text("zone").strip())
    if not written:
        return text_reply(f"Your time zone is {zone}. Give a `zone`, such as `Europe/Berlin`, to change it.")
    ctx.crew.store.schedules.set_zone(ctx.member.id, zone)
    return text_reply(f"Your time zone is now {zone}. The schedules that you have already keep theirs.")


def _unmoderated(ctx: Invocation) -> Job:
    if (job := _named(ctx)).paused == "moderator" and not keeping.moderates(ctx.member, ctx.place, job):
        raise Forbidden(f"A moderator paused schedule {job.handle}, so only a moderator may resume it.")
    return job


def _still_running(ctx: Invocation, job: Job) -> str:
    return " Its last run goes on until it ends or is killed." * firing.is_running(ctx.crew, job)
