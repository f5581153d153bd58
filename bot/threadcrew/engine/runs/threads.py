"""Opens threads for child sessions, and binds and unbinds them."""

from dataclasses import replace

from threadcrew.core.chat.people import Place, PlaceKind
from threadcrew.core.chat.posts import Envelope, NewThread, Post, Priority
from threadcrew.core.formatting import escape_markdown, to_one_line
from threadcrew.core.i18n import N_, _
from threadcrew.core.records import Request, Run, Session
from threadcrew.core.sources import BOT
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.posts import cards, remarks
from threadcrew.store.runs import RunScope

from . import end

_NO_THREADS = {PlaceKind.DM: N_("a DM has no threads"), PlaceKind.PRIVATE_THREAD: N_("a new thread would be public")}


def find_bound_session(crew: Crew, place: Place) -> Session | None:
    """Return the session that this thread is bound to, unless the binding has expired."""
    session = crew.store.sessions.find_by_thread(place.channel) if place.parent else None
    return session if session and is_bound(crew, session) else None


def is_bound(crew: Crew, session: Session) -> bool:
    """Whether the session has a thread whose binding has not expired."""
    account = crew.settings.accounts.get(session.place.account)
    if not (session.thread and session.bound_at and account and session.agent in crew.settings.agents):
        return False
    rules, now = account.thread_bindings, crew.clock.now()
    ages = ((rules.idle_hours, max(session.touched_at, session.bound_at)), (rules.max_age_hours, session.bound_at))
    expired = any(hours and now - since > hours * 3600 for hours, since in ages)
    return not expired or bool(crew.store.runs.live_in_session(session.key))


def get_home_channel(crew: Crew, place: Place) -> str:
    """Return the channel in which runs asked for here are numbered.

    For a child's public thread, that is the one it came from.
    """
    session = crew.store.sessions.find_by_thread(place.channel) if place.parent else None
    return session.place.channel if session and not session.thread_is_private else place.channel


def request_thread(crew: Crew, run: Run, session: Session, request: Request) -> None:
    """Queue the card from which the run's thread opens. Where there can be no thread, post why."""
    if why_not := _NO_THREADS.get(request.place.kind):
        _post_no_thread_notice(crew, run, request.place, why_not)
        return
    crew.store.sessions.update(session, awaits_thread=True)
    opening = NewThread(name=format_thread_name(run), origin=request.place, member=request.member.id)
    cards.add_anchor(crew, run, opening)


def format_thread_name(run: Run) -> str:
    name, subject = f"#{run.number} {run.agent_name or run.agent}", run.local_title or run.label or run.name or run.task
    return to_one_line(f"{name}: {subject}" if subject else name, 90)


def rename_thread(crew: Crew, card: Envelope, run: Run) -> None:
    """Name the thread that opens from this card after the run's task as it is now."""
    name = format_thread_name(run)
    if card.new_thread:
        crew.outbox.update(card, new_thread=replace(card.new_thread, name=name, renamed=True))
    elif card.message:  # a thread has the id of the message that it opens from
        crew.outbox.rename_thread(card.account, card.message, name, run.sources)


def handle_thread_created(crew: Crew, place: Place) -> None:
    """Bind a thread that the bot has just made.

    People can write in it, or delete it, before the reply to that call is here.
    """
    posts = crew.store.posts
    card = posts.find_by_message(place.channel)
    if card is None and place.kind is PlaceKind.FORUM_POST:
        # A forum post's id is not known beforehand.
        under_way = posts.attempted_thread_openings(place.account, place.parent)
        named = [each for each in under_way if each.new_thread and each.new_thread.name == place.name]
        card = named[0] if len(named) == 1 else None
    if card and card.new_thread:
        with crew.store.transaction():
            _bind_new_thread(crew, card, place.channel)


def record_thread_opened(crew: Crew, card_id: int, thread: str) -> None:
    """Record that a card's thread is open, and bind it."""
    with crew.store.transaction():
        if (card := crew.store.posts.get(card_id)) and (opening := card.new_thread):
            crew.outbox.update(card, new_thread=None, priority=Priority.EDIT, due=crew.clock.now())
            _bind_new_thread(crew, card, thread)
            if opening.renamed and (run := crew.store.runs.get(card.run)):
                rename_thread(crew, card, run)


def list_channels_in_use(crew: Crew, account: str, guild: str) -> set[str]:
    """Return the channels and threads in which a run is under way, or that are paused."""
    paused = crew.store.servers.get_or_default(guild).paused_channels
    pairs = ((run, crew.store.sessions[run.session]) for run in crew.store.runs.live(RunScope(guild)))
    own = ((run.asked_in, session.thread) for run, session in pairs if session.place.account == account)
    return {channel for channels in (*own, paused) for channel in channels if channel}


def handle_thread_refused(crew: Crew, card: Envelope, why: str) -> None:
    """Let the child run where it was asked for, because Discord will not open its thread."""
    assert card.new_thread
    origin = card.new_thread.origin
    if card.message is None and card.channel != origin.channel:
        crew.outbox.update(card, channel=origin.channel, attempted_text=None)
    cards.cancel_anchor(crew, card)
    session, run = crew.store.sessions.get(card.session), crew.store.runs.get(card.run)
    if session and session.awaits_thread and run:
        _post_no_thread_notice(crew, run, origin, _("Discord refused a thread ({why})", why=escape_markdown(why)))
        _stop_awaiting_thread(crew, session)


def bind_thread(crew: Crew, session: Session, thread: str, *, bound_at: float, private: bool = False) -> None:
    """Bind the thread to this session, in place of any other."""
    if previous := crew.store.sessions.find_by_thread(thread):
        unbind_thread(crew, previous)
    crew.store.sessions.update(session, thread=thread, confined_to=thread if private else None, bound_at=bound_at)


def unbind_thread(crew: Crew, session: Session) -> None:
    crew.store.sessions.update(session, thread=None, bound_at=0)


def _bind_new_thread(crew: Crew, card: Envelope, thread: str) -> None:
    store = crew.store
    if not ((session := store.sessions.get(card.session)) and session.awaits_thread):
        return
    over = session.closed or (session.mode == "run" and not store.runs.live_in_session(session.key))
    bind_thread(crew, session, thread, bound_at=0 if over else crew.clock.now())
    store.read_markers.start_cursor(Place(account=card.account, channel=thread), thread)
    if run := store.runs.get(card.run):
        cards.refresh_card(crew, run)  # for its link
        if run.status.live or run.status is Status.DONE:  # any other outcome has them as its work so far
            remarks.post_early_remarks(crew, run)
    _stop_awaiting_thread(crew, session)


def _post_no_thread_notice(crew: Crew, run: Run, place: Place, why: str) -> None:
    name = escape_markdown(run.agent_name, 40) or run.agent
    crew.outbox.post(
        place,
        Post(_("-# #{number} {name} runs here, without a thread: {why}.", number=run.number, name=name, why=why)),
        sources=BOT,
        member=run.member,
    )


def _stop_awaiting_thread(crew: Crew, session: Session) -> None:
    crew.store.sessions.update(session, awaits_thread=False)
    end.report_after_thread(crew, session)
