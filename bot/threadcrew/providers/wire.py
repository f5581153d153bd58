"""What the client asks of a wire format, and what it gets back."""

import json
import re
import secrets
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from threadcrew.config.sections import Thinking
from threadcrew.core.models import ToolSpec
from threadcrew.core.transcript import Message, ToolCall

from .endpoint import Endpoint
from .faults import Fault, Kind
from .prices import Tokens

LARGEST_ANSWER = 2_000_000  # characters: several times what any model may write

_SURROGATE = re.compile("[\ud800-\udfff]")
_CUT_OFF = "\n\n[Cut off at the model's output limit.]"


@dataclass(frozen=True, slots=True)
class Request:
    endpoint: Endpoint
    system: str
    messages: Sequence[Message]
    tools: tuple[ToolSpec, ...] = ()
    thinking: Thinking | None = None
    search: bool = False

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
    size: int = 0  # characters of text, reasoning and arguments
    out_of_room: bool = False

    def grow(self, characters: int) -> None:
        self.size += characters
        if self.size > LARGEST_ANSWER:
            raise Fault(Kind.ENDLESS, f"more than {LARGEST_ANSWER} characters")

    def message(self, model: str) -> Message:
        text = well_formed("".join(self.text))
        if self.out_of_room and not self.calls:
            if not text.strip():
                raise Fault(Kind.NO_ROOM)
            text += _CUT_OFF
        calls: dict[str, ToolCall] = {}
        for call in self.calls:
            key = well_formed(call.id)
            if not key or key in calls:
                key = f"call_{secrets.token_hex(12)}"
            calls[key] = ToolCall(key, well_formed(call.name), well_formed(call.arguments.strip()) or "{}")
        reasoning = well_formed(json.dumps({model: self.reasoning}, ensure_ascii=False)) if self.reasoning else ""
        return Message("assistant", text, calls=tuple(calls.values()), reasoning=reasoning)


class Wire(Protocol):
    def stream(self, request: Request, answer: Answer) -> AsyncGenerator[str, None]:
        """Makes one attempt. Yields the text, puts all else in `answer`, and raises only `Fault`."""


def well_formed(text: str) -> str:
    """Joins surrogate pairs that a stream split, and replaces lone halves, which UTF-8 cannot hold."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
