"""What passes between an agent and its model, in a form that belongs to no provider."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

_TOKENS_PER_IMAGE = 1600


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them, which need not be valid JSON


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    file: int
    data: bytes = b""  # loaded only for a model call; a stored transcript holds the file's id


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    images: tuple[Image, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # the call that a tool message answers
    reasoning: str = ""  # opaque: what the provider needs back with this message, such as signed thinking


def text_tokens(text: str) -> int:
    """An estimate that needs no vocabulary. Counting bytes keeps it fair to CJK text."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) * 2 // 7


def estimate_tokens(messages: Iterable[Message]) -> int:
    total = 0
    for message in messages:
        total += 4 + text_tokens(message.text) + _TOKENS_PER_IMAGE * len(message.images)
        for call in message.calls:
            total += 8 + text_tokens(call.arguments)
    return total
