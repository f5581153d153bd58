"""Starting, redirecting and continuing runs."""

from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.people import PlaceKind
from threadcrew.core.posts import Post, Reply
from threadcrew.core.records import ALLOW_RUN, APPROVE, DENY, Question, Run
from threadcrew.core.status import Status
from threadcrew.core.text import one_line
from threadcrew.store.runs import Scope

from ..policy import admission
from ..policy.rights import owns_session, require_control
from ..posts import audit, cards
from ..runs import questions, spawning, steering, targets, threads
from ..text import prompting, wording
from .invocation import Invocation, reply

_VERDICTS = {APPROVE: "Approved", ALLOW_RUN: "Allowed for this run", DENY: "Denied"}


def spawn(use: Invocation) -> Reply:
    assert use.command.spawn
    origin = steering.on_behalf(use.crew, use.place, use.member, use.message, use.attachments)
    return _started(use, spawning.spawn(use.crew, origin, use.command.spawn))


def addressee(use: Invocation) -> Run:
    """The run that a message or an answer is for, if this member may give it."""
    if use.command.verb in ("send", "steer"):
        return use.own_run("send to it or steer it")
    _, run = _open_question(use, approval=False)
    require_control(use.member, use.place, run, "answer its question")
    return run


def send(use: Invocation) -> Reply:
    crew, text, interrupt = use.crew, use.command.text, use.command.verb == "steer"
    run = addressee(use)
    run = next((live for live in crew.store.runs.live_in_session(run.session) if use.controls(live)), run)
    if run.status.live:
        admission.check_standing(crew, crew.store.requests[run.request].place, use.member)
        steering.deliver(crew, run, use.member, text, interrupt=interrupt, attachments=use.attachments)
        when = "now" if interrupt and run.status is not Status.QUEUED else "at its next step"
        return reply(f"📨 {wording.handle(run)} gets your message {when}.")
    steering.require_open(crew.store.sessions[run.session], run)
    if not text.strip():
        raise Refusal("The message is empty.")
    return _continued(use, run, prompting.said(use.member, text, at=use.crew.clock.now()), task=text)


def retry(use: Invocation) -> Reply:
    run = use.own_run("continue it")
    if run.status.live or run.status is Status.DONE:
        raise Refusal(f"{wording.handle(run)} is {run.status}. Only a run that did not finish can be continued.")
    if (latest := use.crew.store.runs.latest_in_session(run.session)) and latest.id != run.id:
        raise Refusal(f"{wording.handle(run)} was already continued, as #{latest.number} ({latest.status}).")
    return _continued(use, run, steering.CONTINUE, task=run.title)


def answer(use: Invocation) -> Reply:
    run, text = addressee(use), use.command.text
    if use.command.verb == "choose":
        text = use.crew.store.questions[use.command.target].choices[int(text)]
    steering.deliver(use.crew, run, use.member, text, interrupt=False)
    return reply(f"You answered: {one_line(text, 200)}")


def approve(use: Invocation) -> Reply:
    if not is_approver(use):
        raise Forbidden("Only the bot's owner, or someone in `tools.exec.approvers`, may approve or deny this.")
    question, run = _open_question(use, approval=True)
    verdict = _VERDICTS[use.command.text]
    questions.settle(use.crew, question, use.command.text, f"{verdict} by {use.member.name}")
    audit.record(use.crew, use.place, f"🔐 {wording.handle(run)}: {verdict.lower()} by {use.member.mention}.")
    return reply(f"{verdict}.")


def is_approver(use: Invocation) -> bool:
    return use.member.owner or use.member.id in use.crew.settings.tools.exec.approvers


def focus(use: Invocation) -> Reply:
    crew, place = use.crew, use.place
    if not place.parent:
        raise Refusal("Use `/focus` inside a thread: it binds that thread to a child.")
    if not use.command.target:
        raise Refusal("Name the run to bind this thread to, as in `/focus #3`.")
    run = _focus_target(use, use.command.target)
    session = crew.store.sessions[run.session]
    if session.confined_to not in (None, place.channel):
        raise Forbidden(f"{wording.handle(run)} has heard a private thread, and cannot leave it.")
    if place.parent not in (session.place.channel, session.place.parent):
        raise Forbidden(f"{wording.handle(run)} belongs to <#{session.place.channel}>. Focus it in a thread there.")
    if not owns_session(use.member, session):
        raise Forbidden(f"Only <@{session.owner}>, whose session it is, or a moderator may move it.")
    if session.closed or session.awaits_thread:
        raise Refusal(f"The session of {wording.handle(run)} is {'closed' if session.closed else 'opening a thread'}.")
    if (current := threads.bound(crew, place)) and not owns_session(use.member, current):
        raise Forbidden(f"This thread is bound for <@{current.owner}>. They or a moderator may `/unfocus` it.")
    threads.bind(
        crew, session, place.channel, bound_at=crew.clock.now(), private=place.kind is PlaceKind.PRIVATE_THREAD
    )
    crew.store.sessions.update(session, mode="session")
    return reply(f"🧵 This thread now talks to {wording.handle(run)}.")


def unfocus(use: Invocation) -> Reply:
    if (session := threads.bound(use.crew, use.place)) is None:
        raise Refusal("This is not a thread that is bound to a child.")
    if not owns_session(use.member, session):
        raise Forbidden(f"Only <@{session.owner}>, whose session it is, or a moderator may unbind this thread.")
    threads.unbind(use.crew, session)
    return reply(f"This thread no longer talks to **{session.agent}**.")


def _focus_target(use: Invocation, target: str) -> Run:
    """A run of this thread's channel, or else one that was started in the thread itself."""
    try:
        return targets.find(use.crew, Scope(use.place.guild, use.place.parent), target)
    except targets.NoSuchRun as not_in_channel:
        try:
            return targets.find(use.crew, use.scope, target)
        except targets.NoSuchRun:
            raise not_in_channel from None


def _continued(use: Invocation, previous: Run, text: str, *, task: str) -> Reply:
    crew = use.crew
    origin = steering.on_behalf(crew, use.place, use.member, use.message, use.attachments)
    run = steering.follow_up(crew, origin, crew.store.sessions[previous.session], text, task=task)
    cards.show_now(crew, run)
    return reply(f"▶️ {wording.handle(run)} goes on from #{previous.number}.", redundant=True)


def _started(use: Invocation, run: Run) -> Reply:
    """The card is the answer, where it is shown in this very channel."""
    card = use.crew.store.posts[run.card]
    cards.show_now(use.crew, run)
    if card.channel != use.place.channel:
        return reply(f"▶️ {wording.handle(run)} has started. Its thread is opening.", private=False, redundant=True)
    return Reply(Post(""), private=False, card=card.id, redundant=True)


def _open_question(use: Invocation, *, approval: bool) -> tuple[Question, Run]:
    question = use.crew.store.questions.get(use.command.target)
    if question is None or question.closed or question.approval != approval:
        raise Refusal("That was already answered, or has expired.")
    return question, use.crew.store.runs[question.run]
