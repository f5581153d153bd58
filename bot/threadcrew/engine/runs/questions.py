"""Approvals and questions: a run waits, holding no slot, until someone answers or time runs out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.people import mention
from threadcrew.core.posts import Button, Post, Purpose
from threadcrew.core.records import ALLOW_RUN, APPROVE, DENY, Awaits, Question, Run
from threadcrew.core.status import Event
from threadcrew.core.text import fenced, one_line, plain

from ..crew import Crew
from ..outbox import private_fallback
from ..posts import audit
from ..text import wording
from .transitions import move

PATIENCE_SECONDS = 30 * 60
_MAX_CHOICES = 20


def ask(crew: Crew, run: Run, key: str, text: str, choices: Sequence[str]) -> None:
    choices = tuple(dict.fromkeys(choice for choice in choices if choice.strip()))
    if len(choices) > _MAX_CHOICES or not text.strip():
        raise Refusal(f"Ask a question, with at most {_MAX_CHOICES} choices.")
    question = _open(crew, run, key, approval=False, choices=choices)
    buttons = [Button(one_line(choice, 80), "choose", str(question.id), str(n)) for n, choice in enumerate(choices)]
    buttons.append(Button("Other…" if choices else "Answer", "answer", str(question.id)))
    heading = f"❓ {wording.handle(run)} asks {mention(run.member)}"
    _post(crew, run, question, Post(f"{heading}\n{text}", wording.rows(buttons), ping=run.member))


def is_approved(crew: Crew, run: Run, key: str, action: str, *, outside: bool = True) -> bool:
    """False if that has only now been asked, and the run waits. A `Forbidden` if the answer was no, or never came."""
    if asked := crew.store.questions.asked_at(run.id, key):
        if asked.answer in (None, DENY):
            raise Forbidden(f"This was not run: {'it was denied' if asked.answer else 'nobody approved it in time'}.")
    elif not run.trusted:
        _seek_approval(crew, run, key, action, outside=outside)
        return False
    return True


def _seek_approval(crew: Crew, run: Run, key: str, action: str, *, outside: bool) -> None:
    question = _open(crew, run, key, approval=True)
    target = str(question.id)
    buttons = [
        Button("Approve", "approve", target, APPROVE, style="good"),
        Button("Allow for this run", "approve", target, ALLOW_RUN),
        Button("Deny", "approve", target, DENY, style="danger"),
    ]
    heading = (
        f"🔐 {wording.handle(run)}, for {mention(run.member)}, wants to do this{' outside the sandbox' * outside}:"
    )
    _post(crew, run, question, Post(f"{heading}\n{fenced(action)}", wording.rows(buttons)))
    audit.record(crew, crew.store.requests[run.request].place, f"🔐 {wording.handle(run)} waits for an approval.", run)


def seek(crew: Crew, run: Run, key: str, post_for: Callable[[str], Post]) -> Question:
    """An approval with buttons and approvers of its own. `post_for` is given the buttons' target."""
    question = _open(crew, run, key, approval=True)
    _post(crew, run, question, post_for(str(question.id)))
    return question


def settle(crew: Crew, question: Question, answer: str | None, note: str) -> None:
    """Record the answer (None: there will be none), and wake the run if it still waits."""
    store = crew.store
    store.questions.update(question, answer=answer, closed=True)
    store.after_commit(partial(crew.timers.cancel, ("question", question.id)))
    if envelope := store.posts.get(question.post):
        post = replace(envelope.post, text=f"{envelope.post.text}\n-# {plain(note, 90)}", buttons=())
        crew.outbox.revise(envelope, post, urgent=True)
    run = store.runs[question.run]
    move(crew, run, Event.WAKE, awaits=None, trusted=run.trusted or (question.approval and answer == ALLOW_RUN))


def withdraw(crew: Crew, run: Run) -> None:
    if question := crew.store.questions.open_for(run.id):
        settle(crew, question, None, "The run has ended.")


def watch(crew: Crew, question: Question) -> None:
    crew.timers.set(("question", question.id), question.expires_at, partial(_expire, crew, question.id))


def _expire(crew: Crew, question_id: int) -> None:
    with crew.store.transaction():
        if (question := crew.store.questions.get(question_id)) and not question.closed:
            settle(crew, question, None, "Expired with no answer.")


def _open(crew: Crew, run: Run, key: str, *, approval: bool, choices: tuple[str, ...] = ()) -> Question:
    expires_at = crew.clock.now() + PATIENCE_SECONDS
    question = Question(run=run.id, key=key, approval=approval, choices=choices, expires_at=expires_at)
    crew.store.questions.add(question)
    crew.store.after_commit(partial(watch, crew, question))
    move(crew, run, Event.WAIT, awaits=Awaits.ANSWER)
    return question


def _post(crew: Crew, run: Run, question: Question, post: Post) -> None:
    request, thread = crew.store.requests[run.request], crew.store.sessions[run.session].thread
    fallbacks = (*([run.asked_in] if thread not in (None, run.asked_in) else []), *private_fallback(request))
    pages = crew.outbox.say(request.place, post, channel=thread, fallbacks=fallbacks, purpose=Purpose.QUESTION, run=run)
    crew.store.questions.update(question, post=next(page.id for page in pages if page.post.buttons))
