"""The step that each run has under way, and a row for each of its tool calls that has begun."""

from typing import TypedDict, Unpack

from threadcrew.core.llm.transcript import Image, Message
from threadcrew.core.records import Step, StoredCall

from .database import Database
from .table import Table


class CallChanges(TypedDict, total=False):
    in_flight: bool
    result: str | None
    images: tuple[Image, ...]


class Calls(Table[StoredCall]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "calls", StoredCall)

    def update(self, call: StoredCall, **changes: Unpack[CallChanges]) -> None:
        self._update(call, changes)

    def of(self, step: Step) -> list[StoredCall]:
        return self._all("WHERE run = ?", step.run) if step.reply.calls else []


class Steps(Table[Step]):
    """Removing one removes its calls."""

    def __init__(self, db: Database, calls: Calls) -> None:
        super().__init__(db, "steps", Step, key="run")
        self._calls = calls

    def messages(self, step: Step, missing: str) -> list[Message]:
        return step.to_messages(self._calls.of(step), missing)
