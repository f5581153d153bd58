"""Posts how runs ended, with no model in between. `engine.runs.end` calls it, in their server's language."""

import re
from collections.abc import Sequence
from dataclasses import replace

from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import SEVERAL_MEMBERS, Button, Persona, Post, Purpose, Quote
from threadcrew.core.formatting import flatten_markdown, truncate_markdown
from threadcrew.core.i18n import ENGLISH, _, localize, ngettext
from threadcrew.core.records import InboxItem, ReportedBy, Request, Run, RunKind, Session
from threadcrew.core.sources import BOT
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.feature import call_hook
from threadcrew.engine.outbox import request_dm_fallback
from threadcrew.engine.provenance import trace_files
from threadcrew.engine.text import prompt_text, wording

from .result_files import add_notes, collect_result_files, format_patch_note, list_patches, to_attachments

EXCERPT_CHARACTERS = 300
_NOTE_TOKENS = 3000
_SUBJECT = "subject"  # in a session's memo
_LISTED_IN_A_NOTICE = 12


def get_persona(crew: Crew, session: Session) -> Persona:
    agent = crew.settings.agents.get(session.agent)
    return Persona(agent.name, agent.avatar) if agent else Persona(session.agent)


def post_interim_text(crew: Crew, run: Run, text: str) -> None:
    """Post words from a run that is not over. A child without a thread has nowhere to say them."""
    session, request = crew.store.sessions[run.session], crew.store.requests[run.request]
    if text and (run.kind is RunKind.TURN or session.thread):
        crew.store.transcript.record_answer(run, localize(text, ENGLISH))
    if text and run.kind is RunKind.TURN:
        crew.outbox.post_answer(request, Post(text, reply_to=request.message), run=run)
    elif text and session.thread:
        post = Post(text, persona=get_persona(crew, session))
        crew.outbox.post(request.place, post, sources=(run.answer_source,), channel=session.thread, run=run)
    delete_draft(crew, run)


def delete_draft(crew: Crew, run: Run) -> None:
    if draft := crew.store.posts.draft_of(run.id):
        crew.outbox.retract(draft)


def post_turn_outcome(crew: Crew, turn: Run, children: list[Run]) -> None:
    """Post a turn's answer, or why it has none.

    If it has read its children's outcomes, it stands in for their announcements.
    """
    request, files = crew.store.requests[turn.request], collect_result_files(crew, turn)
    read = [child for child in children if child.read_by_parent]
    if turn.status is not Status.DONE:
        _record_result(crew, turn)
        post = Post(
            f"{wording.format_headline(turn)}\n{wording.format_result(turn)}",
            _make_buttons(crew, turn, (), turn.asked_in),
            files,
            reply_to=request.message,
        )
        _post_turn_reply(crew, request, post, run=turn)
    elif turn.result or files:
        ping = request.member.id if read else None
        crew.store.transcript.record_answer(turn, turn.result)
        _post_turn_reply(
            crew,
            request,
            Post(
                wording.get_result(turn), _make_buttons(crew, turn, read, turn.asked_in), files, ping, request.message
            ),
            run=turn,
        )
    elif not (turn.reported_by is ReportedBy.SILENCE or children):  # each child shows its own outcome
        notice = _("{run} sent an empty answer. Ask again, or in other words.", run=wording.format_name(turn))
        _post_turn_reply(crew, request, Post(notice, reply_to=request.message), run=turn)


def _post_turn_reply(crew: Crew, request: Request, post: Post, *, run: Run) -> None:
    """Post the reply, with what the features add to it."""
    crew.outbox.post_answer(request, _decorate_result(crew, post, run), run=run)


def post_in_thread(crew: Crew, run: Run, session: Session) -> None:
    """Post a child's whole outcome in its thread, if it has one."""
    if not session.thread:
        return
    _record_result(crew, run)
    request = crew.store.requests[run.request]
    heading = "" if run.status is Status.DONE else wording.format_headline(run)
    post = _build_full_result(crew, run, heading, session.thread)
    post = replace(post, persona=get_persona(crew, session))
    # Where the announce already holds all of it, a lost thread loses nothing.
    only_copy = (
        run.asked_in == session.thread
        or truncate_markdown(post.text, EXCERPT_CHARACTERS) != post.text
        or bool(post.files)
    )
    origin = () if session.thread_is_private else (session.place.channel,)
    fallbacks = (*origin, *request_dm_fallback(request)) if only_copy else ()
    crew.outbox.post(
        request.place,
        post,
        sources=(run.answer_source,),
        channel=session.thread,
        fallbacks=fallbacks,
        purpose=Purpose.RESULT,
        run=run,
    )


def announce_outcome(crew: Crew, run: Run) -> None:
    """Post a child's outcome where it was asked for."""
    session = crew.store.sessions[run.session]
    if run.asked_in != session.thread:
        _record_result(crew, run)
        request = crew.store.requests[run.request]
        statistics = _quote_statistics(run)
        post, sources, quotes = _build_announcement(crew, run, session, request, statistics.text), None, [statistics]
        if session.thread:  # where the answer itself is
            sources = (run.task_source,)
            quotes.append(Quote((run.answer_source,), f"\n{_format_excerpt(run)}\n🧵", "\n🧵"))
        crew.outbox.post_answer(request, post, sources=sources, quotes=quotes, purpose=Purpose.RESULT, run=run)
        notify_requester_session(crew, run)
        _notify_subject_session(crew, run, session)


def _record_result(crew: Crew, run: Run) -> None:
    """Record an answer or a write-up as posted, so that others may be shown it, and it goes when its post does."""
    is_cut_short = run.status in (Status.LIMIT_REACHED, Status.TIMED_OUT)
    last = crew.store.transcript.last_reply(run) if is_cut_short else None
    if run.status is Status.DONE or (last and not last.message.calls):
        crew.store.transcript.record_answer(run, run.result)


def announce_stop(crew: Crew, runs: list[Run], total: int, by: str, *, is_bulk: bool, is_withdrawn: bool) -> None:
    """Post one notice for runs of one channel that were stopped together. `total` counts their descendants too."""
    first, alone = runs[0], len(runs) == 1
    request = crew.store.requests[first.request]
    members = list(dict.fromkeys(run.member for run in runs))
    if alone:
        thread = crew.store.sessions[first.session].thread
        link = f" · 🧵 <#{thread}>" if thread not in (None, first.asked_in) else ""
        lines = [
            f"{wording.format_headline(first)} {format_mention(first.member)}",
            wording.format_statistics(first) + link,
            wording.format_result(first),
        ]
    else:
        subject = ngettext("{count} run", "{count} runs", total) if total else _("Answers")
        heading = f"{wording.ICONS[first.status]} **{subject}** · {first.status.label}"
        lines = [" ".join([heading, *map(format_mention, members[:20])]), wording.format_reason(first)]
        lines += [_format_stopped_run(run) for run in runs[:_LISTED_IN_A_NOTICE]]
        lines += (
            [_("- and {count} more", count=len(runs) - _LISTED_IN_A_NOTICE)] if len(runs) > _LISTED_IN_A_NOTICE else []
        )
    if alone and total > 1:
        lines[0] += " · " + ngettext("{count} run in all", "{count} runs in all", total)
    numbered = [run for run in runs if run.kind is not RunKind.TURN]
    onward = (run for run in numbered[:_LISTED_IN_A_NOTICE] if _can_go_on(crew, run, run.asked_in))
    buttons = [wording.make_continue_button(run, numbered=not alone) for run in onward if not is_withdrawn]
    ping = first.member if len(members) == 1 and first.member != by else None
    post = Post("\n".join(lines), wording.arrange_buttons(buttons), ping=ping, is_bulk=is_bulk)
    quotes = [_quote_statistics(first)] if alone else [_quote_stopped_run(run) for run in runs[:_LISTED_IN_A_NOTICE]]
    purpose = Purpose.RESULT if alone and numbered else Purpose.NOTICE
    crew.outbox.post_answer(
        request,
        post,
        run=first,
        sources=None if alone else BOT,
        quotes=quotes,
        purpose=purpose,
        member=SEVERAL_MEMBERS if members[1:] else "",
    )
    for run in runs:
        parent = crew.store.runs.get(run.parent)
        if run.kind is not RunKind.TURN and not (parent and parent.status.live):
            notify_requester_session(crew, run)


def _build_announcement(crew: Crew, run: Run, session: Session, request: Request, statistics: str) -> Post:
    heading = f"{wording.format_headline(run)} {request.member.mention}\n{statistics}"
    reply_to = request.message if run.kind is RunKind.QUICK else None
    if not session.thread:
        return replace(_build_full_result(crew, run, heading, run.asked_in), ping=run.member, reply_to=reply_to)
    text = f"{heading}\n{_format_excerpt(run)}\n🧵 <#{session.thread}>"
    buttons = _make_continue_buttons(crew, run, _list_read_children(crew, run), run.asked_in)
    return Post(text, wording.arrange_buttons(buttons), ping=run.member, reply_to=reply_to)


def _format_excerpt(run: Run) -> str:
    return truncate_markdown(wording.format_result(run), EXCERPT_CHARACTERS)


def _quote_statistics(run: Run) -> Quote:
    """Return the run's line of statistics, with the sources of its task if it repeats that."""
    line = wording.format_statistics(run, usage := wording.format_usage(run))
    return Quote(BOT if line == usage else run.sources, line, usage)


def _list_read_children(crew: Crew, run: Run) -> list[Run]:
    return [child for child in crew.store.runs.children(run.id) if child.read_by_parent]


def _build_full_result(crew: Crew, run: Run, heading: str, channel: str) -> Post:
    buttons = _make_buttons(crew, run, _list_read_children(crew, run), channel)
    post = Post(f"{heading}\n{wording.format_result(run)}".lstrip("\n"), buttons, collect_result_files(crew, run))
    return _decorate_result(crew, post, run)


def _decorate_result(crew: Crew, post: Post, run: Run) -> Post:
    """Add a note on each patch that a result carries, and then what the features add."""
    post = add_notes(crew, post, [format_patch_note(name, patch) for name, patch in list_patches(crew, post.files)])
    for feature in crew.features:
        if feature.decorate:
            post = call_hook(feature.decorate, crew, post, run) or post
    return post


def _make_buttons(crew: Crew, run: Run, read: Sequence[Run], channel: str) -> tuple[tuple[Button, ...], ...]:
    """Make the buttons of a result in `channel` that stands in for those of the children in `read`."""
    results = [Button(_("Results"), "results", run.id)] if read else []
    onward = _make_continue_buttons(crew, run, read, channel)
    return wording.arrange_buttons([*results, *onward] if run.status is Status.DONE else [*onward, *results])


def _make_continue_buttons(crew: Crew, run: Run, read: Sequence[Run], channel: str) -> list[Button]:
    """Make the button of an unfinished run, or else one for each child in `read` that a limit cut short."""
    is_done = run.status is Status.DONE
    runs = [child for child in read if child.status in (Status.LIMIT_REACHED, Status.TIMED_OUT)] if is_done else [run]
    return [wording.make_continue_button(each, numbered=is_done) for each in runs if _can_go_on(crew, each, channel)]


def _can_go_on(crew: Crew, run: Run, channel: str) -> bool:
    """Whether the run's `Continue` would work in this channel."""
    return run.kind is RunKind.TURN or (
        crew.store.sessions[run.session].goes_on_in(channel) and not crew.store.runs.find_continuation(run)
    )


def _quote_stopped_run(run: Run) -> Quote:
    return Quote((*run.sources, run.answer_source), _format_stopped_run(run), f"- {wording.format_name(run)}")


def _format_stopped_run(run: Run) -> str:
    line = f"- {wording.format_name(run)} {wording.format_task(run, 40)}"
    return (
        f"{line}\n  -# " + _("so far: {work}", work=flatten_markdown(_strip_subtext(wording.get_result(run)), 200))
        if run.result
        else line
    )


def _strip_subtext(text: str) -> str:
    """Remove the marks of small print, which work only at the start of a line."""
    return re.sub(r"(?m)^-# ", "", text)


def notify_requester_session(crew: Crew, run: Run) -> None:
    """Leave the outcome for the channel's agent to read at its next turn, unless it has read it already."""
    requester = crew.store.sessions.get(run.requester_session)
    if requester and requester.depth == 0 and not run.read_by_parent and run.asked_in == requester.place.channel:
        _leave_note(crew, run, requester)


def record_subject_session(crew: Crew, run: Run, subject: Session) -> None:
    """Record that the run was asked for in a reply to that session's result."""
    session = crew.store.sessions[run.session]
    crew.store.sessions.update(session, memo={**session.memo, _SUBJECT: subject.key})


def _notify_subject_session(crew: Crew, run: Run, session: Session) -> None:
    """Leave the outcome for the session whose result the run was about.

    A child in a thread does not see its channel, where its work may have been reviewed.
    """
    subject = crew.store.sessions.get(session.memo.get(_SUBJECT))
    if subject and subject.thread and run.asked_in == subject.place.channel and run.status is Status.DONE:
        _leave_note(crew, run, subject)


def _leave_note(crew: Crew, run: Run, reader: Session) -> None:
    files, sources = collect_result_files(crew, run), (run.answer_source,)
    parts = prompt_text.format_outcome(run, files, _NOTE_TOKENS, sources, "channel")
    attachments = trace_files(to_attachments(files), sources)
    crew.store.inbox.add(InboxItem(session=reader.key, run=None, parts=parts, attachments=attachments))
