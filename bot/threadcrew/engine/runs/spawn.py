"""Starts runs and opens their sessions.

The model's tool, `/subagents spawn`, `@agent`, schedules and webhooks all come here, and policy is checked once.
"""

import math
from collections.abc import Sequence
from typing import get_args

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.settings import Agent
from threadcrew.config.values import Thinking
from threadcrew.core.chat.incoming import Attachment, SpawnOptions
from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place, PlaceKind
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import inline_code, to_one_line
from threadcrew.core.i18n import ENGLISH, _, join, localize, ngettext, to_stored
from threadcrew.core.immutable import immutable
from threadcrew.core.llm.parts import Part, Parts, make_tagged_part
from threadcrew.core.llm.prompt_tags import escape_tags
from threadcrew.core.policy import access
from threadcrew.core.policy.permit import Permit
from threadcrew.core.policy.routing import list_allowlisted_agents
from threadcrew.core.records import (
    InboxItem,
    Request,
    Run,
    RunKind,
    RunUsage,
    Session,
    channel_session_key,
    new_child_session_key,
)
from threadcrew.core.sources import BOT, Sources
from threadcrew.core.surface import TryAgain
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission, permissions
from threadcrew.engine.policy.audience import describe_place
from threadcrew.engine.posts import cards
from threadcrew.engine.posts.cards import schedule_wait_notice
from threadcrew.engine.provenance import trace_command, trace_files
from threadcrew.engine.text.prompt_text import format_time
from threadcrew.store.stored_files import StagedContent

from . import threads
from .fork import fork_session

THINKING_LEVELS: tuple[Thinking, ...] = get_args(Thinking)
_MAX_NAME = 64


_MAY_BE_SILENT = "This started by itself. If there is nothing worth posting, answer only NO_REPLY."


@immutable()
class RunOrigin:
    """The request and session on whose behalf a run starts. `parent` and `key` are set when a model asks for it."""

    request: Request
    session: Session
    parent: Run | None = None
    key: str | None = None
    sources: Sources = ()  # of the task, if they are not those of the request or the parent
    reads: Sources = ()  # what the model that wrote the task had read, and so may repeat in it

    def trace_task(self) -> Sources:
        request = self.request
        if self.parent and not self.sources:
            return (self.parent.task_source,)
        return self.sources or trace_command(request.place, request.member, request.message, request.id)


def spawn_run(
    crew: Crew,
    origin: RunOrigin,
    options: SpawnOptions,
    *,
    kind: RunKind = RunKind.BACKGROUND,
    context: Sequence[Part] = (),
    attachments: tuple[Attachment, ...] | None = None,
) -> Run:
    """Create a child session, and queue its first run. Raises every `Refusal` before it writes anything."""
    store, request, caller = crew.store, origin.request, crew.settings.agents[origin.session.agent]
    permit = permissions.get_request_permit(crew, request)
    agent = permit.require_agent(options.agent or caller.id, caller)
    timeout = agent.subagents.run_timeout_seconds if options.timeout is None else options.timeout
    channel = (
        origin.parent.channel
        if origin.parent and origin.parent.number
        else threads.get_home_channel(crew, request.place)
    )
    _validate_options(options, timeout)
    session = _build_child_session(crew, origin, permit, agent, options)
    model = permit.choose_model(agent, session)
    name = _validate_name(crew, channel, options.name)
    require_may_start(crew, origin, caller)

    store.sessions.add(session)
    if options.context == "fork":
        fork_session(crew, origin.session, session, origin.parent, crew.models.traits(agent, model.primary))
    run = build_run(crew, origin, session, channel, kind=kind, task=options.task.strip())
    run.name, run.label, run.timeout = name, to_one_line(localize(options.label or "", ENGLISH), 100), timeout
    run.local_title = to_one_line(to_stored(options.label or options.task)[1], 100)
    task = Part(escape_tags(run.task), (*run.sources, *origin.reads), reach="channel", verbatim=True)
    asked_by = make_tagged_part("asked_by", request.member.name, BOT, at=format_time(crew.clock.now(), crew.zone))
    if options.thread:
        threads.request_thread(crew, run, session, request)
    run.card = run.card or cards.get_or_add_board(crew, request)
    return enqueue_run(
        crew, run, request, (task, *context, asked_by), request.attachments if attachments is None else attachments
    )


def require_may_start(crew: Crew, origin: RunOrigin, caller: Agent) -> None:
    """Raise a `Refusal` if the request was killed, or has no room for another run."""
    require_not_killed(crew, origin.request)
    admission.require_room_for_run(crew, origin.request, caller, origin.session.key)


def require_not_killed(crew: Crew, request: Request) -> None:
    if crew.store.requests[request.id].closed:
        raise Forbidden(_("Part of this request was killed, so it may start nothing more. Report what there is."))


def require_no_sandbox_escape(crew: Crew, asking: Session, agent: Agent, depth: int) -> None:
    """Raise `Forbidden` if a sandboxed session would get out of its sandbox by having this agent do the work."""
    caller = crew.settings.agents[asking.agent]
    named = agent.acp and agent in list_allowlisted_agents(crew.settings, caller)
    if asking.sandboxed and not (named or is_sandboxed(crew, agent, depth)):
        remedy = _("The operator can allow it by naming it in `subagents.allowAgents`.") if agent.acp else ""
        raise Forbidden(
            join(
                " ",
                [
                    _(
                        "{caller} is sandboxed, so it may not start {agent}, which is not.",
                        caller=caller.id,
                        agent=agent.id,
                    ),
                    remedy,
                ],
            )
        )


def build_run(crew: Crew, origin: RunOrigin, session: Session, channel: str, *, kind: RunKind, task: str) -> Run:
    """Build a run without storing it.

    Raises a `Refusal` unless the request's permit reaches the session's agent, and a model for it.
    """
    request = origin.request
    permit = permissions.require_permit(crew, request, session, origin.parent)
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
        number=None if kind is RunKind.TURN else crew.store.runs.next_number(channel),
        parent=origin.parent.id if origin.parent else None,
        spawn_key=origin.key,
        task=task,
        sources=origin.trace_task(),
        usage=RunUsage(model=permit.choose_model(agent, session).primary if session.model else ""),
    )
    schedule_wait_notice(crew, run)
    return run


def enqueue_run(crew: Crew, run: Run, request: Request, parts: Parts, attachments: tuple[Attachment, ...]) -> Run:
    """Store the run with `parts` in its inbox, and queue it for a slot."""
    crew.store.runs.add(run)
    crew.store.inbox.add(InboxItem(session=run.session, run=run.id, parts=parts, attachments=attachments))
    cards.refresh_card(crew, run)
    crew.scheduler.start_next(run.session)
    return run


def _validate_options(options: SpawnOptions, timeout: float) -> None:
    if not options.task.strip():
        raise Refusal(_("The task is empty. Say what the agent should do."))
    if options.context not in ("isolated", "fork"):
        raise Refusal(
            _("There is no context {context}. Choose `isolated` or `fork`.", context=inline_code(options.context))
        )
    if not (math.isfinite(timeout) and timeout >= 0):
        raise Refusal(_("The timeout is a number of seconds, or 0 for none."))


def _build_child_session(crew: Crew, origin: RunOrigin, permit: Permit, agent: Agent, options: SpawnOptions) -> Session:
    depth, place = origin.session.depth + 1, origin.request.place
    sandboxed = is_sandboxed(crew, agent, depth)
    _validate_runtime(crew, agent, options)
    if options.require_sandbox and not sandboxed:
        if agent.acp:
            raise Forbidden(_("A sandbox was required, but {agent} is an external agent.", agent=agent.id))
        raise Forbidden(
            _(
                "A sandbox was required, but {agent} has no sandbox here (`sandbox.mode`, or bubblewrap is missing).",
                agent=agent.id,
            )
        )
    require_no_sandbox_escape(crew, origin.session, agent, depth)
    return Session(
        key=new_child_session_key(agent.id, external=bool(agent.acp)),
        agent=agent.id,
        place=place,
        depth=depth,
        owner=origin.request.member.id,
        model=None if agent.acp else _choose_model(crew, permit, agent, options.model),
        model_chosen=bool(options.model),
        thinking=_choose_thinking(agent, options.thinking),
        mode=options.mode or ("session" if options.thread else "run"),
        cleanup=options.cleanup,
        sandboxed=sandboxed,
        confined_to=place.channel if place.kind is PlaceKind.PRIVATE_THREAD else None,
    )


def _validate_runtime(crew: Crew, agent: Agent, options: SpawnOptions) -> None:
    if options.require_acp and not agent.acp:
        external = ", ".join(other.id for other in crew.settings.agents.values() if other.acp) or _(
            "none are configured"
        )
        raise Refusal(
            _(
                "{agent} is not an external agent. Those with `runtime: acp`: {external}.",
                agent=agent.id,
                external=external,
            )
        )
    if agent.acp and options.context == "fork":
        raise Refusal(
            _(
                "{agent} is an external agent with a transcript of its own, so it cannot take `context: fork`.",
                agent=agent.id,
            )
        )
    if agent.acp and (options.model or options.thinking):
        raise Refusal(
            _(
                "{agent} is an external agent that picks its own model, so leave out `model` and `thinking`.",
                agent=agent.id,
            )
        )


def _choose_model(crew: Crew, permit: Permit, agent: Agent, override: str | None) -> ModelChoice:
    usual = agent.child_model
    primary = crew.models.resolve(agent, override, permit.model_patterns) if override else usual.primary
    return ModelChoice(primary=primary, fallbacks=usual.fallbacks or agent.model.fallbacks)


def _choose_thinking(agent: Agent, override: str | None) -> Thinking | None:
    if not override:
        return agent.subagents.thinking or agent.thinking
    wanted = {"off": "none"}.get(override.strip().lower(), override.strip().lower())
    for level in THINKING_LEVELS:
        if level == wanted:
            return level
    raise Refusal(
        _(
            "There is no thinking level {override}. Choose from: {names}.",
            override=inline_code(override),
            names=", ".join(THINKING_LEVELS),
        )
    )


def _validate_name(crew: Crew, channel: str, wanted: str | None) -> str:
    if not (name := " ".join((wanted or "").split())):
        return ""
    if len(name) > _MAX_NAME or name.lower() in ("all", "last") or name.lstrip("#").isdigit():
        raise Refusal(
            ngettext(
                "A run's name has at most {count} character, and is not a number, `all` or `last`.",
                "A run's name has at most {count} characters, and is not a number, `all` or `last`.",
                _MAX_NAME,
            )
        )
    if crew.store.runs.is_name_taken(channel, name):
        raise Refusal(_("An active run here is already named {name}. Choose another name.", name=inline_code(name)))
    return name


def is_sandboxed(crew: Crew, agent: Agent, depth: int) -> bool:
    """Whether a session of this agent at this depth runs in the sandbox."""
    mode = agent.sandbox.mode or "all"
    return not agent.acp and (mode == "all" or (mode == "non-main" and depth > 0)) and crew.workdirs.can_sandbox


def join_channel_session(crew: Crew, agent: Agent, place: Place, member: Member) -> Session:
    """Return the agent's session in this place, creating it if need be."""
    store, key = crew.store, channel_session_key(agent.id, place, member)
    owner = member.id if place.kind is PlaceKind.DM else ""
    session = store.sessions.get(key) or store.sessions.add(Session(key=key, agent=agent.id, place=place, owner=owner))
    store.sessions.update(session, sandboxed=is_sandboxed(crew, agent, 0), place=place, touched_at=crew.clock.now())
    return session


def make_automation_member(name: str, party: str = "") -> Member:
    """Return the stand-in member for the runs of a webhook or of a job in the config."""
    return Member(id=AUTOMATION_ID, name=name, username=party, bot=True)


async def fetch_current_place(crew: Crew, account: str, channel: str) -> Place | None:
    """Return the place, or None if it is gone.

    Raises `TryAgain` until the surface knows its server, by which rights are decided.
    """
    directory = crew.surface.directory
    if (place := await directory.fetch_place(account, channel)) is None:
        return None
    if directory.get_audience(place) is None:
        raise TryAgain("its server is not connected yet")
    return await directory.fetch_place(account, channel) if place.guild and not place.guild_name else place


async def find_served_place(crew: Crew, channel: str) -> Place | None:
    """Return the channel as the first account that serves it sees it. Raises `TryAgain`.

    A locked thread is served by none: its lock stops the work there, and a result would have nowhere to go.
    """
    settings = crew.settings
    for name, account in sorted(settings.accounts.items(), key=lambda entry: entry[0] != settings.default_account):
        if (place := await fetch_current_place(crew, name, channel)) and access.find_grant(
            account, place, make_automation_member("")
        ):
            try:
                return None if place.parent and (await describe_place(crew, place)).locked else place
            except Refusal as why:
                raise TryAgain(str(why)) from None
    return None


def spawn_unattended(
    crew: Crew,
    place: Place,
    member: Member,
    options: SpawnOptions,
    context: Sequence[str | Part] = (),
    files: Sequence[tuple[str, StagedContent]] = (),
) -> Run:
    """Start a run for a schedule or a webhook, inside a transaction that a `Refusal` must undo."""
    store = crew.store
    if member.id == AUTOMATION_ID and not crew.surface.directory.can_post(place):  # a member's result can go by DM
        raise Forbidden(
            _(
                "The bot cannot post in <#{channel}>: it is a forum, or the bot may not send there.",
                channel=place.channel,
            )
        )
    request = admission.admit_request(crew, place, member, unattended=True)
    session = join_channel_session(crew, permissions.get_request_permit(crew, request).route.agent, place, member)
    stored = (
        Attachment(name=name, size=data.size, file=store.files.add(name, data, session.key)) for name, data in files
    )
    origin = RunOrigin(request, session)
    store.requests.update(request, attachments=trace_files(stored, origin.trace_task()))
    parts = [Part(each, origin.trace_task()) if isinstance(each, str) else each for each in context]
    return spawn_run(crew, origin, options, context=[*parts, Part(_MAY_BE_SILENT, BOT)])
