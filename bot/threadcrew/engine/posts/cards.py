"""The one edited message that shows how runs are doing."""

from functools import partial

from threadcrew.core.people import Place
from threadcrew.core.posts import Button, Envelope, Opening, Post, Priority, Purpose
from threadcrew.core.records import Awaits, Kind, Request, Run
from threadcrew.core.status import Status
from threadcrew.core.text import code, duration

from ..crew import Crew
from ..text import wording

HOLD_SECONDS = 2  # a run that is over by then needs no card
_AFTER_RESULT_SECONDS = 0.2  # an ending skips the usual gap between edits, but lets its result go first
_RUNS_PER_CARD = 5  # a message has five rows of buttons
_POSITION_REFRESH_SECONDS = 15


def shared(crew: Crew, request: Request, parent: Run | None, place: Place) -> int:
    """The card for a threadless run: that of its siblings while it has room, else a new one."""
    card_id, taken = crew.store.runs.last_shared_card(request.id, parent.id if parent else None)
    if card_id and taken < _RUNS_PER_CARD and crew.store.posts[card_id].channel == place.channel:
        return card_id
    card = Envelope(purpose=Purpose.CARD, account=place.account, channel=place.channel, post=Post(""))
    card.member, card.guild = request.member.id, place.guild
    card.priority, card.due = Priority.CARD, crew.clock.now() + HOLD_SECONDS
    return crew.outbox.add(card).id


def anchor(crew: Crew, run: Run, opening: Opening) -> int:
    """A card of the run's own, from which its thread opens. From a thread, that is in the parent channel."""
    origin = opening.origin
    card = Envelope(
        purpose=Purpose.CARD,
        priority=Priority.ANCHOR,
        account=origin.account,
        channel=origin.parent or origin.channel,
        post=Post(""),
        opens=opening,
        session=run.session,
        run=run.id,
        member=opening.member,
        guild=origin.guild,
        due=crew.clock.now(),
    )
    return crew.outbox.add(card).id


def touch(crew: Crew, run: Run) -> None:
    """Something that the run's card shows has changed."""
    if run.card is None or (card := crew.store.posts.get(run.card)) is None:
        return
    if card.tried is not None:
        crew.outbox.change(card)  # on its way: to hurry a card that is lent would post a second one
    elif card.message or card.opens:
        soon = crew.clock.now() + _AFTER_RESULT_SECONDS
        crew.outbox.change(card, due=crew.outbox.next_edit(card) if run.status.live else min(card.due or soon, soon))
    elif not (run.status.live or is_in_progress(crew, card)):
        crew.outbox.change(card, due=None)
    elif card.due is None:
        crew.outbox.change(card, due=crew.clock.now() + HOLD_SECONDS)


def show_now(crew: Crew, run: Run) -> None:
    if run.card and (card := crew.store.posts.get(run.card)):
        crew.outbox.change(card, due=crew.clock.now() if card.tried is None else card.due)


def lend(crew: Crew, card_id: int, patience: float) -> Post:
    """The card's content, for a surface that will show it as its reply to a command and then call `adopt`.

    Should that never come, the card is an attempt of unknown fate like any other.
    """
    card = crew.store.posts[card_id]
    post, now = draw(crew, card), crew.clock.now()
    crew.outbox.change(card, post=post, tried=post.text, tried_at=now, due=now + patience)
    return post


def adopt(crew: Crew, card_id: int, message: str) -> None:
    with crew.store.transaction():
        if (card := crew.store.posts.get(card_id)) and card.message is None:
            priority = card.priority if card.opens else Priority.EDIT
            now = crew.clock.now()
            crew.outbox.change(card, message=message, tried=None, priority=priority, sent_at=now, due=now)
            for run in crew.store.runs.on_card(card_id):
                crew.store.requests.update(crew.store.requests[run.request], message=message)


def is_in_progress(crew: Crew, card: Envelope) -> bool:
    return card.purpose is Purpose.CARD and crew.store.runs.has_live_on_card(card.id)


def draw(crew: Crew, card: Envelope) -> Post:
    runs = crew.store.runs.on_card(card.id)
    live = [run for run in runs if run.status.live]
    if any(run.status is Status.QUEUED and crew.scheduler.position(run) for run in live):
        crew.timers.set(
            ("position", card.id), crew.clock.now() + _POSITION_REFRESH_SECONDS, partial(_refresh, crew, live[0].id)
        )
    buttons = tuple(_buttons(run, numbered=len(runs) > 1) for run in runs)
    return Post("\n".join(_entry(crew, run) for run in runs) or "*These runs were erased.*", buttons)


def _refresh(crew: Crew, run_id: str) -> None:
    with crew.store.transaction():
        if run := crew.store.runs.get(run_id):
            touch(crew, run)


def awaited(crew: Crew, run: Run) -> str:
    """What holds the run up, if anything."""
    if run.status is Status.WAITING:
        return "its children" if run.awaits is Awaits.CHILDREN else "an answer"
    if run.status is not Status.QUEUED:
        return next(iter(crew.waits.get(run.id, {}).values()), "")
    if (position := crew.scheduler.position(run)) is not None:
        return "a free slot" if position else ""
    if run.kind is not Kind.TURN:
        return "the run before it in its session"
    quick = crew.store.runs.earlier_quick_run(run)
    return f"{wording.handle(quick)}, which you asked first" if quick else "the answers before it"


def _entry(crew: Crew, run: Run) -> str:
    if not run.status.live:
        timing, doing = duration(run.elapsed), ""
    else:
        timing = f"asked <t:{int(run.created_at)}:R>"  # the client keeps this current, which saves an edit a second
        doing = f"🔧 {code(run.tool, 40)}" if run.tool else ""
        if what := awaited(crew, run):
            doing = f"for {what}" if run.status is not Status.RUNNING else f"waits for {what}"
    details = wording.small_print(doing, code(run.model, 60) if run.model else "", timing, wording.cost(run))
    return f"{wording.headline(run, crew.scheduler.position(run))}\n{wording.subject(run)}\n{details}"


def _buttons(run: Run, *, numbered: bool) -> tuple[Button, ...]:
    suffix = f" #{run.number}" if numbered else ""
    log = Button(f"Log{suffix}", "log", run.id)
    if not run.status.live:
        return (log,)
    return Button(f"Kill{suffix}", "kill", run.id, style="danger"), Button(f"Steer{suffix}", "steer", run.id), log
