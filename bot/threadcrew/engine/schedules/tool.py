"""The `cron` tool."""

from datetime import datetime
from functools import partial
from typing import Any, Literal

from pydantic import AliasChoices, Field

from threadcrew.config.times import get_zone
from threadcrew.core.agent.tools import LeanForm, Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.chat.people import AUTOMATION_ID
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import to_one_line
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.times import recurrence, time_parser
from threadcrew.engine.crew import Crew
from threadcrew.engine.outbox import request_dm_fallback
from threadcrew.engine.policy import audience, permissions
from threadcrew.engine.provenance import draws_on_others, record_source
from threadcrew.engine.runs import spawn
from threadcrew.store.schedules import Job

from . import keeping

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


def cron_tool(crew: Crew) -> Tool:
    return define_tool(
        keeping.TOOL,
        Cron,
        partial(_cron, crew),
        group=keeping.GROUP,
        repeatable=True,
        lean=_LEAN,
        if_refused=_if_refused,
    )


def _if_refused(arguments: dict[str, Any]) -> str:
    lines = {"list": "", "remove": "A schedule was not removed"}
    return lines.get(str(arguments.get("action")), "A schedule was not made")


async def _cron(crew: Crew, caller: ToolContext, given: Cron) -> str:
    if given.action == "list":
        return await _list(crew, caller)
    action = given.action or "add"
    key = f"cron {caller.run.id} {caller.run.steps} {action} {given.model_dump_json(exclude={'action'})}"
    if done := crew.store.receipts.get(key):
        return done  # a twin in the same reply, or a crash between the change and its result
    wish = await _wish(crew, caller, given) if action == "add" else None
    with caller.transaction_if_running():
        outcome = _add(crew, caller, wish) if wish else _remove(crew, caller, given.id or "")
        crew.store.receipts.add(key, outcome)
    return outcome


async def _wish(crew: Crew, caller: ToolContext, given: Cron) -> keeping.Wish:
    member, task = caller.request.member, given.task or ""
    if caller.request.unattended:
        raise Forbidden("A run that a schedule or a webhook started cannot make schedules.")
    if sum(map(bool, (given.at, given.in_seconds, given.cron))) != 1:
        raise Refusal("Give exactly one of `at`, `inSeconds` (above 0) and `cron`.")
    zone, now = keeping.zone_for(crew, member, given.tz), crew.clock.now()
    written = given.at or given.cron
    wanted = (
        time_parser.parse_time(written, zone, now, _ADVICE)
        if written
        else time_parser.time_after(given.in_seconds or 0, zone, now)
    )
    others: set[str] = set()
    if await draws_on_others(crew, caller, task[: keeping.MAX_CHARACTERS]):
        others = set(crew.store.sessions.participants(caller.session.key)) - {member.id}
    agent = given.agent_id or (caller.agent.id if caller.session.depth else "")
    return keeping.Wish(task, wanted, agent, bool(given.remind), tuple(others))


def _add(crew: Crew, caller: ToolContext, wish: keeping.Wish) -> str:
    request, session = caller.request, caller.session
    spawn.require_not_killed(crew, request)
    if not wish.remind:  # a schedule is a spawn for later, and reaches no further
        asking = crew.settings.agents[session.agent]
        agent = permissions.get_request_permit(crew, request).require_agent(wish.agent or asking.id, asking)
        spawn.require_no_sandbox_escape(crew, session, agent, depth=1)
    place = audience.get_source_place(request, session)
    job = keeping.add(crew, place, request.member, wish)
    post, fallbacks = keeping.confirmation(job), request_dm_fallback(request)
    crew.outbox.post(place, post, fallbacks=fallbacks, session=session.key, member=job.member)
    return f"Added as id {job.id}, {_timing(job)}. The asker has been shown that."


def _remove(crew: Crew, caller: ToolContext, handle: str) -> str:
    request = caller.request
    job = keeping.find(crew, request.member, request.place, handle)
    if request.unattended and job.member != request.member.id:
        raise Forbidden("A run that a schedule started can remove only its owner's schedules.")
    keeping.remove(crew, job, request.member)
    crew.store.footnotes.add(caller.run, f"⏰ Removed schedule {job.handle}")
    return f"Removed schedule {job.handle}."


async def _list(crew: Crew, caller: ToolContext) -> str:
    request, schedules = caller.request, crew.store.schedules
    jobs = schedules.of_member(request.member.id) if request.member.id != AUTOMATION_ID else []
    elsewhere = [job.place for job in jobs if job.place.channel != request.place.channel]
    closed = set(elsewhere) - await audience.filter_admitted(crew, request, caller.session, elsewhere)
    lines = []
    with caller.transaction_if_running():
        for job in (job for job in jobs if schedules.get(job.id)):  # not erased during the wait
            words = "(its task cannot be shown here)" if job.place in closed else to_one_line(job.task, 300)
            lines.append(f"id {job.id}, {_timing(job)}{', a reminder' * job.remind}: {words}")
            record_source(crew, caller.session.key, members=() if job.place in closed else job.contributors)
    return wrap_in_tag("schedules", "\n".join(lines)) if lines else "The asker has no schedules."


def _timing(job: Job) -> str:
    state = "paused" if job.paused else f"next {datetime.fromtimestamp(job.due, get_zone(job.zone)):%a %Y-%m-%d %H:%M}"
    return f"{state} {job.zone}" + (f", {recurrence.describe_rule(job.cron)}" if job.cron else "")
