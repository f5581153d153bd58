"""The session tools. They cover the caller's own descendants, and act with the rights of the member who asked."""

import json
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal

from pydantic import AliasChoices, Field

from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.records import Kind, Letter, Run, Session
from threadcrew.core.text import one_line
from threadcrew.core.tools import Arguments, Caller, Tool, define
from threadcrew.core.wrapping import inert, wrap
from threadcrew.store.runs import Scope

from ..crew import Crew
from ..policy import crossing
from ..policy.rights import controls, require_control
from ..posts.result_files import patches_of
from ..provenance import pass_words
from ..runs import killing, steering, targets
from ..runs.spawning import Origin
from ..text import transcripts
from .spawn import Spawn, Yield, accepted, spawn, yield_turn

_TARGET = AliasChoices("target", "sessionKey", "label", "taskName")
_LISTED = 30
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
    """List the sessions that you can read or send to."""


class History(Arguments):
    """Read the end of a session's transcript."""

    target: str = Field(validation_alias=_TARGET)
    limit: int | None = Field(None, gt=0)
    include_tools: bool | None = None


class AgentsList(Arguments):
    """List the agents that you may spawn, with their models."""


def session_tools(crew: Crew) -> list[Tool]:
    tool = partial(define, group="sessions", repeatable=True)
    return [
        tool("sessions_spawn", Spawn, partial(spawn, crew)),
        tool("sessions_yield", Yield, partial(yield_turn, crew)),
        tool("sessions_send", Send, partial(_send, crew), repeatable=False),
        tool("subagents", Subagents, partial(_subagents, crew), repeatable=False),
        tool("sessions_list", SessionsList, partial(_sessions_list, crew)),
        tool("sessions_history", History, partial(_history, crew)),
        tool("agents_list", AgentsList, partial(_agents_list, crew)),
    ]


async def _send(crew: Crew, caller: Caller, given: Send) -> str:
    _hear_titles(crew, caller)
    if not (peer := await _peer_channel(crew, caller, given.target)):
        return await _tell(crew, caller, given.target, given.message, interrupt=False)
    if not await crossing.may_send(crew, caller.request, peer.place):
        raise Forbidden(_TOO_PUBLIC)
    with caller.owning():
        text = wrap("message", given.message, agent=caller.agent.id, member=caller.request.member.name)
        pass_words(crew, Letter(session=peer.key, run=None, text=text), sessions=[caller.session.key])
    return _json({"status": "accepted", "note": "It reads this at its next turn."})


async def _subagents(crew: Crew, caller: Caller, given: Subagents) -> str:
    _hear_titles(crew, caller)
    if given.action in (None, "list"):
        return _json([_described(run) for run in _descendants(crew, caller)])
    if not given.target:
        raise Refusal(
            f"`{given.action}` needs a target. {targets.candidates(crew, _scope(caller), _mine(crew, caller))}"
        )
    if given.action == "steer":
        return await _tell(crew, caller, given.target, given.message or "", interrupt=True)
    with caller.owning():
        runs = _descendants(crew, caller) if given.target.lower() == "all" else [_find(crew, caller, given.target)]
        member = caller.request.member
        if given.target.lower() != "all" and not runs[0].status.live:
            return _json({"status": "ok", "killed": 0, "note": killing.close_idle(crew, runs[0], member)})
        reason = f"Killed by {caller.agent.id}, acting for {member.mention}."
        return _json({"status": "ok", "killed": killing.kill(crew, runs, by=member, reason=reason)})


async def _sessions_list(crew: Crew, caller: Caller, given: SessionsList) -> str:
    _hear_titles(crew, caller)
    own = {run.session: run for run in reversed(_descendants(crew, caller))}
    agents = [agent for agent in crew.settings.agents if _are_peers(crew, caller.agent.id, agent)]
    channels = [s for agent in agents for s in crew.store.sessions.of_channels(agent, _LISTED)]
    peers = [
        {"sessionKey": s.key, "agentId": s.agent, "channel": s.place.name} for s in await _seen(crew, caller, channels)
    ]
    return _json([*map(_described, own.values()), *peers])


async def _history(crew: Crew, caller: Caller, given: History) -> str:
    _hear_titles(crew, caller)
    peer = await _peer_channel(crew, caller, given.target)
    key = peer.key if peer else await _child_session(crew, caller, given.target)
    with caller.owning():
        pass_words(crew, caller.session.key, sessions=[key])
    member, limit = caller.request.member, min(given.limit or 20, 200)
    only = None if peer or member.moderator else member.id
    return transcripts.tail(crew.store, key, limit, tools=bool(given.include_tools), only=only) or "(empty)"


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
    run = _addressee(crew, caller, target)
    if run.status.live and not await crossing.may_send(crew, caller.request, crew.store.requests[run.request].place):
        raise Forbidden(_TOO_PUBLIC)
    with caller.owning() as parent:
        run = crew.store.runs.get(run.id) or _addressee(crew, caller, target)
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


def _addressee(crew: Crew, caller: Caller, target: str) -> Run:
    run = _find(crew, caller, target)
    return next(filter(_mine(crew, caller), crew.store.runs.live_in_session(run.session)), run)


def _find(crew: Crew, caller: Caller, target: str) -> Run:
    run = targets.find(crew, _scope(caller), target, partial(_descends, crew, caller.session.key))
    require_control(caller.request.member, caller.request.place, run, "reach it")
    return run


def _descendants(crew: Crew, caller: Caller) -> list[Run]:
    return list(filter(_mine(crew, caller), _listable(crew, caller)))


def _listable(crew: Crew, caller: Caller) -> Iterable[Run]:
    """Active ones first, then recent ones."""
    runs, scope = crew.store.runs, _scope(caller)
    return {run.id: run for run in (*runs.live(scope), *runs.recent(scope, _LISTED))}.values()


def _hear_titles(crew: Crew, caller: Caller) -> None:
    """A list quotes the tasks of runs, and so does the refusal of a target. A member or a model wrote each."""
    runs = [run for run in _listable(crew, caller) if _descends(crew, caller.session.key, run)]
    with caller.owning():
        authors = {run.requester_session for run in runs if run.parent}
        pass_words(crew, caller.session.key, members={run.member for run in runs}, sessions=authors)


def _scope(caller: Caller) -> Scope:
    return Scope(caller.run.guild, caller.run.channel)


def _mine(crew: Crew, caller: Caller) -> Callable[[Run], bool]:
    member, place = caller.request.member, caller.request.place
    return lambda run: controls(member, place, run) and _descends(crew, caller.session.key, run)


def _descends(crew: Crew, session: str, run: Run) -> bool:
    """A follow-up has no parent, so the line is followed through each session's first run."""
    while run.kind is not Kind.TURN:
        first = crew.store.runs.first_in_session(run.session) or run
        if session in (run.controller_session, first.controller_session):
            return True
        if (parent := crew.store.runs.get(first.parent)) is None:
            break
        run = parent
    return False


def _are_peers(crew: Crew, agent: str, other: str) -> bool:
    rules = crew.settings.tools.agent_to_agent
    named = all(any(fnmatchcase(each, pattern.lower()) for pattern in rules.allow) for each in (agent, other))
    return rules.enabled and agent != other and named


async def _peer_channel(crew: Crew, caller: Caller, key: str) -> Session | None:
    """The channel session that a key names, if `tools.agentToAgent` opens it. None for any other target."""
    if not key.startswith("agent:") or ":discord:" not in key:
        return None
    session = crew.store.sessions.get(key)
    if session and _are_peers(crew, caller.agent.id, session.agent) and await _seen(crew, caller, [session]):
        return session
    raise Forbidden(
        "That session is closed to you: `tools.agentToAgent` must open it, and all who read here must see its channel."
    )


async def _child_session(crew: Crew, caller: Caller, target: str) -> str:
    run = crew.store.runs.latest_in_session(target)
    own = run and controls(caller.request.member, caller.request.place, run)
    if (
        run
        and own
        and _are_peers(crew, caller.agent.id, run.agent)
        and await _seen(crew, caller, [crew.store.sessions[target]])
    ):
        return target
    child = crew.store.sessions[_find(crew, caller, target).session]
    if child.confined_to not in (None, caller.request.place.channel) and not await _seen(crew, caller, [child]):
        raise Forbidden("That session has heard a private thread, so it can be read only there.")
    return child.key


async def _seen(crew: Crew, caller: Caller, sessions: list[Session]) -> list[Session]:
    places = await crossing.admitted(crew, caller.request, caller.session, map(crossing.home_of, sessions), afresh=True)
    return [session for session in sessions if crossing.home_of(session) in places]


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
