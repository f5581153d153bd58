"""The buttons under a question, and under a request for approval."""

from threadcrew.core.commands import Field, Form
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.posts import Reply
from threadcrew.core.records import ALLOW_RUN, APPROVE, DENY, Question, Run
from threadcrew.core.text import one_line

from ..declaring.declaration import command
from ..declaring.invocation import Invocation, reply
from ..policy.rights import require_control
from ..posts import audit
from ..runs import questions, steering
from ..text import wording

_VERDICTS = {APPROVE: "Approved", ALLOW_RUN: "Allowed for this run", DENY: "Denied"}


def _asker(use: Invocation) -> Run:
    _, run = _open_question(use, approval=False)
    require_control(use.member, use.place, run, "answer its question")
    return run


@command(button="answer", form=Form("Answer the question", (Field("text", "Your answer"),)), check=_asker)
def answer(use: Invocation) -> Reply:
    return _answered(use, _asker(use), use.command.text("text"))


@command(button="choose")
def choose(use: Invocation) -> Reply:
    run = _asker(use)
    return _answered(use, run, use.crew.store.questions[use.command.target].choices[int(use.command.text("text"))])


def _answered(use: Invocation, run: Run, text: str) -> Reply:
    steering.deliver(use.crew, run, use.member, text, interrupt=False)
    return reply(f"You answered: {one_line(text, 200)}")


def _is_approver(use: Invocation) -> bool:
    return use.member.owner or use.member.id in use.crew.settings.tools.exec.approvers


@command(button="approve", also_for=_is_approver)
def approve(use: Invocation) -> Reply:
    if not _is_approver(use):
        raise Forbidden("Only the bot's owner, or someone in `tools.exec.approvers`, may approve or deny this.")
    question, run = _open_question(use, approval=True)
    verdict = _VERDICTS[use.command.text("text")]
    questions.settle(use.crew, question, use.command.text("text"), f"{verdict} by {use.member.name}")
    audit.record(use.crew, use.place, f"🔐 {wording.handle(run)}: {verdict.lower()} by {use.member.mention}.", run)
    return reply(f"{verdict}.")


def _open_question(use: Invocation, *, approval: bool) -> tuple[Question, Run]:
    question = use.crew.store.questions.get(use.command.target)
    if question is None or question.closed or question.approval != approval:
        raise Refusal("That was already answered, or has expired.")
    return question, use.crew.store.runs[question.run]
