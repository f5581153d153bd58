"""Turns the letters in an inbox into the one message that the model reads, with files saved and history fetched."""

from dataclasses import dataclass, field

from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Attachment
from threadcrew.core.records import Letter
from threadcrew.core.tools import RunContext
from threadcrew.core.wrapping import wrap

from ..crew import Crew
from ..policy.rights import controls
from ..provenance import pass_words
from ..text import prompting
from . import attachments

MAX_ATTACHMENTS = 10


@dataclass(slots=True)
class Reading:
    parts: list[str] = field(default_factory=list)
    images: list[tuple[Attachment, bytes]] = field(default_factory=list)
    seen_until: str = ""


async def read(crew: Crew, caller: RunContext, letters: list[Letter], *, takes_images: bool) -> Reading:
    reading = Reading()
    for letter in letters:
        if letter.message:
            await _add_history(crew, caller, letter, reading)
        if letter is letters[-1]:
            _add_active_children(crew, caller, reading)
        reading.parts.append(letter.text)
        for index, attachment in enumerate(letter.attachments):
            try:
                if attachment.url and index >= MAX_ATTACHMENTS:
                    raise Refusal(f"a message can bring {MAX_ATTACHMENTS} files.")
                shown = await attachments.read(crew, caller, attachment, takes_images=takes_images)
                reading.parts.append(shown.text)
                reading.images += shown.images
            except Refusal as why:
                reading.parts.append(wrap("file", f"Skipped: {why}", name=attachment.name))
    return reading


async def _add_history(crew: Crew, caller: RunContext, letter: Letter, reading: Reading) -> None:
    place, seen_until = caller.request.place, caller.session.seen_until
    limit = crew.settings.accounts[place.account].history_limit
    if (len(letter.message), letter.message) <= (len(seen_until), seen_until):
        return  # a later message was answered first, and brought the history with it
    reading.seen_until = letter.message
    if not limit or (seen_until and letter.previous == seen_until):
        return
    blocked = crew.store.servers.of(place.guild).blocked
    quotes = [
        quote
        for quote in await crew.surface.history(place, after=seen_until, before=letter.message, limit=limit)
        if quote.text and not quote.ours and quote.author not in blocked
        if quote.sent_at > crew.store.erase.forgotten_at(quote.author, place.guild)
    ]
    if quotes:
        reading.parts.append(prompting.history(quotes))
        with caller.owning():  # at once, so that a forget while files are fetched finds this session
            pass_words(crew, caller.session.key, members={quote.author for quote in quotes})


def _add_active_children(crew: Crew, caller: RunContext, reading: Reading) -> None:
    member, place = caller.request.member, caller.request.place
    children = crew.store.runs.live_children_of_session(caller.session.key, caller.run.channel)
    if own := [run for run in children if controls(member, place, run)]:
        reading.parts.append(prompting.active_children(own[-20:]))
