"""Redirecting and continuing runs."""

from threadcrew.core.commands import Field, Form, Option
from threadcrew.core.errors import Refusal
from threadcrew.core.posts import Reply
from threadcrew.core.records import Run
from threadcrew.core.status import Status

from ..declaring import options
from ..declaring.declaration import command
from ..declaring.invocation import Invocation, reply
from ..policy import admission
from ..posts import cards
from ..runs import steering
from ..text import prompting, wording

_MESSAGE = Option("message", "What to tell it", "text", required=True)


def _addressee(use: Invocation) -> Run:
    return use.own_run("send to it or steer it", "active")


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
    steering.require_open(crew.store.sessions[run.session], run)
    if not text.strip():
        raise Refusal("The message is empty.")
    return _continued(use, run, prompting.said(use.member, text, at=use.crew.clock.now()), task=text)


def _continued(use: Invocation, previous: Run, text: str, *, task: str) -> Reply:
    crew = use.crew
    origin = steering.on_behalf(crew, use.place, use.member, use.message, use.command.attachments)
    run = steering.follow_up(crew, origin, crew.store.sessions[previous.session], text, task=task)
    cards.show_now(crew, run)
    return reply(f"▶️ {wording.handle(run)} goes on from #{previous.number}.", redundant=True)
