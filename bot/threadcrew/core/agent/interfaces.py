"""The interfaces between a runtime (the agent loop, or an external agent) and the engine that hosts its run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

from threadcrew.core.files.workdir import Memo
from threadcrew.core.llm.models import Prompt, RunMeter
from threadcrew.core.llm.transcript import Image, Message, ToolCall
from threadcrew.core.records import PlanStep, Run, Step

from .tools import RunContext, Tool, ToolResult

T = TypeVar("T")


class OpenCall(Protocol):
    """A tool call that has no result yet, as the loop drives it."""

    @property
    def requested(self) -> ToolCall:
        """The call as the model wrote it."""

    @property
    def in_flight(self) -> bool:
        """Whether it was under way when the run last stopped, and is not safe to repeat."""

    async def invoke(self, tool: Tool, arguments: dict[str, Any]) -> str | ToolResult:
        """Record that the call starts, and call the tool.

        Raises a `Refusal` if the call is new and a steer has come since the model asked for it, and `Forbidden` if the
        config withdraws the tool meanwhile.
        """

    async def end(self, result: ToolResult) -> None:
        """Store the call's result."""


class Host(Protocol):
    """What any runtime may ask of the engine while it works on one run.

    A method that writes raises `Suspended` once the run waits, has ended or has a newer owner.
    """

    @property
    def ctx(self) -> RunContext: ...

    @property
    def answer_meter(self) -> RunMeter:
        """The meter for a call whose text people may watch arrive."""

    @property
    def transcript(self) -> Sequence[Message]:
        """What the run may be shown of its session since the last compaction."""

    async def read_inbox(self) -> None:
        """Add all that has arrived to the transcript, as one user message."""

    def interruptible(self) -> AbstractAsyncContextManager[None]:
        """Let a steer or a change of model cancel the block. Execution goes on after it."""

    def unfinished_step(self) -> Step | None:
        """Return the step that was under way when the run last stopped."""

    async def retry_until_stored(self, write: Callable[[], T]) -> T:
        """Repeat `write` until the store takes it, for what would be paid for twice if it were given up."""

    def begin_step(self, reply: Message) -> Step:
        """Store the model's reply as the run's current step."""

    def end_step(self, step: Step, missing: str) -> None:
        """Add the step to the transcript, with `missing` for results that it lacks. If it yielded, the run waits."""


class LoopHost(Host, Protocol):
    """The host of the agent loop, which leaves prompts and tools to the engine."""

    async def tools(self) -> Mapping[str, Tool]:
        """Return the tools that the model is offered now, by name."""

    def carry_less(self) -> bool:
        """Have the next prompt carry less of a shared channel's past. Return False if it cannot."""

    async def build_prompt(self, *, shrink: bool = False) -> Prompt:
        """Build the next prompt.

        The transcript is compacted first if it nears the model's limit, or with `shrink` in any case.
        """

    def open_calls(self, step: Step, limit: int) -> Sequence[OpenCall]:
        """Return those of the step's first `limit` calls that have no result."""


class ExternalHost(Host, Protocol):
    """The host of an external agent, which brings its own tools and remembers the conversation by itself."""

    @property
    def memo(self) -> Memo:
        """Values that are stored with the session."""

    def has_unread(self) -> bool:
        """Whether the run's inbox holds anything."""

    def system_prompt(self) -> str:
        """Build the system prompt."""

    async def load_image(self, image: Image) -> bytes | None:
        """Return the image's bytes, or None once it has been erased."""

    def digest_transcript(self, count: int) -> str:
        """Return a digest that changes if any of the first `count` messages is erased, edited or hidden."""

    def drop_oldest(self, count: int) -> None:
        """Shorten `transcript` with no summary. The log keeps everything."""

    def track_writes(self) -> AbstractAsyncContextManager[None]:
        """Record whose the files are that the agent makes or changes during the block."""

    def show_activity(self, tool: str, arguments: Mapping[str, object]) -> None:
        """Describe this call on the board, as the run's present step."""

    def read_clock(self) -> float:
        """Return the engine's monotonic time."""

    def store_call_time(self, tool: str, began: float, ended: float, *, failed: bool) -> None:
        """Put a tool call on the run's timeline, in the transaction that ends its step. Times are `read_clock`'s."""

    def show_plan(self, plan: Sequence[PlanStep]) -> None:
        """Replace the plan that the board shows for the run."""

    def require_approval(self, action: str, key: str) -> None:
        """Act as `CurrentCall.require_approval`. `key` tells this action from the run's others."""


class AnyHost(LoopHost, ExternalHost, Protocol):
    """A host that suits either runtime."""


class Runtime(Protocol):
    """What does a run's work: the agent loop, or an external agent."""

    async def answer(self, host: AnyHost) -> Step:
        """Work until there is a final message, and return it as a step that is begun but not ended.

        Called again, with a new host, after a wait or a restart, and with the same one when more has arrived.
        """

    def has_process(self, run: Run) -> bool:
        """Whether a process is alive for the run, which its slot stands for."""

    def release(self, run: Run) -> None:
        """Let go of whatever was kept for a run that has ended."""
