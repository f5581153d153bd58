"""Our messages as pydantic-ai's, and back."""

import json
from typing import Any

from pydantic_ai import messages as ai
from pydantic_ai.models import Model

from threadcrew.core.llm.transcript import Message, ToolCall

from .wire import Request

Layout = list[dict[str, Any]]

_MOST_SOURCES = 20


def model_messages(request: Request, model: Model[Any]) -> list[ai.ModelMessage]:
    messages: list[ai.ModelMessage] = []
    parts: list[ai.ModelRequestPart] = []
    names: dict[str, str] = {}
    for message in request.messages:
        if message.role == "assistant":
            said = _said(message, request.reasoning_of(message), model.system)
            messages += (
                ai.ModelRequest(parts),
                ai.ModelResponse(
                    said, model_name=model.model_name, provider_name=model.system, provider_url=model.base_url
                ),
            )
            parts, names = [], {call.id: call.name for call in message.calls}
        elif message.role == "tool":
            parts.append(ai.ToolReturnPart(names[message.call_id], message.text, message.call_id))
        else:
            images = [ai.BinaryContent(image.data, media_type=image.media_type) for image in message.images]
            parts.append(ai.UserPromptPart([message.text, *images] if images else message.text))
    return [*messages, ai.ModelRequest(parts, instructions=request.system or None)]


def calls_of(response: ai.ModelResponse) -> list[ToolCall]:
    return [
        ToolCall(
            part.tool_call_id or "",
            part.tool_name or "",
            part.args if isinstance(part.args, str) else json.dumps(part.args or {}),
        )
        for part in response.tool_calls
    ]


def layout_of(response: ai.ModelResponse) -> Layout | None:
    """The reasoning, and where the text and the calls stood in it. Providers check both."""
    layout: Layout = []
    for part in response.parts:
        if isinstance(part, ai.ThinkingPart) and (part.signature is not None or part.provider_details):
            entry: dict[str, Any] = {"thought": part.content, "signature": part.signature}
        elif isinstance(part, ai.TextPart):
            entry = {"length": len(part.content)}
        elif isinstance(part, ai.ToolCallPart):
            entry = {}
        else:
            continue
        layout.append({**entry, "id": part.id, "details": part.provider_details})
    return layout if any("thought" in entry or entry["details"] for entry in layout) else None


def _said(message: Message, layout: object, provider: str) -> list[ai.ModelResponsePart]:
    entries: Layout = layout if isinstance(layout, list) else [{"length": 0}]
    lengths = [entry["length"] for entry in entries if "length" in entry]
    if sum(lengths) != len(message.text):  # changed since, so it all takes the first text's place
        lengths = [len(message.text)] + [0] * len(lengths)
    parts: list[ai.ModelResponsePart] = []
    text, calls = message.text, list(message.calls)
    for entry in entries:
        origin: dict[str, Any] = {
            "id": entry.get("id"),
            "provider_name": provider,
            "provider_details": entry.get("details"),
        }
        if "thought" in entry:
            parts.append(ai.ThinkingPart(entry["thought"], signature=entry["signature"], **origin))
        elif "length" in entry:
            length = lengths.pop(0)
            if text[:length].strip():
                parts.append(ai.TextPart(text[:length], **origin))
            text = text[length:]
        elif calls:
            call = calls.pop(0)
            parts.append(ai.ToolCallPart(call.name, call.arguments, call.id, **origin))
    if text:
        parts.append(ai.TextPart(text))
    return parts + [ai.ToolCallPart(call.name, call.arguments, call.id) for call in calls]


def sources_of(response: ai.ModelResponse) -> str:
    """The pages that the answer cites, or failing that those that the search found."""
    cited = {
        source.url: source.title
        for part in response.parts
        if isinstance(part, ai.TextPart)
        for citation in part.citations or ()
        for source in citation.sources
        if isinstance(source, ai.WebCitationSource)
    }
    pages = cited or {
        page["url"]: page.get("title")
        for part in response.parts
        if isinstance(part, ai.NativeToolReturnPart) and isinstance(part.content, list)
        for page in part.content
        if isinstance(page, dict) and "url" in page
    }
    lines = [f"- {title}: {url}" if title else f"- {url}" for url, title in pages.items()]
    return "\n".join(["\n\nSources:", *lines[:_MOST_SOURCES]]) if lines else ""
