"""The tools with which a model spawns, waits for, steers, lists and reads other sessions."""

import json
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pydantic import AliasChoices, ConfigDict, Field

from threadcrew.core.agent.tool_output import NOTES_BYTES, get_output_limit
from threadcrew.core.agent.tools import LeanForm, Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.chat.incoming import SpawnOptions
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import to_one_line
from threadcrew.core.i18n import ENGLISH, _, join, localize, use_locale
from threadcrew.core.llm.parts import Part, make_tagged_part
from threadcrew.core.llm.prompt_tags import escape_tags
from threadcrew.core.records import InboxItem, Run
from threadcrew.core.sources import Sources
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience, disk_space
from threadcrew.engine.posts.result_files import collect_result_patches
from threadcrew.engine.runs import run_log, session_end, steer, transitions
from threadcrew.engine.runs.selector import Selector
from threadcrew.engine.runs.spawn import RunOrigin, spawn_run
from threadcrew.engine.runs.stop import Stop, stop_in_transaction

from . import session_access, workdir_files

_TARGET = AliasChoices("target", "sessionKey", "label", "taskName")
_TOO_PUBLIC = "Nothing was sent: that session answers to people who cannot read this channel."


class SpawnArguments(ToolArguments):
    """Start a child agent in the background. Returns at once, without the result."""

    task: str
    agent_id: str | None = Field(None, description="Default: yourself.")
    task_name: str | None = Field(None, description="A handle to target it by.")
    label: str | None = Field(None, description="A title for people.")
    model: str | None = Field(None, description="Only if asked for: provider/model.")
    thinking: str | None = Field(None, description="none, minimal, low, medium, high or xhigh.")
    run_timeout_seconds: float | None = Field(None, description="0 for none.")
    context: Literal["isolated", "fork"] | None = Field(None, description="fork gives the child this conversation.")
    thread: bool | None = Field(None, description="Open a thread for follow-ups.")
    mode: Literal["run", "session"] | None = Field(None, description="session stays open for more messages.")
    cleanup: Literal["keep", "delete"] | None = Field(None, description="delete archives it when done.")
    files: list[str] | None = Field(None, max_length=10, description="Your files to copy. Default: the attachments.")
    sandbox: Literal["inherit", "require"] | None = Field(None, description="require for untrusted code.")
    runtime: Literal["subagent", "acp"] | None = Field(None, description="acp for an external coding agent.")


class YieldArguments(ToolArguments):
    """End this turn, to be woken with every outcome once all your children have ended."""

    model_config = ConfigDict(extra="ignore")  # models like to add a parting message, which must not cost the yield


LEAN_SPAWN = LeanForm(
    {"agentId": "The agent's name.", "task": "The whole task.", "thread": 'false, unless the user says "thread".'},
    "Ask another agent to do a task.",
    required=("agentId",),
    hint="The user wants another agent to do something: call sessions_spawn, once for each agent.",
)
LEAN_YIELD = LeanForm(
    {},
    "Wait for the agents' results.",
    hint="The user wants you to wait for agents or to combine their results: call sessions_spawn, then sessions_yield.",
)
# A small model repeats a result as its answer, so this one is fit to be posted.
_LEAN_NOTE = {"message": "The agent has started, and its result will follow."}


async def _spawn_child(crew: Crew, ctx: ToolContext, args: SpawnArguments) -> str:
    store, note = crew.store, _LEAN_NOTE if ctx.is_lean else {}
    if run := store.runs.find_by_spawn_key(ctx.run.id, ctx.call.key):
        return _format_accepted(run, **note)  # a crash came between the spawn and its result
    contents = {path: await ctx.workdir.read(path) for path in args.files or ()}
    options = SpawnOptions(
        task=args.task,
        agent=args.agent_id,
        name=args.task_name,
        label=args.label,
        model=args.model,
        thinking=args.thinking,
        timeout=args.run_timeout_seconds,
        context=args.context or "isolated",
        thread=bool(args.thread),
        mode=args.mode,
        cleanup=args.cleanup or "keep",
        require_sandbox=args.sandbox == "require",
        require_acp=args.runtime == "acp",
    )
    async with disk_space.stage_files(crew, ctx.run.member, list(contents.values())) as staged:
        with ctx.transaction_if_running() as parent:
            files = tuple(
                store.files.add_attachment(
                    _choose_child_path(path),
                    content,
                    ctx.session.key,
                    (parent.task_source, *workdir_files.trace_named_files(crew, ctx, path)),
                )
                for path, content in zip(contents, staged, strict=True)
            )
            request = store.requests[ctx.request.id]  # an erasure may have taken some of its files
            origin = RunOrigin(request, ctx.session, parent, ctx.call.key, reads=ctx.reads)
            run = spawn_run(crew, origin, options, attachments=None if args.files is None else files)
            return _format_accepted(run, **note)


async def _yield_turn(crew: Crew, ctx: ToolContext, args: YieldArguments) -> str:
    with ctx.transaction_if_running() as run:
        if not transitions.has_unread_children(crew, run):
            raise Refusal("There is nothing to wait for: this request has no child whose outcome you have yet to read.")
        crew.store.runs.update(run, yielded=True)
    return json.dumps({"status": "yielded"})


def _format_accepted(run: Run, **more: str) -> str:
    ids = {"runId": run.id, "childSessionKey": run.session, "number": run.number}
    return json.dumps({"status": "accepted", **ids, **more})


def _choose_child_path(path: str) -> str:
    """Return the path under which a child gets a file. The child's own `workspace/` is another, and read-only."""
    return path.rpartition("/")[2] if path.startswith(("/", "workspace/", "./workspace/")) else path


class SendArguments(ToolArguments):
    """Give a running or session child more instructions. No reply is returned."""

    target: str = Field(validation_alias=_TARGET, description="Its number, taskName or session key.")
    message: str


class SubagentsArguments(ToolArguments):
    """List your children, steer one (this interrupts it), or kill one or "all". After a kill you can spawn no more."""

    action: Literal["list", "steer", "kill"] | None = None
    target: str | None = Field(None, validation_alias=_TARGET)
    message: str | None = None


class SessionsListArguments(ToolArguments):
    """List the sessions in your reach."""


class HistoryArguments(ToolArguments):
    """Read the end of a session's transcript."""

    target: str = Field(validation_alias=_TARGET)
    limit: int | None = Field(None, gt=0)
    include_tools: bool | None = None
    offset: int | None = None


class AgentsListArguments(ToolArguments):
    """List spawnable agents and their models."""


def make_session_tools(crew: Crew) -> list[Tool]:
    tool = partial(define_tool, group="sessions", repeatable=True)
    return [
        tool(
            "sessions_spawn",
            SpawnArguments,
            partial(_spawn_child, crew),
            lean=LEAN_SPAWN,
            if_refused=lambda __: _("A run was not started."),
        ),
        tool("sessions_yield", YieldArguments, partial(_yield_turn, crew), lean=LEAN_YIELD),
        tool("sessions_send", SendArguments, partial(_send_to_session, crew), repeatable=False),
        tool("subagents", SubagentsArguments, partial(_manage_subagents, crew), repeatable=False),
        tool("sessions_list", SessionsListArguments, partial(_list_sessions, crew)),
        tool("sessions_history", HistoryArguments, partial(_read_history, crew)),
        tool("agents_list", AgentsListArguments, partial(_list_agents, crew)),
    ]


async def _send_to_session(crew: Crew, ctx: ToolContext, args: SendArguments) -> str:
    if not (admitted := await session_access.find_peer_session(crew, ctx, args.target)):
        return await _send_to_child(crew, ctx, args.target, args.message, interrupt=False)
    peer = admitted.session
    ctx.permit.require_steerable(peer.agent)
    if not await audience.may_send_to(crew, ctx.request, peer.place):
        raise Forbidden(_TOO_PUBLIC)
    with ctx.transaction_if_running():
        sender = {"agent": ctx.agent.id, "member": ctx.request.member.name}
        note = make_tagged_part("message", args.message, _trace_written(ctx), reach="channel", verbatim=False, **sender)
        crew.store.inbox.add(InboxItem(session=peer.key, run=None, parts=(note,)))
    return _to_json({"status": "accepted", "note": "It reads this at its next turn."})


async def _manage_subagents(crew: Crew, ctx: ToolContext, args: SubagentsArguments) -> str:
    if args.action in (None, "list"):
        return _to_json([_describe_run(crew, ctx, run) for run in session_access.list_descendants(crew, ctx)])
    if not args.target:
        raise Refusal(join(" ", [f"`{args.action}` needs a target.", session_access.format_candidates(crew, ctx)]))
    if args.action == "steer":
        return await _send_to_child(crew, ctx, args.target, args.message or "", interrupt=True)
    with ctx.transaction_if_running():
        member, every = ctx.request.member, args.target.lower() == "all"
        runs = (
            session_access.list_descendants(crew, ctx)
            if every
            else [session_access.find_descendant(crew, ctx, args.target)]
        )
        if not every and not runs[0].status.live:
            note = localize(session_end.close_idle_session(crew, runs[0], member), ENGLISH)
            return _to_json({"status": "ok", "killed": 0, "note": note})
        reason = _("Killed by {agent}, acting for {member}.", agent=ctx.agent.id, member=member.mention)
        live = Selector.of(run for run in runs if run.status.live)
        return _to_json({"status": "ok", "killed": stop_in_transaction(crew, Stop(live, member, reason)).count})


async def _list_sessions(crew: Crew, ctx: ToolContext, args: SessionsListArguments) -> str:
    own = {run.session: run for run in reversed(session_access.list_descendants(crew, ctx))}
    channels = await session_access.list_peer_sessions(crew, ctx)
    peers = [{"sessionKey": each.key, "agentId": each.agent, "channel": each.place.name} for each in channels]
    return _to_json([*(_describe_run(crew, ctx, run) for run in own.values()), *peers])


async def _read_history(crew: Crew, ctx: ToolContext, args: HistoryArguments) -> str:
    peer = await session_access.find_peer_session(crew, ctx, args.target)
    admitted = peer or await session_access.find_readable_child(crew, ctx, args.target)
    member, limit = ctx.request.member, min(args.limit or 20, 200)
    only = None if peer or member.moderator else member.id
    tools = bool(args.include_tools)
    with use_locale(ENGLISH):
        text, sources = await run_log.format_log(crew.store, admitted, ctx.fetch_viewer, limit, tools=tools, only=only)
    ctx.cite(*sources)
    return run_log.page_from_end(text, get_output_limit(ctx) - NOTES_BYTES, args.offset or 0) or "(empty)"


async def _list_agents(crew: Crew, ctx: ToolContext, args: AgentsListArguments) -> str:
    return _to_json(
        [
            {"id": agent.id, "name": agent.name, "description": agent.description}
            | ({"runtime": "acp"} if agent.acp else {"model": ctx.permit.default_model(agent, depth=1).primary})
            for agent in ctx.permit.allowed_agents(ctx.agent)
        ]
    )


async def _send_to_child(crew: Crew, ctx: ToolContext, target: str, message: str, *, interrupt: bool) -> str:
    """Send a message in the agent's own name, so that it cannot answer a question that a child has put to a person."""
    if not message.strip():
        raise Refusal("The message is empty.")
    parts = (Part(escape_tags(message), _trace_written(ctx), before=f"From {ctx.agent.id}, who gave you the task: "),)
    run = session_access.find_recipient(crew, ctx, target)
    ctx.permit.require_steerable(run.agent)
    if run.status.live and not await audience.may_send_to(crew, ctx.request, crew.store.requests[run.request].place):
        raise Forbidden(_TOO_PUBLIC)
    with ctx.transaction_if_running() as parent:
        run = crew.store.runs.get(run.id) or session_access.find_recipient(crew, ctx, target)
        if run.status.live:
            steer.send_to_inbox(crew, run, InboxItem(session=run.session, run=run.id, parts=parts), interrupt=interrupt)
            return _format_accepted(run)
        session = crew.store.sessions[run.session]
        steer.require_open_session(session, run, _advise_new_child(crew, run))
        origin = RunOrigin(ctx.request, ctx.session, parent)
        return _format_accepted(steer.start_follow_up(crew, origin, session, parts, task=message))


def _trace_written(ctx: ToolContext) -> Sources:
    """Return the sources of a message that the model writes for another agent. It may repeat all that it has read."""
    return ctx.run.task_source, *ctx.reads


def _advise_new_child(crew: Crew, ended: Run) -> str:
    its_patch = f", and have it check out run/{ended.number}" if collect_result_patches(crew, ended) else ""
    return f"Spawn a new child{its_patch}."


def _describe_run(crew: Crew, ctx: ToolContext, run: Run) -> dict[str, Any]:
    if not session_access.cite_task(crew, ctx, run):
        run = replace(run, name="", label="", task="")
    described = {
        "number": run.number,
        "taskName": run.name,
        "label": run.label,
        "agentId": run.agent,
        "status": run.status,
        "task": to_one_line(run.task, 100),
        "runId": run.id,
        "sessionKey": run.session,
    }
    return {key: value for key, value in described.items() if value}


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
