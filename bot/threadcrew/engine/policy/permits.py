"""The permit of a request, read afresh each time: the config may have changed since the request was made."""

from threadcrew.core.errors import Forbidden
from threadcrew.core.people import Member, Place
from threadcrew.core.permit import Permit, permit
from threadcrew.core.records import Request, Run, Session

from ..crew import Crew


def of(crew: Crew, place: Place, member: Member) -> Permit:
    return permit(crew.settings, place, member, crew.store.servers.of(place.guild).limits)


def of_request(crew: Crew, request: Request) -> Permit:
    return of(crew, request.place, request.member)


def of_run(crew: Crew, run: Run) -> Permit:
    return of_request(crew, crew.store.requests[run.request])


def check(crew: Crew, request: Request, session: Session, caller: str | None) -> Permit:
    """A `Refusal` unless the request may work in this session now. `caller` is the agent whose model asks for that."""
    allowed = of_request(crew, request)
    if allowed.grant is None:
        raise Forbidden("The crew is no longer available to this member here.")
    if caller in crew.settings.agents:
        allowed.agent_named(session.agent, crew.settings.agents[caller])
    elif session.depth and request.member.id == session.owner:
        of(crew, session.place, request.member).require_within(session.agent, session.depth)
    else:
        allowed.agent_named(session.agent)
    return allowed


def check_run(crew: Crew, run: Run) -> Permit:
    store = crew.store
    parent = store.runs.get(run.parent) if run.parent else None
    return check(crew, store.requests[run.request], store.sessions[run.session], parent.agent if parent else None)
