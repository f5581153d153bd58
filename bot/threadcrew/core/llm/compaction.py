"""Fits a long transcript into a model's context window: what stays word for word, what is summarised, which old outputs
go.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from threadcrew.core.formatting import truncate

from .models import ModelTraits
from .transcript import Message, ToolCall, estimate_text_tokens, estimate_tokens

# A channel's session lives for months. Even where the model could take more, every turn would pay for it.
MAX_TURNS = 100
KEPT_MESSAGES = 40

RECENT_STEPS = 4  # within a run, the outputs of so many steps are always shown
STEPS_APART = 8  # at least, between batches
_LONG_TOKENS = 300
_MIN_BATCH_TOKENS = 1000  # tokens
_CACHE_DISCOUNT = 10  # a token costs about this many times more when the cache lacks it


def count_available_tokens(traits: ModelTraits, overhead: int) -> int:
    """Return the tokens that a transcript may take, with a margin for the estimate's error."""
    window = traits.context_window - min(traits.max_output, traits.context_window // 4)
    return max(int(window * 0.85) - overhead, window // 8)


def find_tail_start(messages: Sequence[Message], tokens: int, count: int) -> int:
    """Return the index at which the recent messages that fit begin.

    It is never between a call and its result, and never past the last step.
    """
    start = len(messages)
    for index in reversed(range(max(0, len(messages) - count), len(messages))):
        tokens -= estimate_tokens([messages[index]])
        if tokens < 0 and start < len(messages):
            break
        if messages[index].role != "tool":
            start = index
    return start


def shorten_messages(messages: Sequence[Message], tokens: int) -> list[Message]:
    """Cut the middle out of the longest messages, for when even the last few do not fit."""
    fitted, share = list(messages), tokens
    while estimate_tokens(fitted) > tokens and share > 50:
        share = share * 2 // 3
        fitted = [replace(message, text=shorten_text(message.text, share)) for message in messages]
    return fitted


def shorten_text(text: str, tokens: int) -> str:
    """Cut the middle out of a text, so that it takes about `tokens` tokens."""
    if (size := estimate_text_tokens(text)) <= tokens:
        return text
    half = max(1, len(text) * tokens // size // 2)
    return f"{text[:half]}\n[… cut to fit …]\n{text[-half:]}"


def format_for_summary(messages: Sequence[Message], tokens: int) -> str:
    """Write the messages out as one text for a model to summarise."""
    lines = []
    for message in messages:
        calls = "".join(f"\n{call.name}({truncate(call.arguments, 300)})" for call in message.calls)
        lines.append(f"{message.role}: {shorten_text(message.text, 400 if message.role == 'tool' else 2000)}{calls}")
    return shorten_text("\n\n".join(lines), tokens)


def select_outputs_to_hide(messages: Sequence[Message], begins_follow_up: Callable[[int], bool]) -> list[int]:
    """Return the positions of the old tool outputs to leave out.

    Changing a message makes the provider's cache forget all after it, so outputs go in batches: one goes once carrying
    its outputs in the cache has cost as much as filling the cache again without them. The choice follows from the
    transcript alone, so a longer one repeats every earlier choice, and so does a restart.
    """
    if not (long := _measure_long_outputs(messages)):
        return []
    gone: list[int] = []
    old: list[int] = []
    recent: deque[list[int]] = deque([[]])
    shown = old_tokens = carried = steps = 0
    for position, message in enumerate([*messages, Message("assistant")]):  # the last is the reply being asked for
        at_follow_up, at_step = begins_follow_up(position), message.role == "assistant"
        if at_follow_up or at_step:
            while len(recent) > (0 if at_follow_up else RECENT_STEPS):
                aged = recent.popleft()
                old += aged
                old_tokens += sum(long[each] for each in aged)
            recent.append([])
            carried += old_tokens
            pays = steps >= STEPS_APART and carried >= _CACHE_DISCOUNT * (shown - old_tokens)
            if old_tokens >= _MIN_BATCH_TOKENS and (at_follow_up or pays):
                gone += old
                old, shown, old_tokens, carried, steps = [], shown - old_tokens, 0, 0, 0
            steps += at_step
        if position in long:
            recent[-1].append(position)
        shown += estimate_tokens([message])
    return gone


def _measure_long_outputs(messages: Sequence[Message]) -> dict[int, int]:
    """Return the tokens of each long tool output, by position."""
    long, guides = {}, set[str]()
    for position, message in enumerate(messages):
        tokens = estimate_text_tokens(message.text) if message.role == "tool" else 0
        if message.calls:
            guides = {call.id for call in message.calls if _returns_instructions(call)}
        elif tokens > _LONG_TOKENS and message.call_id not in guides:
            long[position] = tokens
    return long


def _returns_instructions(call: ToolCall) -> bool:
    """Whether the call's result says how to work, as a person's answer, an AGENTS.md and a skill do.

    No model would look those up again.
    """
    return call.name in ("ask_user", "checkout") or (call.name == "read" and "SKILL.md" in call.arguments)
