"""What is stored about requests, sessions and runs. Times are Unix seconds."""

import time
import uuid
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Literal

from threadcrew.config.sections import ModelChoice, Thinking

from .people import Member, Place, PlaceKind
from .status import Status


def new_id() -> str:
    return str(uuid.uuid4())


@dataclass(slots=True, kw_only=True)
class Request:
    """One message or command from a person, with all that it causes. Budgets and rights attach to it."""

    id: int = 0
    place: Place
    member: Member
    message: str | None = None
    usd: float = 0
    tokens: int = 0
    calls: int = 0
    closed: bool = False  # one of its runs was killed, so it may spawn no more
    created_at: float = field(default_factory=time.time)


@dataclass(slots=True, kw_only=True)
class Session:
    """One transcript: a channel's (depth 0) or a child's."""

    key: str
    agent: str
    place: Place
    depth: int = 0
    owner: str = ""  # the member whose plain messages reach it in its thread
    model: ModelChoice | None = None
    thinking: Thinking | None = None
    mode: Literal["run", "session"] = "session"
    cleanup: Literal["keep", "delete"] = "keep"
    sandboxed: bool = False
    closed: bool = False
    directory: str = field(default_factory=new_id)
    thread: str | None = None
    thread_is_private: bool = False
    awaits_thread: bool = False
    bound_at: float = 0
    seen_until: str = ""  # the last channel message that the model was shown
    window_start: int = 0  # transcript entries before this one are replaced by the summary
    summary: str = ""
    touched_at: float = field(default_factory=time.time)


class Kind(StrEnum):
    TURN = auto()  # a channel's agent answering a message; it has no number and no card
    QUICK = auto()  # `@agent task`
    BACKGROUND = auto()


class Awaits(StrEnum):
    CHILDREN = auto()
    ANSWER = auto()


@dataclass(slots=True, kw_only=True)
class Run:
    id: str = field(default_factory=new_id)
    kind: Kind
    request: int
    session: str
    requester_session: str
    controller_session: str
    agent: str
    member: str
    guild: str
    channel: str  # where it is numbered and listed
    number: int | None = None
    parent: str | None = None  # the run whose tool call started it
    spawn_key: str | None = None  # that call's place in the parent's transcript
    name: str = ""
    label: str = ""
    task: str = ""
    card: int | None = None

    status: Status = Status.QUEUED
    awaits: Awaits | None = None
    generation: int = 0
    resumes: int = 0  # crashes since its last stored step
    steps: int = 0
    timeout: float = 0
    elapsed: float = 0
    tool: str = ""
    report_only: bool = False  # after a kill, a parent gets one more step and no tools
    trusted: bool = False  # an approver chose "Allow for this run"

    model: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0
    unbilled_tokens: int = 0  # the estimate for a call in flight, charged if a crash cuts it
    unbilled_usd: float = 0

    result: str = ""
    reason: str = ""
    handed: bool = False  # its parent has the outcome
    delivered: bool = False  # people have it, or have the parent's answer in its place

    created_at: float = field(default_factory=time.time)
    started_at: float | None = None
    ended_at: float | None = None


def channel_session_key(agent: str, place: Place, member: Member) -> str:
    peer = f"direct:{member.id}" if place.kind is PlaceKind.DM else f"channel:{place.channel}"
    return f"agent:{agent}:discord:{peer}"


def child_session_key(agent: str, *, external: bool) -> str:
    return f"agent:{agent}:{'acp' if external else 'subagent'}:{new_id()}"
