"""Names the sources of the messages, requests and files that reach a run."""

from collections.abc import Iterable
from dataclasses import replace

from threadcrew.core.chat.incoming import Attachment, ChatMessage, IncomingMessage
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.records import RunKind
from threadcrew.core.sources import SourceKind, Sources, make_source

from .crew import Crew


def trace_message(crew: Crew, place: Place, msg: ChatMessage, kind: SourceKind = "message") -> Sources:
    """Return the sources of a message in this place.

    One of the bot's belongs to the member whom it answers or mentions, and holds all that it quotes.
    """
    if not msg.ours:
        return (make_source(kind, msg.id, msg.author, place),)
    envelope = crew.store.posts.find_by_message(msg.id)
    run = crew.store.runs.get(envelope.run) if envelope else None
    titled = crew.store.runs.on_card(envelope.id) if envelope else []
    titled += [run] if run and run.kind is RunKind.BACKGROUND else []
    quoted = [*([run.answer_source] if run else []), *(source for each in titled for source in each.sources)]
    quoted += crew.store.posts.list_sources(envelope) if envelope else ()
    owner = run.member if run else next(iter(msg.mentioned), "")
    own = make_source(kind, msg.id, owner, place)
    # Whoever may read the post may read what it quotes.
    here = (source._replace(kind="answer", guild=place.guild, channel=place.channel) for source in quoted)
    return own, *dict.fromkeys(here)


def trace_incoming(crew: Crew, incoming: IncomingMessage) -> Sources:
    """Return the sources of a message that addresses the bot, which may be a post by another of its accounts."""
    if incoming.member.bot and crew.store.posts.find_by_message(incoming.id):
        return trace_message(crew, incoming.place, ChatMessage(id=incoming.id, text="", ours=True), "request")
    return trace_command(incoming.place, incoming.member, None if incoming.is_command else incoming.id, incoming.id)


def trace_command(place: Place, member: Member, message: str | None, event: object) -> Sources:
    """Return the source of a member's words: their message, or failing that the `event` that brought them."""
    return (make_source("request", message or f"request:{event}", member.id, place),)


def trace_files(files: Iterable[Attachment], sources: Sources) -> tuple[Attachment, ...]:
    """Give the files that have no sources yet those of their message."""

    def trace(file: Attachment) -> Attachment:
        return replace(file, sources=tuple(source._replace(file=file.id or file.name) for source in sources))

    return tuple(file if file.sources else trace(file) for file in files)
