"""Filters and completes the chat messages that a model is shown."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from threadcrew.core.chat.incoming import Attachment, ChatMessage, IncomingMessage
from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Purpose
from threadcrew.core.i18n import ENGLISH, localize
from threadcrew.core.llm.compaction import shorten_text
from threadcrew.core.llm.parts import Part
from threadcrew.core.policy.audience_rule import is_at_least_as_public
from threadcrew.core.records import RunKind
from threadcrew.core.sources import Sources
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.posts.result_files import collect_result_files, to_attachments
from threadcrew.engine.provenance import trace_files, trace_incoming, trace_message
from threadcrew.engine.text import prompt_text, wording

_RESULT_TOKENS = 10_000
_MAX_CHANNELS_NAMED = 25


def is_forgotten(crew: Crew, guild: str, msg: ChatMessage) -> bool:
    """Whether the message dates from before its author was forgotten. One of the bot's is its addressee's."""
    owner = msg.author
    if msg.ours:
        envelope = crew.store.posts.find_by_message(msg.id)
        owner = envelope.member if envelope else msg.replies_to or next(iter(msg.mentioned), "")
    return 0 < msg.sent_at <= crew.store.eraser.forgotten_at(owner, guild)


def is_withheld(crew: Crew, guild: str, msg: ChatMessage) -> bool:
    """Whether the message is kept from every model.

    Its author was forgotten or has opted out, or it is the bot's and may show erased words until an edit goes through.
    """
    envelope = crew.store.posts.find_by_message(msg.id) if msg.ours else None
    if envelope and envelope.due is not None and (envelope.redacted or not envelope.post.text):
        return True
    if guild and not (msg.ours or msg.addresses_bot) and msg.author in crew.store.opt_outs:
        return not crew.store.requests.of_message(msg.id) or is_forgotten(crew, guild, msg)
    return is_forgotten(crew, guild, msg)


def filter_showable(crew: Crew, guild: str, msgs: Iterable[ChatMessage]) -> list[ChatMessage]:
    """Drop the messages that are empty, or by members who are blocked, forgotten or opted out."""
    blocked = crew.store.servers.get_or_default(guild).blocked
    return [q for q in msgs if q.text and q.author not in blocked and not is_withheld(crew, guild, q)]


def filter_title(crew: Crew, place: Place, asker: str = "") -> Place:
    """Return a thread without its name, if a message of its author's from that time would be kept from every model."""
    if not place.author:
        return place
    is_askers = place.author == asker
    title = ChatMessage(
        id=place.channel, author=place.author, text=place.name, sent_at=place.opened_at, addresses_bot=is_askers
    )
    return place if filter_showable(crew, place.guild, [title]) else place.without_title()


def name_place(crew: Crew, place: Place) -> str:
    """Return what a model is told that a place is called."""
    return prompt_text.format_place_name(filter_title(crew, place))


def is_status_post(crew: Crew, msg: ChatMessage) -> bool:
    """Whether the message is a card, a draft or a notice of the bot's, and so no part of the conversation."""
    envelope = crew.store.posts.find_by_message(msg.id) if msg.ours else None
    if envelope is None or envelope.purpose in (Purpose.RESULT, Purpose.QUESTION):
        return False
    run = crew.store.runs.get(envelope.run)
    return not (envelope.purpose is Purpose.NOTICE and run and (run.status.live or run.status is Status.DONE))


def expand_result(crew: Crew, msg: ChatMessage) -> ChatMessage:
    """Replace one page or the excerpt of a run's result with all of it, and its files."""
    envelope = crew.store.posts.find_by_message(msg.id) if msg.ours else None
    run = crew.store.runs.get(envelope.run) if envelope else None
    if not (envelope and run and run.ended_at and (envelope.purpose is Purpose.RESULT or run.kind is RunKind.TURN)):
        return msg
    if crew.store.sessions[run.session].is_confined_elsewhere(envelope.channel):
        return msg  # the rest was posted in a private thread
    stored = collect_result_files(crew, run)
    files = (
        *to_attachments(stored),
        *(posted for posted in msg.attachments if all(posted.size != file.size for file in stored)),
    )
    if run.kind is RunKind.TURN or run.result in msg.text:
        return replace(msg, attachments=files)
    return replace(
        msg,
        text=f"{localize(wording.format_headline(run), ENGLISH)}\n{shorten_text(run.result, _RESULT_TOKENS)}",
        attachments=files,
    )


class TracedMessage(NamedTuple):
    """What comes with a message that addresses the bot."""

    sources: Sources  # of its own words
    references: list[Part]  # what it replies to, forwards and mentions
    attachments: tuple[Attachment, ...]  # its own, then those of the message that it replies to


def expand_reply(crew: Crew, incoming: IncomingMessage) -> TracedMessage:
    """Return the message's sources and files, with the whole of the one that it replies to."""
    sources, msg, replied = trace_incoming(crew, incoming), incoming.reply_to, Sources()
    files = trace_files(incoming.attachments, sources)
    if msg and msg.author in crew.store.servers.get_or_default(incoming.place.guild).blocked:
        msg = None
    msg = None if msg is None or is_withheld(crew, incoming.place.guild, msg) else expand_result(crew, msg)
    if msg:
        replied = trace_message(crew, incoming.place, msg, "quote")
        files += trace_files(msg.attachments, replied)
    return TracedMessage(
        sources, prompt_text.format_references(replace(incoming, reply_to=msg), sources, replied), files
    )


def name_roles(crew: Crew, here: Place, text: str) -> dict[str, str]:
    """Map the text's mentions of roles to their names."""
    mentioned = _find_mentioned(text, "@&")
    roles = crew.surface.directory.role_names(here) if mentioned else {}
    return {f"<@&{role}>": f"@{name}" for role, name in roles.items() if role in mentioned}


async def list_mentioned_places(crew: Crew, here: Place, text: str) -> list[Place]:
    """List the channels and threads that the text mentions, less any that not all can see here."""
    directory, mentioned = crew.surface.directory, _find_mentioned(text, "#")
    if not (here.guild and mentioned and (target := directory.get_audience(here))):
        return []
    places = [place for place in await directory.list_places(here.account, here.guild) if place.channel in mentioned]
    return [
        place
        for place in places[:_MAX_CHANNELS_NAMED]
        if (source := directory.get_audience(place))
        and (place.channel == here.channel or is_at_least_as_public(source, target, {}))
    ]


def _find_mentioned(text: str, sign: str) -> set[str]:
    return {key for kind, key in prompt_text.MENTION.findall(text) if kind == sign}
