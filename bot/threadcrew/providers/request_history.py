"""Turns any transcript into one that the strictest provider accepts.

The result starts with the user and ends with the user or a tool, never has the user or the assistant twice running, and
answers each tool call at once. A longer transcript gives the same start, for the cache.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from zlib import crc32

from pydantic_core import from_json

from threadcrew.core.llm.models import Prompt
from threadcrew.core.llm.transcript import Image, Message, ToolCall

from .endpoint import Endpoint
from .wire_format import CHECKSUM_KEY, ModelRequest, fix_surrogates

_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_PLAIN_ID = re.compile(r"[\w-]{1,40}", re.ASCII)
_CHAT_ID = re.compile(r"[\w.:-]{1,40}", re.ASCII)  # Kimi reads the tool's name from its own ids
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")


def normalize_history(prompt: Prompt, endpoint: Endpoint, *, mistral_rules: bool = False) -> list[Message]:
    """Return the prompt's messages in an order and form that this endpoint accepts.

    Mistral's tokenizer wants call ids of nine characters, and no user message straight after a result.
    """
    usual_id = _CHAT_ID if endpoint.provider.api == "openai-completions" else _PLAIN_ID
    messages = _pair_calls_with_results(prompt.messages, _MISTRAL_ID if mistral_rules else usual_id)
    if not prompt.tools and endpoint.provider.api == "anthropic-messages":
        messages = map(_tool_blocks_as_text, messages)
    history: list[Message] = []
    for message in messages:
        message = sanitize_message(message, endpoint.traits.takes_images)
        if history and message.role == history[-1].role != "tool":
            last = history.pop()
            text = f"{last.text}\n\n{message.text}".rstrip()
            message = replace(message, text=text, images=last.images + message.images)
        elif mistral_rules and history and (history[-1].role, message.role) == ("tool", "user"):
            history.append(Message("assistant", "OK"))
        history.append(message)
    if not history or history[0].role != "user":
        history.insert(0, Message("user", "(The conversation so far follows.)"))
    if history[-1].role == "assistant":
        history.append(Message("user", "Continue."))
    return history


def has_mistral_rules(history: Sequence[Message]) -> bool:
    roles = pairwise(message.role for message in history)
    ids = (call.id for message in history for call in message.calls)
    return ("tool", "user") not in roles and all(map(_MISTRAL_ID.fullmatch, ids))


def _pair_calls_with_results(messages: Sequence[Message], valid_id: re.Pattern[str]) -> Iterator[Message]:
    """Put each result straight after its call, under an id that is valid and used once."""
    exchanges: list[tuple[Message, list[Message]]] = []
    for message in messages:
        if message.role == "assistant":
            exchanges.append((message, []))
        elif exchanges:
            exchanges[-1][1].append(message)
        else:
            yield _as_user_message(message)
    used: set[str] = set()
    for assistant_message, replies in exchanges:
        calls, results, reasoning = [], [], assistant_message.reasoning
        images: list[Image] = []
        for call in assistant_message.calls:
            key = call.id
            if key in used or not valid_id.fullmatch(key):
                key = hashlib.sha256(f"{len(used)} {key!r}".encode()).hexdigest()[:9]
                # OpenRouter ties Gemini's signature to its call by this id.
                reasoning = reasoning.replace(f'"id": {json.dumps(call.id)}', f'"id": "{key}"')
            used.add(key)
            calls.append(
                ToolCall(key, re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "_", _as_json_object(call.arguments))
            )
            result = _pop_result(replies, call.id)
            results.append(Message("tool", result.text, call_id=key))
            images += result.images
        yield (
            Message("assistant", assistant_message.text, calls=tuple(calls), reasoning=reasoning)
            if calls
            else assistant_message
        )
        yield from results
        if images:  # chat completions take none in a tool's result
            yield Message("user", "(Images from the tool results above.)", tuple(images))
        yield from map(_as_user_message, replies)


def _pop_result(replies: list[Message], call_id: str) -> Message:
    for index, reply in enumerate(replies):
        if reply.role == "tool" and reply.call_id == call_id:
            return replies.pop(index)
    return Message("tool", "No result was recorded.")


def _as_json_object(arguments: str) -> str:
    """Return a call's arguments as a JSON object, wrapping them if they are none.

    Servers parse old arguments too, and refuse the whole request over one that is no JSON object.
    """
    arguments = fix_surrogates(arguments) or "{}"
    try:
        if isinstance(from_json(arguments, allow_inf_nan=False, cache_strings=False), dict):
            return arguments
    except ValueError:
        pass
    return json.dumps({"invalid_json": arguments})


def _as_user_message(message: Message) -> Message:
    return Message("user", f"[Tool result]\n{message.text}", message.images) if message.role == "tool" else message


def _tool_blocks_as_text(message: Message) -> Message:
    """Rewrite a tool call or result as plain text.

    Not every server of Anthropic's format takes tool blocks in a request that offers no tools.
    """
    if not message.calls:
        return _as_user_message(message)
    calls = (f"[Called {call.name} with {call.arguments}]" for call in message.calls)
    return Message("assistant", "\n".join((message.text, *calls)).strip())


def sanitize_message(message: Message, takes_images: bool) -> Message:
    """Return a message with valid text that is not empty, and only the images that the model can view."""
    text, images = fix_surrogates(message.text), message.images
    if images:
        images = tuple(each for each in images if takes_images and each.data and each.media_type in _IMAGE_TYPES)
        if len(images) < len(message.images):
            text += "\n[An image was left out: the model could not view it.]"
    if not text or text.isspace():
        text = "" if message.calls else "(image)" if images else "(empty)"
    return message if text is message.text else replace(message, text=text, images=images)


def prompt_checksum(request: ModelRequest) -> int | None:
    """Return the checksum to store with a reply's reasoning, or None if this model's reasoning needs none."""
    return [*_running_checksums(request)][-1] if request.endpoint.signs_reasoning else None


def without_stale_reasoning(request: ModelRequest) -> ModelRequest:
    """Drop the reasoning of each message whose earlier prompt has changed since it was written.

    Claude's thinking is signed for all that came before it, and refused once a compaction or an edit changes that. So
    each reply's reasoning is stored with a checksum of its prompt, and goes back only while that still holds.
    """
    if not (request.endpoint.signs_reasoning and any(message.reasoning for message in request.messages)):
        return request
    messages = [
        message
        if not message.reasoning or json.loads(message.reasoning).get(CHECKSUM_KEY) == before
        else replace(message, reasoning="")
        for message, before in zip(request.messages, _running_checksums(request), strict=False)
    ]
    return replace(request, messages=messages)


def _running_checksums(request: ModelRequest) -> Iterator[int]:
    """Yield the checksum of all that precedes each message, and then of the whole."""
    total = crc32(request.system.encode())
    for tool in request.tools:
        total = crc32(f"{tool.name}{tool.description}".encode(), total)
    yield total
    for message in request.messages:
        calls = "".join(call.name + call.arguments for call in message.calls)
        total = crc32(f"{message.role}{message.text}{calls}{len(message.images)}".encode(), total)
        yield total
