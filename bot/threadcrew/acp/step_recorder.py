"""Records an external agent's text and tool calls as steps, for the board, the log and the limits."""

import hashlib
import json
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import unified_diff
from pathlib import PurePath
from typing import Any

from acp import schema

from threadcrew.core.agent.interfaces import ExternalHost
from threadcrew.core.agent.loop import is_looping, make_loop_error
from threadcrew.core.agent.tools import MAX_OUTPUT_BYTES
from threadcrew.core.formatting import to_one_line, truncate_bytes
from threadcrew.core.i18n import ngettext
from threadcrew.core.llm.models import CostQuote, Hold, Usage
from threadcrew.core.llm.transcript import Message, ToolCall, estimate_text_tokens, estimate_tokens
from threadcrew.core.records import Step

from .acp_process import AcpFailed

_DIFF_LINES = 2000  # comparing takes quadratic time, so a longer file is shown whole
_ACTION_BYTES = 2**20

_TOOL_BY_KIND = {"execute": "exec", "read": "read", "edit": "edit", "search": "grep", "fetch": "web_fetch"}

ToolCallReport = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate

MAX_TEXT_CHARACTERS = 1_000_000
NO_RESULT = "The agent went on without reporting a result."
_MAX_UNRECORDED_CALLS = 10  # a call that takes long must not keep those behind it from being counted


@dataclass(slots=True, eq=False)
class AcpToolCall:
    """One tool call of an agent, pieced together from its reports."""

    id: str
    preface: str  # what the agent said before it
    name: str = ""
    kind: str = "tool"
    title: str = ""
    raw_input: Any = None
    raw_output: Any = None
    content: list[Any] = field(default_factory=list)
    locations: list[schema.ToolCallLocation] = field(default_factory=list)
    streamed_output: str = ""
    result: str | None = None
    failed: bool = False
    began: float = 0
    ended: float | None = None

    def update(self, report: ToolCallReport) -> None:
        """Apply a report to this call. A report holds only what has changed."""
        for name in ("name", "kind", "title", "raw_input", "raw_output", "content", "locations"):
            if (value := getattr(report, name)) is not None:
                setattr(self, name, value)
        match report.field_meta:
            case {"terminal_output_delta": {"data": str(piece)}}:  # Codex reports a command's output only here
                self.streamed_output = (self.streamed_output + piece)[-MAX_OUTPUT_BYTES:]
        if report.status in ("completed", "failed"):
            output = self._content_text() or _format_value(self.raw_output) or self.streamed_output or report.status
            self.failed = report.status == "failed"
            self.result = f"It failed: {output}" if self.failed else output

    def to_activity(self) -> tuple[str, dict[str, object]]:
        """Return the bot's own tool that is most like this call, with its arguments, for the board to describe."""
        given = self.raw_input if isinstance(self.raw_input, dict) else {}
        known = {"command": self.title, "pattern": self.title, **given}
        path = self.locations[0].path if self.locations else given.get("file_path") or given.get("path")
        known["path"] = PurePath(path).name if isinstance(path, str) else None  # the rest is the operator's
        return _TOOL_BY_KIND.get(self.kind, self.name or "a tool"), known

    def to_tool_call(self) -> ToolCall:
        """Return this call as the transcript stores it. Without its input, different edits would look like a loop."""
        given = self.raw_input or self._diff_text() or self._paths_text() or None
        arguments = json.dumps({"title": self.title, "input": given}, ensure_ascii=False)
        names = (truncate_bytes(to_one_line(name, 80), MAX_OUTPUT_BYTES) for name in (self.id, self.name or self.kind))
        return ToolCall(next(names), next(names), truncate_bytes(arguments, MAX_OUTPUT_BYTES))

    def describe_for_approver(self) -> str:
        """Return the text that an approver is shown: the call, with its diff or its input."""
        details = self._diff_text() or _format_value(self.raw_input) or self._paths_text()
        parts = (f"{self.name or self.kind}: {self.title}", details, self._content_text())
        return truncate_bytes("\n".join(part for part in parts if part), _ACTION_BYTES)

    def fingerprint(self) -> str:
        """Return a hash that is the same for the same action, whatever id the agent gives it."""
        whole = [self.name, self.kind, self.title, self.raw_input, self.content, self.locations]
        return hashlib.sha256(json.dumps(whole, sort_keys=True, default=repr).encode()).hexdigest()

    def _diff_text(self) -> str:
        edits = (item for item in self.content if isinstance(item, schema.FileEditToolCallContent))
        return "\n".join(map(_format_diff, edits))

    def _paths_text(self) -> str:
        return "\n".join(place.path for place in self.locations)

    def _content_text(self) -> str:
        blocks = (item.content for item in self.content if isinstance(item, schema.ContentToolCallContent))
        return "\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock))


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {item if isinstance(item, str) else json.dumps(item)}" for key, item in value.items())
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _format_diff(edit: schema.FileEditToolCallContent) -> str:
    old, new = (edit.old_text or "").splitlines(), edit.new_text.splitlines()
    if max(len(old), len(new)) > _DIFF_LINES:
        return f"{edit.path} becomes:\n{edit.new_text}"
    return "\n".join(unified_diff(old, new, edit.path, edit.path, lineterm="")) or edit.path


class StepRecorder:
    """Records one prompt, with a step for each tool call, and charges its estimated usage.

    A prompt may span several waits, and so several hosts.
    """

    def __init__(self, host: ExternalHost, model: str) -> None:
        self._host, self._model = host, model
        self._calls: dict[str, AcpToolCall] = {}
        self._unrecorded: deque[AcpToolCall] = deque()
        self._step: Step | None = None
        self._text_parts: list[str] = []
        self._previous_text = ""
        self._message_id: str | None = None
        self._characters = 0
        self._context_tokens = 0
        self._output_tokens = 0
        self._hold: Hold | None = None

    @property
    def is_between_steps(self) -> bool:
        """Whether a tool call has ended and nothing new has begun."""
        return bool(self._calls) and not (self._unrecorded or self._text_parts)

    @contextmanager
    def meter_usage(self, host: ExternalHost, *, charge: bool = True) -> Iterator[None]:
        """Count the agent's usage against the run's budget while the block lasts."""
        self._host = host
        self._begin_charge()
        try:
            yield
        finally:
            # A model call that made a tool call is charged with that step.
            self._settle_charge(charge=charge and bool(self._text_parts or not self._calls))

    def add_text(self, chunk: schema.AgentMessageChunk) -> None:
        """Add a piece of the agent's answer, and stream it to the draft."""
        if not (isinstance(chunk.content, schema.TextContentBlock) and chunk.content.text):
            return
        text = chunk.content.text.encode(errors="replace").decode()
        if self._text_parts and chunk.message_id and chunk.message_id != self._message_id:
            text = f"\n\n{text}"
        self._message_id = chunk.message_id
        self._characters += len(text)
        if self._characters > MAX_TEXT_CHARACTERS:
            raise AcpFailed(
                ngettext(
                    "The external agent wrote more than {count:,} character in answer to one message.",
                    "The external agent wrote more than {count:,} characters in answer to one message.",
                    MAX_TEXT_CHARACTERS,
                )
            )
        self._text_parts.append(text)
        self._output_tokens += estimate_text_tokens(text)
        if self._hold:
            self._hold.add_text(text)

    def update_usage(self, usage: schema.UsageUpdate) -> None:
        self._context_tokens = min(usage.used, usage.size, 2**31)

    def update_call(self, report: ToolCallReport) -> AcpToolCall:
        """Apply a report to its tool call, which may be a new one, and return that call."""
        call = self._calls.get(report.tool_call_id)
        # Some models reuse ids. Only a progress report can be a late word on a call that has ended.
        if call is None or (call.result is not None and not isinstance(report, schema.ToolCallProgress)):
            call = self._calls[report.tool_call_id] = AcpToolCall(report.tool_call_id, "".join(self._text_parts))
            call.began = self._host.read_clock()
            self._previous_text = call.preface.strip() or self._previous_text
            self._text_parts.clear()
            self._unrecorded.append(call)
        call.update(report)
        if call.result is not None and call.ended is None:
            call.ended = self._host.read_clock()
        self.record_finished_calls()
        return call

    def record_finished_calls(self) -> None:
        """Record the calls that have ended, in the order in which they began, checking the limits after each."""
        while self._unrecorded and (
            self._unrecorded[0].result is not None or len(self._unrecorded) > _MAX_UNRECORDED_CALLS
        ):
            self._record_next_call(NO_RESULT)
            self._settle_charge()
            if is_looping(self._host.transcript):
                raise make_loop_error()
            self._begin_charge()
        if self._unrecorded:
            self._step = self._step or self._host.begin_step(_message_with_call(self._unrecorded[0]))
            self._host.show_activity(*self._unrecorded[-1].to_activity())

    def finish(self, missing: str) -> Message:
        """Record the calls that are left, with `missing` as their result, and return the prompt's answer."""
        while self._unrecorded:
            self._record_next_call(missing)
        return Message("assistant", "".join(self._text_parts).strip() or self._previous_text)

    def _record_next_call(self, missing: str) -> None:
        host, call = self._host, self._unrecorded.popleft()
        with host.ctx.transaction_if_running():
            step, self._step = self._step or host.begin_step(_message_with_call(call)), None
            step.reply = _message_with_call(call)  # the arguments often arrive after the call is announced
            host.end_step(step, truncate_bytes(missing if call.result is None else call.result, MAX_OUTPUT_BYTES))
            ended = host.read_clock() if call.ended is None else call.ended
            host.store_call_time(step.reply.calls[0].name, call.began, ended, failed=call.failed)
        self._output_tokens += estimate_text_tokens(step.reply.calls[0].arguments)

    def _estimate_usage(self) -> Usage:
        """Estimate the usage so far, since the protocol does not report each model call."""
        return Usage(self._context_tokens or estimate_tokens(self._host.transcript), self._output_tokens)

    def _begin_charge(self) -> None:
        self._hold = self._host.answer_meter.reserve_now(
            CostQuote(self._model, self._estimate_usage(), self._estimate_usage)
        )
        if self._text_parts:
            self._hold.add_text("".join(self._text_parts))

    def _settle_charge(self, *, charge: bool = True) -> None:
        if hold := self._hold:
            self._hold = None
            hold.settle(self._estimate_usage() if charge else Usage())
        if charge:
            self._output_tokens = 0


def _message_with_call(call: AcpToolCall) -> Message:
    return Message("assistant", call.preface, calls=(call.to_tool_call(),))
