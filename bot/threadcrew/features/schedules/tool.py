"""Defines the `cron` tool, with which an agent adds, lists and removes the asker's schedules."""

from datetime import datetime
from functools import partial
from typing import Any, Literal

from pydantic import AliasChoices, Field

from threadcrew.config.times import get_zone
from threadcrew.core.agent.tools import LeanForm, Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.chat.people import AUTOMATION_ID
from threadcrew.core.chat.posts import Quote
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import to_one_line
from threadcrew.core.i18n import ENGLISH, _, use_locale
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.engine.crew import Crew
from threadcrew.engine.outbox import request_dm_fallback
from threadcrew.engine.policy import audience, permissions
from threadcrew.engine.runs import spawn

from . import recurrence, rules
from .tables import Job, Schedules

# It has no example, since a small model would copy that in place of the asker's time.
_ADVICE = "Give the asker's own time, in English: a delay, a day with a time of day, or how often. If unsure, ask."


class Cron(ToolArguments):
    """Set a reminder or schedule a task here. add takes one of at, inSeconds or cron. tz defaults to the asker's."""

    action: Literal["add", "list", "remove"] | None = None
    task: str | None = None
    at: str | None = Field(
        None, validation_alias=AliasChoices("at", "when"), description="ISO, friday 5pm, every 2 hours…"
    )
    in_seconds: float | None = None
    cron: str | None = None
    tz: str | None = None
    agent_id: str | None = None
    remind: bool | None = Field(None, description="Only post the text.")
    id: str | None = None


_LEAN = LeanForm(
    {
        "task": "",
        "at": 'When, in English: "in N minutes", "tomorrow HH:MM", "every N hours".',
        "remind": "true for a reminder.",
    },
    "Set a reminder, or schedule a task for later.",
    roles=("channel",),
    required=("task", "at", "remind"),
    hint="The user wants a reminder: call cron.",
)


def make_cron_tool(crew: Crew) -> Tool:
    return define_tool(
        rules.TOOL,
        Cron,
        partial(_call_cron, crew),
        group=rules.GROUP,
        repeatable=True,
        lean=_LEAN,
        if_refused=_if_refused,
        only_confirms=True,
    )


def _if_refused(arguments: dict[str, Any]) -> str:
    lines = {"list": "", "remove": _("A schedule was not removed.")}
    return lines.get(str(arguments.get("action")), _("A schedule was not made."))


async def _call_cron(crew: Crew, ctx: ToolContext, args: Cron) -> str:
    if args.action == "list":
        return await _list_jobs(crew, ctx)
    action = args.action or "add"
    key = f"cron {ctx.run.id} {ctx.run.progress.steps} {action} {args.model_dump_json(exclude={'action'})}"
    if done := crew.store.receipts.get(key):
        return done  # a twin in the same reply, or a crash between the change and its result
    draft = await _read_draft(crew, ctx, args) if action == "add" else None
    with ctx.transaction_if_running():
        outcome = _add_job(crew, ctx, draft) if draft else _remove_job(crew, ctx, args.id or "")
        crew.store.receipts.add(key, outcome)
    return outcome


async def _read_draft(crew: Crew, ctx: ToolContext, args: Cron) -> rules.ScheduleDraft:
    from . import time_parser  # its patterns are compiled only once somebody schedules

    member, task = ctx.request.member, args.task or ""
    if ctx.request.unattended:
        raise Forbidden("A run that a schedule or a webhook started cannot make schedules.")
    if sum(map(bool, (args.at, args.in_seconds, args.cron))) != 1:
        raise Refusal("Give exactly one of `at`, `inSeconds` (above 0) and `cron`.")
    zone, now = rules.resolve_zone(crew, member, args.tz), crew.clock.now()
    written = args.at or args.cron
    wanted = (
        time_parser.parse_time(written, zone, now, _ADVICE)
        if written
        else time_parser.time_after(args.in_seconds or 0, zone, now)
    )
    agent = args.agent_id or (ctx.agent.id if ctx.session.depth else "")
    return rules.ScheduleDraft(task, wanted, agent, bool(args.remind))


def _add_job(crew: Crew, ctx: ToolContext, draft: rules.ScheduleDraft) -> str:
    request, session = ctx.request, ctx.session
    spawn.require_not_killed(crew, request)
    if not draft.remind:  # a schedule is a spawn for later, and reaches no further
        asking = crew.settings.agents[session.agent]
        agent = permissions.get_request_permit(crew, request).require_agent(draft.agent or asking.id, asking)
        spawn.require_no_sandbox_escape(crew, session, agent, depth=1)
    place = audience.get_source_place(request, session)
    job = rules.add_job(crew, place, request.member, draft)
    post, fallbacks = rules.render_confirmation(crew, job), request_dm_fallback(request)
    sources = (job.source,)
    crew.outbox.post(
        place,
        post,
        sources=sources,
        quotes=[Quote(sources)],
        fallbacks=fallbacks,
        session=session.key,
        member=job.member,
    )
    return f"Added as id {job.id}, {_format_timing(job)}. The asker has been shown that."


def _remove_job(crew: Crew, ctx: ToolContext, handle: str) -> str:
    request = ctx.request
    job = rules.find_job(crew, request.member, request.place, handle)
    if request.unattended and job.member != request.member.id:
        raise Forbidden("A run that a schedule started can remove only its owner's schedules.")
    rules.remove_job(crew, job, request.member)
    crew.store.footnotes.add(ctx.run, _("⏰ Removed schedule {handle}", handle=job.handle))
    return f"Removed schedule {job.handle}."


async def _list_jobs(crew: Crew, ctx: ToolContext) -> str:
    request, schedules = ctx.request, crew.store[Schedules]
    jobs = schedules.of_member(request.member.id) if request.member.id != AUTOMATION_ID else []
    elsewhere = [job.place for job in jobs if job.place.channel != request.place.channel]
    closed = set(elsewhere) - await audience.filter_admitted(crew, request, ctx.session, elsewhere)
    lines = []
    with ctx.transaction_if_running():
        for job in (job for job in jobs if schedules.get(job.id)):  # not erased during the wait
            words = "(its task cannot be shown here)" if job.place in closed else to_one_line(job.task, 300)
            lines.append(f"id {job.id}, {_format_timing(job)}{', a reminder' * job.remind}: {words}")
            if job.place not in closed:
                ctx.cite(job.source)
    return wrap_in_tag("schedules", "\n".join(lines)) if lines else "The asker has no schedules."


def _format_timing(job: Job) -> str:
    state = "paused" if job.paused else f"next {datetime.fromtimestamp(job.due, get_zone(job.zone)):%a %Y-%m-%d %H:%M}"
    with use_locale(ENGLISH):
        return f"{state} {job.zone}" + (f", {recurrence.describe_rule(job.cron)}" if job.cron else "")
