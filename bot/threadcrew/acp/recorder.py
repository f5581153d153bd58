"""Turns what a harness reports into steps, so that the card, the log and the limits treat it like any other run."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from acp import schema

from threadcrew.core.agent.interfaces import Host
from threadcrew.core.agent.loop import LOOP_REPEATS, is_looping
from threadcrew.core.agent.tools import MAX_OUTPUT_BYTES
from threadcrew.core.errors import LimitReached
from threadcrew.core.formatting import truncate_bytes
from threadcrew.core.llm.models import CostQuote, Hold, Usage
from threadcrew.core.llm.transcript import Message, estimate_text_tokens, estimate_tokens
from threadcrew.core.records import Step

from .calls import Call, Report
from .pipe import HarnessFailed

MAX_TEXT_CHARACTERS = 1_000_000
NO_RESULT = "The agent went on without reporting a result."
_CALLS_AHEAD = 10  # a call that takes long must not keep those behind it from being counted


class Recorder:
    """Lasts for one prompt, which may span several waits, and so several hosts. Each tool call is a step."""

    def __init__(self, host: Host, model: str) -> None:
        self._host, self._model = host, model
        self._calls: dict[str, Call] = {}
        self._unrecorded: deque[Call] = deque()
        self._step: Step | None = None
        self._said: list[str] = []
        self._said_before = ""
        self._message_id: str | None = None
        self._characters = 0
        self._context_tokens = 0
        self._output_tokens = 0
        self._hold: Hold | None = None

    @property
    def between_steps(self) -> bool:
        """A tool call has ended, and nothing new has begun."""
        return bool(self._calls) and not (self._unrecorded or self._said)

    @contextmanager
    def metered(self, host: Host, *, charge: bool = True) -> Iterator[None]:
        self._host = host
        self._begin()
        try:
            yield
        finally:
            # A model call that made a tool call is charged with that step.
            self._end(charge=charge and bool(self._said or not self._calls))

    def hear(self, chunk: schema.AgentMessageChunk) -> None:
        if not (isinstance(chunk.content, schema.TextContentBlock) and chunk.content.text):
            return
        text = chunk.content.text.encode(errors="replace").decode()
        if self._said and chunk.message_id and chunk.message_id != self._message_id:
            text = f"\n\n{text}"
        self._message_id = chunk.message_id
        self._characters += len(text)
        if self._characters > MAX_TEXT_CHARACTERS:
            raise HarnessFailed(f"wrote more than {MAX_TEXT_CHARACTERS:,} characters in answer to one message")
        self._said.append(text)
        self._output_tokens += estimate_text_tokens(text)
        if self._hold:
            self._hold.add_text(text)

    def measure(self, usage: schema.UsageUpdate) -> None:
        self._context_tokens = min(usage.used, usage.size, 2**31)

    def note(self, report: Report) -> Call:
        call = self._calls.get(report.tool_call_id)
        # Some models reuse ids. Only a progress report can be a late word on a call that has ended.
        if call is None or (call.result is not None and not isinstance(report, schema.ToolCallProgress)):
            call = self._calls[report.tool_call_id] = Call(report.tool_call_id, "".join(self._said))
            self._said_before = call.preface.strip() or self._said_before
            self._said.clear()
            self._unrecorded.append(call)
        call.update(report)
        self.advance()
        return call

    def advance(self) -> None:
        """Record the calls that have ended, in the order in which they began, checking the limits after each."""
        while self._unrecorded and (self._unrecorded[0].result is not None or len(self._unrecorded) > _CALLS_AHEAD):
            self._record(NO_RESULT)
            self._end()
            if is_looping(self._host.transcript):
                raise LimitReached(f"It was in a loop: the same tool call gave the same result {LOOP_REPEATS} times.")
            self._begin()
        if self._unrecorded:
            self._step = self._step or self._host.begin_step(_message(self._unrecorded[0]))
            self._host.show_activity(self._unrecorded[-1].activity)

    def finish(self, missing: str) -> Message:
        """The prompt is over: record the calls that are left, with `missing` as their result, and give its answer."""
        while self._unrecorded:
            self._record(missing)
        return Message("assistant", "".join(self._said).strip() or self._said_before)

    def _record(self, missing: str) -> None:
        host, call = self._host, self._unrecorded.popleft()
        with host.transaction_if_running():
            step, self._step = self._step or host.begin_step(_message(call)), None
            step.reply = _message(call)  # the arguments often arrive after the call is announced
            host.end_step(step, truncate_bytes(missing if call.result is None else call.result, MAX_OUTPUT_BYTES))
        self._output_tokens += estimate_text_tokens(step.reply.calls[0].arguments)

    def _usage(self) -> Usage:
        """An estimate: the protocol does not report each model call."""
        return Usage(self._context_tokens or estimate_tokens(self._host.transcript), self._output_tokens)

    def _begin(self) -> None:
        self._hold = self._host.answer_meter.reserve_now(CostQuote(self._model, self._usage(), self._usage))
        if self._said:
            self._hold.add_text("".join(self._said))

    def _end(self, *, charge: bool = True) -> None:
        if hold := self._hold:
            self._hold = None
            hold.settle(self._usage() if charge else Usage())
        if charge:
            self._output_tokens = 0


def _message(call: Call) -> Message:
    return Message("assistant", call.preface, calls=(call.recorded(),))
