"""The agent loop: ask the model, run the tools that it calls, and go on until it answers."""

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

from threadcrew.core.errors import ContextOverflow, Forbidden, LimitReached, ProviderRejected, Refusal, RunFailed
from threadcrew.core.formatting import truncate
from threadcrew.core.i18n import _, ngettext
from threadcrew.core.llm.models import Models
from threadcrew.core.llm.transcript import Message, ToolCall, estimate_tokens
from threadcrew.core.records import Run, Step

from .interfaces import LoopHost, OpenCall
from .tool_output import FILE_READING_TOOLS, fit_output, get_output_limit
from .tools import Tool, ToolResult

LOOP_REPEATS = 5
MAX_CALLS = 100  # in one reply
CALLS_AT_ONCE = 8
UNKNOWN_OUTCOME = "This call was interrupted, so its outcome is unknown. Check its effects before you repeat it."
_LONG_TOKENS = 2000
_TOO_MANY = f"Not run: one reply can make {MAX_CALLS} tool calls."

log = logging.getLogger(__name__)


class AgentLoop:
    """The runtime of the bot's own agents."""

    def __init__(self, models: Models) -> None:
        self._models = models

    async def answer(self, host: LoopHost) -> Step:
        """Call the model and run its tools until it replies without a tool call."""
        step = host.unfinished_step()
        while True:
            step = step or await host.retry_until_stored(partial(host.begin_step, await self._call_model(host)))
            if not step.reply.calls:
                return step
            await _run_tool_calls(host, host.open_calls(step, MAX_CALLS))
            host.end_step(step, missing=format_tool_error(Refusal(_TOO_MANY)))
            if is_looping(host.transcript):
                raise make_loop_error()
            step = None

    def has_process(self, run: Run) -> bool:
        return False

    def release(self, run: Run) -> None:
        """Do nothing: the loop keeps no state between calls."""

    async def _call_model(self, host: LoopHost) -> Message:
        """Get the model's next reply. A prompt that is too long, or too dear for the asker, is made shorter."""
        ctx, shrink = host.ctx, False
        while True:
            await host.read_inbox()
            try:
                async with host.interruptible():
                    prompt = await host.build_prompt(shrink=shrink)
                    return await self._models.complete(ctx.agent, ctx.model, prompt, host.answer_meter)
            except LimitReached as reached:
                if not (reached.shared and host.carry_less()):
                    raise
            except (ContextOverflow, ProviderRejected) as refusal:
                if shrink or (isinstance(refusal, ProviderRejected) and not _may_be_too_long(host)):
                    raise
                if isinstance(refusal, ProviderRejected):
                    ctx.meter.warn(
                        _(
                            "The model {model} refused a request for an unknown reason, "
                            "so the conversation is summarised in case it was too long.",
                            model=ctx.model.primary,
                        )
                    )
                shrink = True


def _may_be_too_long(host: LoopHost) -> bool:
    """Whether a refusal in unknown words may be due to the prompt's length.

    It may if a shorter request of this session worked, or if a long first message failed and would fail every later
    one.
    """
    earlier = host.transcript[:-1]
    worked = host.ctx.session.summary or any(message.role == "assistant" for message in earlier)
    return bool(worked) or estimate_tokens(earlier) > _LONG_TOKENS


async def _run_tool_calls(host: LoopHost, calls: Sequence[OpenCall]) -> None:
    """Run the calls in order, except that neighbours which are safe to overlap run side by side."""
    tools = await host.tools()

    def overlaps(call: OpenCall) -> bool:
        return call.requested.name in tools and tools[call.requested.name].overlaps

    async def work_through(queue: Iterator[OpenCall]) -> None:
        for call in queue:
            # The tools are asked for again, as one may have been withdrawn meanwhile.
            result = await _run_tool_call(host.ctx.run, call, await host.tools())
            workdir = None if FILE_READING_TOOLS.isdisjoint(tools) else host.ctx.workdir
            text = await fit_output(result.text, get_output_limit(host.ctx), workdir)
            await call.end(replace(result, text=text))
            await asyncio.sleep(0)  # a tool need not wait for anything, and a kill must get through

    for side_by_side, neighbours in groupby(calls, overlaps):
        queue = iter(batch := list(neighbours))
        try:
            async with asyncio.TaskGroup() as group:
                for __ in range(min(len(batch), CALLS_AT_ONCE) if side_by_side else 1):
                    group.create_task(work_through(queue), name=f"run {host.ctx.run.id}")
        except BaseExceptionGroup as stops:
            raise stops.exceptions[0] from None  # the first has cut the others short


async def _run_tool_call(run: Run, call: OpenCall, tools: Mapping[str, Tool]) -> ToolResult:
    """Run one call. A failure becomes a result that the model can read."""
    name = call.requested.name
    try:
        if call.in_flight:
            raise Refusal(UNKNOWN_OUTCOME)
        if name not in tools:
            raise Forbidden(
                f"There is no tool {truncate(name, 80)!r} for you. Yours are: {', '.join(tools) or 'none'}."
            )
        result = await call.invoke(tools[name], parse_arguments(call.requested))
        return result if isinstance(result, ToolResult) else ToolResult(result)
    except (Refusal, RunFailed) as error:
        return ToolResult(format_tool_error(error))
    except LimitReached:
        raise
    except Exception:
        log.exception("run %s: tool %s broke", run.id, name)
        return ToolResult(format_tool_error(Refusal("The tool failed unexpectedly.")))


def parse_arguments(call: ToolCall) -> dict[str, Any]:
    """Parse a call's arguments as a JSON object, or raise a `Refusal`."""
    try:
        arguments = from_json(call.arguments.strip() or "{}", allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise Refusal(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise Refusal("The arguments must be a JSON object.")
    return arguments


def format_tool_error(error: Exception) -> str:
    """Return the JSON that tells a model why its call failed."""
    status = "forbidden" if isinstance(error, Forbidden) else "error"
    return json.dumps({"status": status, "error": str(error)}, ensure_ascii=False)


def parse_tool_error(result: str) -> str | None:
    """Return the reason in a result from `format_tool_error`, or None for the result of a call that worked."""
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
            steps.append(
                [(call.name, _normalize_arguments(call), results.get(call.id, "")) for call in reversed(message.calls)]
            )
    calls = [call for step in steps for call in step][:LOOP_REPEATS]
    return any(len(last) == LOOP_REPEATS and all(each == last[0] for each in last) for last in (calls, steps))


def make_loop_error() -> LimitReached:
    return LimitReached(
        ngettext(
            "It was in a loop: the same tool call gave the same result {count} time.",
            "It was in a loop: the same tool call gave the same result {count} times.",
            LOOP_REPEATS,
        )
    )


def _normalize_arguments(call: ToolCall) -> object:
    """Return the arguments in a form in which spacing and the order of keys make no difference."""
    try:
        return parse_arguments(call)
    except Refusal:
        return call.arguments
