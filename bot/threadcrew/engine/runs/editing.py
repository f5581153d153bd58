"""A member has edited the message that made a request."""

from contextlib import suppress

from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Heard
from threadcrew.core.records import Kind, Letter, Request

from ..crew import Crew
from ..policy import admission, permits
from ..posts import cards
from ..text import prompting
from . import steering

_EDITED = "The message that made this request now reads as below. Where it differs, follow the new wording."


def pass_on(crew: Crew, heard: Heard, task: str | None) -> None:
    """To whatever still works on it. `task` is the message less its mentions, or None for a typed command."""
    place, member = heard.place, heard.member
    if not (heard.text and permits.of(crew, place, member).grant):
        return
    for request in crew.store.requests.made_by(heard.id):
        if (request.place.account, request.member.id) == (place.account, member.id):
            # Whoever could not steer just now is not told so for mending a typo.
            with suppress(Refusal), crew.store.transaction():
                admission.check_standing(crew, place, member)
                _tell(crew, request, heard, task)


def _tell(crew: Crew, request: Request, heard: Heard, task: str | None) -> None:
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
    words = prompting.said(heard.member, task or heard.text, [_EDITED], at=crew.clock.now())
    for leader in leaders:
        letter = Letter(session=leader.session, run=leader.id, text=words)
        letter.message = heard.id if leader.kind is Kind.TURN else ""  # so that it is dropped if the turn is stopped
        steering.pass_on(crew, runs[leader.id], letter, interrupt=True)
