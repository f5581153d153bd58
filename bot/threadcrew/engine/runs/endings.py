"""How a run ends: its status, its descendants, its parent's inbox and its announce, in one transaction."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from threadcrew.core.errors import LimitReached
from threadcrew.core.loop import UNKNOWN_OUTCOME
from threadcrew.core.people import mention
from threadcrew.core.records import Kind, Run, Told
from threadcrew.core.speech import is_silence, spoken
from threadcrew.core.status import Event, Status
from threadcrew.core.transcript import Message

from ..crew import Crew
from ..policy import holds
from ..posts import audit, outcomes
from ..provenance import pass_words
from ..text import wording
from . import partial_work, questions, telling, unsaid, waiting
from .transitions import move

_MOST_LOGGED = 20  # with their ids, these fill one message of the log channel


def conclude(crew: Crew, run: Run, reply: Message, before_end: Callable[[], None]) -> bool:
    """The model has answered. False if that does not end its work, because it has more to read."""
    store = crew.store
    answer, is_child = spoken(reply.text), run.kind is not Kind.TURN
    if store.inbox.count_unread(run.session, run.id):
        outcomes.say_in_passing(crew, run, unsaid.take_in_passing(crew, run, answer))
        return False
    if is_child and store.runs.has_live_children(run.id):
        outcomes.say_in_passing(crew, run, unsaid.take_in_passing(crew, run, answer))
        waiting.wait_for_children(crew, run)
        return True
    if is_child and waiting.hand_over(crew, run):
        outcomes.withdraw_draft(crew, run)
        return False
    told = Told.SILENCE if is_silence(reply.text) or (not answer and telling.is_unasked(crew, run)) else None
    before_end()
    end(crew, run, Event.FINISH, answer=unsaid.take(crew, run, answer), told=told)
    return True


def end(crew: Crew, run: Run, event: Event, *, answer: str = "", reason: str = "", told: Told | None = None) -> int:
    """End the run, and count it and the descendants that end with it. With `told`, it gets no post of its own."""
    store = crew.store
    if not move(crew, run, event, reason=reason):
        return 0
    holds.close(crew, run)
    count = (run.kind is not Kind.TURN) + _end_descendants(crew, run, event)
    children, done = store.runs.children(run.id), run.status is Status.DONE
    if not done:
        _leave_continuable(crew, run)
    result = answer if done else partial_work.its_own(crew, run)
    if run.kind is not Kind.TURN and not answer:
        result = "\n\n".join(filter(None, (result, *partial_work.its_childrens(run, children))))
        pass_words(crew, run.session, sessions=[child.session for child in children])
    if done and (result or store.files.of_result(run.session, run.id)):
        told = None  # silence is for having nothing to say
    store.runs.update(run, result=result, told=told)
    _let_go(crew, run)
    if run.kind is Kind.TURN:
        telling.turn_ended(crew, run, children)
    else:
        telling.child_ended(crew, run)
        if run.parent and (parent := store.runs.get(run.parent)):
            waiting.wake_if_ready(crew, parent)
    outcomes.withdraw_draft(crew, run)
    if store.footnotes.owed(run.request) and not store.runs.live_of_request(run.request):
        crew.outbox.say_footnotes(store.requests[run.request], run)
    if run.status in (Status.FAILED, Status.LIMIT_REACHED) and told is None:
        line = f"{wording.headline(run)} for {mention(run.member)}\n{reason}"
        audit.record(crew, store.requests[run.request].place, line, run)
    for listener in crew.on_ending:
        listener(run)
    return count


def end_together(crew: Crew, runs: list[Run], event: Event, reason: str) -> None:
    announce_together(crew, end_unannounced(crew, runs, event, reason), reason)


def end_unannounced(crew: Crew, runs: list[Run], event: Event, reason: str) -> list[tuple[Run, int]]:
    """Those that did not end with a parent, each with the count of itself and its descendants."""
    # Parents are older than their children, and go first so that no child's end wakes one.
    fresh = (crew.store.runs[stale.id] for stale in sorted(runs, key=lambda run: run.created_at))
    return [(run, end(crew, run, event, reason=reason, told=Told.NOTICE)) for run in fresh if run.status.live]


def announce_together(crew: Crew, ended: list[tuple[Run, int]], reason: str, by: str = "") -> None:
    """One notice in each channel."""
    store = crew.store
    stopped: dict[str, list[Run]] = {}
    counts: Counter[str] = Counter()
    for run, count in ended:
        counts[run.asked_in] += count
        stopped.setdefault(run.asked_in, []).append(run)
    for channel, group in stopped.items():
        outcomes.announce_stop(crew, group, counts[channel], by)
        named, rest = group[:_MOST_LOGGED], len(group[_MOST_LOGGED:])
        names = ", ".join(map(wording.handle, named)) + f" and {rest} more" * bool(rest)
        whose = " ".join(map(mention, dict.fromkeys(run.member for run in named)))
        text = f"{wording.ICONS[group[0].status]} {names} for {whose}\n{reason}"
        audit.record(crew, store.requests[group[0].request].place, text, *named)


def reach_limit(crew: Crew, run: Run, reached: LimitReached) -> None:
    if reached.shared:
        end_together(crew, crew.store.runs.live_of_request(run.request), Event.HIT_LIMIT, str(reached))
    else:
        end(crew, run, Event.HIT_LIMIT, reason=str(reached))


def _end_descendants(crew: Crew, run: Run, event: Event) -> int:
    if run.kind is Kind.TURN:
        return 0  # its children announce themselves
    fate = event if event is Event.HIT_LIMIT else Event.KILL
    reason = f"Its parent, #{run.number}, ended: {run.status}."
    live = [child for child in crew.store.runs.children(run.id) if child.status.live]
    return sum(end(crew, child, fate, reason=reason, told=Told.NOTICE) for child in live)


def _leave_continuable(crew: Crew, run: Run) -> None:
    """Every call gets a result, and what is unread waits for the session's next run."""
    store = crew.store
    if step := store.steps.get(run.id):
        store.transcript.append(run.session, run.id, store.steps.messages(step, missing=UNKNOWN_OUTCOME))
        store.steps.remove(step)
    for letter in store.inbox.unread(run.session, run.id):
        if letter.message and run.kind is Kind.TURN:
            store.inbox.remove(letter)  # the very request that was stopped
        else:
            store.inbox.update(letter, run=None)


def _let_go(crew: Crew, run: Run) -> None:
    store = crew.store
    questions.withdraw(crew, run)
    session = store.sessions[run.session]
    store.sessions.update(
        session, touched_at=crew.clock.now(), bound_at=session.bound_at if session.mode == "session" else 0
    )
    store.after_commit(partial(crew.runtime_for(crew.settings.agents.get(run.agent)).release, run))
    crew.totals[f"{'turns' if run.kind is Kind.TURN else 'runs'}:{run.status}"] += 1
    if run.kind is Kind.QUICK:
        crew.scheduler.advance(run.requester_session)
