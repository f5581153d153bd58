"""The messages between an agent and its model, in a form that belongs to no provider."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from threadcrew.core.immutable import immutable

_TOKENS_PER_IMAGE = 1600


@immutable()
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them, which need not be valid JSON


@dataclass(frozen=True, slots=True)
class Image:
    """An image in a transcript, which refers to a stored file."""

    media_type: str
    file: int
    data: bytes = b""  # loaded only for a model call; a stored transcript holds the file's id


@immutable()
class Message:
    """One message of a transcript."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    images: tuple[Image, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # the call that a tool message answers
    reasoning: str = ""  # opaque: what the provider needs back with this message, such as signed thinking
    note: str = ""  # the bot's own line with which `text` ends, in English, if it was cut off


def estimate_text_tokens(text: str) -> int:
    """Estimate a text's tokens without a vocabulary. Counting bytes keeps it fair to CJK text."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) * 2 // 7


def estimate_tokens(messages: Iterable[Message]) -> int:
    """Estimate the tokens of messages, with their images and tool calls."""
    total = 0
    for message in messages:
        total += 4 + estimate_text_tokens(message.text) + _TOKENS_PER_IMAGE * len(message.images)
        for call in message.calls:
            total += 8 + estimate_text_tokens(call.arguments)
    return total
