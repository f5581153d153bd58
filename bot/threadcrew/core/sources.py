"""Names where stored words come from, and selects them for erasure."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from .chat.people import Place

SourceKind = Literal[
    "request",  # a message or a command that addressed the bot
    "quote",  # a message that a request replied to
    "message",  # any other message
    "place",  # a thread's title
    "answer",  # what a run posted
    "run",  # a child's steps, or a task or message that a model wrote
    "turn",  # the steps of a channel's agent, which are their asker's alone
    "file",  # a file that a guest's run made. It says whose that is, and hides it from nobody
    "memory",
    "taught",  # a question and its answer, as somebody taught them
    "repo",
    "summary",  # a fork's copy of a session's summary
    "old",  # text from before sources were kept
]
MESSAGE_KINDS: tuple[SourceKind, ...] = ("request", "quote", "message")


class Source(NamedTuple):
    """Where some words come from. It holds ids only.

    Without an `id` it decides who is shown the words, and no erasure selects it.
    """

    kind: SourceKind
    id: str
    member: str = ""  # the author, a run's requester, or a private memory's owner
    guild: str = ""
    channel: str = ""
    file: str = ""  # one attachment of a message


Sources = tuple[Source, ...]
BOT: Sources = ()  # the bot's own wording


def make_source(kind: SourceKind, key: object, member: str, place: Place) -> Source:
    """Return the source of a message, a run or a memory in this place."""
    return Source(kind, format_source_id(kind, key), member, place.guild, place.channel)


def format_source_id(kind: SourceKind, key: object) -> str:
    """Return the id of a source. A message's and a run's is their own, and any other starts with its kind."""
    return str(key) if kind in (*MESSAGE_KINDS, "run", "turn") else f"{kind}:{key}"


def reduce_to_reads(sources: Iterable[Source], asker: str) -> Sources:
    """Reduce sources to the few that decide who may be shown words derived from them.

    That is one for each place and repository, and one for what is a member's alone.
    """
    reads: dict[Source, None] = {}
    for kind, key, member, guild, channel, _ in sources:
        if kind == "repo":
            reads[Source(kind, key)] = None
        elif kind == "turn" or (kind == "memory" and member):
            reads[Source(kind, "", member, guild, channel)] = None
        elif channel and kind != "place":
            reads[Source("message", "", member if member == asker else "", guild, channel)] = None
    return tuple(reads)


@dataclass(frozen=True, slots=True)
class Selection:
    """The sources that one erasure takes, or that one edit changes."""

    by: Literal["id", "member", "channel"]
    value: str
    guild: str | None = None  # None: in any server
    except_guilds: Collection[str] = ()
    kinds: Collection[SourceKind] = ()  # none: of any kind
    file: str | None = None  # only this attachment
    new_text: str | None = None  # an edit, which leaves the attachments
    new_task: str = ""  # what the new text asks for, without its command or its leading agents

    @classmethod
    def of_id(cls, source: str, *, file: str | None = None, new_text: str | None = None, new_task: str = "") -> Self:
        return cls("id", source, file=file if new_text is None else "", new_text=new_text, new_task=new_task)

    @classmethod
    def of_member(
        cls,
        member: str,
        *,
        guild: str | None = None,
        except_guilds: Collection[str] = (),
        kinds: Collection[SourceKind] = (),
    ) -> Self:
        return cls("member", member, guild, except_guilds, kinds)

    @classmethod
    def of_channel(cls, channel: str) -> Self:
        return cls("channel", channel)

    def matches(self, source: Source) -> bool:
        return (
            getattr(source, self.by) == self.value
            and bool(source.id)
            and self.guild in (None, source.guild)
            and source.guild not in self.except_guilds
            and (not self.kinds or source.kind in self.kinds)
            and self.file in (None, source.file)
        )

    def matches_any(self, sources: Iterable[Source]) -> bool:
        return any(map(self.matches, sources))
