"""Decides what a message is: talk to ignore, an answer, a follow-up, an `@agent` task, or a turn."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from threadcrew.config.sections.discord import Account
from threadcrew.core import access
from threadcrew.core.errors import DatabaseLocked, DiskTrouble, Forbidden, Refusal, Unavailable
from threadcrew.core.incoming import Heard, Quote, SpawnOptions
from threadcrew.core.mentions import Mentions
from threadcrew.core.posts import Post, Purpose
from threadcrew.core.records import Kind, Letter, Run, Session
from threadcrew.core.text import clip
from threadcrew.store.reserves import is_out_of_room

from .backlog import Held
from .crew import Crew
from .helpdesk import tickets
from .outbox import direct_fallback
from .policy import admission, permits
from .policy.rights import controls
from .posts import outcomes
from .provenance import pass_quote, pass_words
from .runs import quoting, spawning, steering, threads
from .text import prompting

MAX_BOT_TURNS = 5
MAX_AGENTS_IN_A_MESSAGE = 5
NO_TASK = "Look into this."
_SILENT_WAIT_SECONDS = 3

Action = Callable[[], None]


def take(crew: Crew, heard: Heard, mentions: Mentions) -> None:
    account = crew.settings.accounts[heard.place.account]
    grant = permits.of(crew, heard.place, heard.member).grant
    if tickets.desk_at(crew, heard.place) and not is_replay(crew, heard):
        unasked = tickets.attend(crew, heard, served=grant is not None)
        grant = grant and replace(grant, require_mention=not unasked)
    if grant is None or is_replay(crew, heard) or (action := _action(crew, heard, mentions, grant)) is None:
        return
    if heard.member.bot and not _has_bot_turn(crew, account, heard):
        return
    try:
        with crew.store.transaction():
            mark_taken(crew, heard)
            action()
    except Refusal as refusal:
        # Where no mention is needed, someone who may not use the channel's agent can still be talking to people.
        overheard = heard.place.guild and not (grant.require_mention or heard.addressed or mentions.agents)
        refuse(crew, heard, Unavailable(str(refusal)) if overheard and isinstance(refusal, Forbidden) else refusal)


def act_on(crew: Crew, heard: Heard, mentions: Mentions) -> None:
    """For words that came with a command, whose access check and transaction these are. Raises `Refusal`."""
    if action := _action(crew, heard, mentions, access.Grant(require_mention=False)):
        action()


def take_unreadable(crew: Crew, heard: Heard, why: str) -> None:
    """The surface withheld the message's words. Whoever plainly meant them for an agent is told so."""
    bound = threads.bound(crew, heard.place)
    meant = heard.addressed or (bound and bound.place.account == heard.place.account and _is_for(bound, heard))
    if meant and not (heard.member.bot or is_replay(crew, heard)) and permits.of(crew, heard.place, heard.member).grant:
        refuse(crew, heard, Unavailable(why))


def is_replay(crew: Crew, heard: Heard) -> bool:
    return crew.store.reading.has_seen(_key(heard))


def was_taken(crew: Crew, heard: Heard) -> bool:
    """In any wording: an edit can add or remove the mention."""
    return any(crew.store.reading.has_seen(key) for key in (heard.id, f"{heard.id}:{heard.place.account}"))


def mark_taken(crew: Crew, heard: Heard) -> None:
    crew.store.reading.mark_seen(_key(heard))
    crew.store.reading.start(heard.place, heard.id)
    if not heard.overtakes:
        crew.store.reading.advance(heard.place, heard.id)


def pass_over(crew: Crew, heard: Heard) -> None:
    """What was ignored must not be caught up on later, when the config or a binding may have changed."""
    cursor = crew.store.reading.cursor(heard.place.account, heard.place.channel)
    if cursor not in (None, heard.id) and not heard.overtakes:
        with suppress(DiskTrouble), crew.store.transaction():
            crew.store.reading.advance(heard.place, heard.id)


def refuse(crew: Crew, heard: Heard, refusal: Refusal) -> None:
    with crew.store.transaction():
        mark_taken(crew, heard)
        if isinstance(refusal, Unavailable):
            if crew.throttle.was_told(heard.member.id):
                return
            crew.store.after_commit(partial(crew.throttle.note_told, heard.member.id))  # a failed write tells nobody
        answer(crew, heard, Post(str(refusal), reply_to=heard.id), fallbacks=direct_fallback(heard.place, heard.member))


def answer(
    crew: Crew,
    heard: Heard,
    post: Post,
    *,
    channel: str | None = None,
    session: str | None = None,
    fallbacks: tuple[str, ...] = (),
) -> None:
    """The outbox sends nothing that it cannot record, so on a disk with no room this goes around it."""
    if is_out_of_room(crew.settings.home):
        crew.store.after_commit(partial(crew.backlog.tell, heard.place, post, channel=channel))
    else:
        crew.outbox.say(
            heard.place, post, channel=channel, session=session, fallbacks=fallbacks, member=heard.member.id
        )


def take_or_hold(crew: Crew, heard: Heard, write: Action) -> None:
    try:
        write()
    except DiskTrouble as trouble:
        hold(crew, heard, write, trouble)


def hold(crew: Crew, heard: Heard, write: Action, trouble: DiskTrouble) -> None:
    """A message waits for a lock, which passes, but not for a disk, which takes an operator."""
    if isinstance(trouble, DatabaseLocked) and not crew.backlog.full:
        held = crew.backlog.add(Held(write), trouble)
        tell_unless_stored(crew, heard, held, f"⏳ {trouble.cause}. This waits for it.", after=_SILENT_WAIT_SECONDS)
    else:
        turn_away(crew, heard, trouble)


def turn_away(crew: Crew, heard: Heard, trouble: DiskTrouble) -> None:
    if crew.throttle.may_be_told(heard.member.id):
        notice = f"{trouble.cause}, so it takes no new work. Tell its operator."
        crew.backlog.tell(heard.place, Post(notice, reply_to=heard.id))


def tell_unless_stored(crew: Crew, heard: Heard, held: Held, text: str, *, after: float, always: bool = False) -> None:
    def tell() -> None:
        if not held.stored.is_set() and (always or crew.throttle.may_be_told(heard.member.id)):
            crew.backlog.tell(heard.place, Post(text, reply_to=heard.id))

    crew.timers.set(held, crew.clock.now() + after, tell)


def _key(heard: Heard) -> str:
    """Each account answers its own mention. A message that names none goes to whichever account is first."""
    return f"{heard.id}:{heard.place.account}" if heard.addressed else heard.id


def _has_bot_turn(crew: Crew, account: Account, heard: Heard) -> bool:
    if not account.allow_bots or (account.allow_bots == "mentions" and not heard.addressed):
        return False
    return crew.throttle.count_bot_turn(heard.place.channel) <= MAX_BOT_TURNS


def _action(crew: Crew, heard: Heard, mentions: Mentions, grant: access.Grant) -> Action | None:
    bound = threads.bound(crew, heard.place)
    if bound and bound.place.account != heard.place.account:
        if not heard.addressed:
            return None
        bound = None
    if bound and [agent.id for agent in mentions.agents] == [bound.agent] and mentions.task:
        return partial(_continue, crew, heard, bound, mentions.task)
    if mentions.agents:
        return partial(_delegate, crew, heard, mentions)
    if not (heard.text or heard.attachments or heard.forwards or heard.mentions_bot):
        return None
    if session := _session_replied_to(crew, heard):
        return partial(_continue, crew, heard, session, heard.text)
    if bound:
        return partial(_continue, crew, heard, bound, heard.text) if _is_for(bound, heard) else None
    return partial(_start_turn, crew, heard) if heard.addressed or not grant.require_mention else None


def _is_for(bound: Session, heard: Heard) -> bool:
    return heard.addressed or (heard.member.id == bound.owner and not heard.mentions_others)


def _session_replied_to(crew: Crew, heard: Heard) -> Session | None:
    envelope = crew.store.posts.shown_as(heard.reply_to.id) if heard.reply_to and heard.reply_to.ours else None
    if envelope is None or envelope.purpose not in (Purpose.RESULT, Purpose.QUESTION):
        return None
    session = crew.store.sessions.get(envelope.session)
    return session if session and session.depth else None


def _continue(crew: Crew, heard: Heard, session: Session, text: str) -> None:
    place, member = heard.place, heard.member
    envelope = crew.store.posts.shown_as(heard.reply_to.id) if heard.reply_to else None
    own_words = envelope is not None and (envelope.session == session.key or envelope.purpose is Purpose.CARD)
    shown = replace(heard, reply_to=None) if own_words else quoting.with_reply(crew, heard)
    _note_quoted(crew, shown, session.key)
    quotes = prompting.quoted(shown)
    if run := _run_that_hears(crew, heard, session):
        admission.check_standing(crew, place, member)
        steering.deliver(crew, run, member, text, interrupt=False, attachments=shown.attachments, context=quotes)
    else:
        origin = steering.on_behalf(crew, place, member, heard.id, shown.attachments)
        words = prompting.said(member, text, quotes, at=crew.clock.now())
        run = steering.follow_up(crew, origin, session, words, task=text)
    if place.channel == session.thread or session.seen_until:  # elsewhere, a child that began isolated stays so
        steering.show_surroundings(crew, run, place, heard.id, heard.previous)


def _run_that_hears(crew: Crew, heard: Heard, session: Session) -> Run | None:
    """The member's own live run; or, for a moderator who replies to its question, the run that asked."""
    for run in crew.store.runs.live_in_session(session.key):
        if session.is_closed_to(run.asked_in):
            continue  # it began before its session moved to a private thread, and its result shows outside
        asked = heard.reply_to and crew.store.questions.open_for(run.id)
        if run.member == heard.member.id or (asked and controls(heard.member, heard.place, run)):
            return run
    return None


def _delegate(crew: Crew, heard: Heard, mentions: Mentions) -> None:
    heard = quoting.with_reply(crew, heard)
    origin = steering.on_behalf(crew, heard.place, heard.member, heard.id, heard.attachments)
    if len(mentions.agents) > MAX_AGENTS_IN_A_MESSAGE:
        raise Refusal(f"A message can call on {MAX_AGENTS_IN_A_MESSAGE} agents at most.")
    task = mentions.task or (NO_TASK if heard.attachments or heard.forwards or heard.reply_to else "")
    refusals: dict[str, Refusal] = {}
    for agent in mentions.agents:
        try:
            options = SpawnOptions(agent=agent.id, task=task)
            run = spawning.spawn(crew, origin, options, kind=Kind.QUICK, context=prompting.quoted(heard))
            _note_quoted(crew, heard, run.session)
            steering.show_surroundings(crew, run, heard.place, heard.id)
            if subject := _session_replied_to(crew, heard):
                outcomes.mark_as_about(crew, run, subject)
        except Refusal as refusal:
            refusals[str(refusal)] = refusal
    for each in refusals.values():
        refuse(crew, heard, each)


def _start_turn(crew: Crew, heard: Heard) -> None:
    heard = quoting.with_reply(crew, heard)
    origin = steering.on_behalf(crew, heard.place, heard.member, heard.id, heard.attachments)
    admission.check_room_for_turn(crew, origin.request)
    session, channel = origin.session, threads.home_channel(crew, heard.place)
    turn = crew.store.runs.add(
        spawning.new_run(crew, origin, session, channel, kind=Kind.TURN, task=clip(heard.text, 2000))
    )
    _note_quoted(crew, heard, session.key)
    text = prompting.said(heard.member, heard.text, prompting.quoted(heard), at=crew.clock.now())
    letter = Letter(session=session.key, run=turn.id, text=text, attachments=heard.attachments)
    letter.message, letter.previous = heard.id, heard.previous
    pass_words(crew, letter, members=[heard.member.id])
    crew.scheduler.advance(session.key)


def _note_quoted(crew: Crew, heard: Heard, session: str) -> None:
    if heard.reply_to:
        pass_quote(crew, session, heard.reply_to)
    if heard.member.bot and crew.store.posts.shown_as(heard.id):  # another account's agent may repeat anyone
        pass_quote(crew, session, Quote(id=heard.id, text=heard.text, ours=True))
