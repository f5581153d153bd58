"""Adds the cited pages and the buttons to an answer, and offers a human to a post that gets no answer."""

from dataclasses import replace

from threadcrew.core.chat.incoming import IncomingMessage
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.chat.posts import Button, Post
from threadcrew.core.formatting import escape_markdown
from threadcrew.core.i18n import _
from threadcrew.core.records import Run, RunKind
from threadcrew.core.sources import BOT
from threadcrew.engine import replay
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission
from threadcrew.engine.runs.removal import was_just_banned
from threadcrew.search.retrieval import Hit

from .rules import get_desk
from .tables import Ticket, Tickets

_PAGES_NAMED = 3


def decorate_answer(crew: Crew, post: Post, run: Run) -> Post:
    """Name the pages that a turn's reply cites, and add the buttons that its ticket still has a use for."""
    place = crew.store.requests[run.request].place
    if run.kind is not RunKind.TURN or not (ticket := crew.store[Tickets].find_in(place, run.member)):
        return post
    if pages := crew.library.find_cited(crew.store.sessions[run.session].agent, run.result):
        crew.store.footnotes.add(run, f"📚 {' · '.join(map(_format_page, pages[:_PAGES_NAMED]))}")
    if not ticket.offered:
        crew.store[Tickets].update(ticket, offered=True)
    return post if ticket.solved else replace(post, buttons=(*post.buttons, _make_buttons(ticket)))


def offer_after_run(crew: Crew, run: Run) -> None:
    """Once a post's request is over, note its answers, and offer a human unless a reply has carried the button."""
    if crew.store.runs.live_of_request(run.request):
        return
    request = crew.store.requests[run.request]
    if get_desk(crew, place := request.place):
        crew.store[Tickets].note_answers(place.channel if place.parent else request.message or "")
    _offer_human(crew, place, request.member, request.message)


def offer_after_refusal(crew: Crew, incoming: IncomingMessage) -> None:
    """Offer a human to a post that starts no work."""
    with crew.store.transaction():
        if _offer_human(crew, incoming.place, incoming.member, incoming.id):
            replay.mark_handled(crew, incoming)


def _offer_human(crew: Crew, place: Place, member: Member, message: str | None) -> bool:
    """Post the buttons if this message opened a post that still needs them, and return whether it did."""
    ticket = crew.store[Tickets].find_in(place, member.id) if get_desk(crew, place) else None
    if ticket is None or ticket.opening != message or ticket.offered or ticket.solved or ticket.escalated:
        return False
    if ticket.deleted or admission.check_block(crew, place, member) or was_just_banned(crew, place.guild, member.id):
        return False
    crew.store[Tickets].update(ticket, offered=True)
    post = Post(_("You can ask a person for help with this."), (_make_buttons(ticket),), reply_to=message)
    crew.outbox.post(place, replace(post, is_bulk=True), sources=BOT, member=member.id)  # a raid brings hundreds
    return True


def _make_buttons(ticket: Ticket) -> tuple[Button, ...]:
    human = () if ticket.escalated else (Button(_("Ask a human"), "human", ticket.id),)
    return (Button(_("Solved"), "solved", ticket.id, style="good"), *human)


def _format_page(page: Hit) -> str:
    title = escape_markdown(page.title.replace("`", "").replace("]", ")").replace("[", "("))
    return f"[{title}]({page.url})" if page.url else title
