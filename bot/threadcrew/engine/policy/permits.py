"""The permit of a request, as of now: the config may have changed since the request was made."""

from threadcrew.core import repos
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.people import Member, Place
from threadcrew.core.permit import Permit, permit
from threadcrew.core.records import Request, Run, Session

from ..crew import Crew

_KEPT_PERMITS = 500


def of(crew: Crew, place: Place, member: Member) -> Permit:
    """A run asks a dozen times, so the answer is kept while the settings and the server's limits stay the same."""
    lowered = crew.store.servers.of(place.guild).limits
    kept, was_lowered = crew.permits.get((place, member), (None, None))
    if kept is None or kept.settings is not crew.settings or was_lowered != lowered:
        if len(crew.permits) >= _KEPT_PERMITS:
            crew.permits.clear()
        kept = permit(crew.settings, place, member, lowered, crew.models)
        crew.permits[place, member] = kept, lowered
    return kept


def of_request(crew: Crew, request: Request) -> Permit:
    return of(crew, request.place, request.member)


def of_run(crew: Crew, run: Run) -> Permit:
    return of_request(crew, crew.store.requests[run.request])


def check(crew: Crew, request: Request, session: Session, parent: Run | None) -> Permit:
    """A `Refusal` unless the request may work in this session now. `parent` is the run whose model asks for that."""
    allowed, agents = of_request(crew, request), crew.settings.agents
    if allowed.grant is None:
        raise Forbidden("The crew is no longer available to this member here.")
    if parent and parent.agent in agents and parent.session == _controller(crew, session, parent):
        allowed.agent_named(session.agent, agents[parent.agent])
    elif session.depth and request.member.id == session.owner:
        of(crew, session.place, request.member).require_within(session.agent, session.depth)
    else:
        allowed.agent_named(session.agent)
    barrier = repos.barrier(crew.settings.repos, session, request.place, request.member)
    if barrier and (session.depth or agents[session.agent].acp):  # a channel's own agent goes on without its files
        raise barrier
    if session.agent not in agents:  # its id may live on as another's alias
        raise Forbidden(f"The agent {session.agent} has been removed.")
    allowed.model(agents[session.agent], session)
    return allowed


def check_run(crew: Crew, run: Run) -> Permit:
    store = crew.store
    parent = store.runs.get(run.parent) if run.parent else None
    return check(crew, store.requests[run.request], store.sessions[run.session], parent)


def withdrawn(why: Refusal) -> str:
    return f"The bot's config no longer allows this. {why}"


def _controller(crew: Crew, session: Session, default: Run) -> str:
    """The session that started this one. A model may also send to its children's children."""
    first = crew.store.runs.first_in_session(session.key)
    return first.controller_session if first else default.session
