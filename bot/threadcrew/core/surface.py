"""What the engine needs from the place where people are: Discord, or a terminal."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from .directory import Directory
from .incoming import Attachment
from .posts import Envelope, Opening, Post
from .reader import Reader


class Undeliverable(Exception):
    """Trying again will not help. `gone` says that the place itself is deleted or locked."""

    def __init__(self, reason: str, *, gone: bool = False) -> None:
        super().__init__(reason)
        self.gone = gone


class WordsRefused(Undeliverable):
    """A filter objects to what the post says. The place itself takes posts."""


class TryAgain(Exception):
    """With `after`, nothing was done and the surface says how long to wait. Without, the fate is unknown."""

    def __init__(self, reason: str, *, after: float | None = None) -> None:
        super().__init__(reason)
        self.after = after


class Paced(TryAgain):
    """Nothing was even tried: the surface's allowance for such calls is used up for now."""


@dataclass(frozen=True, slots=True)
class Sent:
    channel: str
    message: str
    by_webhook: bool = False
    without_files: bool = False  # the place takes none, so only the words arrived


class Courier(Protocol):
    """Each call is one attempt, and may raise `Undeliverable` or `TryAgain`."""

    def paginate(self, post: Post) -> list[Post]:
        """The post as messages that each fit."""

    async def send(self, envelope: Envelope, post: Post) -> Sent: ...

    async def find(self, envelope: Envelope) -> Sequence[Sent]:
        """Our messages that could be the envelope's attempt of unknown fate, oldest first."""

    async def edit(self, envelope: Envelope, post: Post) -> None: ...

    async def delete(self, envelope: Envelope) -> None: ...

    async def open_thread(self, envelope: Envelope, opening: Opening) -> str:
        """The id of the thread that the envelope's message anchors. Safe to repeat."""

    async def archive(self, envelope: Envelope) -> None: ...


class Surface(Protocol):
    @property
    def courier(self) -> Courier: ...

    @property
    def directory(self) -> Directory: ...

    @property
    def reader(self) -> Reader: ...

    def typing(self, account: str, channel: str, *, delay: float) -> AbstractContextManager[None]: ...

    async def download(self, attachment: Attachment) -> bytes:
        """Raises `Refusal` with the cause."""
