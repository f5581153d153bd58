"""Stores the taught pairs. A pair outlasts retention, and goes with any of the words that it was made from."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace

from threadcrew.core.chat.people import Place
from threadcrew.core.sources import Selection, Source, Sources, make_source
from threadcrew.store.database import Database
from threadcrew.store.sources import SourcedTable


@dataclass(slots=True, kw_only=True)
class TaughtPair:
    id: int = 0
    question: str
    answer: str
    teacher: str
    guild: str
    place: Place  # which decides who may be shown it
    post: str  # the thread, or else the message that asked: the gap that it closes
    message: str  # the one that answered
    link: str
    sources: Sources  # of the messages that asked and answered
    verbatim: dict[str, int] = field(default_factory=dict)  # by message, where its unchanged text starts in its field
    created_at: float = 0

    @property
    def source(self) -> Source:
        """The source of the pair itself, which is its teacher's."""
        return make_source("taught", self.id, self.teacher, self.place)

    def is_from(self, members: Container[str]) -> bool:
        """Whether one of these members taught the pair, or wrote its answer."""
        authors = (source.member for source in self.sources if source.id == self.message)
        return any(member in members for member in (self.teacher, *authors))


class TaughtPairs(SourcedTable[TaughtPair]):
    sourced_fields = frozenset({"sources"})

    def __init__(self, db: Database) -> None:
        super().__init__(db, "taught", TaughtPair)

    def list_sources(self, record: TaughtPair) -> Iterable[Source]:
        """Add a thread's channel, since its deletion names none of the threads that go with it."""
        parent = record.place.parent
        above = [make_source("place", parent, "", replace(record.place, channel=parent))] if parent else []
        return record.source, *record.sources, *above

    def erase(self, record: TaughtPair, selection: Selection) -> None:
        """Delete the pair, unless an edited message still says all that was taken from it.

        It never follows an edit, since nobody has approved the new words.
        """
        start = record.verbatim.get(selection.value)
        held = record.answer if selection.value == record.message else record.question
        if start is None or held[start:] not in (selection.new_text or ""):
            self.remove(record)

    def find_by_message(self, message: str) -> TaughtPair | None:
        return self._one("WHERE message = ?", message)

    def count_in(self, guild: str) -> int:
        return self._count("WHERE guild = ?", guild)

    def list_in(self, guild: str) -> list[TaughtPair]:
        """List a server's pairs, the newest first."""
        return self._all("WHERE guild = ? ORDER BY id DESC", guild)

    def list_with_words_of(self, member: str) -> list[TaughtPair]:
        return self._all("WHERE id IN (SELECT row FROM sources WHERE member = ? AND holder = 'taught')", member)

    async def read_texts(self, guild: str, limit: int) -> list[tuple[int, str, str]]:
        """Return the id, question and answer of a server's newest pairs, or with no `guild` of any server's."""
        query = "SELECT id, question, answer FROM taught WHERE ? IN ('', guild) ORDER BY id DESC LIMIT ?"
        return [(row[0], row[1], row[2]) for row in await self._db.background.execute_fetchall(query, (guild, limit))]
