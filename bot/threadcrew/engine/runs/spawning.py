"""`sessions_spawn`. The model's tool, `/subagents spawn` and `@agent` all come here, and policy is checked once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.settings import Agent
from threadcrew.config.values import Thinking
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.incoming import Attachment, SpawnOptions
from threadcrew.core.people import PlaceKind
from threadcrew.core.permit import Permit
from threadcrew.core.records import Kind, Letter, Request, Run, Session, child_session_key
from threadcrew.core.routing import named_in_allowlist
from threadcrew.core.text import code, one_line
from threadcrew.core.wrapping import inert, wrap

from ..crew import Crew
from ..policy import admission, permits
from ..posts import audit, cards, waits
from ..provenance import pass_words
from ..text import wording
from ..text.scenes import moment
from . import sessions, threads

THINKING_LEVELS: tuple[Thinking, ...] = get_args(Thinking)
_MAX_NAME = 64


@dataclass(frozen=True, slots=True)
class Origin:
    """On whose behalf a run starts. `parent` and `key` are set when a model asks for it."""

    request: Request
    session: Session
    parent: Run | None = None
    key: str | None = None


def spawn(
    crew: Crew,
    origin: Origin,
    options: SpawnOptions,
    *,
    kind: Kind = Kind.BACKGROUND,
    context: Sequence[str] = (),
    attachments: tuple[Attachment, ...] | None = None,
) -> Run:
    """Raises every `Refusal` before it writes anything."""
    store, request, caller = crew.store, origin.request, crew.settings.agents[origin.session.agent]
    permit = permits.of_request(crew, request)
    agent = permit.agent_named(options.agent or caller.id, caller)
    timeout = agent.subagents.run_timeout_seconds if options.timeout is None else options.timeout
    channel = (
        origin.parent.channel if origin.parent and origin.parent.number else threads.home_channel(crew, request.place)
    )
    _check_options(options, timeout)
    session = _new_session(crew, origin, permit, agent, options)
    model = permit.model(agent, session)
    name = _free_name(crew, channel, options.name)
    check_may_start(crew, origin, caller)

    store.sessions.add(session)
    if options.context == "fork":
        sessions.fork(crew, origin.session, session, agent, model.primary)
    run = new_run(crew, origin, session, channel, kind=kind, task=options.task.strip())
    run.name, run.label, run.timeout = name, one_line(options.label or "", 100), timeout
    text = "\n\n".join(
        [inert(run.task), *context, wrap("asked_by", request.member.name, at=f"{moment(crew.clock.now())} UTC")]
    )
    anchor = threads.request_thread(crew, run, session, request) if options.thread else None
    run.card = anchor or cards.shared(crew, request, origin.parent, request.place)
    return enqueue(crew, run, request, text, request.attachments if attachments is None else attachments)


def check_may_start(crew: Crew, origin: Origin, caller: Agent) -> None:
    require_unkilled(crew, origin.request)
    admission.check_room_for_run(crew, origin.request, caller, origin.session.key)


def require_unkilled(crew: Crew, request: Request) -> None:
    if crew.store.requests[request.id].closed:
        raise Forbidden("Part of this request was killed, so it may start nothing more. Report what there is.")


def require_as_confined(crew: Crew, asking: Session, agent: Agent, depth: int) -> None:
    """A sandboxed session must not get out of its sandbox by having another agent do the work."""
    caller = crew.settings.agents[asking.agent]
    named = agent.acp and agent in named_in_allowlist(crew.settings, caller)
    if asking.sandboxed and not (named or sessions.is_sandboxed(crew, agent, depth)):
        remedy = " The operator can allow it by naming it in `subagents.allowAgents`." if agent.acp else ""
        raise Forbidden(f"{caller.id} is sandboxed, so it may not start {agent.id}, which is not.{remedy}")


def new_run(crew: Crew, origin: Origin, session: Session, channel: str, *, kind: Kind, task: str) -> Run:
    """A `Refusal` unless the request's permit reaches the session's agent, and a model for it."""
    request = origin.request
    permit = permits.check(crew, request, session, origin.parent)
    agent = crew.settings.agents[session.agent]
    run = Run(
        kind=kind,
        request=request.id,
        session=session.key,
        requester_session=origin.session.key,
        controller_session=origin.session.key,
        agent=agent.id,
        agent_name="" if agent.name == agent.id else agent.name,
        member=request.member.id,
        guild=request.place.guild,
        channel=channel,
        asked_in=request.place.channel,
        number=None if kind is Kind.TURN else crew.store.runs.next_number(channel),
        parent=origin.parent.id if origin.parent else None,
        spawn_key=origin.key,
        task=task,
        model=permit.model(agent, session).primary if session.model else "",
    )
    waits.watch(crew, run)
    return run


def enqueue(crew: Crew, run: Run, request: Request, text: str, attachments: tuple[Attachment, ...]) -> Run:
    crew.store.runs.add(run)
    letter = Letter(session=run.session, run=run.id, text=text, attachments=attachments)
    # A task that a model wrote may quote anyone whom that model has heard.
    pass_words(crew, letter, members=[run.member], sessions=[run.requester_session] if run.parent else [])
    cards.touch(crew, run)
    crew.scheduler.advance(run.session)
    audit.record(crew, request.place, f"▶️ {wording.handle(run)} was started for {request.member.mention}.", run)
    return run


def _check_options(options: SpawnOptions, timeout: float) -> None:
    if not options.task.strip():
        raise Refusal("The task is empty. Say what the agent should do.")
    if options.context not in ("isolated", "fork"):
        raise Refusal(f"There is no context {code(options.context)}. Choose `isolated` or `fork`.")
    if not (math.isfinite(timeout) and timeout >= 0):
        raise Refusal("The timeout is a number of seconds, or 0 for none.")


def _new_session(crew: Crew, origin: Origin, permit: Permit, agent: Agent, options: SpawnOptions) -> Session:
    depth, place = origin.session.depth + 1, origin.request.place
    sandboxed = sessions.is_sandboxed(crew, agent, depth)
    _check_runtime(crew, agent, options)
    if options.require_sandbox and not sandboxed:
        why = "is an external agent" if agent.acp else "has no sandbox here (`sandbox.mode`, or bubblewrap is missing)"
        raise Forbidden(f"A sandbox was required, but {agent.id} {why}.")
    require_as_confined(crew, origin.session, agent, depth)
    return Session(
        key=child_session_key(agent.id, external=bool(agent.acp)),
        agent=agent.id,
        place=place,
        depth=depth,
        owner=origin.request.member.id,
        model=None if agent.acp else _model(crew, permit, agent, options.model),
        model_chosen=bool(options.model),
        thinking=_thinking(agent, options.thinking),
        mode=options.mode or ("session" if options.thread else "run"),
        cleanup=options.cleanup,
        sandboxed=sandboxed,
        confined_to=place.channel if place.kind is PlaceKind.PRIVATE_THREAD else None,
    )


def _check_runtime(crew: Crew, agent: Agent, options: SpawnOptions) -> None:
    if options.require_acp and not agent.acp:
        external = ", ".join(other.id for other in crew.settings.agents.values() if other.acp) or "none are configured"
        raise Refusal(f"{agent.id} is not an external agent. Those with `runtime: acp`: {external}.")
    if agent.acp and options.context == "fork":
        raise Refusal(
            f"{agent.id} is an external agent with a transcript of its own, so it cannot take `context: fork`."
        )
    if agent.acp and (options.model or options.thinking):
        raise Refusal(f"{agent.id} is an external agent that picks its own model, so leave out `model` and `thinking`.")


def _model(crew: Crew, permit: Permit, agent: Agent, override: str | None) -> ModelChoice:
    usual = agent.child_model
    primary = crew.models.resolve(agent, override, permit.models) if override else usual.primary
    return ModelChoice(primary=primary, fallbacks=usual.fallbacks or agent.model.fallbacks)


def _thinking(agent: Agent, override: str | None) -> Thinking | None:
    if not override:
        return agent.subagents.thinking or agent.thinking
    wanted = {"off": "none"}.get(override.strip().lower(), override.strip().lower())
    for level in THINKING_LEVELS:
        if level == wanted:
            return level
    raise Refusal(f"There is no thinking level {code(override)}. Choose from: {', '.join(THINKING_LEVELS)}.")


def _free_name(crew: Crew, channel: str, wanted: str | None) -> str:
    if not (name := " ".join((wanted or "").split())):
        return ""
    if len(name) > _MAX_NAME or name.lower() in ("all", "last") or name.lstrip("#").isdigit():
        raise Refusal(f"A run's name has at most {_MAX_NAME} characters, and is not a number, `all` or `last`.")
    if crew.store.runs.has_live_namesake(channel, name):
        raise Refusal(f"An active run here is already named {code(name)}. Choose another name.")
    return name
