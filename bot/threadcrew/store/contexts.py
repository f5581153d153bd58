"""Keeps the passages and memories that a run's model had beside its request. Only logs show them again."""

from collections.abc import Iterable
from dataclasses import dataclass

from threadcrew.core.llm.parts import Parts, list_sources, wrap_parts
from threadcrew.core.llm.transcript import Message
from threadcrew.core.records import TranscriptEntry
from threadcrew.core.sources import Selection, Source

from .database import Database
from .sources import SourcedTable

CONTEXT_TAG = "context"


@dataclass(slots=True, kw_only=True)
class ShownContext:
    """What the features added to a run's latest prompt."""

    run: str
    parts: Parts


class Contexts(SourcedTable[ShownContext]):
    sourced_fields = frozenset({"parts"})

    def __init__(self, db: Database) -> None:
        super().__init__(db, "contexts", ShownContext, key="run")

    def save(self, run: str, parts: Parts) -> None:
        if (stored := self.get(run)) is None:
            self.add(ShownContext(run=run, parts=parts))
        elif stored.parts != parts:
            self._update(stored, {"parts": parts})

    def list_sources(self, record: ShownContext) -> Iterable[Source]:
        return list_sources(record.parts)

    def erase(self, record: ShownContext, selection: Selection) -> None:
        self._update(record, {"parts": self._erase_parts(record.parts, selection)})


def insert_contexts(entries: Iterable[TranscriptEntry], contexts: Iterable[ShownContext]) -> list[TranscriptEntry]:
    """Return the entries with each run's context before its first reply."""
    waiting: dict[str | None, Parts] = {context.run: context.parts for context in contexts}
    merged = []
    for entry in entries:
        if entry.message.role == "assistant" and (parts := waiting.pop(entry.run, None)):
            opening, closing = wrap_parts(CONTEXT_TAG, ())
            merged.append(
                TranscriptEntry(
                    session=entry.session,
                    run=entry.run,
                    message=Message("user"),
                    parts=(opening, *parts, closing),
                    origin=entry.origin,
                )
            )
        merged.append(entry)
    return merged
