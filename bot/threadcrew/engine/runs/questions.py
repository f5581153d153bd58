"""Approvals and questions: a run waits, holding no slot, until someone answers or time runs out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from threadcrew.core.chat.people import Member, Place, format_mention
from threadcrew.core.chat.posts import Button, Post, Purpose, Quote
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import code_block, escape_markdown, to_one_line
from threadcrew.core.i18n import N_, _, fill_in, localize
from threadcrew.core.records import ALLOW_RUN, APPROVE, DENY, Question, Run, WaitReason
from threadcrew.core.status import RunEvent
from threadcrew.engine.crew import Crew
from threadcrew.engine.language import use_language_of
from threadcrew.engine.outbox import request_dm_fallback
from threadcrew.engine.posts import audit_log
from threadcrew.engine.text import wording

from .transitions import apply_event

ANSWER_TIMEOUT_SECONDS = 30 * 60
_MAX_CHOICES = 20
_VERDICT_NOTES = {
    APPROVE: N_("Approved by {name}"),
    ALLOW_RUN: N_("Allowed for this run by {name}"),
    DENY: N_("Denied by {name}"),
}
_VERDICT_LOG_LINES = {
    APPROVE: N_("🔐 {name}: approved by {member}."),
    ALLOW_RUN: N_("🔐 {name}: allowed for this run by {member}."),
    DENY: N_("🔐 {name}: denied by {member}."),
}


def ask_question(crew: Crew, run: Run, key: str, position: int, call: str, text: str, choices: Sequence[str]) -> None:
    """Post a question to the requester, and make the run wait for the answer."""
    choices = tuple(dict.fromkeys(choice for choice in choices if choice.strip()))
    if len(choices) > _MAX_CHOICES or not text.strip():
        raise Refusal(f"Ask a question, with at most {_MAX_CHOICES} choices.")
    question = _open_question(crew, run, key, position, approval=False, call=call, choices=choices)
    buttons = [Button(to_one_line(choice, 80), "choose", str(question.id), str(n)) for n, choice in enumerate(choices)]
    buttons.append(Button(_("Other…") if choices else _("Answer"), "answer", str(question.id)))
    heading = _("❓ {run} asks {member}", run=wording.format_name(run), member=format_mention(run.member))
    _post_question(crew, run, question, Post(f"{heading}\n{text}", wording.arrange_buttons(buttons), ping=run.member))


def check_approval(crew: Crew, run: Run, key: str, position: int | None, action: str, *, outside: bool = True) -> bool:
    """Return True if the action is approved. Otherwise ask for approval, make the run wait, and return False.

    Raises `Forbidden` if the answer was no, or never came.
    """
    if asked := crew.store.questions.find_by_key(run.id, key):
        if asked.answer in (None, DENY):
            raise Forbidden(
                _("This was not run: it was denied.")
                if asked.answer
                else _("This was not run: nobody approved it in time.")
            )
    elif not run.progress.all_approved:
        _request_approval(crew, run, key, position, action, outside=outside)
        return False
    return True


def _request_approval(crew: Crew, run: Run, key: str, position: int | None, action: str, *, outside: bool) -> None:
    question = _open_question(crew, run, key, position, approval=True)
    target = str(question.id)
    buttons = [
        Button(_("Approve"), "approve", target, APPROVE, style="good"),
        Button(_("Allow for this run"), "approve", target, ALLOW_RUN),
        Button(_("Deny"), "approve", target, DENY, style="danger"),
    ]
    name, member = wording.format_name(run), format_mention(run.member)
    heading = (
        _("🔐 {name}, for {member}, wants to do this outside the sandbox:", name=name, member=member)
        if outside
        else _("🔐 {name}, for {member}, wants to do this:", name=name, member=member)
    )
    _post_question(crew, run, question, Post(f"{heading}\n{code_block(action)}", wording.arrange_buttons(buttons)))
    audit_log.record(
        crew,
        crew.store.requests[run.request].place,
        _("🔐 {run} waits for an approval.", run=wording.format_name(run)),
        run,
    )


def request_custom_approval(
    crew: Crew, run: Run, key: str, position: int | None, post_for: Callable[[str], Post]
) -> Question:
    """Ask for an approval that has buttons and approvers of its own. `post_for` is given the buttons' target."""
    question = _open_question(crew, run, key, position, approval=True)
    _post_question(crew, run, question, post_for(str(question.id)))
    return question


def close_question(crew: Crew, question: Question, answer: str | None, note: str) -> None:
    """Record the answer (None: there will be none), and wake the run if it still waits."""
    store = crew.store
    store.questions.update(question, answer=answer, closed=True)
    store.after_commit(partial(crew.timers.cancel, ("question", question.id)))
    if envelope := store.posts.get(question.post):
        with use_language_of(crew, envelope):
            line, erased = f"\n-# {escape_markdown(localize(note), 90)}", "\n-# " + _("Answered.")
        if question.sources:
            store.posts.update(envelope, quotes=(*envelope.quotes, Quote(question.sources, line, erased)))
        crew.outbox.edit(envelope, replace(envelope.post, text=envelope.post.text + line, buttons=()), urgent=True)
    run = store.runs[question.run]
    apply_event(
        crew,
        run,
        RunEvent.WAKE,
        wait_reason=None,
        all_approved=run.progress.all_approved or (question.approval and answer == ALLOW_RUN),
    )


def close_approval(crew: Crew, question: Question, verdict: str, member: Member) -> None:
    """Record a member's verdict, and name them under the question."""
    close_question(crew, question, verdict, fill_in(_VERDICT_NOTES[verdict], name=member.name))


def log_verdict(crew: Crew, place: Place, run: Run, verdict: str, member: Member) -> None:
    """Tell the log channel who decided on a run's approval, and how."""
    line = fill_in(_VERDICT_LOG_LINES[verdict], name=wording.format_name(run), member=member.mention)
    audit_log.record(crew, place, line, run)


def cancel_question(crew: Crew, run: Run) -> None:
    """Close the open question of a run that has ended."""
    if question := crew.store.questions.open_for(run.id):
        close_question(crew, question, None, _("The run has ended."))


def schedule_expiry(crew: Crew, question: Question, *, afresh: bool = False) -> None:
    """Have the question expire at its stored time, but no later than one that is asked now."""
    latest = crew.clock.now() + ANSWER_TIMEOUT_SECONDS
    at = latest if afresh else min(question.expires_at, latest)
    crew.timers.set(("question", question.id), at, partial(_expire_question, crew, question.id))


def _expire_question(crew: Crew, question_id: int) -> None:
    with crew.store.transaction():
        if (question := crew.store.questions.get(question_id)) and not question.closed:
            close_question(crew, question, None, _("Expired with no answer."))


def _open_question(
    crew: Crew,
    run: Run,
    key: str,
    position: int | None,
    *,
    approval: bool,
    call: str = "",
    choices: tuple[str, ...] = (),
) -> Question:
    expires_at = crew.clock.now() + ANSWER_TIMEOUT_SECONDS
    question = Question(
        run=run.id, key=key, position=position, call=call, approval=approval, choices=choices, expires_at=expires_at
    )
    crew.store.questions.add(question)
    crew.store.after_commit(partial(schedule_expiry, crew, question))
    apply_event(crew, run, RunEvent.WAIT, wait_reason=WaitReason.ANSWER)
    return question


def _post_question(crew: Crew, run: Run, question: Question, post: Post) -> None:
    request, thread = crew.store.requests[run.request], crew.store.sessions[run.session].thread
    fallbacks = (*([run.asked_in] if thread not in (None, run.asked_in) else []), *request_dm_fallback(request))
    pages = crew.outbox.post(
        request.place,
        post,
        sources=(run.task_source,),
        channel=thread,
        fallbacks=fallbacks,
        purpose=Purpose.QUESTION,
        run=run,
    )
    crew.store.questions.update(question, post=next(page.id for page in pages if page.post.buttons))
