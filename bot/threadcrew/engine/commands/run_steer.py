"""The commands that give a run input: `/subagents send`, `steer` and `retry`, and the buttons under questions and
approvals.
"""

from dataclasses import replace

from threadcrew.core.chat.commands import Form, FormField, Option
from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import to_one_line
from threadcrew.core.i18n import N_, _
from threadcrew.core.llm.parts import Part, Parts
from threadcrew.core.records import ALLOW_RUN, APPROVE, DENY, InboxItem, Question, Run, RunKind
from threadcrew.core.sources import BOT, Sources
from threadcrew.core.status import Status
from threadcrew.engine.policy import admission
from threadcrew.engine.policy.permissions import require_control, require_may_continue
from threadcrew.engine.posts import cards
from threadcrew.engine.posts.result_files import carry_over_files
from threadcrew.engine.runs import questions, spawn, steer
from threadcrew.engine.runs.steer import (
    CONTINUE_PROMPT,
    open_request,
    require_open_session,
    send_member_message,
    start_follow_up,
)
from threadcrew.engine.text import prompt_text, wording

from . import options
from .declaration import Invocation, command, text_reply

_MESSAGE = Option("message", N_("What to tell it"), "text", required=True)
_AGAIN = "Your answer to this was cut short. Go on from where you were, and answer it in full."

_VERDICT_REPLIES = {APPROVE: N_("Approved."), ALLOW_RUN: N_("Allowed for this run."), DENY: N_("Denied.")}


def _find_recipient(ctx: Invocation) -> Run:
    run = ctx.find_controlled_run("active")
    if run.kind is RunKind.TURN:
        raise Refusal(
            _(
                "That is an answer from {run}, and not a run. To tell it more, mention the bot.",
                run=wording.format_name(run),
            )
        )
    return run


@command("subagents send", N_("Give a run a message for its next step"), _MESSAGE, options.TARGET)
def handle_send(ctx: Invocation) -> Reply:
    return _send_message(ctx, interrupt=False)


@command(
    "subagents steer",
    N_("Interrupt a run with new instructions"),
    _MESSAGE,
    options.TARGET,
    button="steer",
    form=Form(N_("Steer this run"), (FormField("message", N_("New instructions")),)),
    check=_find_recipient,
)
def handle_steer(ctx: Invocation) -> Reply:
    return _send_message(ctx, interrupt=True)


@command("subagents retry", N_("Continue a run that did not finish"), options.TARGET, button="retry")
def handle_retry(ctx: Invocation) -> Reply:
    crew, run = ctx.crew, ctx.find_controlled_run("last")
    if run.status.live or run.status is Status.DONE:
        raise Refusal(
            _(
                "{run} cannot be continued ({status}). Only a run that did not finish can.",
                run=wording.format_name(run),
                status=run.status.label,
            )
        )
    require_may_continue(ctx.member, run)
    if run.is_task_erased:
        raise Refusal(_("The message that asked for {run} was deleted. Ask again.", run=wording.format_name(run)))
    if run.kind is RunKind.TURN:
        return _retry_turn(ctx, run)
    if latest := crew.store.runs.find_continuation(run):
        raise Refusal(
            _(
                "{run} was already continued, as #{number} ({status}).",
                run=wording.format_name(run),
                number=latest.number,
                status=latest.status.label,
            )
        )
    is_last = crew.store.runs.of_session(run.session)[-1].id == run.id
    parts = (Part(CONTINUE_PROMPT, BOT),) if is_last else _repeat_task(ctx, run)
    return _continue_run(ctx, run, parts, task=run.title, sources=run.sources, local_title=run.local_title)


def _repeat_task(ctx: Invocation, run: Run) -> Parts:
    """Say which task to go on with, in a session that others have asked things of too."""
    asker, zone = ctx.crew.store.requests[run.request].member, ctx.crew.zone
    words = prompt_text.format_member_message(asker, run.title, run.sources, at=run.created_at, zone=zone)
    return words, Part(_AGAIN, BOT)


def _send_message(ctx: Invocation, *, interrupt: bool) -> Reply:
    crew, text = ctx.crew, ctx.command.text("message")
    run = _find_recipient(ctx)
    run = next((live for live in crew.store.runs.live_in_session(run.session) if ctx.may_control(live)), run)
    if run.status.live:
        send_member_message(
            crew, run, ctx.member, text, ctx.sources, interrupt=interrupt, attachments=ctx.command.attachments
        )
        if interrupt and run.status is not Status.QUEUED:
            return text_reply(_("📨 {run} gets your message now.", run=wording.format_name(run)))
        return text_reply(_("📨 {run} gets your message at its next step.", run=wording.format_name(run)))
    advice = _("Reply to its result to go on from there, or start a new run.")
    require_open_session(crew.store.sessions[run.session], run, advice)
    if not text.strip():
        raise Refusal(_("The message is empty."))
    words = prompt_text.format_member_message(ctx.member, text, ctx.sources, at=crew.clock.now(), zone=crew.zone)
    return _continue_run(ctx, run, (words,), task=text, sources=ctx.sources)


def _continue_run(
    ctx: Invocation, previous: Run, parts: Parts, *, task: str, sources: Sources, local_title: str = ""
) -> Reply:
    crew = ctx.crew
    origin = replace(open_request(crew, ctx.place, ctx.member, ctx.message, ctx.command.attachments), sources=sources)
    run = start_follow_up(crew, origin, crew.store.sessions[previous.session], parts, task=task)
    crew.store.runs.update(run, local_title=local_title)
    if previous.status is not Status.DONE:  # a guest's run may have come between
        carry_over_files(crew, previous, run)
    cards.show_card_now(crew, run)
    return text_reply(
        _("▶️ {run} goes on from #{number}.", run=wording.format_name(run), number=previous.number), redundant=True
    )


def _retry_turn(ctx: Invocation, failed: Run) -> Reply:
    """Start a new turn for the same message, on the account of whoever asks for it now."""
    crew, store = ctx.crew, ctx.crew.store
    asked = store.requests[failed.request]
    if (ctx.place.account, ctx.place.channel) != (asked.place.account, asked.place.channel):
        raise Refusal(_("That was asked in <#{asked_in}>. Ask again there.", asked_in=failed.asked_in))
    twins = store.requests.of_message(asked.message or "")
    if any(twin.id > asked.id and twin.place.account == asked.place.account for twin in twins):
        raise Refusal(_("That was already tried again."))
    origin = replace(open_request(crew, ctx.place, ctx.member, ctx.message, asked.attachments), sources=failed.sources)
    store.requests.update(origin.request, message=asked.message)
    admission.require_room_for_turn(crew, origin.request)
    session = origin.session
    turn = store.runs.add(spawn.build_run(crew, origin, session, failed.channel, kind=RunKind.TURN, task=failed.task))
    carry_over_files(crew, failed, turn)
    files = () if failed.progress.steps else asked.attachments
    store.inbox.add(InboxItem(session=session.key, run=turn.id, parts=_repeat_task(ctx, failed), attachments=files))
    crew.scheduler.start_next(session.key)
    return text_reply(_("▶️ {run} tries again.", run=wording.format_name(turn)), redundant=True)


def _find_asking_run(ctx: Invocation) -> Run:
    __, run = _find_open_question(ctx, approval=False)
    require_control(ctx.member, ctx.place, run)
    return run


@command(
    button="answer",
    form=Form(N_("Answer the question"), (FormField("text", N_("Your answer")),)),
    check=_find_asking_run,
)
def handle_answer(ctx: Invocation) -> Reply:
    return _send_answer(ctx, _find_asking_run(ctx), ctx.command.text("text"))


@command(button="choose")
def handle_choice(ctx: Invocation) -> Reply:
    run = _find_asking_run(ctx)
    return _send_answer(ctx, run, ctx.crew.store.questions[ctx.command.target].choices[int(ctx.command.text("text"))])


def _send_answer(ctx: Invocation, run: Run, text: str) -> Reply:
    steer.send_member_message(ctx.crew, run, ctx.member, text, ctx.sources, interrupt=False)
    return text_reply(_("You answered: {text}", text=to_one_line(text, 200)))


def _is_approver(ctx: Invocation) -> bool:
    return ctx.member.owner or ctx.member.id in ctx.crew.settings.tools.exec.approvers


@command(button="approve", also_for=_is_approver)
def handle_approval(ctx: Invocation) -> Reply:
    if not _is_approver(ctx):
        raise Forbidden(_("Only the bot's owner, or someone in `tools.exec.approvers`, may approve or deny this."))
    question, run = _find_open_question(ctx, approval=True)
    verdict = ctx.command.text("text")
    questions.close_approval(ctx.crew, question, verdict, ctx.member)
    questions.log_verdict(ctx.crew, ctx.place, run, verdict, ctx.member)
    return text_reply(_VERDICT_REPLIES[verdict])


@command(button="let_fetch")
def handle_address_request(ctx: Invocation) -> Reply:
    """Allow or deny an address that a model composed."""
    question, run = _find_open_question(ctx, approval=True)
    if ctx.member.id != run.member:
        raise Forbidden(_("Only {member}, who asked, may allow or deny this.", member=format_mention(run.member)))
    verdict = ctx.command.text("text")
    questions.close_approval(ctx.crew, question, verdict, ctx.member)
    return text_reply(_VERDICT_REPLIES[verdict])


def _find_open_question(ctx: Invocation, *, approval: bool) -> tuple[Question, Run]:
    question = ctx.crew.store.questions.get(ctx.command.target)
    if question is None or question.closed or question.approval != approval:
        raise Refusal(_("That was already answered, or has expired."))
    return question, ctx.crew.store.runs[question.run]
