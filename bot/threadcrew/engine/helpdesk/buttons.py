"""`Solved` and `Ask a human`."""

from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.posts import Post, Reply
from threadcrew.store.tickets import Ticket

from ..declaring.declaration import command, moderators
from ..declaring.invocation import Invocation, reply
from .tickets import desk_at, is_helper


def _is_staff(use: Invocation) -> bool:
    return moderators(use) or is_helper(use.crew, use.place, use.member)


@command(button="solved", also_for=_is_staff)
def solved(use: Invocation) -> Reply:
    crew, place, ticket = use.crew, use.place, _open_ticket(use)
    crew.store.tickets.update(ticket, solved=True, silent=True)
    crew.outbox.say(place, Post(f"✅ {use.member.mention} marked this as solved.", reply_to=_opening(use, ticket)))
    if place.parent:
        crew.outbox.archive(place.account, place.channel)
    return reply("Closed. Mention the bot if you need it again.")


@command(button="human", also_for=_is_staff)
def ask_a_human(use: Invocation) -> Reply:
    crew, ticket, desk = use.crew, _open_ticket(use), desk_at(use.crew, use.place)
    if desk is None:
        raise Refusal("This is no longer a help desk.")
    if ticket.escalated:
        raise Refusal("A human has been asked already.")
    if use.member.id in crew.store.servers.of(use.place.guild).blocked:
        raise Forbidden("A moderator has blocked you from using the crew in this server.")
    crew.store.tickets.update(ticket, escalated=True, silent=True, touched_at=crew.clock.now())
    text = f"🙋 <@&{desk.escalate_to}>, <@{ticket.author}> would like a human's help."
    crew.outbox.say(use.place, Post(text, reply_to=_opening(use, ticket), ping_role=desk.escalate_to))
    return reply("A human has been asked. The agent now answers here only when it is mentioned.")


def _open_ticket(use: Invocation) -> Ticket:
    ticket = use.crew.store.tickets.get(use.command.target)
    if ticket is None or use.place.channel not in (ticket.id, ticket.channel):
        raise Refusal("That post is no longer on record. Ask in a new one.")
    if use.member.id != ticket.author and not _is_staff(use):
        raise Forbidden(f"Only <@{ticket.author}>, who asked, the help desk's role or a moderator may do that.")
    if ticket.solved:
        raise Refusal("This is marked as solved already.")
    return ticket


def _opening(use: Invocation, ticket: Ticket) -> str | None:
    """In a plain channel, a notice has to show which post it is about."""
    return None if use.place.parent else ticket.opening
