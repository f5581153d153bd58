"""Decides which runs and sessions a model may reach: its own descendants, and the peers that `tools.agentToAgent`
opens.

It acts with the rights of the member who asked, and within the audience rule.
"""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import partial

from threadcrew.core.agent.tools import ToolContext
from threadcrew.core.errors import Forbidden
from threadcrew.core.records import Run, RunKind, Session
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience, viewers
from threadcrew.engine.policy.audience import AdmittedSession
from threadcrew.engine.policy.permissions import may_control, require_control
from threadcrew.engine.runs import targets
from threadcrew.store.runs import RunScope

_LISTED = 30


def list_descendants(crew: Crew, ctx: ToolContext) -> list[Run]:
    """List the descendants that the requester controls: active ones first, then recent ones."""
    return list(filter(_make_own_run_filter(crew, ctx), _list_live_and_recent(crew, ctx)))


def format_candidates(crew: Crew, ctx: ToolContext) -> str:
    return targets.format_candidates(
        crew, _get_scope(ctx), _make_own_run_filter(crew, ctx), may_quote=partial(cite_task, crew, ctx)
    )


def find_descendant(crew: Crew, ctx: ToolContext, target: str) -> Run:
    """Return the descendant that `target` means, or raise a `Refusal`."""
    among = partial(_descends_from, crew, ctx.session.key)
    run = targets.find_run(crew, _get_scope(ctx), target, among, may_quote=partial(cite_task, crew, ctx))
    require_control(ctx.request.member, ctx.request.place, run)
    return run


def find_recipient(crew: Crew, ctx: ToolContext, target: str) -> Run:
    """Return the run that is under way in the target's session, or else the target."""
    run = find_descendant(crew, ctx, target)
    return next(filter(_make_own_run_filter(crew, ctx), crew.store.runs.live_in_session(run.session)), run)


def cite_task(crew: Crew, ctx: ToolContext, run: Run) -> bool:
    """Whether a result may quote the run's task. If so, the task is cited."""
    if may_quote := viewers.may_quote_task(crew, ctx.request.member, ctx.request.place, run):
        ctx.cite(*run.sources)
    return may_quote


async def list_peer_sessions(crew: Crew, ctx: ToolContext) -> list[Session]:
    """List the channel sessions of other agents that this run may read."""
    agents = [agent for agent in crew.settings.agents if _are_peers(crew, ctx.agent.id, agent)]
    sessions = [session for agent in agents for session in crew.store.sessions.recent_channel_sessions(agent, _LISTED)]
    return [admitted.session for admitted in await audience.admit_sessions(crew, ctx, sessions)]


async def find_peer_session(crew: Crew, ctx: ToolContext, key: str) -> AdmittedSession | None:
    """Return the channel session with this key, or raise `Forbidden` if it is closed.

    None for any other kind of target.
    """
    if not key.startswith("agent:") or ":discord:" not in key:
        return None
    session = crew.store.sessions.get(key)
    if session and (peer := await _admit_peer(crew, ctx, session)):
        return peer
    raise Forbidden(
        "That session is closed to you: `tools.agentToAgent` must open it, and all who read here must see its channel."
    )


async def find_readable_child(crew: Crew, ctx: ToolContext, target: str) -> AdmittedSession:
    """Return the session of a descendant or, by its key, of a peer that works for the same member."""
    sessions, request = crew.store.sessions, ctx.request
    run = crew.store.runs.latest_in_session(target)
    is_own = run and may_control(request.member, request.place, run)
    if is_own and (peer := await _admit_peer(crew, ctx, sessions[target])):
        return peer
    child = await audience.admit_descendant(crew, ctx, sessions[find_descendant(crew, ctx, target).session])
    if child is None:
        raise Forbidden("That session has heard a private thread, so it can be read only there.")
    return child


def _list_live_and_recent(crew: Crew, ctx: ToolContext) -> Iterable[Run]:
    runs, scope = crew.store.runs, _get_scope(ctx)
    return {run.id: run for run in (*runs.live(scope), *runs.recent(scope, _LISTED))}.values()


def _get_scope(ctx: ToolContext) -> RunScope:
    return RunScope(ctx.run.guild, ctx.run.channel)


def _make_own_run_filter(crew: Crew, ctx: ToolContext) -> Callable[[Run], bool]:
    member, place = ctx.request.member, ctx.request.place
    return lambda run: may_control(member, place, run) and _descends_from(crew, ctx.session.key, run)


def _descends_from(crew: Crew, session: str, run: Run) -> bool:
    """Whether the run descends from the session.

    A follow-up has no parent, so the line is followed through each session's first run.
    """
    while run.kind is not RunKind.TURN:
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


async def _admit_peer(crew: Crew, ctx: ToolContext, session: Session) -> AdmittedSession | None:
    peers = [session] if _are_peers(crew, ctx.agent.id, session.agent) else []
    return next(iter(await audience.admit_sessions(crew, ctx, peers)), None)
