"""A harness's tool call, pieced together from its updates, and written out for the transcript and for an approver."""

import hashlib
import json
from dataclasses import dataclass, field
from difflib import unified_diff
from typing import Any

from acp import schema

from threadcrew.core.agent.tools import MAX_OUTPUT_BYTES
from threadcrew.core.formatting import to_one_line, truncate_bytes
from threadcrew.core.llm.transcript import ToolCall

_DIFF_LINES = 2000  # comparing takes quadratic time, so a longer file is shown whole
_ACTION_BYTES = 2**20

Report = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


@dataclass(slots=True, eq=False)
class Call:
    id: str
    preface: str  # what the agent said before it
    name: str = ""
    kind: str = "tool"
    title: str = ""
    raw_input: Any = None
    raw_output: Any = None
    content: list[Any] = field(default_factory=list)
    locations: list[schema.ToolCallLocation] = field(default_factory=list)
    result: str | None = None

    def update(self, report: Report) -> None:
        """A report holds only what has changed."""
        for name in ("name", "kind", "title", "raw_input", "raw_output", "content", "locations"):
            if (value := getattr(report, name)) is not None:
                setattr(self, name, value)
        if report.status in ("completed", "failed"):
            output = self._texts() or _written(self.raw_output) or report.status
            self.result = output if report.status == "completed" else f"It failed: {output}"

    @property
    def activity(self) -> str:
        return truncate_bytes(to_one_line(self.title or self.name or self.kind, 100), MAX_OUTPUT_BYTES)

    def recorded(self) -> ToolCall:
        arguments = json.dumps({"title": self.title, "input": self.raw_input}, ensure_ascii=False)
        names = (truncate_bytes(to_one_line(name, 80), MAX_OUTPUT_BYTES) for name in (self.id, self.name or self.kind))
        return ToolCall(next(names), next(names), truncate_bytes(arguments, MAX_OUTPUT_BYTES))

    def action(self) -> str:
        """What an approver is shown."""
        diffs = [_diff(item) for item in self.content if isinstance(item, schema.FileEditToolCallContent)]
        details = diffs or [_written(self.raw_input) or "\n".join(place.path for place in self.locations)]
        parts = (f"{self.name or self.kind}: {self.title}", *details, self._texts())
        return truncate_bytes("\n".join(part for part in parts if part), _ACTION_BYTES)

    def fingerprint(self) -> str:
        """The same for the same action, whatever id the harness gives it."""
        whole = [self.name, self.kind, self.title, self.raw_input, self.content, self.locations]
        return hashlib.sha256(json.dumps(whole, sort_keys=True, default=repr).encode()).hexdigest()

    def _texts(self) -> str:
        blocks = (item.content for item in self.content if isinstance(item, schema.ContentToolCallContent))
        return "\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock))


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {item if isinstance(item, str) else json.dumps(item)}" for key, item in value.items())
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _diff(edit: schema.FileEditToolCallContent) -> str:
    old, new = (edit.old_text or "").splitlines(), edit.new_text.splitlines()
    if max(len(old), len(new)) > _DIFF_LINES:
        return f"{edit.path} becomes:\n{edit.new_text}"
    return "\n".join(unified_diff(old, new, edit.path, edit.path, lineterm="")) or edit.path
