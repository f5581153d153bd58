"""More words for a child: into the run that is under way, or as a new run in its session."""

from collections.abc import Sequence

from threadcrew.core.errors import Refusal, Unavailable
from threadcrew.core.incoming import Attachment
from threadcrew.core.people import Member, Place
from threadcrew.core.records import Kind, Letter, Request, Run, Session
from threadcrew.core.text import one_line

from ..crew import Crew
from ..policy import admission, permits
from ..policy.rights import require_unmoderated
from ..posts import cards
from ..provenance import pass_words
from ..text import prompting, wording
from . import questions, sessions, spawning, threads, waiting
from .spawning import Origin

MAX_UNREAD = 20
CONTINUE = "Your last run was cut short. Continue the task from where it stopped, and give the complete result."


def deliver(
    crew: Crew,
    run: Run,
    member: Member,
    text: str,
    *,
    interrupt: bool,
    attachments: tuple[Attachment, ...] = (),
    context: Sequence[str] = (),
) -> None:
    """A person's words to a live run, for its next step. If it has asked a question, they are the answer."""
    if not (text.strip() or attachments or context):
        raise Refusal("The message is empty.")
    permits.of(crew, crew.store.requests[run.request].place, member).require_steerable(run.agent)
    pass_words(crew, run.session, members=[member.id])
    if (question := crew.store.questions.open_for(run.id)) and not question.approval:
        questions.settle(crew, question, text, f"{member.name}: {one_line(text, 60)}")
        if not (attachments or context):
            return
    words = prompting.said(member, text, context, at=crew.clock.now())
    pass_on(
        crew, run, Letter(session=run.session, run=run.id, text=words, attachments=attachments), interrupt=interrupt
    )


def pass_on(crew: Crew, run: Run, letter: Letter, *, interrupt: bool, sources: Sequence[str] = ()) -> None:
    """`sources` are the sessions that the words come out of, where a model wrote them."""
    unread_task = 1 if run.started_at is None else 0
    if crew.store.inbox.count_unread(run.session, run.id) - unread_task >= MAX_UNREAD:
        raise Unavailable(f"{wording.handle(run)} has {MAX_UNREAD} unread messages already. Wait for it, or kill it.")
    letter.steers = interrupt
    pass_words(crew, letter, sessions=sources)
    if interrupt and waiting.is_waiting(run):
        waiting.wake(crew, run)
    elif interrupt:
        crew.scheduler.interrupt(run)


def show_surroundings(crew: Crew, run: Run, place: Place, message: str, previous: str = "") -> None:
    """With the letter that it has just been sent, a child is to see the place as the writer of `message` did."""
    for letter in crew.store.inbox.unread(run.session, run.id)[-1:]:
        crew.store.inbox.update(letter, place=place, message=message, previous=previous)


def require_open(session: Session, run: Run, way_on: str) -> None:
    """For `send` to a child that has no live run. People and models have different ways to go on."""
    if session.closed or session.mode == "run":
        raise Refusal(f"{wording.handle(run)} has ended ({run.status}) and takes no more messages. {way_on}")


def on_behalf(
    crew: Crew, place: Place, member: Member, message: str | None, attachments: tuple[Attachment, ...] = ()
) -> Origin:
    """A new request, made in the name of the channel's agent."""
    request = admission.open_request(crew, place, member, message, attachments)
    return Origin(request, sessions.of_channel(crew, permits.of_request(crew, request).route.agent, place, member))


def follow_up(crew: Crew, origin: Origin, session: Session, text: str, *, task: str) -> Run:
    """A new run in a child's session, after any that is under way there."""
    store, request = crew.store, origin.request
    caller = crew.settings.agents[origin.session.agent]
    _require_nearby(request, session)
    spawning.check_may_start(crew, origin, caller)

    previous = store.runs.latest_in_session(session.key)
    if previous and (session.closed or previous.member == request.member.id):
        require_unmoderated(request.member, previous)
    channel = threads.home_channel(crew, request.place)
    run = spawning.new_run(crew, origin, session, channel, kind=Kind.BACKGROUND, task=task)
    run.timeout = previous.timeout if previous else crew.settings.agents[session.agent].subagents.run_timeout_seconds
    if previous and not store.runs.has_live_namesake(channel, previous.name, session.key):
        run.name = previous.name
    run.card = cards.shared(crew, request, origin.parent, request.place)
    rebound = crew.clock.now() if session.closed and session.mode == "session" else session.bound_at
    store.sessions.update(session, closed=False, bound_at=rebound, touched_at=crew.clock.now())
    return spawning.enqueue(crew, run, request, text, () if origin.parent else request.attachments)


def _require_nearby(request: Request, session: Session) -> None:
    """Elsewhere the result could be more public than the session, and other moderators and budgets would apply."""
    homes = [session.confined_to] if session.confined_to else [session.place.channel, session.thread]
    if request.place.channel not in homes:
        raise Refusal(f"That session belongs to <#{homes[0]}>. Continue it there.")
