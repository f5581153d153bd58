"""What arrives from outside, as a surface hands it to the engine: messages and their files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from threadcrew.core.immutable import immutable
from threadcrew.core.sources import Sources

from .people import Member, Place


@dataclass(frozen=True, slots=True, kw_only=True)
class Attachment:
    """A member's file, still on the surface (`url`), or one that passes between agents (`file`)."""

    name: str
    size: int = 0
    media_type: str = ""
    url: str = ""
    file: int = 0
    # Where a new `url` can be had once this one has expired. A slash command's file belongs to no message.
    id: str = ""
    account: str = ""
    channel: str = ""
    message: str = ""
    sources: Sources = field(default=(), compare=False)  # the engine sets them. With none, it is its request's
    is_nearby: bool = field(default=False, compare=False)  # it is another member's, and the request did not point to it


@immutable(kw_only=True)
class ChatMessage:
    """A message from a channel's history, shown to a model for context. A forward has no author."""

    id: str = ""
    author: str = ""
    author_name: str = ""
    text: str
    sent_at: float = 0
    ours: bool = False
    mentioned: tuple[str, ...] = ()  # members, by id
    addresses_bot: bool = False  # it mentions the bot or replies to it
    replies_to: str = ""  # the author of the message that it replies to
    replied_message: str = ""
    attachments: tuple[Attachment, ...] = ()


@immutable(kw_only=True)
class IncomingMessage:
    """A message that has just been sent or edited, and may be a request."""

    id: str  # a number that rises with time
    place: Place
    member: Member
    text: str  # without the mention of the bot
    mentions_bot: bool = False
    mentions_others: bool = False
    role_names: Mapping[str, str] = field(default_factory=dict)  # of the roles that it mentions, by id
    user_names: Mapping[str, str] = field(default_factory=dict)
    reply_to: ChatMessage | None = None
    forwards: tuple[ChatMessage, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    opens_thread: bool = False  # the first message of a thread, by whoever started it
    previous: str = ""  # the last message here before this one that is not ours, if known
    is_command: bool = False  # the words came in a form, so `id` is no message's
    follows_unread: bool = False  # an earlier message here is still unread, and a restart must go back for it
    was_missed: bool = False  # it was found by catching up
    edited_at: float = 0  # by the surface's clock

    @property
    def addresses_bot(self) -> bool:
        """Whether it mentions the bot or replies to it."""
        return self.mentions_bot or bool(self.reply_to and self.reply_to.ours)


class Edit(NamedTuple):
    """What a message holds after its latest edit."""

    text: str
    attachments: tuple[Attachment, ...]
    at: float


class FoundMessage(NamedTuple):
    """A message that is still there, with what may have happened to it unheard."""

    edit: Edit | None = None
    reactions: Mapping[str, int] | None = None  # how many of each emoji, if the surface tells


class Reaction(NamedTuple):
    """A reaction that was added or removed. Removed with no `member` it is everyone's, and with no `emoji` any."""

    message: str
    member: str = ""
    emoji: str = ""
    added: bool = False


@immutable(kw_only=True)
class SpawnOptions:
    """What a member or a model may choose when starting a run."""

    task: str
    agent: str | None = None
    name: str | None = None
    label: str | None = None
    model: str | None = None
    thinking: str | None = None
    timeout: float | None = None
    context: str = "isolated"
    thread: bool = False
    mode: Literal["run", "session"] | None = None
    cleanup: Literal["keep", "delete"] = "keep"
    require_sandbox: bool = False
    require_acp: bool = False
