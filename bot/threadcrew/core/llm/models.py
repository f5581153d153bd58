"""The interface to model providers, and to the meter that keeps their calls within the budget."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.tools import Audio
from threadcrew.config.settings import Agent
from threadcrew.config.values import Thinking
from threadcrew.core.chat.posts import File
from threadcrew.core.immutable import immutable

from .transcript import Message, estimate_text_tokens

MIN_OUTPUT_TOKENS = 256  # tokens: a call that may write fewer is not worth making
LEAN_WINDOW = 16_384  # tokens: a model with no more is lean, unless the config says otherwise


@dataclass(frozen=True, eq=False)
class ToolSpec:
    """A tool as a model sees it.

    Built once and compared by identity, so a provider may cache what it derives from one.
    """

    name: str
    description: str
    parameters: dict[str, Any]

    @cached_property
    def tokens(self) -> int:
        return estimate_text_tokens(f"{self.name} {self.description} {self.parameters}")


def count_tool_tokens(tools: Iterable[ToolSpec]) -> int:
    return sum([tool.tokens for tool in tools])


@immutable()
class Prompt:
    """Everything that one model call is sent."""

    system: str
    messages: Sequence[Message]
    tools: tuple[ToolSpec, ...] = ()
    thinking: Thinking | None = None
    text_only: bool = False  # the tools are listed, for the provider's cache, but none may be called


class Usage(NamedTuple):
    """The tokens and dollars that a call used."""

    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0
    cached_tokens: int = 0  # those of the input that were read from a cache


@dataclass(frozen=True, slots=True)
class ModelTraits:
    """What a model can take and do."""

    context_window: int
    max_output: int
    takes_images: bool
    priced: bool
    searches: bool  # the provider has a web search of its own
    lean: bool = False  # it is shown few tools, with few parameters, and a shorter prompt


class CostQuote(NamedTuple):
    """The most that one attempt at a call may cost."""

    model: str
    prompt: Usage
    so_far: Callable[[], Usage]  # what it would have cost if it were cut off now
    max_output: int = 0
    usd_per_output_token: float = 0
    unrationed: bool = False  # it would rather wait than share what is left with other calls


class Hold(Protocol):
    """The part of the budget that is reserved for one attempt at a call."""

    @property
    def cap(self) -> int:
        """The most output tokens that the attempt may ask for."""

    @property
    def rationed(self) -> bool:
        """Whether the cap was lowered to leave room for other calls, so that the limits would allow a longer answer."""

    def add_text(self, delta: str) -> None:
        """Report the next piece of the answer's text."""

    def report_output(self, output_tokens: int) -> None:
        """Report the output tokens so far, including reasoning and tool calls."""

    def settle(self, usage: Usage) -> None:
        """Release the hold and charge `usage`: the real one, an estimate if cut off, or zero if refused.

        Every hold ends so.
        """


class Meter(Protocol):
    """Reserves budget for each attempt at a call, retries and fallbacks included."""

    async def reserve(self, quote: CostQuote) -> Hold:
        """Reserve the attempt's greatest cost before anything is sent, waiting if need be.

        Raises `LimitReached` or `Suspended` to forbid the attempt.
        """

    def warn(self, text: str) -> None:
        """Tell the operator of a refusal that was worked around, which would otherwise go unnoticed."""


class RunMeter(Meter, Protocol):
    """A meter that can also count the calls of an external agent."""

    def reserve_now(self, quote: CostQuote) -> Hold:
        """Reserve as `reserve` does, for an external agent's call, which can be neither capped nor made to wait."""


class Models(Protocol):
    """Calls language models. A model is named `provider/model`, and looked up among the given agent's providers."""

    def resolve(self, agent: Agent, name: str, allowed: tuple[str, ...] | None) -> str:
        """Return the full name of a model that `allowed` lists, or raise a `Refusal` with the choices."""

    def choices(self, agent: Agent, allowed: tuple[str, ...] | None) -> Sequence[str]:
        """List the models that may be asked for by name."""

    def traits(self, agent: Agent, model: str) -> ModelTraits: ...

    async def complete(self, agent: Agent, model: ModelChoice, prompt: Prompt, meter: Meter) -> Message:
        """Return the assistant's whole message. Raises `RunFailed` once retries and fallbacks are used up."""

    async def transcribe(self, agent: Agent, audio: Audio, recording: File, meter: Meter) -> str:
        """Return the words in a recording. Raises `RunFailed` once each of `audio`'s transcribers has failed."""

    async def search(self, agent: Agent, model: str, query: str, meter: Meter) -> str:
        """Return findings and sources from the provider's own web search, or raise `RunFailed`."""
