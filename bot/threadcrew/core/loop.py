"""The turn loop: ask the model, run the tools that it calls, and go on until it answers."""

import asyncio
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from pydantic_core import from_json

from .errors import ContextOverflow, Forbidden, LimitReached, Refusal, Rejected, RunFailed
from .host import Host, OpenCall
from .models import Models
from .output import OPENERS, fitted, output_bytes
from .records import Run, Step
from .text import clip
from .tools import Result, Tool
from .transcript import Message, ToolCall, estimate_tokens

LOOP_REPEATS = 5
MAX_CALLS = 100  # in one reply
CALLS_AT_ONCE = 8
UNKNOWN_OUTCOME = "This call was interrupted, so its outcome is unknown. Check its effects before you repeat it."
_LONG_TOKENS = 2000
_TOO_MANY = f"Not run: one reply can make {MAX_CALLS} tool calls."

log = logging.getLogger(__name__)


class TurnLoop:
    def __init__(self, models: Models) -> None:
        self._models = models

    async def answer(self, host: Host) -> Step:
        step = host.open_step()
        while True:
            step = step or await host.patiently(partial(host.begin_step, await self._next_message(host)))
            if not step.reply.calls:
                return step
            await _call_all(host, host.open_calls(step, MAX_CALLS))
            host.end_step(step, missing=failure(Refusal(_TOO_MANY)))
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
            except (ContextOverflow, Rejected) as refusal:
                if shrink or (isinstance(refusal, Rejected) and not _may_have_outgrown(host)):
                    raise
                if isinstance(refusal, Rejected):
                    refused = f"The model {host.model.primary} refused a request for an unknown reason"
                    host.meter.warn(f"{refused}, so the conversation is summarised in case it was too long.")
                shrink = True


def _may_have_outgrown(host: Host) -> bool:
    """A shorter request of this session worked; or a long first message failed, and would fail every later one."""
    earlier = host.transcript[:-1]
    worked = host.session.summary or any(message.role == "assistant" for message in earlier)
    return bool(worked) or estimate_tokens(earlier) > _LONG_TOKENS


async def _call_all(host: Host, calls: Sequence[OpenCall]) -> None:
    """In order, except that neighbours which are safe to overlap run side by side."""
    tools = await host.tools()

    def overlaps(call: OpenCall) -> bool:
        return call.asked.name in tools and tools[call.asked.name].overlaps

    async def work_through(queue: Iterator[OpenCall]) -> None:
        for call in queue:
            result = await _call(call, await host.tools())  # one may have been withdrawn meanwhile
            workdir = None if OPENERS.isdisjoint(tools) else call.workdir
            text = await fitted(result.text, output_bytes(call), workdir)
            await call.end(replace(result, text=text))
            await asyncio.sleep(0)  # a tool need not wait for anything, and a kill must get through

    for side_by_side, neighbours in groupby(calls, overlaps):
        queue = iter(batch := list(neighbours))
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(len(batch), CALLS_AT_ONCE) if side_by_side else 1):
                    group.create_task(work_through(queue), name=f"run {batch[0].run.id}")
        except BaseExceptionGroup as stops:
            raise stops.exceptions[0] from None  # the first has cut the others short


async def _call(call: OpenCall, tools: Mapping[str, Tool]) -> Result:
    name = call.asked.name
    try:
        if call.in_flight:
            raise Refusal(UNKNOWN_OUTCOME)
        if name not in tools:
            raise Forbidden(f"There is no tool {clip(name, 80)!r} for you. Yours are: {', '.join(tools) or 'none'}.")
        tool, arguments = tools[name], parse_arguments(call.asked)
        call.begin(repeatable=tool.repeatable)
        async with call.while_allowed(tool):
            result = await tool.call(call, arguments)
        return result if isinstance(result, Result) else Result(result)
    except (Refusal, RunFailed) as error:
        return Result(failure(error))
    except LimitReached:
        raise
    except Exception:
        log.exception("run %s: tool %s broke", call.run.id, name)
        return Result(failure(Refusal("The tool failed unexpectedly.")))


def parse_arguments(call: ToolCall) -> dict[str, Any]:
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


def failure_reason(result: str) -> str | None:
    """Undoes `failure`. None for the result of a call that worked."""
    if result.startswith(('{"status": "error", "error": ', '{"status": "forbidden", "error": ')):
        with suppress(ValueError):  # a long one has been cut
            return str(json.loads(result)["error"])
        return ""
    return None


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
        return parse_arguments(call)
    except Refusal:
        return call.arguments
