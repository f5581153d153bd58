"""Decides which messages at a help desk the agent answers without being mentioned."""

from dataclasses import replace

from threadcrew.config.sections.discord import GuildRule, Helpdesk
from threadcrew.core.chat.incoming import IncomingMessage
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.i18n import _
from threadcrew.core.policy import access
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission, permissions

from .tables import Ticket, Tickets

SAME_POST_SECONDS = 1800  # in a plain channel, an author's message after a longer pause is a new post


def get_desk(crew: Crew, place: Place) -> Helpdesk | None:
    """Return the settings of the help desk that this place belongs to, if any."""
    guild = _find_guild_rule(crew, place)
    rule = access.find_channel_rule(guild, place) if guild else None
    return rule.helpdesk if rule else None


def _find_guild_rule(crew: Crew, place: Place) -> GuildRule | None:
    account = crew.settings.accounts.get(place.account)  # a stored run may be of one that has been removed
    return access.find_guild_rule(account, place) if account and place.guild else None


def is_help_desk(crew: Crew, place: Place) -> bool:
    return get_desk(crew, place) is not None


def has_desk_role(crew: Crew, place: Place, member: Member) -> bool:
    desk = get_desk(crew, place)
    return desk is not None and desk.escalate_to in member.roles


def describe_help(crew: Crew, place: Place, member: Member) -> str:
    """Describe the help desks here that serve this member. A name could be private, so only ids are shown."""
    guild = _find_guild_rule(crew, place)
    channels = (replace(place, channel=key, parent="") for key in (guild.channels if guild else ()))
    desks = [
        each.channel
        for each in channels
        if is_help_desk(crew, each) and permissions.get_permit(crew, each, member).grant
    ]
    if not desks:
        return ""
    return _(
        "**Help desk**{channels}\nA question there needs no mention. Then press `Solved` or `Ask a human`.",
        channels="".join(f" <#{channel}>" for channel in desks if channel.isdigit()),
    )


def track_message(crew: Crew, incoming: IncomingMessage) -> bool:
    """Open or update the message's ticket, and return whether the agent should answer it unasked.

    Someone whom the bot does not serve opens no ticket, but can join one. A blocked member does neither, and their
    new post gets only the refusal.
    """
    tickets, place, member = crew.store[Tickets], incoming.place, incoming.member
    if member.bot:
        return False
    if admission.check_block(crew, place, member):
        return _is_new_post(incoming)
    with crew.store.transaction():
        ticket = _find_ticket(crew, incoming)
        if ticket is None and _is_new_post(incoming) and permissions.get_permit(crew, place, member).grant:
            post = place.channel if place.parent else incoming.id
            ticket = Ticket(id=post, opening=incoming.id, channel=place.channel, guild=place.guild, author=member.id)
            return bool(tickets.get(ticket.id) or tickets.add(ticket))
        if ticket:
            tickets.update(ticket, silent=ticket.silent or member.id != ticket.author, touched_at=crew.clock.now())
        return ticket is not None and not (ticket.silent or incoming.mentions_others)


def silence_ticket(crew: Crew, place: Place, member: Member) -> str:
    """Stop answering a post unasked, if its author or a moderator says so. Return the reply, or "" for no change."""
    ticket = crew.store[Tickets].find_in(place, member.id)
    if ticket is None or ticket.silent or not (member.id == ticket.author or member.moderator):
        return ""
    crew.store[Tickets].update(ticket, silent=True)
    return _("The agent now answers this post only when it is mentioned.")


def mark_deleted(crew: Crew, deleted: str) -> None:
    """Mark the tickets that went with a deleted message, thread or channel."""
    tickets = crew.store[Tickets]

    def write() -> None:
        with crew.store.transaction():
            for ticket in tickets.list_gone_with(deleted):
                tickets.update(ticket, deleted=True)

    if tickets.list_gone_with(deleted):
        crew.write_queue.submit(write, "wait")


def _find_ticket(crew: Crew, incoming: IncomingMessage) -> Ticket | None:
    """Return the ticket that a message belongs to.

    In a plain channel, a reply belongs to the post that it replies to, and a message from the desk's role to the
    latest.
    """
    store, quote, author = crew.store, incoming.reply_to, incoming.member.id
    if incoming.place.parent:
        return store[Tickets].find_in(incoming.place, author)
    if quote and not quote.ours:
        return store[Tickets].find_in(incoming.place, quote.author)
    if quote and (envelope := store.posts.find_by_message(quote.id)) and (run := store.runs.get(envelope.run)):
        return store[Tickets].find_in(incoming.place, run.member)
    people = (*incoming.user_names, author) if incoming.mentions_others else (author,)
    ticket = next(filter(None, (_find_recent_ticket(crew, incoming.place, each) for each in people)), None)
    if ticket is None and has_desk_role(crew, incoming.place, incoming.member):
        return store[Tickets].latest_in(incoming.place.channel, since=crew.clock.now() - SAME_POST_SECONDS)
    return ticket


def _find_recent_ticket(crew: Crew, place: Place, author: str) -> Ticket | None:
    ticket = crew.store[Tickets].find_in(place, author)
    return ticket if ticket and not ticket.solved and crew.clock.now() - ticket.touched_at < SAME_POST_SECONDS else None


def _is_new_post(incoming: IncomingMessage) -> bool:
    return incoming.opens_thread if incoming.place.parent else not (incoming.reply_to or incoming.mentions_others)
