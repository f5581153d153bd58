"""Which messages at a help desk the agent answers without being mentioned."""

from threadcrew.config.sections.discord import Helpdesk
from threadcrew.core.chat.incoming import IncomingMessage
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.policy import access
from threadcrew.engine.crew import Crew
from threadcrew.store.tickets import Ticket

SAME_POST_SECONDS = 1800  # in a plain channel, an author's message after a longer pause is a new post


def desk_at(crew: Crew, place: Place) -> Helpdesk | None:
    guild = access.find_guild_rule(crew.settings.accounts[place.account], place) if place.guild else None
    rule = access.find_channel_rule(guild, place) if guild else None
    return rule.helpdesk if rule else None


def is_helper(crew: Crew, place: Place, member: Member) -> bool:
    desk = desk_at(crew, place)
    return desk is not None and desk.escalate_to in member.roles


def attend(crew: Crew, incoming: IncomingMessage, *, served: bool) -> bool:
    """Notes what a message does to its post, and says whether it is the agent's to answer unasked.

    Someone whom the bot has not `served` opens no post, but can join one.
    """
    tickets, place, member = crew.store.tickets, incoming.place, incoming.member
    if member.bot:
        return False
    with crew.store.transaction():
        ticket = _ticket_of(crew, incoming)
        if ticket is None and served and _is_new_post(incoming):
            post = place.channel if place.parent else incoming.id
            ticket = Ticket(id=post, opening=incoming.id, channel=place.channel, guild=place.guild, author=member.id)
            return bool(tickets.get(ticket.id) or tickets.add(ticket))
        if ticket:
            tickets.update(ticket, silent=ticket.silent or member.id != ticket.author, touched_at=crew.clock.now())
        return ticket is not None and not (ticket.silent or incoming.mentions_others)


def silence(crew: Crew, place: Place, member: Member) -> bool:
    """For `/stop`, by the post's author or a moderator. False if that changes nothing."""
    ticket = crew.store.tickets.at(place, member.id)
    if ticket is None or ticket.silent or not (member.id == ticket.author or member.moderator):
        return False
    crew.store.tickets.update(ticket, silent=True)
    return True


def _ticket_of(crew: Crew, incoming: IncomingMessage) -> Ticket | None:
    """In a plain channel, a reply belongs to the post that it replies to, and a helper's words to the latest."""
    store, quote, author = crew.store, incoming.reply_to, incoming.member.id
    if incoming.place.parent:
        return store.tickets.at(incoming.place, author)
    if quote and not quote.ours:
        return store.tickets.at(incoming.place, quote.author)
    if quote and (envelope := store.posts.find_by_message(quote.id)) and (run := store.runs.get(envelope.run)):
        return store.tickets.at(incoming.place, run.member)
    people = (*incoming.user_names, author) if incoming.mentions_others else (author,)
    ticket = next(filter(None, (_current(crew, incoming.place, each) for each in people)), None)
    if ticket is None and is_helper(crew, incoming.place, incoming.member):
        return store.tickets.latest_in(incoming.place.channel, since=crew.clock.now() - SAME_POST_SECONDS)
    return ticket


def _current(crew: Crew, place: Place, author: str) -> Ticket | None:
    ticket = crew.store.tickets.at(place, author)
    return ticket if ticket and not ticket.solved and crew.clock.now() - ticket.touched_at < SAME_POST_SECONDS else None


def _is_new_post(incoming: IncomingMessage) -> bool:
    return incoming.opens_thread if incoming.place.parent else not (incoming.reply_to or incoming.mentions_others)
