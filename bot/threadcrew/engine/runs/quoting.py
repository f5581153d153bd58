"""Which of a place's messages a model may be shown, and what each brings with it."""

from collections.abc import Iterable
from dataclasses import replace

from threadcrew.core.audience import is_as_open
from threadcrew.core.compaction import shorten
from threadcrew.core.incoming import Heard, Quote
from threadcrew.core.people import Place
from threadcrew.core.posts import Purpose
from threadcrew.core.records import Kind
from threadcrew.core.status import Status

from ..crew import Crew
from ..posts.result_files import as_attachments, files_of
from ..text import scenes, wording

_RESULT_TOKENS = 10_000
_MOST_CHANNELS_NAMED = 25


def is_forgotten(crew: Crew, guild: str, quote: Quote) -> bool:
    """From before its author was forgotten.

    A forward may be anyone's words, and so may one of the bot's, unless its session is still there.
    """
    if quote.passed_on:
        return 0 < quote.sent_at <= crew.store.erase.last_forgetting(guild)
    if not quote.ours:
        return 0 < quote.sent_at <= crew.store.erase.forgotten_at(quote.author, guild)
    envelope = crew.store.posts.shown_as(quote.id)
    traceable = envelope and envelope.purpose is not Purpose.CARD and crew.store.sessions.get(envelope.session)
    return not traceable and 0 < quote.sent_at <= crew.store.erase.last_forgetting(guild)


def showable(crew: Crew, guild: str, quotes: Iterable[Quote]) -> list[Quote]:
    blocked = crew.store.servers.of(guild).blocked
    return [q for q in quotes if q.text and q.author not in blocked and not is_forgotten(crew, guild, q)]


def is_scaffolding(crew: Crew, quote: Quote) -> bool:
    """A card, a draft or a notice of the bot's: no part of the conversation."""
    envelope = crew.store.posts.shown_as(quote.id) if quote.ours else None
    if envelope is None or envelope.purpose in (Purpose.RESULT, Purpose.QUESTION):
        return False
    run = crew.store.runs.get(envelope.run)
    return not (envelope.purpose is Purpose.NOTICE and run and (run.status.live or run.status is Status.DONE))


def whole(crew: Crew, quote: Quote) -> Quote:
    """One page or the excerpt of a result stands for all of it, with its files."""
    envelope = crew.store.posts.shown_as(quote.id) if quote.ours else None
    run = crew.store.runs.get(envelope.run) if envelope else None
    if not (envelope and run and run.ended_at and (envelope.purpose is Purpose.RESULT or run.kind is Kind.TURN)):
        return quote
    if crew.store.sessions[run.session].is_closed_to(envelope.channel):
        return quote  # the rest was posted in a private thread
    stored = files_of(crew, run)
    files = (
        *as_attachments(stored),
        *(posted for posted in quote.attachments if all(posted.size != file.size for file in stored)),
    )
    if run.kind is Kind.TURN or run.result in quote.text:
        return replace(quote, attachments=files)
    return replace(quote, text=f"{wording.headline(run)}\n{shorten(run.result, _RESULT_TOKENS)}", attachments=files)


def with_reply(crew: Crew, heard: Heard) -> Heard:
    """With the whole of the message that it replies to, and that one's files after its own."""
    if heard.reply_to is None or is_forgotten(crew, heard.place.guild, heard.reply_to):
        return replace(heard, reply_to=None)
    quote = whole(crew, heard.reply_to)
    return replace(heard, reply_to=quote, attachments=(*heard.attachments, *quote.attachments))


async def names(crew: Crew, here: Place, text: str) -> dict[str, str]:
    """What its mentions of roles and channels stand for. A channel that not all can see here keeps its name hidden."""
    directory, mentions = crew.surface.directory, set(scenes.MENTION.findall(text))
    roles = directory.role_names(here) if any(kind == "@&" for kind, _ in mentions) else {}
    found = {f"<@&{role}>": f"@{name}" for role, name in roles.items() if ("@&", role) in mentions}
    if here.guild and any(kind == "#" for kind, _ in mentions) and (target := directory.audience(here)):
        places = await directory.places(here.account, here.guild)
        for place in [place for place in places if ("#", place.channel) in mentions][:_MOST_CHANNELS_NAMED]:
            source = directory.audience(place)
            if source and (place.channel == here.channel or is_as_open(source, target, {})):
                found[f"<#{place.channel}>"] = scenes.title(place)
    return found
