"""Sends more instructions to a child: into the run that is under way, or as a new run in its session."""

from collections.abc import Sequence

from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.errors import Refusal, Unavailable
from threadcrew.core.formatting import to_one_line
from threadcrew.core.i18n import _, ngettext
from threadcrew.core.llm.parts import Part, Parts
from threadcrew.core.records import DENY, InboxItem, Run, RunKind, Session
from threadcrew.core.sources import Sources
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission, permissions
from threadcrew.engine.policy.permissions import require_may_continue
from threadcrew.engine.posts import cards, outcomes
from threadcrew.engine.posts.result_files import carry_over_files
from threadcrew.engine.provenance import trace_command, trace_files
from threadcrew.engine.text import prompt_text, wording

from . import questions, spawn, threads, transitions
from .spawn import RunOrigin, build_run, enqueue_run, require_may_start

MAX_UNREAD = 20
CONTINUE_PROMPT = "Your last run was cut short. Continue the task from where it stopped, and give the complete result."


def send_member_message(
    crew: Crew,
    run: Run,
    member: Member,
    text: str,
    sources: Sources,
    *,
    interrupt: bool,
    attachments: tuple[Attachment, ...] = (),
    context: Sequence[Part] = (),
) -> None:
    """Send a person's words to a live run, for its next step.

    If it has asked a question, they are the answer. To `interrupt` it denies an approval that it waits for.
    """
    if not (text.strip() or attachments or context):
        raise Refusal(_("The message is empty."))
    place = crew.store.requests[run.request].place
    permissions.get_permit(crew, place, member).require_steerable(run.agent)
    if (question := crew.store.questions.open_for(run.id)) and not question.approval:
        crew.store.questions.update(question, sources=sources)
        questions.close_question(crew, question, text, f"{member.name}: {to_one_line(text, 60)}")
        if not (attachments or context):
            return
    elif question and interrupt:
        questions.close_approval(crew, question, DENY, member)
        questions.log_verdict(crew, place, run, DENY, member)
    parts = (
        *context,
        prompt_text.format_member_message(member, text, sources, at=crew.clock.now(), zone=crew.zone),
    )
    item = InboxItem(session=run.session, run=run.id, parts=parts, attachments=trace_files(attachments, sources))
    send_to_inbox(crew, run, item, interrupt=interrupt)
    if crew.store.sessions[run.session].thread:
        outcomes.delete_draft(crew, run)  # or its reply would take the draft's place, above these words


def send_to_inbox(crew: Crew, run: Run, item: InboxItem, *, interrupt: bool) -> None:
    """Put the item in a live run's inbox."""
    unread_task = 1 if run.started_at is None else 0
    if crew.store.inbox.count_unread(run.session, run.id) - unread_task >= MAX_UNREAD:
        raise Unavailable(
            ngettext(
                "{run} has {count} unread message already. Wait for it, or kill it.",
                "{run} has {count} unread messages already. Wait for it, or kill it.",
                MAX_UNREAD,
                run=wording.format_name(run),
            )
        )
    item.steers = interrupt
    crew.store.inbox.add(item)
    if interrupt and transitions.is_waiting_for_children(run):
        transitions.wake_parent(crew, run)
    elif interrupt:
        crew.scheduler.interrupt(run)


def add_channel_context(crew: Crew, run: Run, place: Place, message: str, previous: str = "") -> None:
    """Have the run's newest inbox item come with the place as the writer of `message` saw it."""
    for item in crew.store.inbox.unread(run.session, run.id)[-1:]:
        crew.store.inbox.update(item, place=place, message=message, previous=previous)


def require_open_session(session: Session, run: Run, advice: str) -> None:
    """Raise a `Refusal` if an idle child takes no more messages.

    `advice` says how to go on, which differs for people and models.
    """
    if session.closed or session.mode == "run":
        raise Refusal(
            _(
                "{run} has ended ({status}) and takes no more messages. {advice}",
                run=wording.format_name(run),
                status=run.status.label,
                advice=advice,
            )
        )


def open_request(
    crew: Crew,
    place: Place,
    member: Member,
    message: str | None,
    attachments: tuple[Attachment, ...] = (),
    *,
    unasked: bool = False,
) -> RunOrigin:
    """Admit a new request, and return it with the session of the channel's agent."""
    request = admission.admit_request(crew, place, member, message, unasked=unasked)
    if attachments:
        sources = trace_command(place, member, message, request.id)
        crew.store.requests.update(request, attachments=trace_files(attachments, sources))
    return RunOrigin(
        request,
        spawn.join_channel_session(
            crew, permissions.get_request_permit(crew, request).route.agent, place, request.member
        ),
    )


def start_follow_up(crew: Crew, origin: RunOrigin, session: Session, parts: Parts, *, task: str) -> Run:
    """Queue a new run in a child's session, after any that is under way there."""
    store, request = crew.store, origin.request
    caller = crew.settings.agents[origin.session.agent]
    if not session.goes_on_in(request.place.channel):
        home = session.confined_to or session.place.channel
        raise Refusal(_("That run belongs to <#{channel}>. Continue it there.", channel=home))
    require_may_start(crew, origin, caller)

    previous = store.runs.latest_in_session(session.key)
    if previous and (session.closed or previous.member == request.member.id):
        require_may_continue(request.member, previous)
    channel = threads.get_home_channel(crew, request.place)
    run = build_run(crew, origin, session, channel, kind=RunKind.BACKGROUND, task=task)
    run.timeout = previous.timeout if previous else crew.settings.agents[session.agent].subagents.run_timeout_seconds
    if previous and not store.runs.is_name_taken(channel, previous.name, session.key):
        run.name = previous.name
    run.card = cards.get_or_add_board(crew, request)
    rebound = crew.clock.now() if session.closed and session.mode == "session" else session.bound_at
    store.sessions.update(session, closed=False, bound_at=rebound, touched_at=crew.clock.now())
    run = enqueue_run(crew, run, request, parts, () if origin.parent else request.attachments)
    if previous and not previous.status.live and previous.status is not Status.DONE:
        carry_over_files(crew, previous, run)
    return run
