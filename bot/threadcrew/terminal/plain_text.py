"""Prints the scrollback as plain text and takes lines of input, for a pipe or a file."""

import re
from collections.abc import Callable, Iterable
from textwrap import indent

from threadcrew.core.chat.posts import Button
from threadcrew.core.i18n import _
from threadcrew.core.records import DENY

from .markdown import render_markdown, room_title, show_controls
from .scrollback import MessageKind, Room, RoomMessage, Scrollback
from .user import TerminalUser

_NO_ANSWER = "Nobody is here to answer. Use your own judgement."
_RUN_START = re.compile(r"\n(?=(?:-# |[^-\n]{0,12})\*\*)")  # a line that begins with a name in bold
_FIGURES = re.compile(r" ?·?[^·\n]*(?:\$\d|<t:\d+:R>)[^·\n]*")  # a field that holds a cost or a time


class PlainPrinter:
    """Prints each message once it is whole, and then what edits add: on a board, the runs that have moved on."""

    def __init__(self, scrollback: Scrollback, write: Callable[[str], object]) -> None:
        self._scrollback, self._write = scrollback, write
        self._printed = {key: entry.text for room in scrollback.rooms.values() for key, entry in room.entries.items()}
        scrollback.watchers.append(self._print_changes)

    def close(self) -> None:
        self._scrollback.watchers.remove(self._print_changes)

    def _print_changes(self, room: Room) -> None:
        for entry in room.entries.values():
            if entry.kind is not MessageKind.DRAFT and (before := self._printed.get(entry.id)) != entry.text:
                self._printed[entry.id] = entry.text
                if (text := _find_new_text(entry, before or "")) or before is None:
                    self._write(self._format_message(room, entry, text))

    def _format_message(self, room: Room, entry: RoomMessage, text: str) -> str:
        body = (
            show_controls(text)
            if entry.kind is MessageKind.COMMAND
            else render_markdown(text, self._scrollback.rooms).plain
        )
        if entry.kind is MessageKind.NOTE:
            return indent(body, "» ") + "\n"
        speaker = show_controls(entry.author) or {
            MessageKind.CARD: _("board"),
            MessageKind.PRIVATE: _("only for you"),
        }.get(entry.kind, _("crew"))
        lines = [body, *(_("file: {path}", path=show_controls(path)) for path in entry.files)]
        where = " " + _("in {room}", room=room_title(room)) if room.parent else ""
        return f"[{speaker}{where}]\n" + indent("\n".join(lines), "  ") + "\n"


def _find_new_text(entry: RoomMessage, before: str) -> str:
    """Return what an edit has added. A change of time or cost alone is not worth printing."""
    if entry.kind is not MessageKind.CARD:
        return entry.text.removeprefix(f"{before}\n\n") if before else entry.text
    printed = {_FIGURES.sub("", part) for part in _RUN_START.split(before)}
    return "\n".join(part for part in _RUN_START.split(entry.text) if _FIGURES.sub("", part) not in printed)


async def submit_lines(user: TerminalUser, lines: Iterable[str]) -> None:
    """Submit each line as a message or a command, once all that the line before it started has ended."""
    await _wait_until_idle(user)
    for line in lines:
        await user.submit(user.channel, line)
        if user.has_quit:
            return
        await _wait_until_idle(user)


async def _wait_until_idle(user: TerminalUser) -> None:
    """Wait until no work is left. Nobody can press a button, so approvals are denied and questions are handed back."""
    while True:
        await user.wait_until(lambda: user.is_idle or user.engine.open_questions())
        if user.is_idle:
            return
        for question in user.engine.open_questions():
            await user.wait_until(lambda: not user.engine.collect_stats().posts_owed)
            if question.approval:
                await user.press_button(user.channel, Button("Deny", "approve", str(question.id), DENY))
            else:
                await user.press_button(user.channel, Button("Answer", "answer", str(question.id)), _NO_ANSWER)
