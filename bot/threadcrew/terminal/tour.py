"""The demo's tour: a fan-out, a steer, a kill, a memory and a cited answer, typed as a person would type them."""

import asyncio
from collections.abc import Callable

from .board import Kind, Room
from .person import Person
from .scripted import CORRECTION, FACT, QUESTION, REQUEST

_READING_SECONDS = 2.5


async def play(person: Person, *, pace: float = 1, look_at: Callable[[Room], object] = lambda room: None) -> None:
    """Every wait also ends once the crew is idle, for the person may step in."""
    board, channel = person.board, person.channel

    async def narrate(text: str) -> None:
        await asyncio.sleep(_READING_SECONDS * pace)
        look_at(channel)
        board.note(channel, text)
        await asyncio.sleep(_READING_SECONDS * pace / 2)

    def threads() -> list[Room]:
        return [room for room in board.rooms.values() if room.parent and room.entries]

    def has_cards() -> bool:
        return sum(entry.kind is Kind.CARD for entry in channel.entries.values()) > 1

    board.note(channel, "The model in this demo is **scripted**. The engine and the tools are real.")
    await asyncio.sleep(_READING_SECONDS * pace / 2)
    await person.say(channel, REQUEST)
    await person.until(lambda: (threads() and has_cards()) or person.settled)

    await narrate("The coder is on the wrong track. A steer cuts in at once.")
    await person.say(channel, f"/subagents steer 3 {CORRECTION}")
    await asyncio.sleep(_READING_SECONDS * pace / 2)
    for thread in threads()[:1]:
        look_at(thread)
    await person.until(lambda: not person.engine.is_live(channel.id, 3))

    await narrate("The reviewer would take all day. A kill is immediate, and final.")
    await person.say(channel, "/subagents kill 2")
    await person.until(lambda: person.settled)

    await narrate("It remembers you, and answers from your documents.")
    for text in (FACT, QUESTION):
        await person.say(channel, text)
        await person.until(lambda: person.settled)
