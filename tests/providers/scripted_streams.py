"""One scripted answer, as each wire format streams it."""

import json
from dataclasses import dataclass, field

CHAT, RESPONSES, ANTHROPIC = "openai-completions", "openai-responses", "anthropic-messages"


@dataclass
class ScriptedAnswer:
    text: tuple[str, ...] = ()
    calls: tuple[tuple[str, str, str], ...] = ()  # id, name, arguments
    signature: str = ""  # the answer starts with signed reasoning
    finish: str = "stop"  # or length, filter, error; or cut, drop, hang or endless for one that never does
    usage: dict | None = field(default_factory=lambda: {"input": 1000, "cached": 0, "output": 100})
    source: str = ""  # a page that a web search found


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def chat(say):
    def chunk(delta, finish=None):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    body = [chunk({"role": "assistant"})]
    if say.signature:
        for piece in ({"text": "PRIV"}, {"text": "ATE"}, {"signature": say.signature}):
            detail = {"type": "reasoning.text", "index": 0, **piece}
            body.append(chunk({"reasoning": piece.get("text"), "reasoning_details": [detail]}))
    body += [chunk({"content": text}) for text in say.text]
    for index, (key, name, arguments) in enumerate(say.calls):
        body.append(chunk({"tool_calls": [{"index": index, "id": key, "function": {"name": name}}]}))
        body += [chunk({"tool_calls": [{"index": index, "function": {"arguments": a}}]}) for a in halves(arguments)]
    if say.finish == "error":
        return body, [{"error": {"message": "SECRET overloaded", "code": 502}}]
    ending = [chunk({}, {"filter": "content_filter"}.get(say.finish, say.finish))]
    if usage := say.usage:
        counts = {"prompt_tokens": usage["input"], "completion_tokens": usage["output"], **usage.get("more", {})}
        ending.append({"choices": [], "usage": counts | {"prompt_tokens_details": {"cached_tokens": usage["cached"]}}})
    return body, [*ending, "[DONE]"]


def responses(say):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": [], "tools": []}
    body, output = [{"type": "response.created", "response": head | {"status": "in_progress"}}], []

    def add(start, done, *events):
        place = {"output_index": len(output)}
        body.append({"type": "response.output_item.added", "item": start, **place})
        body.extend({"item_id": start["id"], **place, **event} for event in events)
        output.append(start | done)
        body.append({"type": "response.output_item.done", "item": output[-1], **place})

    if say.signature:
        summary = {"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": "PRIVATE"}
        add({"type": "reasoning", "id": "rs_1", "summary": []}, {"encrypted_content": say.signature}, summary)
    if say.source:
        action = {"type": "search", "query": "q"}
        add({"type": "web_search_call", "id": "ws_1", "status": "completed", "action": action}, {})
    if say.text:
        events = [{"type": "response.output_text.delta", "delta": text} for text in say.text]
        if say.source:
            note = {"type": "url_citation", "url": say.source, "title": "Page", "start_index": 0, "end_index": 1}
            events.append({"type": "response.output_text.annotation.added", "annotation_index": 0, "annotation": note})
        events.append({"type": "response.output_text.done", "text": "".join(say.text)})
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": []}
        add(message, {}, *({"content_index": 0, "logprobs": [], **event} for event in events))
    for index, (key, name, arguments) in enumerate(say.calls):
        call = {"type": "function_call", "id": f"fc_{index}", "call_id": key, "name": name, "arguments": ""}
        deltas = ({"type": "response.function_call_arguments.delta", "delta": a} for a in halves(arguments))
        add(call, {"arguments": arguments}, *deltas)
    end = head | {"status": "completed", "output": output}
    if usage := say.usage:
        end["usage"] = {
            "input_tokens": usage["input"],
            "input_tokens_details": {"cached_tokens": usage["cached"]},
            "output_tokens": usage["output"],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage["input"] + usage["output"],
            **usage.get("more", {}),
        }
    if say.finish == "error":
        end |= {"status": "failed", "error": {"code": "server_error", "message": "SECRET overloaded"}}
    elif reason := {"length": "max_output_tokens", "filter": "content_filter", "odd": "odd"}.get(say.finish):
        end |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return body, [{"type": f"response.{end['status']}", "response": end}]


def anthropic(say):
    usage = say.usage or {"input": 0, "cached": 0, "output": 0}
    counts = {"input_tokens": usage["input"] - usage["cached"], "cache_read_input_tokens": usage["cached"]}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    body = [{"type": "message_start", "message": message | {"usage": counts | {"output_tokens": 0}}}, {"type": "ping"}]

    def add(block, *deltas):
        index = sum(event["type"] == "content_block_stop" for event in body)
        body.append({"type": "content_block_start", "index": index, "content_block": block})
        body.extend({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        body.append({"type": "content_block_stop", "index": index})

    if say.signature:
        add(
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": "PRIVATE"},
            {"type": "signature_delta", "signature": say.signature},
        )
    deltas, totals = [{"type": "text_delta", "text": text} for text in say.text], {"output_tokens": usage["output"]}
    totals |= usage.get("more", {})
    if say.source:
        page = {"url": say.source, "title": "Page"}
        add({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "q"}})
        found = [{"type": "web_search_result", "encrypted_content": "x", **page}]
        add({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": found})
        citation = {"type": "web_search_result_location", "cited_text": "x", "encrypted_index": "x", **page}
        deltas.append({"type": "citations_delta", "citation": citation})
        totals["server_tool_use"] = {"web_search_requests": 1, "web_fetch_requests": 0}
    if deltas:
        add({"type": "text", "text": ""}, *deltas)
    for key, name, arguments in say.calls:
        deltas = ({"type": "input_json_delta", "partial_json": a} for a in halves(arguments))
        add({"type": "tool_use", "id": key, "name": name, "input": {}}, *deltas)
    if say.finish == "error":
        return body, [{"type": "error", "error": {"type": "overloaded_error", "message": "SECRET overloaded"}}]
    usual = "tool_use" if say.calls else "end_turn"
    reason = {"length": "max_tokens", "filter": "refusal", "stop": usual}.get(say.finish, say.finish)
    return body, [
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": totals},
        {"type": "message_stop"},
    ]


STREAMS = {CHAT: chat, RESPONSES: responses, ANTHROPIC: anthropic}


def encode(events):
    lines = []
    for event in events:
        if "type" in event:
            lines.append(f"event: {event['type']}\n")
        lines.append(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
    return "".join(lines).encode()
