"""Which runs and sessions a model may reach: its own descendants, and the peers that `tools.agentToAgent` opens.

It acts with the rights of the member who asked, and within the audience rule.
"""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import partial

from threadcrew.core.errors import Forbidden
from threadcrew.core.records import Kind, Run, Session
from threadcrew.core.tools import Caller
from threadcrew.store.runs import Scope

from ..crew import Crew
from ..policy import crossing
from ..policy.rights import controls, require_control
from ..provenance import pass_words
from ..runs import targets

_LISTED = 30


def descendants(crew: Crew, caller: Caller) -> list[Run]:
    """Active ones first, then recent ones."""
    return list(filter(_mine(crew, caller), _listable(crew, caller)))


def candidates(crew: Crew, caller: Caller) -> str:
    return targets.candidates(crew, _scope(caller), _mine(crew, caller))


def find(crew: Crew, caller: Caller, target: str) -> Run:
    run = targets.find(crew, _scope(caller), target, partial(_descends, crew, caller.session.key))
    require_control(caller.request.member, caller.request.place, run, "reach it")
    return run


def addressee(crew: Crew, caller: Caller, target: str) -> Run:
    """The run that is under way in the target's session, or else the target."""
    run = find(crew, caller, target)
    return next(filter(_mine(crew, caller), crew.store.runs.live_in_session(run.session)), run)


def hear_titles(crew: Crew, caller: Caller) -> None:
    """A list quotes the tasks of runs, and so does the refusal of a target. A member or a model wrote each."""
    runs = [run for run in _listable(crew, caller) if _descends(crew, caller.session.key, run)]
    with caller.owning():
        authors = {run.requester_session for run in runs if run.parent}
        pass_words(crew, caller.session.key, members={run.member for run in runs}, sessions=authors)


async def peer_channels(crew: Crew, caller: Caller) -> list[Session]:
    agents = [agent for agent in crew.settings.agents if _are_peers(crew, caller.agent.id, agent)]
    return await _seen(crew, caller, [s for agent in agents for s in crew.store.sessions.of_channels(agent, _LISTED)])


async def peer_channel(crew: Crew, caller: Caller, key: str) -> Session | None:
    """None for a target that is not the key of a channel's session."""
    if not key.startswith("agent:") or ":discord:" not in key:
        return None
    session = crew.store.sessions.get(key)
    if session and await _is_open_peer(crew, caller, session):
        return session
    raise Forbidden(
        "That session is closed to you: `tools.agentToAgent` must open it, and all who read here must see its channel."
    )


async def readable_child(crew: Crew, caller: Caller, target: str) -> Session:
    """A descendant or, by its key, a peer that works for the same member."""
    sessions, request = crew.store.sessions, caller.request
    run = crew.store.runs.latest_in_session(target)
    if run and controls(request.member, request.place, run) and await _is_open_peer(crew, caller, sessions[target]):
        return sessions[target]
    child = sessions[find(crew, caller, target).session]
    if child.is_closed_to(request.place.channel) and not await _seen(crew, caller, [child]):
        raise Forbidden("That session has heard a private thread, so it can be read only there.")
    return child


def _listable(crew: Crew, caller: Caller) -> Iterable[Run]:
    runs, scope = crew.store.runs, _scope(caller)
    return {run.id: run for run in (*runs.live(scope), *runs.recent(scope, _LISTED))}.values()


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


async def _is_open_peer(crew: Crew, caller: Caller, session: Session) -> bool:
    return _are_peers(crew, caller.agent.id, session.agent) and bool(await _seen(crew, caller, [session]))


async def _seen(crew: Crew, caller: Caller, sessions: list[Session]) -> list[Session]:
    places = await crossing.admitted(crew, caller.request, caller.session, map(crossing.home_of, sessions), afresh=True)
    return [session for session in sessions if crossing.home_of(session) in places]
