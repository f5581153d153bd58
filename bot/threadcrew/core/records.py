"""The stored records: requests, sessions, runs and what belongs to them. Times are Unix seconds."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import Annotated, Literal, NamedTuple

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.values import Thinking

from .chat.incoming import Attachment
from .chat.people import Member, Place, PlaceKind
from .columns import Column, Inline
from .llm.parts import Parts, join_parts, list_sources
from .llm.transcript import Image, Message
from .sources import Source, Sources, format_source_id
from .status import Status


def new_id() -> str:
    return str(uuid.uuid4())


@dataclass(kw_only=True)
class Request:
    """One message or command from a person, with all that it causes. Budgets and rights attach to it."""

    id: int = 0
    place: Place
    member: Member
    message: str | None = None
    attachments: tuple[Attachment, ...] = ()
    usd: float = 0
    tokens: int = 0
    calls: int = 0
    closed: bool = False  # one of its runs was killed, so it may spawn no more
    unattended: bool = False  # a schedule or a webhook made it
    unasked: bool = False  # its message did not address the bot
    hindered: bool = False  # one of its runs ended for a cause outside it, such as an outage or the day's budget
    created_at: float = 0


@dataclass(kw_only=True)
class Session:
    """One transcript: a channel's (depth 0) or a child's."""

    key: str
    agent: str
    place: Place
    depth: int = 0
    owner: str = ""  # the member whose plain messages reach it in its thread
    model: ModelChoice | None = None
    model_chosen: bool = False  # its spawn named the model, so no tier's own takes its place
    thinking: Thinking | None = None
    mode: Literal["run", "session"] = "session"
    cleanup: Literal["keep", "delete"] = "keep"
    sandboxed: bool = False
    closed: bool = False
    directory: str = field(default_factory=new_id)
    memo: dict[str, str] = field(default_factory=dict)
    thread: str | None = None
    confined_to: str | None = None  # a private thread that it has read, and so the only place to go on in
    awaits_thread: bool = False
    bound_at: float = 0
    last_seen_message: Annotated[str, Column("seen_until")] = ""  # the last in its channel that the model was shown
    place_description: Annotated[str, Column("scene")] = ""  # a digest of what the model last read of it
    place_entry: int = 0  # the entry that holds that, which outlasts a compaction
    window_start: int = 0  # transcript entries before this one are replaced by the summary
    summary: str = ""
    summary_reads: Sources = ()  # who may be shown it
    touched_at: float = 0

    @property
    def thread_is_private(self) -> bool:
        return self.thread is not None and self.thread == self.confined_to

    def is_confined_elsewhere(self, channel: str) -> bool:
        """Whether it has read a private thread other than this channel, and so may not go on here."""
        return self.confined_to not in (None, channel)

    def goes_on_in(self, channel: str) -> bool:
        """Whether a follow-up may be asked for in this channel.

        Elsewhere the result could be more public than the session, and other moderators and budgets would apply.
        """
        return channel == self.confined_to if self.confined_to else channel in (self.place.channel, self.thread)


@dataclass(slots=True, kw_only=True)
class AskerDirectory:
    """One member's working directory in a channel's session. Any other session has a single one, in its own row."""

    id: int = 0
    session: str
    member: str
    directory: str = field(default_factory=new_id)
    memo: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class SavedFile:
    """An attachment or a long output that the bot has saved in a working directory."""

    id: int = 0
    session: str
    directory: str
    path: str
    sources: Sources
    shared: Attachment | None = None  # set if the channel shows it, so that another asker can get a copy
    erased: bool = False  # it has yet to be deleted from the directory


class RunKind(StrEnum):
    """How a run was started."""

    TURN = auto()  # a channel's agent answering a message; it has no number and no card
    QUICK = auto()  # `@agent task`
    BACKGROUND = auto()


class WaitReason(StrEnum):
    """What a run is waiting for."""

    CHILDREN = auto()
    ANSWER = auto()
    BUDGET = auto()  # other calls' holds; the run stays running


class ReportedBy(StrEnum):
    """How people learn of a run's outcome."""

    POST = auto()  # a post of its own
    PARENT = auto()  # its parent's answer stands for it
    NOTICE = auto()  # it was stopped or erased, and the notice of that covers it
    SILENCE = auto()  # its model chose to say nothing


PlanStatus = Literal["pending", "in_progress", "completed"]


@dataclass(frozen=True, slots=True)
class PlanStep:
    """One step of the plan that a run shows on the board."""

    step: str
    status: PlanStatus = "pending"


class RunProgress(NamedTuple):
    """How far a run has got, so that it can go on after a wait or a restart."""

    generation: int = 0  # rises with each start, so that an earlier task can no longer write
    steps: int = 0
    uncounted_steps: Annotated[int, Column("free_steps")] = 0  # those before a yield: a woken turn is a new turn
    crashes: Annotated[int, Column("resumes")] = 0  # since its last stored step
    current_tool: Annotated[str, Column("tool")] = ""  # that of its latest call
    activity: str = ""  # that call, as the board describes it
    plan: tuple[PlanStep, ...] = ()
    wait_reason: Annotated[WaitReason | None, Column("awaits")] = None
    yielded: bool = False  # it waits for its children once the step under way is over
    report_only: bool = False  # after a kill, a parent gets one more step and no tools
    all_approved: Annotated[bool, Column("trusted")] = False  # an approver chose "Allow for this run"
    # The transcript entries whose text, written beside tool calls, is not posted yet.
    interim_entries: Annotated[tuple[int, ...], Column("unsaid")] = ()
    last_posted_step: Annotated[int, Column("said_until")] = 0


class RunUsage(NamedTuple):
    """What a run has used so far."""

    model: str = ""  # the last one that it called
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0
    seconds: Annotated[float, Column("elapsed")] = 0  # spent running before `running_since`
    running_since: float | None = None  # on the monotonic clock


@dataclass(kw_only=True)
class Run:
    """One piece of work by one agent in one session: who asked for what and where, and its one outcome."""

    id: str = field(default_factory=new_id)
    kind: RunKind
    request: int
    session: str
    requester_session: str
    controller_session: str
    agent: str
    agent_name: str = ""  # its display name when the run began, if that is not its id
    member: str
    guild: str
    channel: str  # where it is numbered and listed
    asked_in: str  # differs for a follow-up in a child's thread
    number: int | None = None
    parent: str | None = None  # the run whose tool call started it
    spawn_key: str | None = None  # that call's place in the parent's transcript
    name: str = ""
    label: str = ""
    task: str = ""
    sources: Sources = ()  # of the task, name and label. None are left once those are erased
    card: int | None = None  # the post that is its request's board
    timeout: float = 0

    progress: Annotated[RunProgress, Inline] = field(default_factory=RunProgress)
    usage: Annotated[RunUsage, Inline] = field(default_factory=RunUsage)

    status: Status = Status.QUEUED
    result: str = ""
    has_answer: bool = False  # the result begins with its model's answer, and not with the bot's summary of its work
    reason: str = ""
    # The bot's own words in the fields above are English, for models and the operator. Where the server's language
    # makes a difference, these have it; `engine.text.wording` reads them.
    local_title: str = ""
    local_result: str = ""
    local_reason: str = ""
    reported_by: Annotated[ReportedBy | None, Column("told")] = None  # None while its outcome is owed
    read_by_parent: Annotated[bool, Column("handed")] = False  # its parent's model has been given the outcome
    killed_by_moderator: Annotated[bool, Column("moderated")] = False  # so only a moderator may go on from it

    created_at: float = 0
    started_at: float | None = None
    ended_at: float | None = None

    def running_seconds(self, tick: float) -> float:
        """Return for how long it has run, given a reading of the monotonic clock."""
        return self.usage.seconds + (max(tick - self.usage.running_since, 0) if self.usage.running_since else 0)

    @property
    def title(self) -> str:
        return self.label or self.task

    @property
    def is_task_erased(self) -> bool:
        return not (self.title or self.sources)

    @property
    def step_source(self) -> Source:
        """The source of what its model writes and its tools return."""
        return Source("turn" if self.kind is RunKind.TURN else "run", self.id, self.member, self.guild, self.asked_in)

    @property
    def task_source(self) -> Source:
        """The source of a task or message that its model writes for another agent."""
        return Source("run", self.id, self.member, self.guild, self.asked_in)

    @property
    def answer_source(self) -> Source:
        """The source of what it posts."""
        return Source("answer", format_source_id("answer", self.id), self.member, self.guild, self.asked_in)


@dataclass(kw_only=True)
class TranscriptEntry:
    """One stored message of a session. `core.policy.views` turns it into what a reader is shown.

    The text and calls of `message` are the run's own. Words with other sources are in `parts`: all of a user's
    message, a tool's result that quotes, and of the model's reply what was posted.
    """

    id: int = 0
    session: str
    run: str | None  # None for what a fork brought
    message: Message
    parts: Parts = ()
    origin: Source  # the run that it belongs to
    reads: Sources = ()  # of a reply: the other places, private memories and repositories that its prompt held
    created_at: float = 0

    @classmethod
    def of_run(cls, run: Run, message: Message, parts: Parts = (), reads: Sources = ()) -> "TranscriptEntry":
        return cls(session=run.session, run=run.id, message=message, parts=parts, origin=run.step_source, reads=reads)

    @property
    def sources(self) -> list[Source]:
        return [self.origin, *self.reads, *list_sources(self.parts)]


@dataclass(slots=True, kw_only=True)
class StoredCall:
    """One tool call of a run's open step, from the moment that it begins."""

    id: int = 0
    run: str
    position: int  # among the step's calls
    in_flight: bool = False  # it may have had effects, and is not safe to repeat
    result: str | None = None
    parts: Parts = ()  # in place of its text, for a result that quotes
    images: tuple[Image, ...] = ()


@dataclass(slots=True, kw_only=True)
class Step:
    """A model's message. It joins the transcript once each of its calls has a result."""

    run: str
    reply: Message
    reads: Sources = ()

    def to_entries(self, run: Run, calls: Iterable[StoredCall], missing: str) -> list[TranscriptEntry]:
        """Return the reply and its calls' results. `missing` stands in for each result that has not come."""
        results = [
            TranscriptEntry.of_run(run, Message("tool", missing, call_id=asked.id)) for asked in self.reply.calls
        ]
        for call in calls:
            if call.result is not None:
                entry = results[call.position]
                entry.message, entry.parts = replace(entry.message, text=call.result, images=call.images), call.parts
        return [TranscriptEntry.of_run(run, self.reply, reads=self.reads), *results]


@dataclass(kw_only=True)
class InboxItem:
    """A message that a session has yet to read. Without a `run`, it waits for the session's next one."""

    id: int = 0
    session: str
    run: str | None
    parts: Parts
    attachments: tuple[Attachment, ...] = ()
    message: str = ""  # the message whose surroundings are to be shown with it
    previous: str = ""  # the one before it, if the surface knows
    place: Place | None = None  # of that message, unless it is the request's
    steers: bool = False  # the tool calls that have not begun are skipped for it
    created_at: float = 0

    @property
    def text(self) -> str:
        return join_parts(self.parts)

    def to_entry(self, session: Session) -> TranscriptEntry:
        """Return it as a log shows it before it is read."""
        origin = Source("run", "", session.owner, session.place.guild, session.place.channel)
        return TranscriptEntry(
            session=self.session, run=self.run, message=Message("user"), parts=self.parts, origin=origin
        )


APPROVE, ALLOW_RUN, DENY = "once", "run", "deny"  # the answers to an approval


@dataclass(slots=True, kw_only=True)
class Question:
    """An approval or an answer that a run waits for."""

    id: int = 0
    run: str
    key: str
    position: int | None  # of the call that asks, among its step's. An external agent's approval has none
    call: str = ""  # the id of that call, unless it asks for an approval
    approval: bool
    choices: tuple[str, ...] = ()
    expires_at: float
    post: int = 0
    answer: str | None = None
    sources: Sources = ()  # of the answer
    closed: bool = False


@dataclass(frozen=True, slots=True)
class Block:
    """Who blocked a member, and when. Both are empty for a block from format 1."""

    by: str = ""
    at: float = 0


@dataclass(slots=True, kw_only=True)
class ServerSettings:
    """What a server's moderators have set."""

    guild: str
    paused: bool = False
    paused_channels: tuple[str, ...] = ()  # each with its threads
    paused_hooks: tuple[str, ...] = ()  # as `Member.party` names them
    log_channel: str | None = None
    limits: dict[str, float] = field(default_factory=dict)
    blocked: dict[str, Block] = field(default_factory=dict)  # by member, oldest first
    warned_on: dict[str, str] = field(default_factory=dict)  # by pool, the last day on which its warning went out


def channel_session_key(agent: str, place: Place, member: Member) -> str:
    """Return the key of an agent's session in a channel or a DM."""
    peer = f"direct:{member.id}" if place.kind is PlaceKind.DM else f"channel:{place.channel}"
    return f"agent:{agent}:discord:{peer}"


def new_child_session_key(agent: str, *, external: bool) -> str:
    return f"agent:{agent}:{'acp' if external else 'subagent'}:{new_id()}"
