"""Which messages at a help desk the agent answers without being mentioned."""

from threadcrew.config.sections.discord import Helpdesk
from threadcrew.core import access
from threadcrew.core.incoming import Heard
from threadcrew.core.people import Member, Place
from threadcrew.store.tickets import Ticket

from ..crew import Crew

SAME_POST_SECONDS = 1800  # in a plain channel, an author's message after a longer pause is a new post


def desk_at(crew: Crew, place: Place) -> Helpdesk | None:
    guild = access.guild_rule(crew.settings.accounts[place.account], place) if place.guild else None
    rule = access.channel_rule(guild, place) if guild else None
    return rule.helpdesk if rule else None


def is_helper(crew: Crew, place: Place, member: Member) -> bool:
    desk = desk_at(crew, place)
    return desk is not None and desk.escalate_to in member.roles


def attend(crew: Crew, heard: Heard, *, served: bool) -> bool:
    """Notes what a message does to its post, and says whether it is the agent's to answer unasked.

    Someone whom the bot has not `served` opens no post, but can join one.
    """
    tickets, place, member = crew.store.tickets, heard.place, heard.member
    if member.bot:
        return False
    with crew.store.transaction():
        ticket = _ticket_of(crew, heard)
        if ticket is None and served and _is_new_post(heard):
            post = place.channel if place.parent else heard.id
            ticket = Ticket(id=post, opening=heard.id, channel=place.channel, guild=place.guild, author=member.id)
            return bool(tickets.get(ticket.id) or tickets.add(ticket))
        if ticket:
            tickets.update(ticket, silent=ticket.silent or member.id != ticket.author, touched_at=crew.clock.now())
        return ticket is not None and not (ticket.silent or heard.mentions_others)


def silence(crew: Crew, place: Place, member: Member) -> bool:
    """For `/stop`, by the post's author or a moderator. False if that changes nothing."""
    ticket = crew.store.tickets.at(place, member.id)
    if ticket is None or ticket.silent or not (member.id == ticket.author or member.moderator):
        return False
    crew.store.tickets.update(ticket, silent=True)
    return True


def _ticket_of(crew: Crew, heard: Heard) -> Ticket | None:
    """In a plain channel, a reply belongs to the post that it replies to, and a helper's words to the latest."""
    store, quote, author = crew.store, heard.reply_to, heard.member.id
    if heard.place.parent:
        return store.tickets.at(heard.place, author)
    if quote and not quote.ours:
        return store.tickets.at(heard.place, quote.author)
    if quote and (envelope := store.posts.shown_as(quote.id)) and (run := store.runs.get(envelope.run)):
        return store.tickets.at(heard.place, run.member)
    people = (*heard.user_names, author) if heard.mentions_others else (author,)
    ticket = next(filter(None, (_current(crew, heard.place, each) for each in people)), None)
    if ticket is None and is_helper(crew, heard.place, heard.member):
        return store.tickets.latest_in(heard.place.channel, since=crew.clock.now() - SAME_POST_SECONDS)
    return ticket


def _current(crew: Crew, place: Place, author: str) -> Ticket | None:
    ticket = crew.store.tickets.at(place, author)
    return ticket if ticket and not ticket.solved and crew.clock.now() - ticket.touched_at < SAME_POST_SECONDS else None


def _is_new_post(heard: Heard) -> bool:
    return heard.opens_thread if heard.place.parent else not (heard.reply_to or heard.mentions_others)
