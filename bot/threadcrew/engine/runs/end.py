"""Ends a run in one transaction: its status, its descendants, its partial work, and who is told of the outcome."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from threadcrew.core.agent.loop import UNKNOWN_OUTCOME
from threadcrew.core.chat.people import format_mention
from threadcrew.core.errors import LimitReached
from threadcrew.core.formatting import truncate
from threadcrew.core.i18n import _, join, localize, to_stored
from threadcrew.core.llm.transcript import Message
from threadcrew.core.llm.visible_text import (
    extract_visible_draft,
    extract_visible_text,
    find_written_calls,
    is_silent_reply,
)
from threadcrew.core.policy.views import OPERATOR, render_messages
from threadcrew.core.records import ReportedBy, Run, RunKind, Session
from threadcrew.core.status import RunEvent, Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.feature import call_hook
from threadcrew.engine.language import in_public_language, use_language_of
from threadcrew.engine.policy import budget, holds, viewers
from threadcrew.engine.posts import audit_log, cards, outcomes, remarks
from threadcrew.engine.text import wording
from threadcrew.store.runs import RunChanges

from . import interim_text, questions, transitions
from .transitions import apply_event

_FEW_CHANNELS = 10
_PARTIAL_WORK_CHARACTERS = 3000
_PARTIAL_WORK_ENTRIES = 100


def handle_final_reply(crew: Crew, run: Run, reply: Message, warning: str, before_end: Callable[[], None]) -> bool:
    """End the run on its model's answer, or have it wait for its children. Returns False if it has more to read, and
    must go on.

    `warning` is a line of the bot's to go under the answer, or "". `before_end` is called just before the run ends.
    """
    store = crew.store
    answer, is_child = extract_visible_text(reply.text), run.kind is not RunKind.TURN
    if store.inbox.count_unread(run.session, run.id):
        text = _add_line(interim_text.compose_progress_text(crew, run, answer), warning)
        if text and store.files.of_result(run.session, run.id):
            text = _add_line(
                text, _("-# A newer message has overtaken this answer. Its files will come with the final one.")
            )
        outcomes.post_interim_text(crew, run, text)
        if entry := store.transcript.last_reply(run):  # without a thread, it can only go with the result
            interim_text.remember_interim_text(crew, run, entry.id, reply)
        return False
    if is_child and store.runs.has_live_children(run.id):
        outcomes.post_interim_text(crew, run, _add_line(interim_text.compose_progress_text(crew, run, answer), warning))
        transitions.wait_for_children(crew, run)
        return True
    if is_child and transitions.deliver_child_outcomes(crew, run):
        outcomes.delete_draft(crew, run)
        return False
    reported_by = (
        ReportedBy.SILENCE if is_silent_reply(reply.text) or (not answer and _is_unattended(crew, run)) else None
    )
    before_end()
    answer = interim_text.compose_text(crew, run, answer)
    end_run(crew, run, RunEvent.FINISH, answer=_add_line(answer, warning), reported_by=reported_by)
    return True


def _add_line(text: str, line: str) -> str:
    return join("\n", [text, line]) if line else text


@in_public_language
def end_run(
    crew: Crew, run: Run, event: RunEvent, *, answer: str = "", reason: str = "", reported_by: ReportedBy | None = None
) -> int:
    """End the run, and return the count of it and the descendants that end with it.

    With `reported_by`, it gets no post of its own.
    """
    store = crew.store
    if not apply_event(crew, run, event, **format_reasons(reason)):
        return 0
    holds.settle_run_holds(crew, run)
    count = (run.kind is not RunKind.TURN) + _end_descendants(crew, run, event)
    children, done = store.runs.children(run.id), run.status is Status.DONE
    left_out = [child for child in children if not (answer and (done or child.read_by_parent))]
    if run.kind is not RunKind.TURN and not done:
        transitions.deliver_child_outcomes(crew, run)  # for `Continue`
    if not done:
        _make_session_continuable(crew, run)
    result = answer if done or answer else _format_partial_work(crew, run)
    if run.kind is not RunKind.TURN and left_out:
        result = join("\n\n", [result, *_format_child_results(run, left_out)])
    if done and (result or store.files.of_result(run.session, run.id)):
        reported_by = None  # silence is for having nothing to say
    if run.kind is RunKind.TURN:
        reported_by = reported_by or ReportedBy.POST  # no parent or thread can stand in for it
    english, local = to_stored(result)
    store.runs.update(run, result=english, local_result=local, has_answer=bool(answer), reported_by=reported_by)
    _release_resources(crew, run)
    if run.kind is RunKind.TURN:
        _report_turn(crew, run, children)
    else:
        _report_child(crew, run)
        if run.parent and (parent := store.runs.get(run.parent)):
            transitions.wake_if_ready(crew, parent)
    outcomes.delete_draft(crew, run)
    if store.footnotes.render_pending(run.request) and not store.runs.live_of_request(run.request):
        crew.outbox.post_footnotes(store.requests[run.request], run)
    if run.status in (Status.FAILED, Status.LIMIT_REACHED) and reported_by in (None, ReportedBy.POST):
        _tally_ending(
            crew, [run], _format_log_line(wording.format_headline(run), format_mention(run.member), reason), reason
        )
    for listener in crew.on_run_end:
        call_hook(listener, run)
    return count


def format_reasons(reason: str) -> RunChanges:
    """Return why a run ended as it is stored: in English for models, and in the current language for people."""
    english, local = to_stored(reason)
    return {"reason": english, "local_reason": local}


def _format_log_line(runs: str, members: str, reason: str) -> str:
    return join("\n", [_("{runs} for {members}", runs=runs, members=members), reason])


def _end_together(crew: Crew, runs: list[Run], event: RunEvent, reason: str) -> None:
    announce_together(crew, ended := end_unannounced(crew, runs, event, reason))
    log_together(crew, [run for run, __ in ended], reason)


def end_unannounced(crew: Crew, runs: list[Run], event: RunEvent, reason: str) -> list[tuple[Run, int]]:
    """End the runs without a notice.

    Returns those that did not end with a parent, each with the count of itself and its descendants.
    """
    # Parents are older than their children, and go first so that no child's end wakes one.
    fresh = (crew.store.runs[stale.id] for stale in sorted(runs, key=lambda run: run.created_at))
    return [
        (run, end_run(crew, run, event, reason=reason, reported_by=ReportedBy.NOTICE))
        for run in fresh
        if run.status.live
    ]


def announce_together(
    crew: Crew, ended: list[tuple[Run, int]], by: str = "", *, channels: int = 0, is_withdrawn: bool = False
) -> None:
    """Post one notice in each channel for runs that ended together.

    If these are only some of them, `channels` counts those of all.
    """
    stopped: dict[str, list[Run]] = {}
    counts: Counter[str] = Counter()
    for run, count in ended:
        counts[run.asked_in] += count
        stopped.setdefault(run.asked_in, []).append(run)
    for channel, group in stopped.items():
        with use_language_of(crew, group[0]):
            is_bulk = (channels or len(stopped)) > _FEW_CHANNELS
            outcomes.announce_stop(crew, group, counts[channel], by, is_bulk=is_bulk, is_withdrawn=is_withdrawn)


def log_together(crew: Crew, runs: list[Run], reason: str, *, by_moderator: bool = False) -> None:
    """Log runs that ended together, in one line for each server. Only a moderator's act is never summed up."""
    for guild in dict.fromkeys(run.guild for run in runs):
        group = [run for run in runs if run.guild == guild]
        named, rest = group[: audit_log.MAX_NAMED], len(group[audit_log.MAX_NAMED :])
        names = f"{wording.ICONS[group[0].status]} {', '.join(map(wording.format_name, named))}"
        whose = join(" ", map(format_mention, dict.fromkeys(run.member for run in named)))
        line = _format_log_line(_("{names} and {rest} more", names=names, rest=rest) if rest else names, whose, reason)
        if by_moderator:
            audit_log.record(crew, crew.store.requests[group[0].request].place, line, *named)
        else:
            _tally_ending(crew, named, line, reason)


def _tally_ending(crew: Crew, runs: list[Run], line: str, reason: str) -> None:
    place, what = crew.store.requests[runs[0].request].place, join(" ", [wording.ICONS[runs[0].status], reason])
    crew.store.after_commit(partial(audit_log.tally, crew, place, what, *runs, line=line))


def end_at_limit(crew: Crew, run: Run, reached: LimitReached, answer: str = "") -> None:
    """End the run because a limit is used up. `answer` is its write-up.

    A shared limit also ends the request's other runs, except those that have yet to write up.
    """
    if reached.daily:
        _mark_hindered(crew, run)
    if answer or not reached.shared:
        end_run(crew, run, RunEvent.HIT_LIMIT, answer=answer, reason=localize(reached))
    if reached.shared:
        live = crew.store.runs.live_of_request(run.request)
        stuck = [each for each in live if each.id == run.id or not budget.could_write_up(crew, each)]
        _end_together(crew, stuck, RunEvent.HIT_LIMIT, localize(reached))


def end_hindered(crew: Crew, run: Run, event: RunEvent, reason: str, answer: str = "") -> None:
    """End the run for a cause that is not its own, such as an outage."""
    _mark_hindered(crew, run)
    end_run(crew, run, event, answer=answer, reason=reason)


def _mark_hindered(crew: Crew, run: Run) -> None:
    crew.store.requests.update(crew.store.requests[run.request], hindered=True)


def _end_descendants(crew: Crew, run: Run, event: RunEvent) -> int:
    if run.kind is RunKind.TURN:
        return 0  # its children announce themselves
    if not (live := [child for child in crew.store.runs.children(run.id) if child.status.live]):
        return 0
    fate = event if event is RunEvent.HIT_LIMIT else RunEvent.KILL
    reason = _("The run that started it, #{number}, ended: {status}.", number=run.number, status=run.status.label)
    return sum(end_run(crew, child, fate, reason=reason, reported_by=ReportedBy.NOTICE) for child in live)


def _make_session_continuable(crew: Crew, run: Run) -> None:
    """Give every open call a result, and keep what is unread for the session's next run."""
    store = crew.store
    if step := store.steps.get(run.id):
        store.transcript.append(store.steps.to_entries(run, step, missing=UNKNOWN_OUTCOME))
        store.steps.remove(step)
    for item in store.inbox.unread(run.session, run.id):
        if item.message and run.kind is RunKind.TURN:
            store.inbox.remove(item)  # the very request that was stopped
        else:
            store.inbox.update(item, run=None)


def _release_resources(crew: Crew, run: Run) -> None:
    store = crew.store
    questions.cancel_question(crew, run)
    session = store.sessions[run.session]
    store.sessions.update(
        session, touched_at=crew.clock.now(), bound_at=session.bound_at if session.mode == "session" else 0
    )
    store.after_commit(partial(crew.runtime_for(crew.settings.agents.get(run.agent)).release, run))
    crew.totals[f"{'turns' if run.kind is RunKind.TURN else 'runs'}:{run.status}"] += 1
    if run.kind is RunKind.QUICK:
        crew.scheduler.start_next(run.requester_session)


def _choose_reporter(crew: Crew, run: Run) -> ReportedBy | None:
    """Decide how an ended run's outcome is reported, unless it chose silence or was stopped. None while that cannot be
    known.

    This alone decides; the other functions ask it again whenever the answer may have changed.
    """
    parent = crew.store.runs.get(run.parent) if run.parent else None
    if parent and parent.kind is RunKind.TURN:
        if parent.status.live:
            return None  # it may yet read the outcome, and answer with it
        if run.read_by_parent and parent.status is Status.DONE and parent.result:
            return ReportedBy.PARENT
    if crew.store.sessions[run.session].awaits_thread:
        return None  # the whole result goes there, and the announce links to it
    return ReportedBy.PARENT if parent and parent.kind is not RunKind.TURN else ReportedBy.POST


def _is_unattended(crew: Crew, run: Run) -> bool:
    """Whether a schedule or a webhook started the run. Nobody waits for it, so its silence leaves no trace."""
    return not run.parent and crew.store.requests[run.request].unattended


def _report_turn(crew: Crew, turn: Run, children: list[Run]) -> None:
    if turn.reported_by is not ReportedBy.NOTICE:
        outcomes.post_turn_outcome(crew, turn, children)
    for child in (child for child in children if not child.status.live):
        if child.reported_by is None:
            _report_if_decided(crew, child)
        elif child.reported_by is ReportedBy.NOTICE:
            outcomes.notify_requester_session(crew, child)  # that was left out while this turn could still yield
        elif child.reported_by is ReportedBy.SILENCE and not turn.result:
            cards.show_card_now(crew, child)


def _report_child(crew: Crew, run: Run) -> None:
    session = crew.store.sessions[run.session]
    if run.reported_by is None:
        remarks.remove_repeated(crew, run)
        outcomes.post_in_thread(crew, run, session)
        _report_if_decided(crew, run)
        return
    _close_if_temporary(crew, session)
    if run.reported_by is ReportedBy.SILENCE and _is_unattended(crew, run):
        if card := crew.store.posts.get(run.card):
            crew.outbox.retract(card)
    elif run.reported_by is ReportedBy.SILENCE and _choose_reporter(crew, run) is ReportedBy.POST:
        cards.show_card_now(crew, run)  # its closed card may be all that shows of the request


def report_after_thread(crew: Crew, session: Session) -> None:
    """Report the ended runs of a session that now has its thread, or will get none. A child never waits for that."""
    for run in (run for run in crew.store.runs.of_session(session.key) if not run.status.live):
        with use_language_of(crew, run):
            if run.result or run.reported_by is None:
                remarks.remove_repeated(crew, run)
                outcomes.post_in_thread(crew, run, session)
            if run.reported_by is None:
                _report_if_decided(crew, run)
            else:
                _close_if_temporary(crew, session)


def _report_if_decided(crew: Crew, run: Run) -> None:
    if (reported_by := _choose_reporter(crew, run)) is None:
        return
    if reported_by is ReportedBy.POST:
        outcomes.announce_outcome(crew, run)
    crew.store.runs.update(run, reported_by=reported_by)
    _close_if_temporary(crew, crew.store.sessions[run.session])


def _close_if_temporary(crew: Crew, session: Session) -> None:
    """Close a session with `cleanup: delete` once all that it had to say is said."""
    if session.cleanup == "delete" and not session.awaits_thread and not crew.store.runs.live_in_session(session.key):
        crew.store.sessions.update(session, closed=True, bound_at=0)
        if session.thread:
            crew.outbox.archive_thread(session.place.account, session.thread)


def get_visible_stream(crew: Crew, run: Run) -> str:
    """Return what people may see of the reply that is arriving."""
    return extract_visible_draft(
        crew.scheduler.streamed_text(run), starts_in_reasoning=run.usage.model in crew.starts_in_reasoning
    )


def _format_partial_work(crew: Crew, run: Run) -> str:
    """Format the tools that the run called, and its last words, down to those that were still streaming."""
    entries = crew.store.transcript.latest(run.session, _PARTIAL_WORK_ENTRIES) if run.started_at else []
    replies = [entry for entry in entries if entry.run == run.id and entry.message.role == "assistant"]
    own, tools = render_messages(replies, OPERATOR), [tool.spec.name for tool in crew.tools]
    held = {source for entry in entries if entry.run == run.id for source in entry.sources}
    may_post = viewers.may_post_steps(crew, run, held)
    texts = [get_visible_stream(crew, run) if may_post else _("-# Its words so far are in its log.")]
    said = (
        extract_visible_text(each.text, tools)
        for each in reversed(own)
        if may_post and (each.calls or not find_written_calls(each.text, tools))
    )
    for text in filter(None, said):
        if any(texts) and len(text) + sum(map(len, texts)) > _PARTIAL_WORK_CHARACTERS:
            break
        texts.insert(0, text)
    calls = Counter(truncate(call.name, 40) for message in own for call in message.calls)
    used = (
        _("-# Tools called: {tools}", tools=", ".join(f"{name} ×{count}" for name, count in calls.most_common(8)))
        if calls
        else ""
    )
    return join("\n", [used, *texts])


def _format_child_results(orchestrator: Run, children: list[Run]) -> list[str]:
    """Format the results of its children, who report to nobody else.

    Why they ended is left out where the orchestrator's own ending explains it.
    """
    if orchestrator.status is Status.DONE:
        return [
            join("\n", [wording.format_headline(run), wording.format_result(run)])
            for run in children
            if run.result or run.reason
        ]
    return [join("\n", [wording.format_headline(run), wording.get_result(run)]) for run in children if run.result]
