"""`Solved` and `Ask a human`."""

from threadcrew.core.chat.posts import Post, Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.engine.commands.declaration import Invocation, command, is_moderator, text_reply
from threadcrew.store.tickets import Ticket

from .tickets import desk_at, is_helper


def _is_staff(ctx: Invocation) -> bool:
    return is_moderator(ctx) or is_helper(ctx.crew, ctx.place, ctx.member)


@command(button="solved", also_for=_is_staff)
def solved(ctx: Invocation) -> Reply:
    crew, place, ticket = ctx.crew, ctx.place, _open_ticket(ctx)
    crew.store.tickets.update(ticket, solved=True, silent=True)
    crew.outbox.post(place, Post(f"✅ {ctx.member.mention} marked this as solved.", reply_to=_opening(ctx, ticket)))
    if place.parent:
        crew.outbox.archive_thread(place.account, place.channel)
    return text_reply("Closed. Mention the bot if you need it again.")


@command(button="human", also_for=_is_staff)
def ask_a_human(ctx: Invocation) -> Reply:
    crew, ticket, desk = ctx.crew, _open_ticket(ctx), desk_at(ctx.crew, ctx.place)
    if desk is None:
        raise Refusal("This is no longer a help desk.")
    if ticket.escalated:
        raise Refusal("A human has been asked already.")
    if ctx.member.id in crew.store.servers.get_or_default(ctx.place.guild).blocked:
        raise Forbidden("A moderator has blocked you from using the crew in this server.")
    crew.store.tickets.update(ticket, escalated=True, silent=True, touched_at=crew.clock.now())
    text = f"🙋 <@&{desk.escalate_to}>, <@{ticket.author}> would like a human's help."
    crew.outbox.post(ctx.place, Post(text, reply_to=_opening(ctx, ticket), ping_role=desk.escalate_to))
    return text_reply("A human has been asked. The agent now answers here only when it is mentioned.")


def _open_ticket(ctx: Invocation) -> Ticket:
    ticket = ctx.crew.store.tickets.get(ctx.command.target)
    if ticket is None or ctx.place.channel not in (ticket.id, ticket.channel):
        raise Refusal("That post is no longer on record. Ask in a new one.")
    if ctx.member.id != ticket.author and not _is_staff(ctx):
        raise Forbidden(f"Only <@{ticket.author}>, who asked, the help desk's role or a moderator may do that.")
    if ticket.solved:
        raise Refusal("This is marked as solved already.")
    return ticket


def _opening(ctx: Invocation, ticket: Ticket) -> str | None:
    """In a plain channel, a notice has to show which post it is about."""
    return None if ctx.place.parent else ticket.opening
