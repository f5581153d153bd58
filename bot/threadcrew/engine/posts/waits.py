"""Shows what a run has been waiting for: on its card, or for a turn, which has none, in a reply that goes again."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from threadcrew.core.posts import Post
from threadcrew.core.records import Kind, Run
from threadcrew.core.status import Status

from ..crew import Crew
from ..text import wording
from . import cards

SILENT_SECONDS = 3
_MARK = "-# ⏳ "


@contextmanager
def shown(crew: Crew, run: str, what: str) -> Iterator[None]:
    """For a wait inside a run's task."""
    wait = object()

    def begin() -> None:
        crew.waits.setdefault(run, {})[wait] = what
        _show(crew, run)

    crew.timers.set(wait, crew.clock.now() + SILENT_SECONDS, begin)
    try:
        yield
    finally:
        crew.timers.cancel(wait)
        if crew.waits.get(run, {}).pop(wait, None):
            if not crew.waits[run]:
                del crew.waits[run]
            crew.timers.set(wait, crew.clock.now(), partial(_show, crew, run))


def watch(crew: Crew, run: Run) -> None:
    if run.kind is Kind.TURN and run.status is Status.QUEUED:
        crew.timers.set(("queued", run.id), crew.clock.now() + SILENT_SECONDS, partial(_show, crew, run.id))


def moved(crew: Crew, run: Run) -> None:
    """Its status has changed, so the wait that was shown is over."""
    if run.kind is Kind.TURN:
        crew.timers.cancel(("queued", run.id))
        _say(crew, run, "")
        watch(crew, run)


def _show(crew: Crew, run_id: str) -> None:
    with crew.store.transaction():
        if (run := crew.store.runs.get(run_id)) is None or not run.status.live:
            return
        if run.kind is not Kind.TURN:
            cards.touch(crew, run)
        else:
            _say(crew, run, "" if _is_behind_their_own(crew, run) else cards.awaited(crew, run))
            watch(crew, run)


def _is_behind_their_own(crew: Crew, turn: Run) -> bool:
    """One notice for each member, or a flood of messages would be met with a flood of notices."""
    if turn.status is not Status.QUEUED:
        return False
    queued = (run for run in crew.store.runs.live_in_session(turn.session) if run.status is Status.QUEUED)
    return next(run.id for run in queued if run.member == turn.member) != turn.id


def _say(crew: Crew, turn: Run, what: str) -> None:
    """As the turn's draft, so that whatever it says next takes its place. A draft with words of its own stays."""
    draft = crew.store.posts.draft_of(turn.id)
    if draft and not draft.post.text.startswith(_MARK):
        return
    if not what:
        if draft:
            crew.outbox.retract(draft)
        return
    request = crew.store.requests[turn.request]
    post = Post(f"{_MARK}{wording.handle(turn)} waits for {what}.", reply_to=request.message)
    crew.outbox.draft(turn, request.place, post)
