"""Checks what a member may do now: the permit of a request, and who may control a run or a session.

The config may have changed since a request was made, so its permit is never stored.
"""

from threadcrew.config.settings import Settings
from threadcrew.core.chat.people import AUTOMATION_ID, HOOK_PREFIX, JOB_PREFIX, Member, Place, format_mention
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.i18n import _
from threadcrew.core.policy import access
from threadcrew.core.policy.permit import Permit, build_permit
from threadcrew.core.records import Request, Run, Session
from threadcrew.engine.crew import Crew
from threadcrew.engine.text import wording

_KEPT_PERMITS = 500


def get_permit(crew: Crew, place: Place, member: Member) -> Permit:
    """Return the member's permit in this place.

    A run asks a dozen times, so it is cached while the settings and the server's limits stay the same.
    """
    lowered = crew.store.servers.get_or_default(place.guild).limits
    kept, was_lowered = crew.permits.get((place, member), (None, None))
    if kept is None or kept.settings is not crew.settings or was_lowered != lowered:
        if len(crew.permits) >= _KEPT_PERMITS:
            crew.permits.clear()
        kept = build_permit(crew.settings, place, member, lowered, crew.models)
        crew.permits[place, member] = kept, lowered
    return kept


def get_request_permit(crew: Crew, request: Request) -> Permit:
    return get_permit(crew, request.place, request.member)


def get_run_permit(crew: Crew, run: Run) -> Permit:
    return get_request_permit(crew, crew.store.requests[run.request])


def require_permit(crew: Crew, request: Request, session: Session, parent: Run | None) -> Permit:
    """Return the permit, or raise a `Refusal` if the request may not work in this session now.

    `parent` is the run whose model asks for that.
    """
    permit, agents = get_request_permit(crew, request), crew.settings.agents
    if permit.grant is None:
        raise Forbidden(_("The crew is no longer available to this member here."))
    if request.member.id == AUTOMATION_ID and _has_left_config(crew.settings, request.member.party):
        raise Forbidden(_("The webhook or schedule that started it has been removed."))
    if parent and parent.agent in agents and parent.session == _find_controller_session(crew, session, parent):
        permit.require_agent(session.agent, agents[parent.agent])
    elif session.depth and request.member.id == session.owner:
        get_permit(crew, session.place, request.member).require_reachable(session.agent, session.depth)
    else:
        permit.require_agent(session.agent)
    if session.agent not in agents:  # its id may live on as another's alias
        raise Forbidden(_("The agent {agent} has been removed.", agent=session.agent))
    if session.depth or agents[session.agent].acp:  # a channel's own agent goes on without its files
        memo = crew.store.directories.get_memo(session, request.member.id)
        if refusal := access.find_checkout_refusal(crew.settings.repos, memo, request.place, request.member):
            raise refusal
    permit.choose_model(agents[session.agent], session)
    return permit


def _has_left_config(settings: Settings, party: str) -> bool:
    """Whether a party names a webhook or a job that the config no longer has."""
    if party.startswith(JOB_PREFIX):
        return all(JOB_PREFIX + job.id != party for job in settings.schedules)
    if party == HOOK_PREFIX + "agent":
        return not settings.hooks.token
    paths = (mapping.match.path for mapping in settings.hooks.mappings)
    return party.startswith(HOOK_PREFIX) and party.removeprefix(HOOK_PREFIX) not in paths


def require_run_permit(crew: Crew, run: Run) -> Permit:
    """Return the run's permit, or raise a `Refusal` if it may no longer work."""
    store = crew.store
    parent = store.runs.get(run.parent) if run.parent else None
    return require_permit(crew, store.requests[run.request], store.sessions[run.session], parent)


def format_withdrawn(why: Refusal) -> str:
    return _("The bot's config no longer allows this. {why}", why=why)


def _find_controller_session(crew: Crew, session: Session, default: Run) -> str:
    """Return the session that started this one. A model may also send to its children's children."""
    first = crew.store.runs.first_in_session(session.key)
    return first.controller_session if first else default.session


def may_control(member: Member, place: Place, run: Run) -> bool:
    """Whether the member asked for the run, or moderates its server.

    `member.moderator` holds for the server that `place` is in, and no other.
    """
    return member.id == run.member or (member.moderator and run.guild == place.guild)


def require_control(member: Member, place: Place, run: Run) -> None:
    """Raise `Forbidden` unless the member may control the run."""
    if not may_control(member, place, run):
        asker, name = format_mention(run.member), wording.format_name(run)
        raise Forbidden(_("Only {member}, who asked for {run}, or a moderator may do that.", member=asker, run=name))


def may_control_session(member: Member, session: Session) -> bool:
    return member.id == session.owner or member.moderator


def require_may_continue(member: Member, run: Run) -> None:
    """Raise `Forbidden` if a moderator killed the run and this member is not one."""
    if run.killed_by_moderator and not member.moderator:
        raise Forbidden(
            _("A moderator killed {run}, so only a moderator may go on from it.", run=wording.format_name(run))
        )
