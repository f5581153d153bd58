"""Turns the letters in an inbox into the one message that the model reads, with files saved and history fetched."""

import codecs
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Attachment
from threadcrew.core.records import Kind, Letter
from threadcrew.core.text import clip
from threadcrew.core.tools import Caller
from threadcrew.core.workdir import MAX_FILE_BYTES, Workdir
from threadcrew.core.wrapping import wrap

from ..crew import Crew
from ..policy.rights import controls
from ..provenance import pass_words
from ..text import prompting

MAX_ATTACHMENTS = 10
INLINE_BYTES = 100_000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_IMAGE_BYTES = 5 * 2**20 * 3 // 4  # the smallest cap among providers, which applies after base64


@dataclass(slots=True)
class Reading:
    parts: list[str] = field(default_factory=list)
    images: list[tuple[Attachment, bytes]] = field(default_factory=list)
    speakers: set[str] = field(default_factory=set)
    seen_until: str = ""


async def read(crew: Crew, caller: Caller, letters: list[Letter], *, takes_images: bool) -> Reading:
    reading = Reading()
    for letter in letters:
        if letter.message:
            await _add_history(crew, caller, letter, reading)
        if letter.run and caller.run.kind is Kind.TURN:
            _add_active_children(crew, caller, reading)
        reading.parts.append(letter.text)
        for index, attachment in enumerate(letter.attachments):
            try:
                if attachment.url and index >= MAX_ATTACHMENTS:
                    raise Refusal(f"a message can bring {MAX_ATTACHMENTS} files.")
                await _add_file(crew, caller.workdir, attachment, reading, takes_images)
            except Refusal as why:
                reading.parts.append(wrap("file", f"Skipped: {why}", name=attachment.name))
    return reading


async def _add_history(crew: Crew, caller: Caller, letter: Letter, reading: Reading) -> None:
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


def _add_active_children(crew: Crew, caller: Caller, reading: Reading) -> None:
    member, place = caller.request.member, caller.request.place
    children = crew.store.runs.live_children_of_session(caller.session.key, caller.run.channel)
    if own := [run for run in children if controls(member, place, run)]:
        reading.parts.append(prompting.active_children(own[-20:]))


async def _add_file(crew: Crew, workdir: Workdir, attachment: Attachment, reading: Reading, takes_images: bool) -> None:
    if attachment.size > MAX_FILE_BYTES:
        raise Refusal(f"it is over {MAX_FILE_BYTES // 2**20} MiB.")
    data = await crew.surface.download(attachment) if attachment.url else crew.store.files.data(attachment.file)
    if data is None:
        raise Refusal("it has been erased.")
    try:
        saved = f"Saved as {await _save(workdir, attachment, data)} in your working directory."
    except Refusal as why:
        saved = f"Not saved: {why}"
    if attachment.media_type in _IMAGE_TYPES and takes_images and len(data) <= _IMAGE_BYTES:
        reading.images.append((attachment, data))
    elif attachment.media_type.startswith("image/") and not attachment.media_type.startswith("image/svg"):
        saved += " The image was skipped: your model cannot take it."
    elif attachment.url:
        saved += _inlined(data)
    reading.parts.append(wrap("file", saved, name=attachment.name))


def _inlined(data: bytes) -> str:
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(data[:INLINE_BYTES])
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        return " Its content was skipped: it is not UTF-8 text."
    return f" Its first {INLINE_BYTES:,} bytes:\n{text}" if len(data) > INLINE_BYTES else f" Its content:\n{text}"


async def _save(workdir: Workdir, attachment: Attachment, data: bytes) -> str:
    """Under its own name, or a numbered one: a file that is already there is never replaced."""
    path = PurePosixPath(attachment.name)
    if attachment.url:
        path = PurePosixPath(clip(path.name.strip(". "), 80) or "attachment")
    for number in range(1, 100):
        name = str(path if number == 1 else path.with_stem(f"{path.stem}-{number}"))
        try:
            if await workdir.read(name) == data:
                return name
        except Refusal:
            await workdir.write(name, data)
            return name
    raise Refusal("too many files have this name.")
