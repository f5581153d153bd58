"""The interfaces that a surface implements. A surface is where people meet the bot: Discord, or a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from threadcrew.core.immutable import immutable

from .chat.incoming import Attachment, ChatMessage, FoundMessage
from .chat.people import Member, Place
from .chat.posts import Envelope, NewThread, Post
from .policy.audience_rule import Audience, Roster

PAGE_SIZE = 100


class Directory(Protocol):
    """Looks up a surface's members and places."""

    async def fetch_member(self, account: str, guild: str, member: str) -> Member | None:
        """Return the member as they are now, or None if they have left.

        With no `guild`, as in a DM. Raises `TryAgain`.
        """

    async def fetch_place(self, account: str, channel: str) -> Place | None:
        """Return the place as it is now, or None if it is gone or closed to the bot. Raises `TryAgain`."""

    async def list_places(self, account: str, guild: str) -> Sequence[Place]:
        """List a server's channels and active threads that the bot can see; with no `guild`, every server's."""

    def link(self, place: Place, message: str) -> str:
        """Return the URL of a message."""

    def id_at(self, seconds: float) -> str:
        """Return an id that sorts as a message of that time would."""

    async def wait_for_server(self, account: str, guild: str) -> None:
        """Wait, for some seconds at most, while the surface is connecting and does not know this server yet."""

    def get_guild(self, place: Place) -> str:
        """Return the server that the place's channel is in, or "" if the surface does not know it already."""

    def get_locale(self, place: Place) -> str:
        """Return the language that the place's server has set on the surface, or ""."""

    def role_names(self, place: Place) -> Mapping[str, str]:
        """Return the names of the roles in the place's server, by id."""

    def list_servers(self, account: str) -> Iterable[Place]:
        """Return a place with no channel for each server that the account is in, as far as it knows already."""

    def can_post(self, place: Place) -> bool:
        """Whether the bot can post there, as far as the surface knows already."""

    def get_audience(self, place: Place) -> Audience | None:
        """Return who can see the place, from what the surface knows already, or None if it cannot tell."""

    async def fetch_roster(self, place: Place) -> Roster | None:
        """Return all the people in the place's server, or None if the surface does not list them."""

    async def fetch_invited(self, thread: Audience, asker: str) -> Audience:
        """Return a private thread's audience with as much as can be learnt of who is in it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ChannelInfo:
    """A channel's topic and tags, and what can be read of it."""

    topic: str = ""  # of a thread's channel too
    tags: tuple[str, ...] = ()
    forum: bool = False  # it holds posts, and no messages of its own
    locked: bool = False  # a thread, in which only those who manage threads may write
    withheld: bool = False  # messages that do not mention the bot come without their words


@dataclass(frozen=True, slots=True, kw_only=True)
class MessageQuery:
    """What a search of messages looks for."""

    words: str
    author: str = ""
    channels: tuple[str, ...] = ()  # none: the whole server
    after: str = ""
    before: str = ""
    skip: int = 0


@dataclass(frozen=True, slots=True)
class MessageHits:
    """One page of the results of a search."""

    found: Sequence[tuple[Place, ChatMessage]]  # newest first
    next: int | None = None  # the `skip` that gives more
    partial: bool = False  # old messages are still being indexed


class HistoryReader(Protocol):
    """Reads past messages. It checks nobody's rights, so only the engine's audience rule holds it.

    A failed fetch raises `Refusal` with the cause. The surface's own notices come as messages with no text.
    """

    async def fetch_info(self, place: Place) -> ChannelInfo: ...

    async def fetch_opening(self, thread: Place) -> ChatMessage | None:
        """Return the message that the thread was opened on, or else its first."""

    async def fetch_message(self, place: Place, message: str) -> ChatMessage | None: ...

    async def fetch_before(self, place: Place, message: str, limit: int) -> Sequence[ChatMessage]:
        """Return up to `PAGE_SIZE` messages before this one, newest first. With no `message`, the newest of all."""

    async def fetch_after(self, place: Place, message: str, limit: int) -> Sequence[ChatMessage]:
        """Return up to `PAGE_SIZE` messages after this one, oldest first."""

    async def search(self, place: Place, search: MessageQuery) -> MessageHits:
        """Search all that the bot can see in the server of `place`."""


class Undeliverable(Exception):
    """A post was refused, and trying again will not help. `gone` says that the place itself is deleted or locked."""

    def __init__(self, reason: str, *, gone: bool = False) -> None:
        super().__init__(reason)
        self.gone = gone


class ContentBlocked(Undeliverable):
    """A filter objects to what the post says. The place itself takes posts."""


class TryAgain(Exception):
    """A call failed for now.

    With `after`, nothing was done and the surface says how long to wait. Without, the call may or may not have taken
    effect.
    """

    def __init__(self, reason: str, *, after: float | None = None) -> None:
        super().__init__(reason)
        self.after = after


class RateLimited(TryAgain):
    """The call was not even tried, because the surface's rate limit is used up for now."""


@immutable()
class SentMessage:
    """Where a post has arrived."""

    channel: str
    message: str
    by_webhook: bool = False
    without_files: bool = False  # the place takes none, so only the words arrived


class Courier(Protocol):
    """Sends, edits and deletes messages. Each call is one attempt, and may raise `Undeliverable` or `TryAgain`."""

    def paginate(self, post: Post) -> list[Post]:
        """Split the post into messages that each fit."""

    async def send(self, envelope: Envelope, post: Post) -> SentMessage: ...

    async def find(self, envelope: Envelope) -> Sequence[SentMessage]:
        """Return our messages that could be the envelope's unconfirmed attempt, oldest first."""

    async def edit(self, envelope: Envelope, post: Post) -> None: ...

    async def delete(self, envelope: Envelope) -> None: ...

    async def open_thread(self, envelope: Envelope, opening: NewThread) -> str:
        """Open a thread on the envelope's message, and return its id. Safe to repeat."""

    async def archive(self, envelope: Envelope) -> None:
        """Archive the envelope's thread."""

    async def rename(self, envelope: Envelope) -> None:
        """Give the envelope's thread the text of its post as a name."""

    async def check_messages(
        self, account: str, channel: str, messages: Sequence[str]
    ) -> Mapping[str, FoundMessage | None]:
        """Return each of these messages as it is now, or None if it is gone. They come newest first.

        It may answer for only the first few, and answers for one at least.
        """

    async def list_reactors(self, account: str, channel: str, message: str, emoji: str) -> Sequence[str]:
        """List the people who have reacted to a message with this emoji."""


class Surface(Protocol):
    """Everything that the engine needs from Discord or a terminal."""

    @property
    def courier(self) -> Courier: ...

    @property
    def directory(self) -> Directory: ...

    @property
    def reader(self) -> HistoryReader: ...

    def typing(self, account: str, channel: str, *, delay: float) -> AbstractContextManager[None]:
        """Show the typing indicator from `delay` seconds into the block until its end."""

    async def download(self, attachment: Attachment) -> bytes:
        """Return the attachment's bytes, or raise a `Refusal` with the cause."""
