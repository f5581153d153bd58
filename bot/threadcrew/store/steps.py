"""The tables of what live runs have under way: their current step, tool calls, questions and footnotes."""

import json
from collections.abc import Iterable
from typing import TypedDict, Unpack

from threadcrew.core.chat.posts import Quote
from threadcrew.core.i18n import _
from threadcrew.core.llm.parts import DELETED, Parts, list_sources
from threadcrew.core.llm.transcript import Image, Message
from threadcrew.core.records import (
    Question,
    Run,
    Step,
    StoredCall,
    TranscriptEntry,
)
from threadcrew.core.sources import BOT, Selection, Source, Sources

from .database import Database
from .sources import SourcedTable
from .table import Table


class QuestionChanges(TypedDict, total=False):
    post: int
    choices: tuple[str, ...]
    answer: str | None
    sources: Sources
    closed: bool


class Questions(SourcedTable[Question]):
    """The questions and approvals that runs wait on."""

    sourced_fields = frozenset({"sources"})

    def __init__(self, db: Database) -> None:
        super().__init__(db, "questions", Question)

    def update(self, question: Question, **changes: Unpack[QuestionChanges]) -> None:
        self._update(question, changes)

    def list_sources(self, record: Question) -> Iterable[Source]:
        return record.sources

    def erase(self, record: Question, selection: Selection) -> None:
        if selection.new_text is None:
            self.update(record, answer=DELETED, sources=())
        else:
            self.update(record, answer=selection.new_task)

    def find_by_key(self, run: str, key: str) -> Question | None:
        return self._one("WHERE run = ? AND key = ?", run, key)

    def find_by_page(self, run: str, page: int) -> Question | None:
        """Return the question that a post is a page of. Its own `post` is the last one."""
        return self._one("WHERE run = ? AND post >= ? ORDER BY post", run, page)

    def open_for(self, run: str) -> Question | None:
        return self._one("WHERE run = ? AND NOT closed", run)

    def all_open(self) -> list[Question]:
        return self._all("WHERE NOT closed")


class CallChanges(TypedDict, total=False):
    in_flight: bool
    result: str | None
    parts: Parts
    images: tuple[Image, ...]


class Calls(SourcedTable[StoredCall]):
    """The tool calls that have begun in each run's current step."""

    sourced_fields = frozenset({"parts"})

    def __init__(self, db: Database) -> None:
        super().__init__(db, "calls", StoredCall)

    def update(self, call: StoredCall, **changes: Unpack[CallChanges]) -> None:
        self._update(call, changes)

    def list_sources(self, record: StoredCall) -> Iterable[Source]:
        return list_sources(record.parts)

    def erase(self, record: StoredCall, selection: Selection) -> None:
        self.update(record, parts=self._erase_parts(record.parts, selection))

    def of_step(self, step: Step) -> list[StoredCall]:
        return self._all("WHERE run = ?", step.run) if step.reply.calls else []


class Steps(Table[Step]):
    """The step that each run has under way. Removing one removes its calls."""

    def __init__(self, db: Database, calls: Calls) -> None:
        super().__init__(db, "steps", Step, key="run")
        self._calls = calls

    def of_run(self, run: Run) -> Step | None:
        return self.get(run.id) if run.progress.steps else None

    def set_reply(self, step: Step, reply: Message) -> None:
        self._update(step, {"reply": reply})

    def to_entries(self, run: Run, step: Step, missing: str) -> list[TranscriptEntry]:
        """Return a step as transcript entries, with `missing` for each result that is not there."""
        return step.to_entries(run, self._calls.of_step(step), missing)


class Footnotes:
    """Notes in small print, kept until their request's next answer can carry them."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, run: Run, text: str, sources: Sources = BOT) -> None:
        """Add a note. One that repeats somebody's words needs their `sources`."""
        values = run.request, run.id, text, json.dumps(sources)
        self._db.execute("INSERT OR IGNORE INTO footnotes VALUES (?, ?, ?, ?)", values)

    def render_pending(self, request: int) -> str:
        """Return a request's footnotes as lines of Discord's small print."""
        rows = self._db.execute("SELECT text FROM footnotes WHERE request = ? ORDER BY rowid", (request,))
        return "\n".join(f"-# {text}" for (text,) in rows)

    def list_quotes(self, request: int) -> list[Quote]:
        """List those of the lines that repeat somebody's words."""
        rows = self._db.execute("SELECT text, sources FROM footnotes WHERE request = ? AND sources != '[]'", (request,))
        return [Quote(_decode_sources(sources), f"-# {text}", "-# " + _("[deleted]")) for text, sources in rows]

    def erase(self, selection: Selection) -> None:
        """Delete the notes that repeat the selected words. Only live requests have any, so they need no index."""
        for row, sources in self._db.execute("SELECT rowid, sources FROM footnotes WHERE sources != '[]'").fetchall():
            if selection.matches_any(_decode_sources(sources)):
                self._db.execute("DELETE FROM footnotes WHERE rowid = ?", (row,))

    def clear(self, request: int) -> None:
        self._db.execute("DELETE FROM footnotes WHERE request = ?", (request,))


def _decode_sources(stored: str) -> Sources:
    return tuple(map(Source._make, json.loads(stored)))
