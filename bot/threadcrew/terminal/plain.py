"""The board as plain text, for a pipe or a file."""

from collections.abc import Callable, Iterable
from textwrap import indent

from threadcrew.core.chat.posts import Button
from threadcrew.core.records import DENY

from .board import Board, Entry, Kind, Room
from .markdown import inert, render, title
from .person import Person

_NO_ANSWER = "Nobody is here to answer. Use your own judgement."


class Printer:
    """Prints each message once it is whole, and a card again when the status of one of its runs changes."""

    def __init__(self, board: Board, write: Callable[[str], object]) -> None:
        self._board, self._write = board, write
        self._printed = {key: _gist(entry) for room in board.rooms.values() for key, entry in room.entries.items()}
        board.watchers.append(self._print_news)

    def _print_news(self, room: Room) -> None:
        for entry in room.entries.values():
            if entry.kind is not Kind.DRAFT and self._printed.get(entry.id) != (gist := _gist(entry)):
                text = gist if entry.id in self._printed and entry.kind is Kind.CARD else entry.text
                self._printed[entry.id] = gist
                self._write(self._block(room, entry, text))

    def _block(self, room: Room, entry: Entry, text: str) -> str:
        body = inert(text) if entry.kind is Kind.COMMAND else render(text, self._board.rooms).plain
        if entry.kind is Kind.NOTE:
            return indent(body, "» ") + "\n"
        speaker = inert(entry.author) or {Kind.CARD: "card", Kind.PRIVATE: "only for you"}.get(entry.kind, "crew")
        lines = [body, *(f"file: {inert(path)}" for path in entry.files)]
        where = f" in {title(room)}" if room.parent else ""
        return f"[{speaker}{where}]\n" + indent("\n".join(lines), "  ") + "\n"


def _gist(entry: Entry) -> str:
    if entry.kind is Kind.CARD:
        return "\n".join(line for line in entry.text.split("\n") if "** · " in line)
    return entry.text


async def converse(person: Person, lines: Iterable[str]) -> None:
    """Each line is a message or a command, and waits until all that the one before it started has ended."""
    await _see_through(person)
    for line in lines:
        await person.say(person.channel, line)
        if person.leaving:
            return
        await _see_through(person)


async def _see_through(person: Person) -> None:
    """Nobody can press a button, so approvals are denied and questions are handed back."""
    while True:
        await person.until(lambda: person.settled or person.engine.open_questions())
        if person.settled:
            return
        for question in person.engine.open_questions():
            await person.until(lambda: not person.engine.collect_stats().posts_owed)
            if question.approval:
                await person.press(person.channel, Button("Deny", "approve", str(question.id), DENY))
            else:
                await person.press(person.channel, Button("Answer", "answer", str(question.id)), _NO_ANSWER)
