"""Turns any transcript into one that the strictest provider accepts.

The result starts with the user and ends with the user or a tool, never has the user or the assistant
twice running, and answers each tool call at once. A longer transcript gives the same start, for the cache.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from pydantic_core import from_json

from threadcrew.core.llm.models import Prompt
from threadcrew.core.llm.transcript import Image, Message, ToolCall

from .endpoint import Endpoint
from .wire import well_formed

_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
_PLAIN_ID = re.compile(r"[\w-]{1,40}", re.ASCII)
_CHAT_ID = re.compile(r"[\w.:-]{1,40}", re.ASCII)  # Kimi reads the tool's name from its own ids
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")


def acceptable_history(prompt: Prompt, endpoint: Endpoint, *, mistral_rules: bool = False) -> list[Message]:
    """Mistral's tokenizer wants call ids of nine characters, and no user message straight after a result."""
    usual_id = _CHAT_ID if endpoint.provider.api == "openai-completions" else _PLAIN_ID
    messages = _paired(prompt.messages, _MISTRAL_ID if mistral_rules else usual_id)
    if not prompt.tools and endpoint.provider.api == "anthropic-messages":
        messages = map(_without_tools, messages)
    history: list[Message] = []
    for message in messages:
        message = readable(message, endpoint.traits.takes_images)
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


def _paired(messages: Sequence[Message], valid_id: re.Pattern[str]) -> Iterator[Message]:
    """Puts each result straight after its call, under an id that is valid and used once."""
    exchanges: list[tuple[Message, list[Message]]] = []
    for message in messages:
        if message.role == "assistant":
            exchanges.append((message, []))
        elif exchanges:
            exchanges[-1][1].append(message)
        else:
            yield _as_user(message)
    used: set[str] = set()
    for said, replies in exchanges:
        calls, results, reasoning = [], [], said.reasoning
        images: list[Image] = []
        for call in said.calls:
            key = call.id
            if key in used or not valid_id.fullmatch(key):
                key = hashlib.sha256(f"{len(used)} {key!r}".encode()).hexdigest()[:9]
                # OpenRouter ties Gemini's signature to its call by this id.
                reasoning = reasoning.replace(f'"id": {json.dumps(call.id)}', f'"id": "{key}"')
            used.add(key)
            calls.append(ToolCall(key, re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "_", _object(call.arguments)))
            result = _take_result(replies, call.id)
            results.append(Message("tool", result.text, call_id=key))
            images += result.images
        yield Message("assistant", said.text, calls=tuple(calls), reasoning=reasoning) if calls else said
        yield from results
        if images:  # chat completions take none in a tool's result
            yield Message("user", "(Images from the tool results above.)", tuple(images))
        yield from map(_as_user, replies)


def _take_result(replies: list[Message], call_id: str) -> Message:
    for index, reply in enumerate(replies):
        if reply.role == "tool" and reply.call_id == call_id:
            return replies.pop(index)
    return Message("tool", "No result was recorded.")


def _object(arguments: str) -> str:
    """Servers parse old arguments too, and refuse the whole request over one that is no JSON object."""
    arguments = well_formed(arguments) or "{}"
    try:
        if isinstance(from_json(arguments, allow_inf_nan=False, cache_strings=False), dict):
            return arguments
    except ValueError:
        pass
    return json.dumps({"invalid_json": arguments})


def _as_user(message: Message) -> Message:
    return Message("user", f"[Tool result]\n{message.text}", message.images) if message.role == "tool" else message


def _without_tools(message: Message) -> Message:
    """Not every server of Anthropic's format takes tool blocks in a request that offers no tools."""
    if not message.calls:
        return _as_user(message)
    calls = (f"[Called {call.name} with {call.arguments}]" for call in message.calls)
    return Message("assistant", "\n".join((message.text, *calls)).strip())


def readable(message: Message, takes_images: bool) -> Message:
    text, images = well_formed(message.text), message.images
    if images:
        images = tuple(each for each in images if takes_images and each.data and each.media_type in _IMAGE_TYPES)
        if len(images) < len(message.images):
            text += "\n[An image was left out: the model could not view it.]"
    if not text or text.isspace():
        text = "" if message.calls else "(image)" if images else "(empty)"
    return message if text is message.text else replace(message, text=text, images=images)
