"""Handles the buttons `Solved` and `Ask a human`."""

from threadcrew.core.chat.posts import Post, Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.i18n import _
from threadcrew.core.sources import BOT
from threadcrew.engine.commands.declaration import Invocation, command, is_moderator, text_reply

from .rules import get_desk, has_desk_role
from .tables import Ticket, Tickets


def _is_staff(ctx: Invocation) -> bool:
    return is_moderator(ctx) or has_desk_role(ctx.crew, ctx.place, ctx.member)


@command(
    button="solved",
    also_for=_is_staff,
    while_paused=True,
)
def handle_solved(ctx: Invocation) -> Reply:
    crew, place, ticket = ctx.crew, ctx.place, _require_open_ticket(ctx)
    crew.store[Tickets].update(ticket, solved=True, silent=True)
    crew.outbox.post(
        place,
        Post(
            _("✅ {member} marked this as solved.", member=ctx.member.mention), reply_to=_get_reply_target(ctx, ticket)
        ),
        sources=BOT,
    )
    if place.parent:
        crew.outbox.archive_thread(place.account, place.channel)
    return text_reply(_("Closed. Mention the bot if you need it again."))


@command(
    button="human",
    also_for=_is_staff,
    while_paused=True,
)
def handle_ask_a_human(ctx: Invocation) -> Reply:
    crew, ticket, desk = ctx.crew, _require_open_ticket(ctx), get_desk(ctx.crew, ctx.place)
    if desk is None:
        raise Refusal(_("This is no longer a help desk."))
    if ticket.escalated:
        raise Refusal(_("A human has been asked already."))
    crew.store[Tickets].update(ticket, escalated=True, silent=True, touched_at=crew.clock.now())
    text = _(
        "🙋 <@&{escalate_to}>, <@{author}> would like a human's help.",
        escalate_to=desk.escalate_to,
        author=ticket.author,
    )
    crew.outbox.post(
        ctx.place, Post(text, reply_to=_get_reply_target(ctx, ticket), ping_role=desk.escalate_to), sources=BOT
    )
    return text_reply(_("A human has been asked. The agent now answers here only when it is mentioned."))


def _require_open_ticket(ctx: Invocation) -> Ticket:
    ticket = ctx.crew.store[Tickets].get(ctx.command.target)
    if ticket is None or ctx.place.channel not in (ticket.id, ticket.channel):
        raise Refusal(_("That post is no longer on record. Ask in a new one."))
    if ctx.member.id != ticket.author and not _is_staff(ctx):
        raise Forbidden(
            _("Only <@{author}>, who asked, the help desk's role or a moderator may do that.", author=ticket.author)
        )
    if ticket.solved:
        raise Refusal(_("This is marked as solved already."))
    return ticket


def _get_reply_target(ctx: Invocation, ticket: Ticket) -> str | None:
    """Return the message that a notice replies to. In a plain channel, it has to show which post it is about."""
    return None if ctx.place.parent else ticket.opening
