"""Who gets a run's outcome. `recipient` alone decides; the rest asks it again whenever the answer may have changed."""

from threadcrew.core.records import Kind, Run, Session, Told
from threadcrew.core.status import Status

from ..crew import Crew
from ..posts import cards, outcomes


def recipient(crew: Crew, run: Run) -> Told | None:
    """For a run that has ended, and neither chose silence nor was stopped. None while that cannot be known."""
    parent = crew.store.runs.get(run.parent) if run.parent else None
    if parent and parent.kind is Kind.TURN:
        if parent.status.live:
            return None  # it may yet read the outcome, and answer with it
        if run.handed and parent.status is Status.DONE and parent.result:
            return Told.PARENT
    if crew.store.sessions[run.session].awaits_thread:
        return None  # the whole result goes there, and the announce links to it
    return Told.PARENT if parent and parent.kind is not Kind.TURN else Told.POST


def is_unasked(crew: Crew, run: Run) -> bool:
    """Nobody waits for what a schedule or a webhook started, so its silence leaves no trace."""
    return not run.parent and crew.store.requests[run.request].unattended


def turn_ended(crew: Crew, turn: Run, children: list[Run]) -> None:
    if turn.told is not Told.NOTICE:
        outcomes.answer_turn(crew, turn, children)
    crew.store.runs.update(turn, told=turn.told or Told.POST)
    for child in (child for child in children if not child.status.live):
        if child.told is None:
            _tell(crew, child)
        elif child.told is Told.NOTICE:
            outcomes.tell_requester(crew, child)  # that was left out while this turn could still yield
        elif child.told is Told.SILENCE and not turn.result:
            cards.show_now(crew, child)


def child_ended(crew: Crew, run: Run) -> None:
    session = crew.store.sessions[run.session]
    if run.told is None:
        outcomes.speak_in_thread(crew, run, session)
        _tell(crew, run)
        return
    _clean_up(crew, session)
    if run.told is Told.SILENCE and is_unasked(crew, run):
        if card := crew.store.posts.get(run.card):
            crew.outbox.retract(card)
    elif run.told is Told.SILENCE and recipient(crew, run) is Told.POST:
        cards.show_now(crew, run)  # its closed card may be all that shows of the request


def thread_settled(crew: Crew, session: Session) -> None:
    """The session has its thread, or will get none. A child never waits for that, so it may have ended before."""
    for run in (run for run in crew.store.runs.of_session(session.key) if not run.status.live):
        if run.result or run.told is None:
            outcomes.speak_in_thread(crew, run, session)
        if run.told is None:
            _tell(crew, run)
        else:
            _clean_up(crew, session)


def _tell(crew: Crew, run: Run) -> None:
    if (told := recipient(crew, run)) is None:
        return
    if told is Told.POST:
        outcomes.announce(crew, run)
    crew.store.runs.update(run, told=told)
    _clean_up(crew, crew.store.sessions[run.session])


def _clean_up(crew: Crew, session: Session) -> None:
    """`cleanup: delete` closes a session once all that it had to say is said."""
    if session.cleanup == "delete" and not session.awaits_thread and not crew.store.runs.live_in_session(session.key):
        crew.store.sessions.update(session, closed=True, bound_at=0)
        if session.thread:
            crew.outbox.archive(session.place.account, session.thread)
