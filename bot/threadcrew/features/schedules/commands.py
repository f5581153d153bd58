"""Declares `/schedule`, which needs no model."""

from threadcrew.core.chat.commands import Choice, Group, Option, unquote
from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import Post, Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.i18n import N_, _, join, localize
from threadcrew.core.surface import TryAgain
from threadcrew.engine.commands import options
from threadcrew.engine.commands.declaration import Invocation, command, is_moderator, text_reply
from threadcrew.engine.language import use_language_of
from threadcrew.engine.policy import audience
from threadcrew.engine.posts import audit_log

from . import firing, rules
from .tables import Job, Schedules

SCHEDULE = Group("schedule", N_("Reminders, and tasks that start by themselves"))
HELP = N_("""**Later**
`/schedule add` a reminder or a task
`/schedule list`, `remove`, `timezone`""")
_MAX_LISTED = 200
_TYPED_FORM_HINT = N_('Put the time first, and in quotes if need be: `/schedule add "in 2 hours" stretch --remind`.')


def _list_controlled_jobs(ctx: Invocation, member: str = "") -> list[Job]:
    """List the jobs that the caller owns or moderates: all of them, or one member's."""
    schedules, moderating = ctx.crew.store[Schedules], ctx.member.moderator and ctx.place.guild
    if member:
        jobs = schedules.of_member(member)
    else:
        jobs = [
            *schedules.of_member(ctx.member.id),
            *(schedules.in_guild(ctx.place.guild, _MAX_LISTED) if moderating else ()),
        ]
    allowed = (job for job in jobs if job.member == ctx.member.id or rules.is_job_moderator(ctx.member, ctx.place, job))
    return list({job.id: job for job in allowed}.values())


def _suggest_jobs(ctx: Invocation) -> list[Choice]:
    """Suggest jobs by number. Tasks from other places are left out, as there is no time to ask who may read them."""
    jobs = _list_controlled_jobs(ctx)
    return [
        Choice(f"{job.handle} · {job.task if job.place.channel == ctx.place.channel else _('elsewhere')}", job.handle)
        for job in jobs
    ]


_ID = Option("id", N_("Its number, from /schedule list"), required=True, complete=_suggest_jobs)


def _find_named_job(ctx: Invocation) -> Job:
    return rules.find_job(ctx.crew, ctx.member, ctx.place, ctx.command.text("id") or ctx.command.target)


@command(
    "schedule add",
    N_("Have a task done, or be reminded, later or again and again"),
    Option("task", N_("What to do, or to remind you of"), "text", required=True),
    Option(
        "when",
        N_('Such as "in 2 hours", "tomorrow 9:00", "every weekday at 9am", or cron'),
        required=True,
        runs_on=True,
    ),
    Option("agent", N_("Who does it"), flag=True, complete=options.suggest_agents),
    Option("remind", N_("Only post the text and ping you"), "switch"),
)
def handle_add(ctx: Invocation) -> Reply:
    from . import time_parser  # its patterns are compiled only once somebody schedules

    crew, args = ctx.crew, ctx.command
    zone = rules.resolve_zone(crew, ctx.member)
    try:
        if args.text("when"):
            wanted, task = time_parser.parse_time(args.text("when"), zone, crew.clock.now()), args.text("task")
        else:
            wanted, rest = time_parser.split_leading_time(args.text("task"), zone, crew.clock.now())
            task = unquote(rest)
    except Refusal as why:
        raise Refusal(join(" ", [localize(why), _TYPED_FORM_HINT if ctx.message else ""])) from None
    draft = rules.ScheduleDraft(task, wanted, args.text("agent"), args.switch("remind"))
    job = rules.add_job(crew, ctx.place, ctx.member, draft)
    ctx.quoted.append(job.source)
    with use_language_of(crew, ctx.place):
        return Reply(rules.render_confirmation(crew, job), private=False)


@command(
    "schedule list",
    N_("Show your schedules; to moderators, the whole server's"),
    Option("member", N_("Moderators: only this member's"), "member"),
    also_for=is_moderator,
    exempt="read",
)
async def handle_list(ctx: Invocation) -> Reply:
    if (member := ctx.command.text("member")) not in ("", ctx.member.id):
        ctx.require_moderator(_("Only a moderator may list another member's schedules."))
    jobs = _list_controlled_jobs(ctx, member)
    readable = await audience.filter_readable(ctx.crew, ctx.member, (job.place for job in jobs))
    lines = []
    for job in jobs:
        shown = job.place in readable or not job.guild  # only its owner is ever listed one from a DM
        words = rules.format_subject(job) if shown else _("*In a place that is gone, or that you cannot read.*")
        where = f"<#{job.place.channel}>" if job.guild else _("a DM")
        lines.append(
            f"- `{job.handle}` {words}\n  -# "
            + join(
                " · ",
                [_("{member} in {where}", member=format_mention(job.member), where=where), rules.format_timing(job)],
            )
        )
    if len(jobs) >= _MAX_LISTED and not member:
        lines.append(
            _("These are the newest {max_listed}. Name a `member` to see all of theirs.", max_listed=_MAX_LISTED)
        )
    return text_reply("\n".join(lines) or _("Nothing is scheduled. Ask an agent, or use `/schedule add`."), secret=True)


@command(
    "schedule remove",
    N_("Delete a schedule"),
    _ID,
    button="unschedule",
    also_for=is_moderator,
    while_paused=True,
)
def handle_remove(ctx: Invocation) -> Reply:
    rules.remove_job(ctx.crew, job := _find_named_job(ctx), ctx.member)
    return Reply(
        Post(
            _(
                "Schedule {handle} is cancelled.{running_note}",
                handle=job.handle,
                running_note=_format_running_note(ctx, job),
            )
        ),
        replaces=True,
    )


@command(
    "schedule pause",
    N_("Stop a schedule until it is resumed"),
    _ID,
    also_for=is_moderator,
    while_paused=True,
)
def handle_pause(ctx: Invocation) -> Reply:
    job = _find_named_job(ctx)
    rules.pause_job(ctx.crew, job, "owner" if job.member == ctx.member.id else "moderator")
    audit_log.record(
        ctx.crew, job.place, _("⏰ {member} paused schedule {handle}.", member=ctx.member.mention, handle=job.handle)
    )
    return text_reply(
        _(
            "Schedule {handle} is paused until `/schedule resume`.{running_note}",
            handle=job.handle,
            running_note=_format_running_note(ctx, job),
        )
    )


@command("schedule resume", N_("Start a paused schedule again"), _ID, also_for=is_moderator)
def handle_resume(ctx: Invocation) -> Reply:
    if not (job := _find_startable_job(ctx)).paused:
        return text_reply(
            _("Schedule {handle} is not paused. {timing}", handle=job.handle, timing=rules.format_timing(job))
        )
    if job.paused == "owner" and job.member != ctx.member.id:
        raise Forbidden(_("Its owner paused schedule {handle}, and only they may resume it.", handle=job.handle))
    rules.resume_job(ctx.crew, job)
    audit_log.record(
        ctx.crew, job.place, _("⏰ {member} resumed schedule {handle}.", member=ctx.member.mention, handle=job.handle)
    )
    return text_reply(_("Schedule {handle} is resumed. {timing}", handle=job.handle, timing=rules.format_timing(job)))


@command("schedule run", N_("Run a schedule now as well"), _ID, also_for=is_moderator)
async def handle_run(ctx: Invocation) -> Reply:
    crew, job = ctx.crew, _find_named_job(ctx)
    if not (job.name or job.member == ctx.member.id):
        raise Forbidden(
            _("Schedule {handle} runs with its owner's rights and budget, so only they may run it.", handle=job.handle)
        )
    try:
        owner = await firing.fetch_owner_state(crew, job)
    except TryAgain:
        raise Refusal(_("Discord did not answer in time, so nothing was started. Try again.")) from None
    with crew.store.transaction():
        if firing.is_running(crew, job := _find_startable_job(ctx)):
            raise Refusal(_("The last run of schedule {handle} is still going.", handle=job.handle))
        firing.start_job(crew, job, owner)
    return text_reply(
        _(
            "Schedule {handle} runs now in <#{channel}>. {timing}",
            handle=job.handle,
            channel=job.place.channel,
            timing=rules.format_timing(job),
        )
    )


@command(
    "schedule timezone",
    N_("Show or set your time zone"),
    Option("zone", N_("Such as Europe/Berlin")),
    shows_without="zone",
    exempt="read",
    while_paused=True,
)
def handle_timezone(ctx: Invocation) -> Reply:
    zone = rules.resolve_zone(ctx.crew, ctx.member, written := ctx.command.text("zone").strip())
    if not written:
        return text_reply(
            _("Your time zone is {zone}. Give a `zone`, such as `Europe/Berlin`, to change it.", zone=zone)
        )
    ctx.crew.store[Schedules].set_zone(ctx.member.id, zone)
    return text_reply(_("Your time zone is now {zone}. The schedules that you have already keep theirs.", zone=zone))


def _find_startable_job(ctx: Invocation) -> Job:
    """Find the named job, and refuse if a moderator has paused it and the caller is none."""
    if (job := _find_named_job(ctx)).paused == "moderator" and not rules.is_job_moderator(ctx.member, ctx.place, job):
        raise Forbidden(
            _("A moderator paused schedule {handle}, so only a moderator may resume it.", handle=job.handle)
        )
    return job


def _format_running_note(ctx: Invocation, job: Job) -> str:
    return _(" Its last run goes on until it ends or is killed.") * firing.is_running(ctx.crew, job)
