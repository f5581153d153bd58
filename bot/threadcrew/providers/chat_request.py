"""The body of a chat-completions request."""

import base64
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from threadcrew.core.llm.models import ToolSpec
from threadcrew.core.llm.transcript import Message

from .endpoint import Endpoint
from .wire import Request


@dataclass(frozen=True, slots=True)
class Dialect:
    """What a server is taken to understand, until it says otherwise."""

    cap_field: str
    asks_for_usage: bool
    marks_cache: bool


def likely_dialect(endpoint: Endpoint) -> Dialect:
    model = endpoint.spec.id
    # OpenAI's reasoning models refuse the older name, and many other servers ignore the newer.
    openai = model.startswith(("gpt-5", "gpt-6", "o1", "o3", "o4")) or "openai." in endpoint.provider.base_url
    # Claude caches only up to a mark. A gateway, which names the maker in the model's id, passes marks on.
    by_gateway = endpoint.is_claude and (endpoint.at_openrouter or "anthropic/" in model)
    return Dialect("max_completion_tokens" if openai else "max_tokens", asks_for_usage=True, marks_cache=by_gateway)


def encode_request(request: Request, dialect: Dialect) -> bytes:
    messages = [{"role": "system", "content": request.system}] if request.system else []
    messages += (_message(message, request) for message in request.messages)
    if dialect.marks_cache:
        _mark_cache(messages)
    body: dict[str, Any] = {"model": request.endpoint.spec.id, "messages": messages, "stream": True}
    body[dialect.cap_field] = request.cap
    if dialect.asks_for_usage:
        body["stream_options"] = {"include_usage": True}
    if request.thinking:
        body["reasoning_effort"] = request.thinking
    params = request.endpoint.params
    body |= {name: value for name, value in params if value is not None and name not in ("max_tokens", "extra_body")}
    encoded = to_json(body | (params.extra_body or {}))
    return b'%b,"tools":%b}' % (encoded[:-1], _tools(request.tools)) if request.tools else encoded


def _mark_cache(messages: list[dict[str, Any]]) -> None:
    """The system prompt, which sessions share; the end; and the message before, in case the end is not sent again."""
    heard = [message for message in messages if message["role"] != "assistant"]
    for message in (heard[0], *heard[1:][-2:]):
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        message["content"][0]["cache_control"] = {"type": "ephemeral"}


@lru_cache(maxsize=256)
def _tools(tools: tuple[ToolSpec, ...]) -> bytes:
    functions = ({"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools)
    return to_json([{"type": "function", "function": function} for function in functions])


def _message(message: Message, request: Request) -> dict[str, Any]:
    encoded: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        encoded["tool_call_id"] = message.call_id
    if message.images:
        urls = (f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}" for image in message.images)
        parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        encoded["content"] = [{"type": "text", "text": message.text}, *parts]
    reasoning = request.reasoning_of(message)
    if not isinstance(reasoning, dict):
        reasoning = _stand_in_reasoning(request.endpoint) if message.calls else {}
    if message.calls:
        encoded["content"] = message.text or None
        encoded["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
        for call, extra in zip(encoded["tool_calls"], reasoning.get("calls", ()), strict=False):
            if extra:
                call["extra_content"] = extra
    encoded.update(reasoning.get("message", ()))
    return encoded


def _stand_in_reasoning(endpoint: Endpoint) -> dict[str, Any]:
    """Some providers refuse a tool call that has no reasoning of theirs, as after a fallback or a fork."""
    address = endpoint.provider.base_url
    if "googleapis.com" in address:
        return {"calls": [{"google": {"thought_signature": "skip_thought_signature_validator"}}]}
    if "deepseek.com" in address or "moonshot." in address:
        return {"message": {"reasoning_content": " "}}
    return {}
