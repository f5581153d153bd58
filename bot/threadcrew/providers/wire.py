"""What the client asks of a wire format, and what it gets back."""

import json
import re
import secrets
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic_core import from_json

from threadcrew.config.values import Thinking
from threadcrew.core.llm.models import ToolSpec
from threadcrew.core.llm.transcript import Message, ToolCall, estimate_text_tokens, estimate_tokens
from threadcrew.core.llm.visible_text import extract_visible_text

from .endpoint import Endpoint
from .faults import Fault, Kind
from .prices import Tokens

LARGEST_ANSWER = 2_000_000  # bytes: several times what any model may write
MOST_SEARCHES = 5
CHECKSUM = "after"  # its key in stored reasoning, beside the model's name

_SURROGATE = re.compile("[\ud800-\udfff]")
_CUT_OFF = "\n\n[Cut off at the model's output limit.]"
_CUT_BY_BUDGET = "\n\n[Cut off: the spending limit allows no longer answer.]"


@dataclass(frozen=True, slots=True)
class Request:
    endpoint: Endpoint
    system: str
    messages: Sequence[Message]
    cap: int  # output tokens
    tools: tuple[ToolSpec, ...] = ()
    thinking: Thinking | None = None
    search: bool = False
    unrationed: bool = False
    paused: Any = None  # the answer so far, in its wire's own form, which the provider is to go on with
    paused_tokens: int = 0

    @property
    def tokens(self) -> int:
        """Of the prompt, by estimate."""
        words = estimate_text_tokens(self.system) + estimate_tokens(self.messages)
        return words + self.paused_tokens + sum(tool.tokens for tool in self.tools)

    def reasoning_of(self, message: Message) -> Any:
        """What this same model left with the message. Any other would refuse it."""
        if not message.reasoning:
            return None
        return json.loads(message.reasoning).get(self.endpoint.name)


@dataclass(slots=True)
class Answer:
    """Filled in as the stream arrives, so that an attempt that is cut off can still be counted."""

    text: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: Any = None  # JSON, for `Request.reasoning_of`
    tokens: Tokens | None = None
    size: int = 0  # bytes of text, reasoning and arguments
    out_of_room: bool = False
    limited: bool = False  # a budget lowered its cap
    paused: Any = None  # for `Request.paused`

    @property
    def written(self) -> int:
        """Output tokens, by the estimate of `estimate_text_tokens`."""
        return self.size * 2 // 7

    def grow(self, piece: str) -> None:
        self.size += len(piece) if piece.isascii() else len(piece.encode(errors="replace"))
        if self.size > LARGEST_ANSWER:
            raise Fault(Kind.ENDLESS, f"more than {LARGEST_ANSWER} bytes")

    def cut_at(self, cap: int) -> None:
        text = "".join(self.text)
        self.text = [text[: len(text) * cap // max(cap, estimate_text_tokens(text))]] if text else []
        self.out_of_room = True

    def message(self, model: str, checksum: int | None = None) -> Message:
        text = well_formed("".join(self.text))
        if self.out_of_room and not self.calls:
            if not extract_visible_text(text):  # a local model reasons in its text
                raise Fault(Kind.NO_ROOM)
            text += _CUT_BY_BUDGET if self.limited else _CUT_OFF
        calls: dict[str, ToolCall] = {}
        for call in self.calls:
            key = well_formed(call.id)
            if not key or key in calls:
                key = f"call_{secrets.token_hex(12)}"
            calls[key] = ToolCall(key, well_formed(call.name), well_formed(call.arguments.strip()) or "{}")
        reasoning = _stored({model: self.reasoning, CHECKSUM: checksum}) if self.reasoning else ""
        return Message("assistant", text, calls=tuple(calls.values()), reasoning=reasoning)


class Wire(Protocol):
    def stream(self, request: Request, answer: Answer) -> AsyncGenerator[str, None]:
        """Makes one attempt. Yields the text, puts all else in `answer`, and raises only `Fault`."""


def _stored(reasoning: dict[str, Any]) -> str:
    """What is nested too deeply to be sent back would break every later call of the session."""
    try:
        text = well_formed(json.dumps(reasoning, ensure_ascii=False))
        from_json(text, cache_strings=False)
    except (ValueError, RecursionError) as error:
        raise Fault(Kind.GARBLED, repr(error)) from None
    return text


def well_formed(text: str) -> str:
    """Joins surrogate pairs that a stream split, and replaces lone halves, which UTF-8 cannot hold."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
