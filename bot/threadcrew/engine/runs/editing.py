"""A member has edited a message that made a request, or added to one."""

from contextlib import suppress

from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Heard
from threadcrew.core.records import Kind, Letter, Request, Run

from ..crew import Crew
from ..policy import admission, permits
from ..posts import cards
from ..text import prompting
from . import steering, threads

_EDITED = "The message that made this request now reads as below. Where it differs, follow the new wording."
_ADDITION_EDITED = "An earlier message now reads as below. Where it differs, follow the new wording."


def pass_on(crew: Crew, heard: Heard, task: str | None) -> None:
    """To whatever still works on it. `task` is the message less its mentions, or None for a typed command."""
    place, member = heard.place, heard.member
    if not (heard.text and permits.of(crew, place, member).grant):
        return
    requests = crew.store.requests.made_by(heard.id)
    # Whoever could not steer just now is not told so for mending a typo.
    with suppress(Refusal), crew.store.transaction():
        admission.check_standing(crew, place, member)
        for request in requests:
            if (request.place.account, request.member.id) == (place.account, member.id):
                _revise(crew, request, heard, task)
        if task and not requests and (run := _joined(crew, heard)):
            _tell(crew, run, heard, task, _ADDITION_EDITED)


def _joined(crew: Crew, heard: Heard) -> Run | None:
    """In a child's thread, a message makes no request while its writer's run is under way: it joins that run."""
    session = threads.bound(crew, heard.place)
    if session is None or session.place.account != heard.place.account:
        return None
    own = (run for run in crew.store.runs.live_in_session(session.key) if run.member == heard.member.id)
    return next((run for run in own if not session.is_closed_to(run.asked_in)), None)


def _revise(crew: Crew, request: Request, heard: Heard, task: str | None) -> None:
    runs = crew.store.runs
    live = {run.id: run for run in runs.live_of_request(request.id)}
    # Parents tell their own children. A turn that has ended leaves its children to be told directly.
    leaders = [run for run in live.values() if run.parent not in live]
    firsts = [runs.get(run.parent) or run for run in leaders]
    if task and all(first.task == task for first in firsts):
        return  # Discord also reports a pin or a link's preview as an edit
    for first in firsts:
        runs.update(first, task=task or first.task)
        cards.touch(crew, first)
    for leader in leaders:
        _tell(crew, runs[leader.id], heard, task or heard.text, _EDITED)


def _tell(crew: Crew, run: Run, heard: Heard, text: str, preface: str) -> None:
    words = prompting.said(heard.member, text, [preface], at=crew.clock.now())
    letter = Letter(session=run.session, run=run.id, text=words)
    letter.message = heard.id if run.kind is Kind.TURN else ""  # so that it is dropped if the turn is stopped
    steering.pass_on(crew, run, letter, interrupt=True)
