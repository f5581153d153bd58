"""Redirecting and continuing runs."""

from threadcrew.core.commands import Field, Form, Option
from threadcrew.core.errors import Refusal
from threadcrew.core.posts import Reply
from threadcrew.core.records import Kind, Letter, Run
from threadcrew.core.status import Status

from ..declaring import options
from ..declaring.declaration import command
from ..declaring.invocation import Invocation, reply
from ..policy import admission
from ..policy.rights import require_unmoderated
from ..posts import cards
from ..provenance import pass_words
from ..runs import spawning, steering
from ..text import prompting, wording

_MESSAGE = Option("message", "What to tell it", "text", required=True)
_AGAIN = "Your answer to this was cut short. Go on from where you were, and answer it in full."


def _addressee(use: Invocation) -> Run:
    run = use.own_run("send to it or steer it", "active")
    if run.kind is Kind.TURN:
        raise Refusal(f"That is a turn of {wording.handle(run)}. To tell it more, mention the bot.")
    return run


@command("subagents send", "Give a run a message for its next step", _MESSAGE, options.TARGET)
def send(use: Invocation) -> Reply:
    return _tell(use, interrupt=False)


@command(
    "subagents steer",
    "Interrupt a run with new instructions",
    _MESSAGE,
    options.TARGET,
    button="steer",
    form=Form("Steer this run", (Field("message", "New instructions"),)),
    check=_addressee,
)
def steer(use: Invocation) -> Reply:
    return _tell(use, interrupt=True)


@command("subagents retry", "Continue a run that did not finish", options.TARGET, button="retry")
def retry(use: Invocation) -> Reply:
    run = use.own_run("continue it", "last")
    if run.status.live or run.status is Status.DONE:
        raise Refusal(f"{wording.handle(run)} is {run.status}. Only a run that did not finish can be continued.")
    if run.kind is Kind.TURN:
        return _asked_again(use, run)
    if (latest := use.crew.store.runs.latest_in_session(run.session)) and latest.id != run.id:
        raise Refusal(f"{wording.handle(run)} was already continued, as #{latest.number} ({latest.status}).")
    return _continued(use, run, steering.CONTINUE, task=run.title)


def _tell(use: Invocation, *, interrupt: bool) -> Reply:
    crew, text = use.crew, use.command.text("message")
    run = _addressee(use)
    run = next((live for live in crew.store.runs.live_in_session(run.session) if use.controls(live)), run)
    if run.status.live:
        admission.check_standing(crew, crew.store.requests[run.request].place, use.member)
        steering.deliver(crew, run, use.member, text, interrupt=interrupt, attachments=use.command.attachments)
        when = "now" if interrupt and run.status is not Status.QUEUED else "at its next step"
        return reply(f"📨 {wording.handle(run)} gets your message {when}.")
    way_on = "Reply to its result to go on from there, or spawn a new run."
    steering.require_open(crew.store.sessions[run.session], run, way_on)
    if not text.strip():
        raise Refusal("The message is empty.")
    return _continued(use, run, prompting.said(use.member, text, at=use.crew.clock.now()), task=text)


def _continued(use: Invocation, previous: Run, text: str, *, task: str) -> Reply:
    crew = use.crew
    origin = steering.on_behalf(crew, use.place, use.member, use.message, use.command.attachments)
    run = steering.follow_up(crew, origin, crew.store.sessions[previous.session], text, task=task)
    cards.show_now(crew, run)
    return reply(f"▶️ {wording.handle(run)} goes on from #{previous.number}.", redundant=True)


def _asked_again(use: Invocation, failed: Run) -> Reply:
    """A new turn for the same message, on the account of whoever asks for it now."""
    crew, store = use.crew, use.crew.store
    asked = store.requests[failed.request]
    require_unmoderated(use.member, failed)
    if (use.place.account, use.place.channel) != (asked.place.account, asked.place.channel):
        raise Refusal(f"That was asked in <#{failed.asked_in}>. Ask again there.")
    twins = store.requests.made_by(asked.message or "")
    if any(twin.id > asked.id and twin.place.account == asked.place.account for twin in twins):
        raise Refusal("That was already tried again.")
    origin = steering.on_behalf(crew, use.place, use.member, use.message, asked.attachments)
    store.requests.update(origin.request, message=asked.message)
    admission.check_room_for_turn(crew, origin.request)
    session = origin.session
    turn = store.runs.add(spawning.new_run(crew, origin, session, failed.channel, kind=Kind.TURN, task=failed.task))
    text = f"{prompting.said(asked.member, failed.task, at=failed.created_at)}\n\n{_AGAIN}"
    letter = Letter(session=session.key, run=turn.id, text=text, attachments=() if failed.steps else asked.attachments)
    pass_words(crew, letter, members=[asked.member.id, use.member.id])
    crew.scheduler.advance(session.key)
    return reply(f"▶️ {wording.handle(turn)} tries again.", redundant=True)
