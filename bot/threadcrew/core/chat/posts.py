"""What the bot says, and the stored envelope that carries it until a surface has taken it."""

from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum, auto
from typing import Annotated, Literal, NamedTuple

from threadcrew.core.columns import Column
from threadcrew.core.i18n import Text, _, localize
from threadcrew.core.immutable import immutable
from threadcrew.core.sources import Sources

from .people import Place

DM_PREFIX = "dm:"  # with a member's id, stands for a channel that may not be open yet
SEVERAL_MEMBERS = "*"  # stands for the member of a post that is owed to more than one
_MAX_ROWS = 5


@immutable()
class Button:
    """A button under a post.

    Pressing it gives the command that is declared with this verb, and the options `target` and `text`.
    """

    label: str
    verb: str
    target: str
    text: str = ""
    style: Literal["plain", "good", "danger"] = "plain"
    hint: str = ""  # a second line, where it is an option of a menu


@dataclass(frozen=True, slots=True)
class File:
    """A file that is attached to a post or to a run's result."""

    name: str
    data: bytes = b""  # a stored post holds only the id
    id: int = 0
    size: int = 0
    origin: str = ""  # where in the working directory `attach` found it


@dataclass(frozen=True, slots=True)
class Persona:
    """The name and avatar under which an agent posts in its thread."""

    name: str
    avatar: str | None = None


@immutable()
class Post:
    """A message for the bot to send, in Discord's Markdown.

    Whatever the text holds, only `ping` and `ping_role` are notified.
    """

    text: str
    buttons: tuple[tuple[Button, ...], ...] = ()
    files: tuple[File, ...] = ()
    ping: str | None = None
    reply_to: str | None = None
    persona: Persona | None = None
    ping_role: str | None = None
    page: int = 0  # of a post that takes several messages, counted from 0
    pages: int = 1
    menu: tuple[Button, ...] = ()  # a list to pick from, under the buttons. Picking one presses it
    only_in_guild: str = ""  # it is dropped if its channel turns out to be in another server
    is_bulk: bool = False  # one of very many notices, which give way to answers near a rate limit


class Quote(NamedTuple):
    """Words of somebody's that a post repeats. When they are erased, the post is edited, even once it is sent."""

    sources: Sources
    text: str = ""  # the lines that hold them; with none, the whole post does
    instead: str = ""  # what then takes the place of those lines


def add_log_button(post: Post, run: str | None) -> Post:
    """Return the post with a Log button, if there is a run and room for one.

    It shows in private what the post could not.
    """
    has_one = any(button.verb == "log" for row in post.buttons for button in row)
    if run is None or has_one or len(post.buttons) >= _MAX_ROWS:
        return post
    return replace(post, buttons=(*post.buttons, (Button(_("Log"), "log", run),)))


class Purpose(StrEnum):
    """What a post is for, which decides how it is delivered and what a reply to it means."""

    NOTICE = auto()
    RESULT = auto()  # a reply to it continues its run's session
    QUESTION = auto()  # a reply to it answers
    CARD = auto()  # a board or a thread's anchor, drawn from its runs at the moment that it is sent
    REMARK = auto()  # what a child says in its thread between calls; it grows by edits
    DRAFT = auto()  # an answer that is still streaming
    RETRACT = auto()  # a draft to delete
    ARCHIVE = auto()  # no message: archives the thread, after all that was posted before
    RENAME = auto()  # no message: gives the thread the post's text as its name


class Priority(IntEnum):
    """The order of posts within a channel, lowest first.

    Edits have a queue of their own, so that they hold up no other post.
    """

    MESSAGE = 0
    ANCHOR = 1
    CARD = 2
    EDIT = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class NewThread:
    """A thread to open from a card."""

    name: str
    origin: Place
    member: str
    renamed: bool = False  # since an attempt to open it, which may have gone through with the earlier name


@dataclass(kw_only=True)
class Envelope:
    """A stored post, with its address and the state of its delivery."""

    id: int = 0
    purpose: Purpose
    priority: Priority = Priority.MESSAGE
    account: str
    channel: str
    fallbacks: tuple[str, ...] = ()
    post: Post
    sources: Sources  # of its words. When one is erased, the post is not sent, or its stored text goes
    quotes: tuple[Quote, ...] = ()
    redacted: bool = False  # it has been shown whole, so no more is owed than an edit
    new_thread: Annotated[NewThread | None, Column("opens")] = None
    session: str | None = None
    run: str | None = None
    member: str = ""  # to whom it is owed, if to one
    guild: str = ""
    due: float | None = None  # None: nothing is owed
    revision: int = 0  # rises with each change, so that one made during a send is not missed
    attempted_text: Annotated[str | None, Column("tried")] = None  # of an attempt whose fate is unknown
    attempted_at: Annotated[float, Column("tried_at")] = 0
    message: str | None = None
    by_webhook: bool = False
    sent_at: float = 0
    created_at: float = 0


class PendingPost(NamedTuple):
    """The fields of an undelivered envelope that decide when it goes."""

    id: int
    member: str
    purpose: Purpose
    priority: Priority
    due: float
    is_background: bool  # no outcome waits for it: a card, a draft, a notice that belongs to no run, or tidying up


@dataclass(frozen=True, slots=True)
class Reply:
    """The answer to a command."""

    post: Post
    private: bool = True
    secret: bool = False  # where a reply cannot be private, this one goes by DM. It is never stored
    card: int | None = None  # the post is this card; tell the engine which message shows it
    is_request: bool = False  # the post stands for the member's request; tell the engine which message shows it
    erasure: int | None = None  # it is under way, and how it ends takes the post's place if that is soon
    replaces: bool = False  # the message whose button was pressed, which it makes untrue
    redundant: bool = False  # the channel gets a notice that says the same


def localize_post(post: Post) -> Post:
    """Return the post with its marked text and labels in the current locale."""
    if not (post.buttons or isinstance(post.text, Text)):
        return post
    buttons = tuple(tuple(replace(button, label=localize(button.label)) for button in row) for row in post.buttons)
    return replace(post, text=localize(post.text), buttons=buttons)
