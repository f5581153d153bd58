"""What a test can have the model do. A script is a function, plain or async, from a prompt to a reply."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal, Self

from .api import Json
from .prompts import Prompt


@dataclass
class Tool:
    """A tool call. Arguments given as a string go out as they are; without an `id` it gets a fresh one."""

    name: str
    arguments: Json | str = field(default_factory=dict)
    id: str = ""


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"
    headers: dict[str, str] = field(default_factory=dict)


class Stream:
    """A reply whose pieces go out as the test sends them, and that stays open until `end` or `cut`.

    Every call that is answered with it gets it from its first piece.
    """

    def __init__(self, *pieces: str | Tool) -> None:
        self.pieces = list(pieces)
        self.ending: Literal["finished", "dropped", "unfinished"] | None = None
        self._changed = asyncio.Event()

    def send(self, *pieces: str | Tool) -> Self:
        self.pieces += pieces
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()
        return self

    def end(self, *pieces: str | Tool) -> Self:
        self.ending = "finished"
        return self.send(*pieces)

    def cut(self, *, cleanly: bool = False) -> Self:
        """Drop the connection; or, `cleanly`, end the HTTP body properly but with no finish reason."""
        self.ending = "unfinished" if cleanly else "dropped"
        return self.send()

    async def __aiter__(self) -> AsyncIterator[str | Tool]:
        sent = 0
        while sent < len(self.pieces) or not self.ending:
            if sent == len(self.pieces):
                await self._changed.wait()
            else:
                yield self.pieces[sent]
                sent += 1


Reply = str | Tool | list[str | Tool] | Stream | Failure
Script = Callable[[Prompt], Reply | Awaitable[Reply]]


class Gate:
    """A script that keeps every call waiting until `open` is called."""

    def __init__(self, reply: Reply | Callable[[Prompt], Reply]) -> None:
        self._reply, self._opened = reply, asyncio.Event()

    def open(self) -> None:
        self._opened.set()

    async def __call__(self, prompt: Prompt) -> Reply:
        await self._opened.wait()
        return self._reply(prompt) if callable(self._reply) else self._reply


def steps(*replies: Reply | Script) -> Script:
    """A script that picks its reply by how often the model has spoken; the last one repeats."""

    def script(prompt: Prompt) -> Reply | Awaitable[Reply]:
        spoken = sum(message["role"] == "assistant" for message in prompt.body["messages"])
        reply = replies[min(spoken, len(replies) - 1)]
        return reply(prompt) if callable(reply) else reply

    return script
