"""What the engine may read of the messages on a surface. A reader checks nobody's rights: that is the engine's job."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from .incoming import Quote
from .people import Place

PAGE = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class About:
    topic: str = ""  # of a thread's channel too
    tags: tuple[str, ...] = ()
    forum: bool = False  # it holds posts, and no messages of its own
    withheld: bool = False  # messages that do not mention the bot come without their words


@dataclass(frozen=True, slots=True, kw_only=True)
class Search:
    words: str
    author: str = ""
    channels: tuple[str, ...] = ()  # none: the whole server
    after: str = ""
    before: str = ""
    skip: int = 0


@dataclass(frozen=True, slots=True)
class Hits:
    found: Sequence[tuple[Place, Quote]]  # newest first
    next: int | None = None  # the `skip` that gives more
    partial: bool = False  # old messages are still being indexed


class Reader(Protocol):
    """What fetches raises `Refusal` with the cause. The surface's own notices come as quotes with no text."""

    def link(self, place: Place, message: str) -> str: ...

    def id_at(self, seconds: float) -> str:
        """An id that sorts as a message of that time would."""

    async def about(self, place: Place) -> About: ...

    async def opening(self, thread: Place) -> Quote | None:
        """The message that the thread was opened on, or else its first."""

    async def message(self, place: Place, message: str) -> Quote | None: ...

    async def before(self, place: Place, message: str, limit: int) -> Sequence[Quote]:
        """Up to a `PAGE` of those just before it, newest first. With no `message`, the newest of all."""

    async def after(self, place: Place, message: str, limit: int) -> Sequence[Quote]:
        """Up to a `PAGE` of those just after it, oldest first."""

    async def search(self, place: Place, search: Search) -> Hits:
        """In the server of `place`, among all that the bot can see."""
