"""Turns the letters in an inbox into the one message that the model reads, with files saved and history fetched."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Attachment
from threadcrew.core.records import Letter
from threadcrew.core.tools import RunContext
from threadcrew.core.wrapping import wrap
from threadcrew.store.sessions import SessionChanges

from ..crew import Crew
from ..policy.rights import controls
from ..text import prompting
from . import attachments
from .surroundings import Surroundings

MAX_ATTACHMENTS = 10


@dataclass(slots=True)
class Reading:
    changes: SessionChanges
    parts: list[str] = field(default_factory=list)
    images: list[tuple[Attachment, bytes]] = field(default_factory=list)

    def add(self, files: list[attachments.Shown]) -> None:
        self.parts += (file.text for file in files)
        self.images += (image for file in files for image in file.images)


async def read(crew: Crew, caller: RunContext, letters: list[Letter], *, takes_images: bool) -> Reading:
    surroundings = Surroundings(crew, caller)
    reading = Reading(surroundings.changes)
    for letter in letters:
        sight = await surroundings.of(letter)
        reading.parts += sight.parts
        reading.add(await read_files(crew, caller, sight.files, takes_images=takes_images))
        _share_with_children(crew, caller, sight.files)
        if letter is letters[-1]:
            _add_active_children(crew, caller, reading)
        reading.parts.append(letter.text)
        reading.add(await read_files(crew, caller, letter.attachments, takes_images=takes_images))
    return reading


async def read_files(
    crew: Crew, caller: RunContext, files: Sequence[Attachment], *, takes_images: bool
) -> list[attachments.Shown]:
    shown = []
    for index, file in enumerate(files):
        try:
            if file.url and index >= MAX_ATTACHMENTS:
                raise Refusal(f"a message can bring {MAX_ATTACHMENTS} files.")
            shown.append(await attachments.read(crew, caller, file, takes_images=takes_images))
        except Refusal as why:
            shown.append(attachments.Shown(wrap("file", f"Skipped: {why}", name=file.name)))
    return shown


def _share_with_children(crew: Crew, caller: RunContext, files: list[Attachment]) -> None:
    """The files around a request are as much its own as those attached to it, which a child gets by default."""
    if files and caller.run.parent is None:
        with caller.owning():
            merged = tuple(dict.fromkeys((*caller.request.attachments, *files)))
            crew.store.requests.update(caller.request, attachments=merged)


def _add_active_children(crew: Crew, caller: RunContext, reading: Reading) -> None:
    member, place = caller.request.member, caller.request.place
    children = crew.store.runs.live_children_of_session(caller.session.key, caller.run.channel)
    if own := [run for run in children if controls(member, place, run)]:
        reading.parts.append(prompting.active_children(own[-20:]))
