"""The one way to stop work: halt the runs, store that, and tell each feature.

A stop works while the database takes no writes, and it is final: no late result, no revival, and no more spawns for
that request.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from threadcrew.core.chat.people import Member
from threadcrew.core.formatting import escape_markdown
from threadcrew.core.i18n import _, join
from threadcrew.core.records import ReportedBy, Run, RunKind
from threadcrew.core.status import RunEvent
from threadcrew.engine.crew import Crew
from threadcrew.engine.feature import Feature
from threadcrew.engine.language import use_language_of
from threadcrew.engine.text import wording
from threadcrew.engine.write_queue import IfFailed, PendingWrite
from threadcrew.store.database import is_write_failure

from . import end, session_end
from .selector import Selector, include_descendants

RUNS_AT_ONCE = 40  # more would hold up the event loop
_DISCONNECT_SECONDS = 0.02

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Stop:
    """An order to stop work: which, on whose word, and why."""

    selector: Selector
    by: Member | None = None
    why: str = ""  # the whole reason, if it is more than who asked
    pausing: bool = False  # a pause judges no run, so members may go on from theirs once it is over
    logged: bool = False  # its command writes the one line in the log channel
    is_withdrawn: bool = False  # the request is about to be erased, so there is nothing to continue

    @property
    def reason(self) -> str:
        return self.why or (
            _("Killed by {name}.", name=escape_markdown(self.by.name, 40)) if self.by else _("Killed by the bot.")
        )


@dataclass(frozen=True, slots=True)
class Stopped:
    """What a stop has ended."""

    runs: list[Run] = field(default_factory=list)  # with their descendants
    remark: str = ""  # what the features say that they have stopped

    @property
    def count(self) -> int:
        """How many runs it kills. Turns are not counted."""
        return sum(run.kind is not RunKind.TURN for run in self.runs)


def _log_crashes(write: Callable[[], object]) -> None:
    try:
        write()
    except Exception:
        log.exception("a stop broke")


def stop(
    crew: Crew,
    order: Stop,
    *,
    then: Callable[[Stopped], object] = lambda __: None,
    guard: Callable[[Callable[[], object]], None] = _log_crashes,
    make_note: Callable[[], bytes] | None = None,
) -> PendingWrite:
    """Halt the selected runs at once, and store their end as soon as the database takes it.

    For a command: `then` is its own part of the transaction, `guard` makes the write and answers what it raises, and
    `make_note` says how to repeat it after a restart. The halted runs end whatever those do.
    """
    queue = crew.write_queue
    halted = [run for run in order.selector.find_runs(crew) if not queue.is_halted(run)]
    for run in halted:
        crew.scheduler.halt(run)
        crew.runtime_for(crew.settings.agents.get(run.agent)).release(run)

    def write() -> None:
        guard(partial(_store_stop, crew, order, halted, then))
        if left := [run for run in _reload_live(crew, halted) if not run.reported_by]:
            with crew.store.transaction():
                _end_runs(crew, order, left, in_batches=True)

    # A member's stop that finds nothing must not hold up other writes. A message of theirs may wait behind a lock.
    if_failed: IfFailed = "wait" if halted or not order.by or order.by.moderator else "refuse"
    return queue.submit(
        write,
        if_failed,
        halted=[run.id for run in halted],
        make_note=make_note if if_failed == "wait" else None,
        delay=_DISCONNECT_SECONDS if len(halted) > RUNS_AT_ONCE else 0,  # a long write would keep connections open
    )


def stop_in_transaction(crew: Crew, order: Stop) -> Stopped:
    """Stop work as part of the caller's transaction. The runs halt as it commits, and go on if it is undone."""
    return _store_stop(crew, order, [], lambda __: None, in_batches=False)


def finish_interrupted_stop(crew: Crew) -> None:
    """End, at start, the runs of a stop whose last batch the bot did not outlive."""
    if marked := [run for run in crew.store.runs.live() if run.reported_by]:
        stop_in_transaction(crew, Stop(Selector.of(marked), why=wording.format_reason(marked[0])))


def handle_message_deleted(crew: Crew, message: str) -> None:
    """Stop the runs that a deleted message asked for."""
    selector = Selector(message=message)
    if selector.find_runs(crew) or crew.write_queue:  # where the message itself may be waiting
        stop(
            crew, Stop(selector, why=_("Killed because the message that asked for it was deleted."), is_withdrawn=True)
        )


def _store_stop(
    crew: Crew, order: Stop, halted: list[Run], then: Callable[[Stopped], object], *, in_batches: bool = True
) -> Stopped:
    store, by = crew.store, order.by
    with store.transaction():
        # Selected again, as messages that waited ahead of this write may have started more.
        runs = order.selector.find_runs(crew, also=_reload_live(crew, halted))
        for request in {run.request for run in runs}:
            store.requests.update(store.requests[request], closed=True)
        for run in runs:
            if by and by.id != run.member and by.moderator and not order.pausing:
                store.runs.update(run, killed_by_moderator=True)
        ids = {run.id for run in runs}

        def covers(run: Run) -> bool:
            return run.id in ids or order.selector.matches(crew, run)

        remarks = [_stop_feature(crew, feature, covers, order.reason) for feature in crew.features]
        then(stopped := Stopped(runs, join(" ", remarks)))
        _end_runs(crew, order, runs, in_batches=in_batches)
    return stopped


def _stop_feature(crew: Crew, feature: Feature, covers: Callable[[Run], bool], reason: str) -> str:
    """Call a feature's `stop` hook. One that breaks undoes neither the stop nor its command."""
    try:
        return feature.stop(crew, covers, reason) if feature.stop else ""
    except Exception as error:
        if is_write_failure(error):
            raise
        log.exception("the feature %s broke in a stop", feature.name)
        return _(
            "⚠️ Some work of {feature} may go on. The bot's log has the details.", feature=feature.name.replace("_", " ")
        )


def _reload_live(crew: Crew, runs: list[Run]) -> list[Run]:
    return [run for run in (crew.store.runs.get(stale.id) for stale in runs) if run and run.status.live]


def _end_runs(crew: Crew, order: Stop, runs: list[Run], *, in_batches: bool) -> None:
    """End the first batch of runs in this transaction, and queue the rest ahead of every other write.

    A channel's notice goes with the last batch that has a run of its.
    """
    by = order.by
    earlier: list[tuple[Run, int]] = []
    batches = _split_into_batches(crew, runs) if in_batches and len(runs) > RUNS_AT_ONCE else [runs]
    last_batches = {run.asked_in: batch for batch in batches for run in batch}

    def end_batch(batch: Sequence[Run]) -> None:
        with crew.store.transaction():
            ended = end.end_unannounced(crew, list(batch), RunEvent.KILL, order.reason)
            crew.store.after_commit(partial(earlier.extend, ended))
            if finished := {run.asked_in for run in batch if last_batches[run.asked_in] is batch}:
                there = [(run, count) for run, count in earlier + ended if run.asked_in in finished]
                end.announce_together(
                    crew, there, by.id if by else "", channels=len(last_batches), is_withdrawn=order.is_withdrawn
                )
            if batch is batches[-1] and not order.logged:
                all_ended = [run for run, __ in earlier + ended]
                end.log_together(crew, all_ended, order.reason, by_moderator=bool(by and by.moderator))
            for run in batch:
                session_end.close_killed_session(crew, run, by)

    first, *rest = batches
    for run in (run for batch in rest for run in batch):
        crew.store.runs.update(run, reported_by=ReportedBy.NOTICE)  # for `finish_interrupted_stop`
        with use_language_of(crew, run):
            crew.store.runs.update(run, **end.format_reasons(order.reason))
    end_batch(first)
    writes = [PendingWrite(partial(end_batch, batch), [run.id for run in batch]) for batch in rest]
    crew.store.after_commit(partial(crew.write_queue.put_first, writes))


def _split_into_batches(crew: Crew, runs: list[Run]) -> list[list[Run]]:
    """Make a batch of each turn, and of each other run with its descendants. The oldest come first."""
    parents = {run.id for run in runs if run.kind is not RunKind.TURN}
    heads = sorted((run for run in runs if run.parent not in parents), key=lambda run: run.created_at)
    return [[head] if head.kind is RunKind.TURN else include_descendants(crew, [head]) for head in heads]
