"""The turn loop: ask the model, run the tools that it calls, and go on until it answers."""

import json
import logging
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from .errors import ContextOverflow, Forbidden, LimitReached, Refusal, RunFailed
from .host import Host
from .models import Models
from .records import Run, Step
from .text import clip, clip_bytes
from .tools import MAX_OUTPUT_BYTES
from .transcript import Message, ToolCall

LOOP_REPEATS = 5
UNKNOWN_OUTCOME = "This call was interrupted, so its outcome is unknown. Check its effects before you repeat it."

log = logging.getLogger(__name__)


class TurnLoop:
    def __init__(self, models: Models) -> None:
        self._models = models

    async def answer(self, host: Host) -> Step:
        step = host.open_step()
        while True:
            step = step or host.begin_step(await self._next_message(host))
            if not step.reply.calls:
                return step
            for call in step.reply.calls[len(step.results) :]:
                result = failure(Refusal(UNKNOWN_OUTCOME)) if step.in_flight else await _call(host, step, call)
                host.end_call(step, clip_bytes(result, MAX_OUTPUT_BYTES))
            host.end_step(step)
            if is_looping(host.transcript):
                raise LimitReached(f"It was in a loop: the same tool call gave the same result {LOOP_REPEATS} times.")
            step = None

    def release(self, run: Run) -> None:
        """The loop keeps nothing between calls."""

    async def _next_message(self, host: Host) -> Message:
        shrink = False
        while True:
            await host.take_inbox()
            try:
                async with host.interruptible():
                    prompt = await host.prompt(shrink=shrink)
                    return await self._models.complete(host.agent, host.model, prompt, host.answer_meter)
            except ContextOverflow:
                if shrink:
                    raise
                shrink = True


async def _call(host: Host, step: Step, call: ToolCall) -> str:
    tools = await host.tools()
    try:
        if call.name not in tools:
            raise Forbidden(
                f"There is no tool {clip(call.name, 80)!r} for you. Yours are: {', '.join(tools) or 'none'}."
            )
        tool, arguments = tools[call.name], _arguments(call)
        host.begin_call(step, repeatable=tool.repeatable)
        return await tool.call(host, arguments)
    except (Refusal, RunFailed) as error:
        return failure(error)
    except LimitReached:
        raise
    except Exception:
        log.exception("run %s: tool %s broke", host.run.id, call.name)
        return failure(Refusal("The tool failed unexpectedly."))


def _arguments(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = from_json(call.arguments.strip() or "{}", allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise Refusal(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise Refusal("The arguments must be a JSON object.")
    return arguments


def failure(error: Exception) -> str:
    status = "forbidden" if isinstance(error, Forbidden) else "error"
    return json.dumps({"status": status, "error": str(error)}, ensure_ascii=False)


def is_looping(transcript: Sequence[Message]) -> bool:
    """Whether the last calls, or the last whole steps, were all alike, with no word from anyone between."""
    steps: list[list[tuple[str, object, str]]] = []
    results: dict[str, str] = {}
    for message in reversed(transcript):
        if message.role == "user" or len(steps) == LOOP_REPEATS:
            break
        if message.role == "tool":
            results[message.call_id] = message.text
        else:
            steps.append([(call.name, _meaning(call), results.get(call.id, "")) for call in reversed(message.calls)])
    calls = [call for step in steps for call in step][:LOOP_REPEATS]
    return any(len(last) == LOOP_REPEATS and all(each == last[0] for each in last) for last in (calls, steps))


def _meaning(call: ToolCall) -> object:
    """Spacing and the order of keys make no difference."""
    try:
        return _arguments(call)
    except Refusal:
        return call.arguments
