"""Claude's thinking is signed for all that came before it, and refused once a compaction or an edit changes that.

So each reply's reasoning is stored with a checksum of its prompt, and goes back only while that still holds.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from zlib import crc32

from .wire import CHECKSUM, Request


def checksum(request: Request) -> int | None:
    """None for a model whose reasoning is not bound."""
    return [*_checksums(request)][-1] if _binds(request) else None


def without_stale_reasoning(request: Request) -> Request:
    if not (_binds(request) and any(message.reasoning for message in request.messages)):
        return request
    messages = [
        message
        if not message.reasoning or json.loads(message.reasoning).get(CHECKSUM) == before
        else replace(message, reasoning="")
        for message, before in zip(request.messages, _checksums(request), strict=False)
    ]
    return replace(request, messages=messages)


def _binds(request: Request) -> bool:
    """Others that speak Anthropic's format may insist on their reasoning, whatever came before it."""
    endpoint = request.endpoint
    others = any(name in endpoint.spec.id.lower() for name in ("deepseek", "kimi", "minimax", "glm"))
    return endpoint.is_claude or (endpoint.provider.api == "anthropic-messages" and not others)


def _checksums(request: Request) -> Iterator[int]:
    """Of all that precedes each message, and then of the whole."""
    total = crc32(request.system.encode())
    for tool in request.tools:
        total = crc32(f"{tool.name}{tool.description}".encode(), total)
    yield total
    for message in request.messages:
        calls = "".join(call.name + call.arguments for call in message.calls)
        total = crc32(f"{message.role}{message.text}{calls}{len(message.images)}".encode(), total)
        yield total
