"""What a runtime may ask of the engine while it works on one run."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from .models import Meter, Prompt
from .records import Run, Step
from .tools import Caller, Tool
from .transcript import Image, Message
from .workdir import Memo


class Host(Caller, Protocol):
    """Whatever writes raises `Suspended` once the run waits, has ended or has a newer owner."""

    @property
    def memo(self) -> Memo: ...

    @property
    def answer_meter(self) -> Meter:
        """As `meter`, for a call whose text people may watch arrive."""

    @property
    def transcript(self) -> Sequence[Message]:
        """The session's messages since its last compaction."""

    async def take_inbox(self) -> None:
        """Add all that has arrived to the transcript, as one user message."""

    def has_unread(self) -> bool: ...

    def instructions(self) -> str:
        """The system prompt, for a runtime that brings its own tools."""

    def image_data(self, image: Image) -> bytes | None:
        """None once it has been erased."""

    def drop_oldest(self, count: int) -> None:
        """Shorten `transcript` with no summary, for a runtime that remembers by itself. The log keeps everything."""

    async def tools(self) -> Mapping[str, Tool]: ...

    async def prompt(self, *, shrink: bool = False) -> Prompt:
        """Compacts the transcript first if it nears the model's limit, or with `shrink` in any case."""

    def interruptible(self) -> AbstractAsyncContextManager[None]:
        """A steer cancels the block's body, and execution goes on after the block."""

    def show_activity(self, activity: str) -> None:
        """What the run's card names as its current tool."""

    def approve(self, action: str, key: str | None = None) -> None:
        """As `Caller.approve`. A runtime that has no tool call under way names the request with its own `key`."""

    def open_step(self) -> Step | None:
        """The step that was under way when the run last stopped."""

    def begin_step(self, reply: Message) -> Step: ...

    def begin_call(self, step: Step, *, repeatable: bool) -> None: ...

    def end_call(self, step: Step, result: str) -> None: ...

    def end_step(self, step: Step) -> None:
        """Add the step to the transcript. If it yielded, the run now waits."""


class Runtime(Protocol):
    async def answer(self, host: Host) -> Step:
        """Work until there is a final message, and return it as a step that is begun but not ended.

        Called again, with a new host, after a wait or a restart, and with the same one when more has arrived.
        """

    def release(self, run: Run) -> None:
        """The run has ended: let go of whatever was kept for it."""
