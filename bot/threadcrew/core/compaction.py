"""Decides what of a long transcript is kept word for word, and writes out the rest for a summary."""

from collections.abc import Sequence
from dataclasses import replace

from .models import Traits
from .text import clip
from .transcript import Message, estimate_tokens, text_tokens

# A channel's session lives for months. Even where the model could take more, every turn would pay for it.
MAX_TURNS = 100
KEPT_MESSAGES = 40


def room(traits: Traits, overhead: int) -> int:
    """Tokens that a transcript may take, with a margin for the estimate's error."""
    window = traits.context_window - min(traits.max_output, traits.context_window // 4)
    return max(int(window * 0.85) - overhead, window // 8)


def tail_start(messages: Sequence[Message], tokens: int, count: int) -> int:
    """Where the recent messages that fit begin: never between a call and its result, and never past the last step."""
    start = len(messages)
    for index in reversed(range(max(0, len(messages) - count), len(messages))):
        tokens -= estimate_tokens([messages[index]])
        if tokens < 0 and start < len(messages):
            break
        if messages[index].role != "tool":
            start = index
    return start


def squeeze(messages: Sequence[Message], tokens: int) -> list[Message]:
    """Cut the middle out of the longest messages, for when even the last few do not fit."""
    fitted, share = list(messages), tokens
    while estimate_tokens(fitted) > tokens and share > 50:
        share = share * 2 // 3
        fitted = [replace(message, text=shorten(message.text, share)) for message in messages]
    return fitted


def shorten(text: str, tokens: int) -> str:
    if (size := text_tokens(text)) <= tokens:
        return text
    half = max(1, len(text) * tokens // size // 2)
    return f"{text[:half]}\n[… cut to fit …]\n{text[-half:]}"


def write_out(messages: Sequence[Message], tokens: int) -> str:
    lines = []
    for message in messages:
        calls = "".join(f"\n{call.name}({clip(call.arguments, 300)})" for call in message.calls)
        lines.append(f"{message.role}: {shorten(message.text, 400 if message.role == 'tool' else 2000)}{calls}")
    return shorten("\n\n".join(lines), tokens)
