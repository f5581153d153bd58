"""The tables of what sessions have read and written, and of what they have yet to read."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypedDict, Unpack

from threadcrew.core.chat.people import Place
from threadcrew.core.llm.parts import Part, list_sources
from threadcrew.core.llm.transcript import Message
from threadcrew.core.policy.views import keep_shared
from threadcrew.core.records import InboxItem, Run, Session, TranscriptEntry
from threadcrew.core.sources import Selection, Source, format_source_id

from .database import Database
from .erasure import drop_summary
from .sources import SourcedTable
from .table import CachedTable

MAX_NOTES = 20
_IS_REPLY = "json_extract(message, '$.role') = 'assistant'"


class Transcript(SourcedTable[TranscriptEntry], CachedTable[TranscriptEntry]):
    """The messages of every session, in order."""

    sourced_fields = frozenset({"parts", "origin"})

    def __init__(self, db: Database) -> None:
        super().__init__(db, "transcript", TranscriptEntry)

    def append(self, entries: Iterable[TranscriptEntry]) -> list[TranscriptEntry]:
        return [self.add(entry) for entry in entries]

    def record_answer(self, run: Run, text: str) -> None:
        """Record on the run's last reply what was posted of it, which is all that other readers are shown."""
        entry = self.last_reply(run)
        if text and entry and all(part.text != text for part in entry.parts):
            message = entry.message
            if message.text == text and not (message.calls or entry.parts):
                message = replace(message, text="")  # it need not be stored twice
            answer = Part(text, (run.answer_source,), reach="channel")
            self._extend(entry, {"message": message, "parts": (*entry.parts, answer)}, answer.sources)

    def link_to_answer(self, run: Run, entry: TranscriptEntry) -> None:
        """Have an earlier reply whose words a post may repeat go when that post does."""
        if not entry.parts:
            self._update(entry, {"parts": (Part("", (run.answer_source,)),)})

    def last_reply(self, run: Run) -> TranscriptEntry | None:
        if not run.progress.steps:
            return None
        return self._one(f"WHERE session = ? AND +run = ? AND {_IS_REPLY} ORDER BY id DESC", run.session, run.id)

    def find_call(self, result: TranscriptEntry) -> TranscriptEntry | None:
        """Return the reply whose call a tool's result answers."""
        found = self._one(f"WHERE session = ? AND id < ? AND {_IS_REPLY} ORDER BY id DESC", result.session, result.id)
        return found if found and any(call.id == result.message.call_id for call in found.message.calls) else None

    def window(self, session: Session, asker: str) -> list[TranscriptEntry]:
        """Return the entries since the last compaction, less the steps of other members' turns."""
        start = max(session.window_start, self._first_uncleared_id(session.key))
        others = "json_extract(origin, '$[0]') = 'turn' AND json_extract(origin, '$[2]') != ?"
        useless = f"{others} AND (parts = '[]' OR json_extract(message, '$.role') = 'tool')"
        clause = f"WHERE session = ? AND id >= ? AND NOT ({useless}) ORDER BY id"
        return self._all_cached(clause, session.key, start, asker)

    def find_compacted_place(self, session: Session) -> TranscriptEntry | None:
        """Return the description of the session's place, if a compaction has taken its entry out of the window."""
        is_compacted = 0 < session.place_entry < session.window_start
        entry = self.get_entry(session.key, session.place_entry) if is_compacted else None
        return entry and replace(entry, run=None, parts=tuple(part for part in entry.parts if part.reach == "place"))

    def list_sources(self, record: TranscriptEntry) -> Iterable[Source]:
        return [record.origin, *list_sources(record.parts)]

    def erase(self, record: TranscriptEntry, selection: Selection) -> None:
        self._drop_summary_of(record)
        message, record.parts = record.message, self._erase_parts(record.parts, selection)
        if selection.matches(record.origin):
            self._erase_runs_own(record)
            return
        if message.role == "assistant":  # its post has gone
            message = Message("assistant", calls=tuple(replace(call, arguments="{}") for call in message.calls))
        elif message.role == "tool" and len(record.parts) == 1 and not record.parts[0].sources:
            self._blank_call(record)
        self._update(record, {"message": message, "parts": record.parts})

    def rewrite_replies(self, run: Run, rewrite: Callable[[Message], Message]) -> None:
        """Change a run's replies that call tools, also in the forks that have copied them."""
        own = "id IN (SELECT row FROM sources WHERE id = ?1 AND holder = 'transcript')"
        for entry in self._all(f"WHERE {own} AND json_array_length(message, '$.calls')", run.id):
            if (message := rewrite(entry.message)) != entry.message:
                self._drop_summary_of(entry)
                self._update(entry, {"message": message})

    def _drop_summary_of(self, entry: TranscriptEntry) -> None:
        query = "SELECT 1 FROM sessions WHERE key = ? AND window_start > ?"
        if self._db.execute(query, (entry.session, entry.id)).fetchone():
            drop_summary(self._db, entry.session)

    def _erase_runs_own(self, entry: TranscriptEntry) -> None:
        """Erase an entry with its run, but for what others wrote in the channel."""
        self._delete_images([Part("", (), images=entry.message.images), *(p for p in entry.parts if not p.is_shared)])
        kept = keep_shared(entry)
        if kept and any(part.sources or part.reach == "place" for part in kept.parts):
            nobody = Source("turn", "", "", entry.origin.guild, entry.origin.channel)
            self._update(entry, {"message": kept.message, "parts": kept.parts, "origin": nobody, "reads": ()})
        else:
            self.remove(entry)

    def _blank_call(self, result: TranscriptEntry) -> None:
        """Empty the arguments of a call whose whole result is erased, as they may hold the same words."""
        if step := self.find_call(result):
            answered = result.message.call_id
            calls = (replace(call, arguments="{}") if call.id == answered else call for call in step.message.calls)
            self._update(step, {"message": replace(step.message, calls=tuple(calls), reasoning="")})

    def get_entry(self, session: str, entry: int) -> TranscriptEntry | None:
        """Return one entry of a session, unless it has been cleared or deleted."""
        return self._one("WHERE id = ? AND session = ? AND id >= ?", entry, session, self._first_uncleared_id(session))

    def latest(self, session: str, limit: int) -> list[TranscriptEntry]:
        """Return a session's latest entries, oldest first."""
        clause = "WHERE session = ? AND id >= ? ORDER BY id DESC LIMIT ?"
        return self._all(clause, session, self._first_uncleared_id(session), limit)[::-1]

    def latest_of_turn(self, turn: Run, limit: int) -> list[TranscriptEntry]:
        """Return a turn's latest entries, oldest first, however many its session has had since."""
        indexed = "SELECT row FROM sources WHERE id IN (?1, ?2) AND holder = 'transcript'"
        clause = f"WHERE id IN ({indexed}) AND +run = ?1 AND id >= ?3 ORDER BY id DESC LIMIT ?4"
        before_format_3 = format_source_id("old", turn.session)
        return self._all(clause, turn.id, before_format_3, self._first_uncleared_id(turn.session), limit)[::-1]

    def latest_of_run(self, session: str, run: str, limit: int) -> list[TranscriptEntry]:
        """Return those of the latest `limit` entries of a session that the run wrote."""
        recent = "SELECT id FROM transcript WHERE session = ? ORDER BY id DESC LIMIT ?"
        return self._all(f"WHERE id IN ({recent}) AND +run = ? ORDER BY id", session, limit, run)

    def _first_uncleared_id(self, session: str) -> int:
        """Return the first id after what `/new` has cleared, which may still wait to be deleted."""
        cleared = self._db.execute("SELECT until FROM cleared WHERE session = ?", (session,)).fetchone()
        return cleared[0] + 1 if cleared else 0


class InboxItemChanges(TypedDict, total=False):
    message: str
    previous: str
    place: Place | None
    run: str | None


class Inbox(SourcedTable[InboxItem], CachedTable[InboxItem]):
    """What waits for a session to read it. An item with no run is a note for whichever run comes next."""

    sourced_fields = frozenset({"parts", "attachments"})

    def __init__(self, db: Database) -> None:
        super().__init__(db, "inbox", InboxItem)

    def add(self, record: InboxItem) -> InboxItem:
        """Add an item. Only the newest notes are kept."""
        super().add(record)
        if record.run is None:
            older = f"WHERE session = ? AND run IS NULL ORDER BY id DESC LIMIT -1 OFFSET {MAX_NOTES}"
            for note in self._all_cached(older, record.session):
                self.remove(note)
        return record

    def update(self, item: InboxItem, **changes: Unpack[InboxItemChanges]) -> None:
        self._update(item, changes)

    def unread(self, session: str, run: str | None) -> list[InboxItem]:
        return self._all("WHERE session = ? AND run IS ? ORDER BY id", session, run)

    def unread_with_notes(self, session: str, run: str) -> list[InboxItem]:
        """Return the notes that waited for the session's next run, and then the run's own items, if it has any."""
        has_own = "EXISTS (SELECT 1 FROM inbox WHERE session = ?1 AND run = ?2)"
        items = self._all_cached(f"WHERE {has_own} AND session = ?1 AND coalesce(run, ?2) = ?2", session, run)
        return sorted(items, key=lambda item: (item.run is not None, item.id))

    def count_unread(self, session: str, run: str) -> int:
        return self._count("WHERE session = ? AND run = ?", session, run)

    def has_steer(self, session: str, run: str) -> bool:
        """Whether an unread item makes the run skip the tool calls that have not begun."""
        return bool(self._count("WHERE session = ? AND run = ? AND steers", session, run))

    def list_sources(self, record: InboxItem) -> Iterable[Source]:
        return [*list_sources(record.parts), *(source for file in record.attachments for source in file.sources)]

    def erase(self, record: InboxItem, selection: Selection) -> None:
        parts, files = (
            self._erase_parts(record.parts, selection),
            self._erase_attachments(record.attachments, selection),
        )
        self._update(record, {"parts": parts, "attachments": files})
