"""What real providers refuse a whole request over. The stand-in is as strict as all of them together."""

import itertools
import re

from .api import Json
from .prompts import Prompt


def request_fault(prompt: Prompt) -> str | None:
    """The refusal, in the words of the provider that has the rule."""
    messages = prompt.body["messages"]
    if not prompt.paired:
        return "tool calls and tool results do not pair up"
    for index, tool in enumerate(prompt.body.get("tools") or ()):
        if fault := schema_fault(tool["function"]["parameters"]):
            return f"tools.{index}.custom.input_schema: {fault}"
    if "stral" in prompt.model and ("tool", "user") in itertools.pairwise(message["role"] for message in messages):
        return "Unexpected role 'user' after role 'tool'"
    for message in messages:
        calls = {call["id"] for call in message.get("tool_calls") or ()}
        if "stral" in prompt.model and not all(re.fullmatch("[a-zA-Z0-9]{9}", each) for each in calls):
            return "Tool call id must be a-z, A-Z, 0-9, with a length of 9."
        details = message.get("reasoning_details") or ()
        if calls and any(each.get("format") == "google-gemini-v1" and each.get("id") not in calls for each in details):
            return "Function call is missing a thought_signature"
    return None


def schema_fault(schema: Json) -> str | None:
    if {"oneOf", "allOf", "anyOf"} & set(schema):
        return "input_schema does not support oneOf, allOf, or anyOf at the top level"
    parts = [schema]
    for part in parts:
        if isinstance(part, int) and not -(2**63) <= part < 2**63:
            return "int too big to convert"
        if isinstance(part, dict) and part.get("type") == "array" and "items" not in part:
            return "array schema missing items"
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return None
