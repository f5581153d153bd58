"""Passes an edited message on to the runs that still work on it."""

from contextlib import suppress

from threadcrew.core.chat.incoming import IncomingMessage
from threadcrew.core.errors import Refusal
from threadcrew.core.llm.parts import Part
from threadcrew.core.llm.prompt_tags import escape_tags
from threadcrew.core.records import InboxItem, Request, Run, RunKind
from threadcrew.core.sources import BOT
from threadcrew.store.runs import RunScope

from .crew import Crew
from .policy import admission, permissions
from .provenance import trace_incoming
from .runs import steer, threads
from .text import prompt_text

_EDITED = "The message that made this request now reads as below. Where it differs, follow the new wording."
_ADDITION_EDITED = "An earlier message now reads as below. Where it differs, follow the new wording."
_RECENT_ENTRIES = 200


def forward_edit(crew: Crew, incoming: IncomingMessage, task: str, *, is_command: bool) -> None:
    """Pass the `task` of an edited message to the runs that still work on it."""
    place, member = incoming.place, incoming.member
    if not (incoming.text and permissions.get_permit(crew, place, member).grant):
        return
    requests = crew.store.requests.of_message(incoming.id)
    # Whoever could not steer just now is not told so for mending a typo.
    with suppress(Refusal), crew.store.transaction():
        admission.require_unblocked(crew, place, member)
        for request in requests:
            if (request.place.account, request.member.id) == (place.account, member.id):
                _revise_request(crew, request, incoming, task)
        if not (is_command or requests) and (
            run := _find_joined_run(crew, incoming) or _find_joined_turn(crew, incoming)
        ):
            _send_edit(crew, run, incoming, task, _ADDITION_EDITED)


def _find_joined_run(crew: Crew, incoming: IncomingMessage) -> Run | None:
    """Return the run that a message in a child's thread joined.

    While its writer's run is live, it makes no request of its own.
    """
    session = threads.find_bound_session(crew, incoming.place)
    if session is None or session.place.account != incoming.place.account:
        return None
    own = (run for run in crew.store.runs.live_in_session(session.key) if run.member == incoming.member.id)
    return next((run for run in own if not session.is_confined_elsewhere(run.asked_in)), None)


def _find_joined_turn(crew: Crew, incoming: IncomingMessage) -> Run | None:
    """Return the live turn that a missed message joined, if it has read the message in other words."""
    store, place, sources = crew.store, incoming.place, trace_incoming(crew, incoming)
    for run in store.runs.live(RunScope(place.guild, place.channel)):
        is_own = run.kind is RunKind.TURN and run.member == incoming.member.id
        if is_own and store.requests[run.request].place.account == place.account:
            entries = store.transcript.latest_of_run(run.session, run.id, _RECENT_ENTRIES)
            read = [part for entry in entries for part in entry.parts if part.verbatim and part.sources == sources]
            if any(part.text != escape_tags(incoming.text) for part in read):
                return run
    return None


def _revise_request(crew: Crew, request: Request, incoming: IncomingMessage, task: str) -> None:
    runs = crew.store.runs
    live = {run.id: run for run in runs.live_of_request(request.id)}
    # Parents tell their own children. A turn that has ended leaves its children to be told directly.
    leaders = [run for run in live.values() if run.parent not in live]
    firsts = [runs.get(run.parent) or run for run in leaders]
    if all(first.task == task for first in firsts):
        return  # Discord also reports a pin or a link's preview as an edit
    for leader in leaders:
        _send_edit(crew, runs[leader.id], incoming, task, _EDITED)


def _send_edit(crew: Crew, run: Run, incoming: IncomingMessage, text: str, preface: str) -> None:
    words = prompt_text.format_member_message(
        incoming.member,
        text,
        trace_incoming(crew, incoming),
        at=crew.clock.now(),
        zone=crew.zone,
    )
    item = InboxItem(session=run.session, run=run.id, parts=(Part(preface, BOT), words))
    item.message = incoming.id if run.kind is RunKind.TURN else ""  # so that it is dropped if the turn is stopped
    steer.send_to_inbox(crew, run, item, interrupt=True)
