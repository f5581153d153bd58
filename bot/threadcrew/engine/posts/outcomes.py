"""Tells people how a run ended, with no model in between."""

from dataclasses import replace

from threadcrew.core.people import mention
from threadcrew.core.posts import SEVERAL, Button, Persona, Post, Purpose
from threadcrew.core.records import Kind, Letter, Request, Run, Session, Told
from threadcrew.core.status import Status
from threadcrew.core.text import counted, excerpt, gist

from ..crew import Crew
from ..outbox import private_fallback
from ..provenance import pass_words
from ..text import prompting, wording
from .patch_notes import with_patch_notes
from .result_files import as_attachments, files_of

EXCERPT_CHARACTERS = 300
_NOTE_TOKENS = 3000
_SUBJECT = "subject"  # in a session's memo
_LISTED_IN_A_NOTICE = 12


def persona(crew: Crew, session: Session) -> Persona:
    agent = crew.settings.agents.get(session.agent)
    return Persona(agent.name, agent.avatar) if agent else Persona(session.agent)


def say_in_passing(crew: Crew, run: Run, text: str) -> None:
    """Words from a run that is not over. A threadless child has nowhere to say them."""
    session, request = crew.store.sessions[run.session], crew.store.requests[run.request]
    if text and run.kind is Kind.TURN:
        crew.outbox.answer(request, Post(text, reply_to=request.message), run=run)
    elif text and session.thread:
        crew.outbox.say(request.place, Post(text, persona=persona(crew, session)), channel=session.thread, run=run)
    withdraw_draft(crew, run)


def withdraw_draft(crew: Crew, run: Run) -> None:
    if draft := crew.store.posts.draft_of(run.id):
        crew.outbox.retract(draft)


def answer_turn(crew: Crew, turn: Run, children: list[Run]) -> None:
    """The answer of a turn that read its children's outcomes stands in for their announces."""
    request, files = crew.store.requests[turn.request], files_of(crew, turn)
    read = [child for child in children if child.handed]
    if turn.status is not Status.DONE:
        post = Post(
            f"{wording.headline(turn)}\n{wording.body(turn)}", _buttons(turn, False), files, reply_to=request.message
        )
        _reply(crew, request, post, run=turn)
    elif turn.result or files:
        ping = request.member.id if read else None
        _reply(crew, request, Post(turn.result, _buttons(turn, bool(read)), files, ping, request.message), run=turn)
    elif not (turn.told is Told.SILENCE or children):  # each child shows its own outcome
        notice = f"{wording.handle(turn)} sent an empty answer. Ask again, or in other words."
        _reply(crew, request, Post(notice, reply_to=request.message), run=turn)


def _reply(crew: Crew, request: Request, post: Post, *, run: Run) -> None:
    """At a help desk, with the buttons that its post still has a use for."""
    ticket = crew.store.tickets.at(request.place, run.member)
    if ticket and not ticket.solved:
        human = () if ticket.escalated else (Button("Ask a human", "human", ticket.id),)
        post = replace(post, buttons=(*post.buttons, (Button("Solved", "solved", ticket.id, style="good"), *human)))
    crew.outbox.answer(request, with_patch_notes(crew, post, run), run=run)


def speak_in_thread(crew: Crew, run: Run, session: Session) -> None:
    if not session.thread:
        return
    request = crew.store.requests[run.request]
    post = _whole(crew, run, "" if run.status is Status.DONE else wording.headline(run))
    post = replace(post, persona=persona(crew, session))
    # Where the announce already holds all of it, a lost thread loses nothing.
    only_copy = (
        run.asked_in == session.thread or excerpt(post.text, EXCERPT_CHARACTERS) != post.text or bool(post.files)
    )
    origin = () if session.thread_is_private else (session.place.channel,)
    fallbacks = (*origin, *private_fallback(request)) if only_copy else ()
    crew.outbox.say(request.place, post, channel=session.thread, fallbacks=fallbacks, purpose=Purpose.RESULT, run=run)


def announce(crew: Crew, run: Run) -> None:
    """Post a child's outcome where it was asked for."""
    session = crew.store.sessions[run.session]
    if run.asked_in != session.thread:
        request = crew.store.requests[run.request]
        crew.outbox.answer(request, _announcement(crew, run, session, request), purpose=Purpose.RESULT, run=run)
        tell_requester(crew, run)
        _tell_subject(crew, run, session)


def announce_stop(crew: Crew, runs: list[Run], total: int, by: str = "") -> None:
    """One notice for runs of one channel that were stopped together. `total` counts their descendants too."""
    first, alone = runs[0], len(runs) == 1
    request = crew.store.requests[first.request]
    members = list(dict.fromkeys(run.member for run in runs))
    if alone:
        thread = crew.store.sessions[first.session].thread
        link = f" · 🧵 <#{thread}>" if thread not in (None, first.asked_in) else ""
        lines = [
            f"{wording.headline(first)} {mention(first.member)}",
            wording.statistics(first) + link,
            wording.body(first),
        ]
    else:
        heading = f"{wording.ICONS[first.status]} **{counted(total, 'run') if total else 'Answers'}** · {first.status}"
        lines = [" ".join([heading, *map(mention, members[:20])]), first.reason]
        lines += [_stopped_entry(run) for run in runs[:_LISTED_IN_A_NOTICE]]
        lines += [f"- and {len(runs) - _LISTED_IN_A_NOTICE} more"] if len(runs) > _LISTED_IN_A_NOTICE else []
    if alone and total > 1:
        lines[0] += f" · {total} runs with its descendants"
    buttons = [wording.continue_button(run, numbered=not alone) for run in runs if run.kind is not Kind.TURN]
    ping = first.member if len(members) == 1 and first.member != by else None
    post = Post("\n".join(lines), wording.rows(buttons[:_LISTED_IN_A_NOTICE]), ping=ping)
    if not alone:
        named = (f"- {wording.handle(run)}" for run in runs[:_LISTED_IN_A_NOTICE])
        post = replace(post, instead="\n".join([*lines[:2], *named]))
    purpose = Purpose.RESULT if alone and buttons else Purpose.NOTICE
    crew.outbox.answer(request, post, run=first, purpose=purpose, member=SEVERAL if members[1:] else "")
    for run in runs:
        parent = crew.store.runs.get(run.parent)
        if run.kind is not Kind.TURN and not (parent and parent.status.live):
            tell_requester(crew, run)


def _announcement(crew: Crew, run: Run, session: Session, request: Request) -> Post:
    heading = f"{wording.headline(run)} {request.member.mention}\n{wording.statistics(run)}"
    reply_to = request.message if run.kind is Kind.QUICK else None
    if not session.thread:
        return replace(_whole(crew, run, heading), ping=run.member, reply_to=reply_to)
    text = f"{heading}\n{excerpt(wording.body(run), EXCERPT_CHARACTERS)}\n🧵 <#{session.thread}>"
    return Post(text, _buttons(run, results=False), ping=run.member, reply_to=reply_to)


def _whole(crew: Crew, run: Run, heading: str) -> Post:
    buttons = _buttons(run, results=any(child.handed for child in crew.store.runs.children(run.id)))
    post = Post(f"{heading}\n{wording.body(run)}".lstrip("\n"), buttons, files_of(crew, run))
    return with_patch_notes(crew, post, run)


def _buttons(run: Run, results: bool) -> tuple[tuple[Button, ...], ...]:
    buttons = [Button("Results", "results", run.id)] if results else []
    return wording.rows(buttons if run.status is Status.DONE else [wording.continue_button(run), *buttons])


def _stopped_entry(run: Run) -> str:
    line = f"- {wording.handle(run)} {wording.subject(run, 40)}"
    return f"{line}\n  -# so far: {gist(run.result, 200)}" if run.result else line


def tell_requester(crew: Crew, run: Run) -> None:
    """The channel's agent learns the outcome at its next turn, unless it has read it already."""
    requester = crew.store.sessions.get(run.requester_session)
    if requester and requester.depth == 0 and not run.handed and run.asked_in == requester.place.channel:
        _leave_note(crew, run, requester)


def mark_as_about(crew: Crew, run: Run, subject: Session) -> None:
    """The run was asked for in a reply to that session's result."""
    session = crew.store.sessions[run.session]
    crew.store.sessions.update(session, memo={**session.memo, _SUBJECT: subject.key})


def _tell_subject(crew: Crew, run: Run, session: Session) -> None:
    """A child in a thread does not see its channel, where its work may have been reviewed."""
    subject = crew.store.sessions.get(session.memo.get(_SUBJECT))
    if subject and subject.thread and run.asked_in == subject.place.channel and run.status is Status.DONE:
        _leave_note(crew, run, subject)


def _leave_note(crew: Crew, run: Run, reader: Session) -> None:
    files = files_of(crew, run)
    text = prompting.outcome(run, files, _NOTE_TOKENS)
    note = Letter(session=reader.key, run=None, text=text, attachments=as_attachments(files))
    pass_words(crew, note, sessions=[run.session])
