"""Anthropic's wire format for the rig's model, so that one script serves both formats. Replies come whole."""

import json
import uuid

from aiohttp import web

from tests.providers.scripted_streams import ScriptedAnswer, anthropic, encode

from .api import Json
from .scripts import Reply, Tool


def to_chat_request(body: Json) -> Json:
    """Return the request as chat completions would carry it. Images and reasoning are left out."""
    messages = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    for message in body["messages"]:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        texts, uses, results = (
            [block for block in blocks if block["type"] == kind] for kind in ("text", "tool_use", "tool_result")
        )
        messages += [{"role": "tool", "tool_call_id": it["tool_use_id"], "content": it["content"]} for it in results]
        calls = [_to_chat_call(use) for use in uses]
        if texts or calls:
            messages.append({"role": message["role"], "content": texts, "tool_calls": calls})
    tools = [{"function": {"parameters": tool.pop("input_schema"), **tool}} for tool in body.get("tools", ())]
    return {"model": body["model"], "messages": messages, "tools": tools}


def _to_chat_call(use: Json) -> Json:
    return {"id": use["id"], "function": {"name": use["name"], "arguments": json.dumps(use["input"])}}


def stream_reply(reply: Reply) -> web.Response:
    pieces = reply if isinstance(reply, list) else [reply]
    calls = [(f"toolu_{uuid.uuid4().hex}", it.name, json.dumps(it.arguments)) for it in pieces if isinstance(it, Tool)]
    body, ending = anthropic(ScriptedAnswer(tuple(it for it in pieces if isinstance(it, str)), tuple(calls)))
    return web.Response(body=encode(body + ending), content_type="text/event-stream")
