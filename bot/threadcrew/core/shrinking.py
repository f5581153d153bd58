"""Decides which old tool outputs a model is no longer shown.

Changing a message makes the provider's cache forget all after it, so outputs go in batches. The choice follows from the
transcript alone: a longer one repeats every earlier choice, and so does a restart.
"""

from collections import deque
from collections.abc import Collection, Sequence

from .transcript import Message, ToolCall, estimate_tokens, text_tokens

RECENT_STEPS = 4  # within a run, the outputs of so many steps are always shown
STEPS_APART = 8  # at least, between batches
_LONG_TOKENS = 300
_WORTH_A_BATCH = 1000  # tokens
_CACHE_DISCOUNT = 10  # a token costs about this many times more when the cache lacks it


def shrunk(messages: Sequence[Message], follow_ups: Collection[int]) -> list[int]:
    """The positions of the outputs to leave out. `follow_ups` are those at which a later run begins.

    A batch goes once carrying its outputs in the cache has cost as much as filling the cache again without them.
    """
    if not (long := _long_outputs(messages)):
        return []
    gone: list[int] = []
    old: list[int] = []
    recent: deque[list[int]] = deque([[]])
    shown = old_tokens = carried = steps = 0
    for position, message in enumerate([*messages, Message("assistant")]):  # the last is the reply being asked for
        at_follow_up, at_step = position in follow_ups, message.role == "assistant"
        if at_follow_up or at_step:
            while len(recent) > (0 if at_follow_up else RECENT_STEPS):
                aged = recent.popleft()
                old += aged
                old_tokens += sum(long[each] for each in aged)
            recent.append([])
            carried += old_tokens
            pays = steps >= STEPS_APART and carried >= _CACHE_DISCOUNT * (shown - old_tokens)
            if old_tokens >= _WORTH_A_BATCH and (at_follow_up or pays):
                gone += old
                old, shown, old_tokens, carried, steps = [], shown - old_tokens, 0, 0, 0
            steps += at_step
        if position in long:
            recent[-1].append(position)
        shown += estimate_tokens([message])
    return gone


def _long_outputs(messages: Sequence[Message]) -> dict[int, int]:
    """Their tokens, by position."""
    long, guides = {}, set[str]()
    for position, message in enumerate(messages):
        tokens = text_tokens(message.text) if message.role == "tool" else 0
        if message.calls:
            guides = {call.id for call in message.calls if _guides(call)}
        elif tokens > _LONG_TOKENS and message.call_id not in guides:
            long[position] = tokens
    return long


def _guides(call: ToolCall) -> bool:
    """A person's answer, a repository's AGENTS.md and a skill say how to work. No model would look them up again."""
    return call.name in ("ask_user", "checkout") or (call.name == "read" and "SKILL.md" in call.arguments)
