"""A parent waits for its children, and is woken once with their outcomes."""

from threadcrew.core.records import Awaits, Kind, Letter, Run
from threadcrew.core.status import Event, Status

from ..crew import Crew
from ..posts.result_files import as_attachments, files_of
from ..provenance import pass_words
from ..text import prompting
from .transitions import move

_OUTCOME_TOKENS = 10_000
_WHAT_NEXT = (
    "Nobody has seen these outcomes. If the request needs a further step, do it now, or spawn it with any `files` it "
    "needs and yield again. Otherwise answer with the results themselves: your answer is posted in their place, "
    "and their files go with it."
)
_NO_MORE_TOOLS = "Part of this work was killed. Start nothing new; report what there is, which nobody has seen."


def has_undelivered(crew: Crew, parent: Run) -> bool:
    return any(not child.handed for child in crew.store.runs.children(parent.id))


def wait_for_children(crew: Crew, parent: Run) -> None:
    move(crew, parent, Event.WAIT, awaits=Awaits.CHILDREN, yielded=False)
    if crew.store.inbox.has_steer(parent.session, parent.id):
        wake(crew, parent)  # it came while the step that yielded was under way
    wake_if_ready(crew, parent)


def wake_if_ready(crew: Crew, parent: Run) -> None:
    if is_waiting(parent) and not crew.store.runs.has_live_children(parent.id):
        wake(crew, parent)


def is_waiting(parent: Run) -> bool:
    return parent.status is Status.WAITING and parent.awaits is Awaits.CHILDREN


def wake(crew: Crew, parent: Run) -> None:
    hand_over(crew, parent)
    move(crew, parent, Event.WAKE, awaits=None, free_steps=parent.steps if parent.kind is Kind.TURN else 0)


def hand_over(crew: Crew, parent: Run) -> bool:
    """Put the outcomes that the parent has not read in its inbox, and say whether there were any."""
    store = crew.store
    children = store.runs.children(parent.id)
    unread = [child for child in children if not (child.status.live or child.handed)]
    if not unread:
        return False
    last_word = store.requests[parent.request].closed and not any(child.status.live for child in children)
    files = [files_of(crew, child) for child in unread]
    parts = [prompting.outcome(child, its, _OUTCOME_TOKENS) for child, its in zip(unread, files, strict=True)]
    text = "\n\n".join([*parts, _NO_MORE_TOOLS if last_word else _WHAT_NEXT])
    attachments = as_attachments(file for its in files for file in its)
    letter = Letter(session=parent.session, run=parent.id, text=text, attachments=attachments)
    pass_words(crew, letter, sessions=[child.session for child in unread])
    store.runs.update(parent, report_only=parent.report_only or last_word)
    for child in unread:
        store.runs.update(child, handed=True)
    return True
