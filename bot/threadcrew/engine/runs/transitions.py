"""Changes a run's status, and keeps its clock, card and place in the queue in step.

That includes a parent's wait for its children, from which it is woken once with their outcomes.
"""

import logging
from functools import partial
from typing import Unpack

from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.llm.parts import Part
from threadcrew.core.records import InboxItem, Run, RunKind, WaitReason
from threadcrew.core.sources import BOT
from threadcrew.core.status import RunEvent, Status, next_status
from threadcrew.engine.crew import Crew
from threadcrew.engine.posts import cards
from threadcrew.engine.posts.cards import reset_wait_notice
from threadcrew.engine.posts.result_files import collect_result_files, to_attachments
from threadcrew.engine.provenance import trace_files
from threadcrew.engine.text import prompt_text
from threadcrew.store.runs import RunChanges

_OUTCOME_TOKENS = 10_000
_WHAT_NEXT = (
    "Nobody has seen these outcomes. If the request needs a further step, do it now, or spawn it with any `files` it "
    "needs and yield again. Otherwise answer with the results themselves: your answer is posted in their place, "
    "and their files go with it. Attach any that you change."
)
_NO_MORE_TOOLS = "Part of this work was killed. Start nothing new; report what there is, which nobody has seen."

log = logging.getLogger(__name__)


def apply_event(crew: Crew, run: Run, event: RunEvent, **changes: Unpack[RunChanges]) -> bool:
    """Move the run to the status that `event` leads to. Returns False, with nothing changed, if there is none.

    `run` must have been read in this transaction.
    """
    status, now, tick = next_status(run.status, event), crew.clock.now(), crew.clock.monotonic()
    if status is None:
        return False
    changes |= {
        "status": status,
        "seconds": run.running_seconds(tick),
        "running_since": None,
        "current_tool": "",
        "activity": "",
    }
    if status is Status.RUNNING:
        changes |= {
            "running_since": tick,
            "started_at": run.started_at or now,
            "generation": run.progress.generation + 1,
        }
    elif not status.live:
        changes |= {"ended_at": now, "wait_reason": None}
    crew.store.runs.update(run, **changes)
    cards.refresh_card(crew, run)
    reset_wait_notice(crew, run)
    if status is Status.QUEUED:
        crew.scheduler.start_next(run.session)
    elif status is not Status.RUNNING:
        crew.scheduler.stop(run)
    if not status.live:
        cards.refresh_anchor(crew, run)
        # A scheduled run's label quotes its task, and forgetting does not reach the log.
        labelled = run.label and not crew.store.requests[run.request].unattended
        who = f"{run.agent}, {run.label}" if labelled else run.agent
        crew.store.after_commit(partial(log.info, "run %s (%s): %s", run.id, who, status))
    return True


def has_unread_children(crew: Crew, parent: Run) -> bool:
    """Whether the parent has a child, ended or not, whose outcome it has not been given."""
    return any(not child.read_by_parent for child in crew.store.runs.children(parent.id))


def wait_for_children(crew: Crew, parent: Run) -> None:
    """Make the parent wait until its children have ended, or it is steered."""
    apply_event(crew, parent, RunEvent.WAIT, wait_reason=WaitReason.CHILDREN, yielded=False)
    if crew.store.inbox.has_steer(parent.session, parent.id):
        wake_parent(crew, parent)  # it came while the step that yielded was under way
    wake_if_ready(crew, parent)


def wake_if_ready(crew: Crew, parent: Run) -> None:
    """Wake a waiting parent if none of its children is live."""
    if is_waiting_for_children(parent) and not crew.store.runs.has_live_children(parent.id):
        wake_parent(crew, parent)


def is_waiting_for_children(parent: Run) -> bool:
    return parent.status is Status.WAITING and parent.progress.wait_reason is WaitReason.CHILDREN


def wake_parent(crew: Crew, parent: Run) -> None:
    """Give the parent its children's outcomes, and queue it again."""
    deliver_child_outcomes(crew, parent)
    apply_event(
        crew,
        parent,
        RunEvent.WAKE,
        wait_reason=None,
        uncounted_steps=parent.progress.steps if parent.kind is RunKind.TURN else 0,
    )


def deliver_child_outcomes(crew: Crew, parent: Run) -> bool:
    """Put the outcomes that the parent has not read in its inbox, and say whether there were any."""
    store = crew.store
    children = store.runs.children(parent.id)
    unread = [child for child in children if not (child.status.live or child.read_by_parent)]
    if not unread:
        return False
    last_word = store.requests[parent.request].closed and not any(child.status.live for child in children)
    parts, attachments = list[Part](), list[Attachment]()
    for child in unread:
        # Nothing of it is posted yet, so it is shown only where all that the child had read may be.
        files, last = collect_result_files(crew, child), store.transcript.last_reply(child)
        parts += prompt_text.format_outcome(
            child, files, _OUTCOME_TOKENS, (child.answer_source, *(last.reads if last else ()))
        )
        attachments += trace_files(to_attachments(files), (child.answer_source,))
    if parent.status.live:  # the run that continues it has a request of its own, and does not send their files
        parts.append(Part(_NO_MORE_TOOLS if last_word else _WHAT_NEXT, BOT))
        store.runs.update(parent, report_only=parent.progress.report_only or last_word)
    store.inbox.add(
        InboxItem(session=parent.session, run=parent.id, parts=tuple(parts), attachments=tuple(attachments))
    )
    for child in unread:
        store.runs.update(child, read_by_parent=True)
    return True
