"""Threads that are bound to a child session."""

from threadcrew.core.people import Place, PlaceKind
from threadcrew.core.posts import Envelope, Opening, Post, Priority
from threadcrew.core.records import Request, Run, Session
from threadcrew.core.text import one_line, plain
from threadcrew.store.runs import Scope

from ..crew import Crew
from ..posts import cards
from ..text import wording
from . import telling

_NO_THREADS = {PlaceKind.DM: "a DM has no threads", PlaceKind.PRIVATE_THREAD: "a new thread would be public"}


def bound(crew: Crew, place: Place) -> Session | None:
    session = crew.store.sessions.bound_to(place.channel) if place.parent else None
    return session if session and is_bound(crew, session) else None


def is_bound(crew: Crew, session: Session) -> bool:
    account = crew.settings.accounts.get(session.place.account)
    if not (session.thread and session.bound_at and account and session.agent in crew.settings.agents):
        return False
    rules, now = account.thread_bindings, crew.clock.now()
    ages = ((rules.idle_hours, max(session.touched_at, session.bound_at)), (rules.max_age_hours, session.bound_at))
    expired = any(hours and now - since > hours * 3600 for hours, since in ages)
    return not expired or bool(crew.store.runs.live_in_session(session.key))


def home_channel(crew: Crew, place: Place) -> str:
    """Where runs asked for here are numbered: in a child's public thread, the channel that the child came from."""
    session = crew.store.sessions.bound_to(place.channel) if place.parent else None
    return session.place.channel if session and not session.thread_is_private else place.channel


def request_thread(crew: Crew, run: Run, session: Session, request: Request) -> int | None:
    """The card that will anchor the run's thread; or None, and a word of why, where there can be none."""
    if why_not := _NO_THREADS.get(request.place.kind):
        _say_in_place(crew, run, request.place, why_not)
        return None
    crew.store.sessions.update(session, awaits_thread=True)
    name = one_line(f"#{run.number} {run.agent_name or run.agent}: {run.label or run.name or run.task}", 90)
    return cards.anchor(crew, run, Opening(name=name, origin=request.place, member=request.member.id))


def appeared(crew: Crew, place: Place) -> None:
    """The bot has made this thread. People can write in it, or delete it, before the reply to that call is here."""
    posts = crew.store.posts
    card = posts.shown_as(place.channel)
    if card is None and place.kind is PlaceKind.FORUM_POST:
        # A forum post's id is not known beforehand.
        under_way = posts.openings_under_way(place.account, place.parent)
        named = [each for each in under_way if each.opens and each.opens.name == place.name]
        card = named[0] if len(named) == 1 else None
    if card and card.opens:
        with crew.store.transaction():
            _move_in(crew, card, card.opens, place.channel)


def opened(crew: Crew, card_id: int, thread: str) -> None:
    with crew.store.transaction():
        if (card := crew.store.posts.get(card_id)) and (opening := card.opens):
            crew.outbox.change(card, opens=None, priority=Priority.EDIT, due=crew.clock.now())
            _move_in(crew, card, opening, thread)


def in_use(crew: Crew, account: str, guild: str) -> set[str]:
    """The threads in which a run is under way."""
    keys = {run.session for run in crew.store.runs.live(Scope(guild))}
    sessions = (crew.store.sessions[key] for key in keys)
    return {session.thread for session in sessions if session.thread and session.place.account == account}


def refused(crew: Crew, card: Envelope, why: str) -> None:
    """Discord will not open the thread, so the child runs where it was asked for."""
    assert card.opens
    origin = card.opens.origin
    if card.message:
        crew.outbox.change(card, opens=None, priority=Priority.EDIT)
    else:
        tried = card.tried if card.channel == origin.channel else None
        crew.outbox.change(card, opens=None, channel=origin.channel, tried=tried)
    session, run = crew.store.sessions.get(card.session), crew.store.runs.get(card.run)
    if session and session.awaits_thread and run:
        _say_in_place(crew, run, origin, f"Discord refused a thread ({plain(why)})")
        _catch_up(crew, session)


def bind(crew: Crew, session: Session, thread: str, *, bound_at: float, private: bool = False) -> None:
    if previous := crew.store.sessions.bound_to(thread):
        unbind(crew, previous)
    crew.store.sessions.update(session, thread=thread, confined_to=thread if private else None, bound_at=bound_at)


def unbind(crew: Crew, session: Session) -> None:
    crew.store.sessions.update(session, thread=None, bound_at=0)


def _move_in(crew: Crew, card: Envelope, opening: Opening, thread: str) -> None:
    store = crew.store
    if not ((session := store.sessions.get(card.session)) and session.awaits_thread):
        return
    over = session.closed or (session.mode == "run" and not store.runs.live_in_session(session.key))
    bind(crew, session, thread, bound_at=0 if over else crew.clock.now())
    store.reading.start(Place(account=card.account, channel=thread), thread)
    if opening.origin.parent and (run := store.runs.get(card.run)):
        crew.outbox.say(opening.origin, Post(f"🧵 {wording.handle(run)} works in <#{thread}>."), member=run.member)
    _catch_up(crew, session)


def _say_in_place(crew: Crew, run: Run, place: Place, why: str) -> None:
    name = plain(run.agent_name, 40) or run.agent
    crew.outbox.say(place, Post(f"-# #{run.number} {name} runs here, without a thread: {why}."), member=run.member)


def _catch_up(crew: Crew, session: Session) -> None:
    crew.store.sessions.update(session, awaits_thread=False)
    telling.thread_settled(crew, session)
