"""What a runtime may ask of the engine while it works on one run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

from .models import Prompt, RunMeter
from .records import Run, Step
from .tools import Caller, Result, RunContext, Tool
from .transcript import Image, Message, ToolCall
from .workdir import Memo

T = TypeVar("T")


class OpenCall(Caller, Protocol):
    """A tool call that has no result yet, as the loop drives it."""

    @property
    def asked(self) -> ToolCall: ...

    @property
    def in_flight(self) -> bool:
        """It was under way when the run last stopped, and is not safe to repeat."""

    def begin(self, *, repeatable: bool) -> None:
        """A `Refusal` if it has not begun before, and a steer has come since the model asked for it."""

    def while_allowed(self, tool: Tool) -> AbstractAsyncContextManager[None]:
        """If the tool is withdrawn meanwhile, the block's body is cancelled, and a `Forbidden` is raised."""

    async def end(self, result: Result) -> None: ...


class Host(RunContext, Protocol):
    """Whatever writes raises `Suspended` once the run waits, has ended or has a newer owner."""

    @property
    def memo(self) -> Memo: ...

    @property
    def answer_meter(self) -> RunMeter:
        """As `meter`, for a call whose text people may watch arrive."""

    @property
    def transcript(self) -> Sequence[Message]:
        """The session's messages since its last compaction."""

    async def take_inbox(self) -> None:
        """Add all that has arrived to the transcript, as one user message."""

    def has_unread(self) -> bool: ...

    def instructions(self) -> str:
        """The system prompt, for a runtime that brings its own tools."""

    async def image_data(self, image: Image) -> bytes | None:
        """None once it has been erased."""

    def drop_oldest(self, count: int) -> None:
        """Shorten `transcript` with no summary, for a runtime that remembers by itself. The log keeps everything."""

    async def tools(self) -> Mapping[str, Tool]: ...

    async def prompt(self, *, shrink: bool = False) -> Prompt:
        """Compacts the transcript first if it nears the model's limit, or with `shrink` in any case."""

    def interruptible(self) -> AbstractAsyncContextManager[None]:
        """A steer, or a change of model, cancels the block's body, and execution goes on after the block."""

    def show_activity(self, activity: str) -> None:
        """What the run's card names as its current tool."""

    def approve(self, action: str, key: str) -> None:
        """As `Caller.approve`, for a runtime that brings its own tools, and so its own `key` for the request."""

    def open_step(self) -> Step | None:
        """The step that was under way when the run last stopped."""

    async def patiently(self, write: Callable[[], T]) -> T:
        """Repeats `write` until the store takes it, for what would be paid for twice if it were given up."""

    def begin_step(self, reply: Message) -> Step: ...

    def open_calls(self, step: Step, limit: int) -> Sequence[OpenCall]:
        """Of the step's first `limit` calls, those that have no result."""

    def end_step(self, step: Step, missing: str) -> None:
        """Add the step to the transcript, with `missing` for results that it lacks. If it yielded, the run waits."""


class Runtime(Protocol):
    async def answer(self, host: Host) -> Step:
        """Work until there is a final message, and return it as a step that is begun but not ended.

        Called again, with a new host, after a wait or a restart, and with the same one when more has arrived.
        """

    def release(self, run: Run) -> None:
        """The run has ended: let go of whatever was kept for it."""
