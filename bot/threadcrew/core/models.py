"""What the engine needs from a model provider."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.tools import Audio
from threadcrew.config.settings import Agent
from threadcrew.config.values import Thinking

from .posts import File
from .transcript import Message, text_tokens

LEAST_OUTPUT = 256  # tokens: a call that may write fewer is not worth making
LEAN_WINDOW = 16_384  # tokens: a model with no more is lean, unless the config says otherwise


@dataclass(frozen=True, eq=False)
class ToolSpec:
    """Built once and compared by identity, so a provider may cache what it derives from one."""

    name: str
    description: str
    parameters: dict[str, Any]

    @cached_property
    def tokens(self) -> int:
        return text_tokens(f"{self.name} {self.description} {self.parameters}")


@dataclass(frozen=True, slots=True)
class Prompt:
    system: str
    messages: Sequence[Message]
    tools: tuple[ToolSpec, ...] = ()
    thinking: Thinking | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0


@dataclass(frozen=True, slots=True)
class Traits:
    context_window: int
    max_output: int
    takes_images: bool
    priced: bool
    searches: bool  # the provider has a web search of its own
    lean: bool = False  # it is shown few tools, with few parameters, and a shorter prompt


@dataclass(frozen=True, slots=True)
class CostQuote:
    """The most that one attempt at a call may cost."""

    model: str
    prompt: Usage
    so_far: Callable[[], Usage]  # what it would have cost if it were cut off now
    max_output: int = 0
    usd_per_output_token: float = 0
    unrationed: bool = False  # it would rather wait than share what is left with other calls


class Hold(Protocol):
    """What the limits keep back for one attempt."""

    @property
    def cap(self) -> int:
        """The output tokens that it may take."""

    @property
    def rationed(self) -> bool:
        """The cap leaves room for other calls, and the limits would allow a longer answer."""

    def text(self, delta: str) -> None:
        """More of the answer's text has arrived."""

    def count(self, output_tokens: int) -> None:
        """This much has arrived in all, with reasoning and tool calls."""

    def settle(self, usage: Usage) -> None:
        """Ends every hold: the real usage, an estimate if cut off, or zero if refused."""


class Meter(Protocol):
    """Watches each attempt at a call, retries and fallbacks included."""

    async def reserve(self, quote: CostQuote) -> Hold:
        """Comes before anything is sent, and may wait. Raises `LimitReached` or `Suspended` to forbid the attempt."""

    def warn(self, text: str) -> None:
        """Tells the operator of a refusal that was worked around, which would otherwise go unnoticed."""


class RunMeter(Meter, Protocol):
    def begin(self, quote: CostQuote) -> Hold:
        """As `reserve`, for an external agent's call, which can be neither capped nor made to wait."""


class Models(Protocol):
    """Models are named `provider/model`, and looked up among the given agent's providers."""

    def resolve(self, agent: Agent, name: str, allowed: tuple[str, ...] | None) -> str:
        """The full name of a model that a permit's `models` list; else a `Refusal` with the choices."""

    def choices(self, agent: Agent, allowed: tuple[str, ...] | None) -> Sequence[str]: ...

    def traits(self, agent: Agent, model: str) -> Traits: ...

    async def complete(self, agent: Agent, model: ModelChoice, prompt: Prompt, meter: Meter) -> Message:
        """The assistant's whole message, or `RunFailed` once retries and fallbacks are used up."""

    async def transcribe(self, agent: Agent, audio: Audio, recording: File, meter: Meter) -> str:
        """The words in a recording, or `RunFailed` once each of `audio`'s transcribers has failed."""

    async def search(self, agent: Agent, model: str, query: str, meter: Meter) -> str:
        """Findings and sources from the provider's own web search, or `RunFailed`."""
