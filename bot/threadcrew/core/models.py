"""What the engine needs from a model provider."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from threadcrew.config.sections import ModelChoice, Thinking
from threadcrew.config.settings import Agent

from .transcript import Message, text_tokens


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


class Meter(Protocol):
    """Watches each attempt at a call, retries and fallbacks included."""

    def begin(self, model: str, estimate: Usage) -> None:
        """Comes before anything is sent. Raises `LimitReached` or `Suspended` to forbid the attempt."""

    def text(self, delta: str) -> None:
        """More of this attempt's answer has arrived."""

    def end(self, usage: Usage) -> None:
        """Follows every `begin` that returned: the real usage, an estimate if cut off, or zero if refused."""


class Models(Protocol):
    """Models are named `provider/model`, and looked up among the given agent's providers."""

    def resolve(self, agent: Agent, name: str) -> str:
        """The full name of an override that the operator allows; else a `Refusal` with the choices."""

    def choices(self, agent: Agent) -> Sequence[str]: ...

    def traits(self, agent: Agent, model: str) -> Traits: ...

    async def complete(self, agent: Agent, model: ModelChoice, prompt: Prompt, meter: Meter) -> Message:
        """The assistant's whole message, or `RunFailed` once retries and fallbacks are used up."""

    async def search(self, agent: Agent, model: str, query: str, meter: Meter) -> str:
        """Findings and sources from the provider's own web search, or `RunFailed`."""
