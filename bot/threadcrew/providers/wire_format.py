"""The interface of a wire format (a provider's API): the request that it takes and the answer that it fills in."""

import json
import re
import secrets
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic_core import from_json

from threadcrew.config.values import Thinking
from threadcrew.core.i18n import N_
from threadcrew.core.immutable import immutable
from threadcrew.core.llm.models import ToolSpec, count_tool_tokens
from threadcrew.core.llm.transcript import Message, ToolCall, estimate_text_tokens, estimate_tokens
from threadcrew.core.llm.visible_text import extract_visible_text

from .endpoint import Endpoint
from .faults import FaultKind, ProviderFault
from .prices import TokenCounts

LARGEST_ANSWER = 2_000_000  # bytes: several times what any model may write
MOST_SEARCHES = 5
CHECKSUM_KEY = "after"  # its key in stored reasoning, beside the model's name

_SURROGATE = re.compile("[\ud800-\udfff]")
_CUT_OFF_NOTE = N_("[Cut off at the model's output limit.]")
_CUT_BY_BUDGET_NOTE = N_("[Cut off: the spending limit allows no longer answer.]")


@immutable()
class ModelRequest:
    """Everything that one attempt sends to a model."""

    endpoint: Endpoint
    system: str
    messages: Sequence[Message]
    cap: int  # output tokens
    tools: tuple[ToolSpec, ...] = ()
    thinking: Thinking | None = None
    search: bool = False
    text_only: bool = False  # sends `tool_choice: none`
    unrationed: bool = False
    paused: Any = None  # the answer so far, in its wire format's own shape, which the provider is to go on with
    paused_tokens: int = 0

    @property
    def tokens(self) -> int:
        """The prompt's tokens, by estimate."""
        words = estimate_text_tokens(self.system) + estimate_tokens(self.messages)
        return words + self.paused_tokens + count_tool_tokens(self.tools)

    def reasoning_of(self, message: Message) -> Any:
        """Return the reasoning that this same model left with a message. Any other model would refuse it."""
        if not message.reasoning:
            return None
        return json.loads(message.reasoning).get(self.endpoint.name)


@dataclass(slots=True)
class ModelAnswer:
    """A model's answer, filled in as the stream arrives, so that an attempt that is cut off can still be counted."""

    text: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: Any = None  # JSON, for `Request.reasoning_of`
    tokens: TokenCounts | None = None
    size: int = 0  # bytes of text, reasoning and arguments
    reached_cap: bool = False
    capped_by_budget: bool = False  # a budget lowered its cap
    paused: Any = None  # for `Request.paused`

    @property
    def estimated_tokens(self) -> int:
        """Output tokens, by the estimate of `estimate_text_tokens`."""
        return self.size * 2 // 7

    def count_output(self, piece: str) -> None:
        """Add a piece to the answer's size, and raise a fault if that is past the limit."""
        self.size += len(piece) if piece.isascii() else len(piece.encode(errors="replace"))
        if self.size > LARGEST_ANSWER:
            raise ProviderFault(FaultKind.ENDLESS, f"more than {LARGEST_ANSWER} bytes")

    def truncate(self, cap: int) -> None:
        """Cut the text to about `cap` tokens."""
        text = "".join(self.text)
        self.text = [text[: len(text) * cap // max(cap, estimate_text_tokens(text))]] if text else []
        self.reached_cap = True

    def to_message(self, model: str, checksum: int | None = None) -> Message:
        """Return the answer as a transcript's message, with unique call ids and a note if it was cut off."""
        text, note = fix_surrogates("".join(self.text)), ""
        if self.reached_cap and not self.calls:
            if not extract_visible_text(text):  # a local model reasons in its text
                raise ProviderFault(FaultKind.NO_ROOM)
            note = _CUT_BY_BUDGET_NOTE if self.capped_by_budget else _CUT_OFF_NOTE
            text += f"\n\n{note}"
        calls: dict[str, ToolCall] = {}
        for call in self.calls:
            key = fix_surrogates(call.id)
            if not key or key in calls:
                key = f"call_{secrets.token_hex(12)}"
            calls[key] = ToolCall(key, fix_surrogates(call.name), fix_surrogates(call.arguments.strip()) or "{}")
        reasoning = _serialize_reasoning({model: self.reasoning, CHECKSUM_KEY: checksum}) if self.reasoning else ""
        return Message("assistant", text, calls=tuple(calls.values()), reasoning=reasoning, note=note)


class WireFormat(Protocol):
    """One provider API, such as chat completions or Anthropic's messages."""

    def stream(self, request: ModelRequest, answer: ModelAnswer) -> AsyncGenerator[str, None]:
        """Make one attempt: yield the text, put all else in `answer`, and raise only `ProviderFault`."""


def _serialize_reasoning(reasoning: dict[str, Any]) -> str:
    """Return reasoning as JSON, or raise a fault if that cannot be read back.

    What is nested too deeply to be sent back would break every later call of the session.
    """
    try:
        text = fix_surrogates(json.dumps(reasoning, ensure_ascii=False))
        from_json(text, cache_strings=False)
    except (ValueError, RecursionError) as error:
        raise ProviderFault(FaultKind.GARBLED, repr(error)) from None
    return text


def fix_surrogates(text: str) -> str:
    """Join surrogate pairs that a stream split, and replace lone halves, which UTF-8 cannot hold."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
