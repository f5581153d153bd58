"""The session tools: their parameters, and what each does with the runs that `reach` lets it have."""

import json
from functools import partial
from typing import Any, Literal

from pydantic import AliasChoices, Field

from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.output import NOTES_BYTES, output_bytes
from threadcrew.core.records import Letter, Run
from threadcrew.core.text import one_line
from threadcrew.core.tools import Arguments, Caller, Tool, define
from threadcrew.core.wrapping import inert, wrap

from ..crew import Crew
from ..policy import crossing
from ..posts.result_files import patches_of
from ..provenance import pass_words
from ..runs import killing, steering
from ..runs.spawning import Origin
from ..text import transcripts
from . import reach
from .spawn import LEAN_SPAWN, LEAN_YIELD, Spawn, Yield, accepted, spawn, yield_turn

_TARGET = AliasChoices("target", "sessionKey", "label", "taskName")
_TOO_PUBLIC = "Nothing was sent: that session answers to people who cannot read this channel."


class Send(Arguments):
    """Give a running or session child more instructions. No reply is returned."""

    target: str = Field(validation_alias=_TARGET, description="Its number, taskName or session key.")
    message: str


class Subagents(Arguments):
    """List your children, steer one (this interrupts it), or kill one or "all". After a kill you can spawn no more."""

    action: Literal["list", "steer", "kill"] | None = None
    target: str | None = Field(None, validation_alias=_TARGET)
    message: str | None = None


class SessionsList(Arguments):
    """List the sessions in your reach."""


class History(Arguments):
    """Read the end of a session's transcript."""

    target: str = Field(validation_alias=_TARGET)
    limit: int | None = Field(None, gt=0)
    include_tools: bool | None = None
    offset: int | None = None


class AgentsList(Arguments):
    """List spawnable agents and their models."""


def session_tools(crew: Crew) -> list[Tool]:
    tool = partial(define, group="sessions", repeatable=True)
    return [
        tool(
            "sessions_spawn", Spawn, partial(spawn, crew), lean=LEAN_SPAWN, if_refused=lambda _: "A run was not started"
        ),
        tool("sessions_yield", Yield, partial(yield_turn, crew), lean=LEAN_YIELD),
        tool("sessions_send", Send, partial(_send, crew), repeatable=False),
        tool("subagents", Subagents, partial(_subagents, crew), repeatable=False),
        tool("sessions_list", SessionsList, partial(_sessions_list, crew)),
        tool("sessions_history", History, partial(_history, crew)),
        tool("agents_list", AgentsList, partial(_agents_list, crew)),
    ]


async def _send(crew: Crew, caller: Caller, given: Send) -> str:
    reach.hear_titles(crew, caller)
    if not (peer := await reach.peer_channel(crew, caller, given.target)):
        return await _tell(crew, caller, given.target, given.message, interrupt=False)
    caller.permit.require_steerable(peer.agent)
    if not await crossing.may_send(crew, caller.request, peer.place):
        raise Forbidden(_TOO_PUBLIC)
    with caller.owning():
        text = wrap("message", given.message, agent=caller.agent.id, member=caller.request.member.name)
        pass_words(crew, Letter(session=peer.key, run=None, text=text), sessions=[caller.session.key])
    return _json({"status": "accepted", "note": "It reads this at its next turn."})


async def _subagents(crew: Crew, caller: Caller, given: Subagents) -> str:
    reach.hear_titles(crew, caller)
    if given.action in (None, "list"):
        return _json([_described(run) for run in reach.descendants(crew, caller)])
    if not given.target:
        raise Refusal(f"`{given.action}` needs a target. {reach.candidates(crew, caller)}")
    if given.action == "steer":
        return await _tell(crew, caller, given.target, given.message or "", interrupt=True)
    with caller.owning():
        member, every = caller.request.member, given.target.lower() == "all"
        runs = reach.descendants(crew, caller) if every else [reach.find(crew, caller, given.target)]
        if not every and not runs[0].status.live:
            return _json({"status": "ok", "killed": 0, "note": killing.close_idle(crew, runs[0], member)})
        reason = f"Killed by {caller.agent.id}, acting for {member.mention}."
        return _json({"status": "ok", "killed": killing.kill(crew, runs, by=member, reason=reason)})


async def _sessions_list(crew: Crew, caller: Caller, given: SessionsList) -> str:
    reach.hear_titles(crew, caller)
    own = {run.session: run for run in reversed(reach.descendants(crew, caller))}
    channels = await reach.peer_channels(crew, caller)
    peers = [{"sessionKey": each.key, "agentId": each.agent, "channel": each.place.name} for each in channels]
    return _json([*map(_described, own.values()), *peers])


async def _history(crew: Crew, caller: Caller, given: History) -> str:
    reach.hear_titles(crew, caller)
    peer = await reach.peer_channel(crew, caller, given.target)
    key = (peer or await reach.readable_child(crew, caller, given.target)).key
    with caller.owning():
        pass_words(crew, caller.session.key, sessions=[key])
    member, limit = caller.request.member, min(given.limit or 20, 200)
    only = None if peer or member.moderator else member.id
    text = transcripts.tail(crew.store, key, limit, tools=bool(given.include_tools), only=only)
    return transcripts.last_page(text, output_bytes(caller) - NOTES_BYTES, given.offset or 0) or "(empty)"


async def _agents_list(crew: Crew, caller: Caller, given: AgentsList) -> str:
    return _json(
        [
            {"id": agent.id, "name": agent.name, "description": agent.description}
            | ({"runtime": "acp"} if agent.acp else {"model": caller.permit.usual_model(agent, depth=1).primary})
            for agent in caller.permit.agents(caller.agent)
        ]
    )


async def _tell(crew: Crew, caller: Caller, target: str, message: str, *, interrupt: bool) -> str:
    """In the agent's own name: it cannot answer a question that a child has put to a person."""
    if not message.strip():
        raise Refusal("The message is empty.")
    text = f"From {caller.agent.id}, who gave you the task: {inert(message)}"
    run = reach.addressee(crew, caller, target)
    caller.permit.require_steerable(run.agent)
    if run.status.live and not await crossing.may_send(crew, caller.request, crew.store.requests[run.request].place):
        raise Forbidden(_TOO_PUBLIC)
    with caller.owning() as parent:
        run = crew.store.runs.get(run.id) or reach.addressee(crew, caller, target)
        if run.status.live:
            steering.pass_on(
                crew,
                run,
                Letter(session=run.session, run=run.id, text=text),
                interrupt=interrupt,
                sources=[caller.session.key],
            )
            return accepted(run)
        session = crew.store.sessions[run.session]
        steering.require_open(session, run, _way_on(crew, run))
        origin = Origin(caller.request, caller.session, parent)
        return accepted(steering.follow_up(crew, origin, session, text, task=message))


def _way_on(crew: Crew, ended: Run) -> str:
    its_patch = f", and have it check out run/{ended.number}" if patches_of(crew, ended) else ""
    return f"Spawn a new child{its_patch}."


def _described(run: Run) -> dict[str, Any]:
    described = {
        "number": run.number,
        "taskName": run.name,
        "label": run.label,
        "agentId": run.agent,
        "status": run.status,
        "task": one_line(run.task, 100),
        "runId": run.id,
        "sessionKey": run.session,
    }
    return {key: value for key, value in described.items() if value}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
