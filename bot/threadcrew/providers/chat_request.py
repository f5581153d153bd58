"""The body of a chat-completions request."""

import base64
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from threadcrew.core.models import ToolSpec
from threadcrew.core.transcript import Message

from .endpoint import Endpoint
from .wire import Request


def encode_request(request: Request, *, ask_for_usage: bool) -> bytes:
    spec = request.endpoint.spec
    messages = [{"role": "system", "content": request.system}] if request.system else []
    messages += (_message(message, request) for message in request.messages)
    body: dict[str, Any] = {"model": spec.id, "messages": messages, "stream": True}
    if ask_for_usage:
        body["stream_options"] = {"include_usage": True}
    if request.thinking:
        body["reasoning_effort"] = request.thinking
    if spec.max_tokens:
        # OpenAI's reasoning models refuse the older name, and many other servers ignore the newer.
        openai = (
            spec.id.startswith(("gpt-5", "gpt-6", "o1", "o3", "o4")) or "openai." in request.endpoint.provider.base_url
        )
        body["max_completion_tokens" if openai else "max_tokens"] = request.endpoint.traits.max_output
    encoded = to_json(body)
    return b'%b,"tools":%b}' % (encoded[:-1], _tools(request.tools)) if request.tools else encoded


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
