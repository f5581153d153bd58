"""A command that stops work does so even when it cannot be stored."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from pydantic import TypeAdapter, ValidationError

from threadcrew.core.commands import Command
from threadcrew.core.errors import DatabaseLocked, DiskTrouble, Refusal
from threadcrew.core.incoming import Quote
from threadcrew.core.people import Member, Place

from ..backlog import Held
from ..crew import Crew
from ..declaring.invocation import Invocation
from ..runs import killing
from ..text import wording
from . import dispatch

PATIENCE_SECONDS = 1  # for a lock to pass, so that the usual reply can be given

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Note:
    place: Place
    member: Member
    command: Command
    event: str


def stop_first(use: Invocation, write: Callable[[], object], trouble: DiskTrouble) -> tuple[Held, str] | None:
    """What now waits to be stored, and what to say of it. None if this is no command that stops work."""
    if (doomed := dispatch.stops(use)) is None:
        return None
    crew, runs = use.crew, killing.not_yet_halted(use.crew, doomed)
    matters = bool(runs or use.member.moderator)
    # Behind a lock, it is kept for a message of theirs that may be waiting too.
    if not (matters or (isinstance(trouble, DatabaseLocked) and not crew.backlog.full)):
        raise Refusal("There is no active run of yours to stop: any there were have already ended.")
    held = killing.halt(crew, runs, write, trouble, by=use.member, note=_note(use) if matters else b"")
    done = f"⏹️ Killed {wording.tally(runs)}." if runs else "No work was left to stop."
    return held, f"{done} {trouble.cause}, so this is stored as soon as it can be. Until then nothing starts."


def redo(crew: Crew) -> None:
    """The stops that were still not stored when the bot last ended."""
    if not (lines := crew.store.stop_notes.read()):
        return
    for line in lines:
        try:
            note = TypeAdapter(_Note).validate_json(line)
        except ValidationError:
            log.warning("a stop that was noted before the restart cannot be read")
            continue
        use = Invocation(crew, note.place, note.member, note.command, note.event)
        try:
            _redo(use)
        except DiskTrouble as trouble:
            with suppress(Refusal):
                stop_first(use, partial(_redo, use), trouble)
    crew.backlog.save_notes()


def _redo(use: Invocation) -> None:
    reading = use.crew.store.reading
    if not reading.has_seen(use.event):
        with suppress(Refusal):
            dispatch.act(use, lambda _: reading.mark_seen(use.event))


def _note(use: Invocation) -> bytes:
    picked = use.command.message and Quote(id=use.command.message.id, text="")
    command = replace(use.command, attachments=(), message=picked)
    return TypeAdapter(_Note).dump_json(_Note(use.place, use.member, command, use.event), exclude_defaults=True)
