"""Stores what agents remember. A memory outlasts retention, so it carries its own place and contributors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from threadcrew.core.chat.people import Place
from threadcrew.core.sources import Source, make_source
from threadcrew.store.database import Database
from threadcrew.store.erasure import BATCH_ROWS, Erasure, erasure_covers
from threadcrew.store.table import Table

MemoryScope = Literal["member", "channel", "server"]


@dataclass(slots=True, kw_only=True)
class Memory:
    id: int = 0
    agents: str  # their `memory.group`
    scope: MemoryScope
    owner: str  # the id of that member, channel or server
    text: str
    author: str
    author_name: str
    guild: str
    place: Place  # where it was said, which decides who may be shown it
    contributors: tuple[str, ...]  # all whose words it may hold, the author included
    created_at: float = 0

    @property
    def source(self) -> Source:
        return make_source("memory", self.id, self.owner if self.scope == "member" else "", self.place)


class Memories(Table[Memory]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "memories", Memory)

    def add(self, record: Memory) -> Memory:
        super().add(record)
        for member in record.contributors:
            self._db.execute("INSERT INTO memory_contributors VALUES (?, ?)", (member, record.id))
        return record

    def owned_by(self, scope: MemoryScope, owner: str) -> list[Memory]:
        """List the memories of one member, channel or server, the newest first."""
        return self._all("WHERE scope = ? AND owner = ? ORDER BY id DESC", scope, owner)

    def list_in(self, place: Place, member: str = "") -> list[Memory]:
        """List the member's memories, then the channel's (which its threads share), then the server's, each newest
        first.
        """
        owners = ("member", member, "channel", place.channel, "channel", place.parent, "server", place.guild)
        found = self._all("WHERE " + " OR ".join(["scope = ? AND owner = ?"] * 4), *owners)
        return sorted(found, key=lambda memory: (get_args(MemoryScope).index(memory.scope), -memory.id))

    def written_by(self, member: str) -> list[Memory]:
        return self._all("WHERE author = ? ORDER BY id DESC", member)

    def count_written_by(self, member: str, guild: str) -> int:
        return self._count("WHERE author = ? AND guild = ?", member, guild)

    def list_authors(self, scope: MemoryScope, owner: str) -> list[str]:
        """Return the author of each memory of one channel or server."""
        query = "SELECT author FROM memories WHERE scope = ? AND owner = ?"
        return [author for (author,) in self._db.execute(query, (scope, owner))]

    def count_in(self, guild: str, except_authors: Iterable[str] = ()) -> int:
        return self._count("WHERE guild = ?", guild) - sum(
            self.count_written_by(each, guild) for each in except_authors
        )

    def erase(self, erasure: Erasure) -> Iterator[None]:
        """Delete, batch by batch, the memories that may hold the member's words."""
        theirs = f"""SELECT id FROM memory_contributors JOIN memories ON id = memory
            WHERE member = ?1 AND {erasure_covers("memories.guild")} LIMIT {BATCH_ROWS}"""
        while self._db.execute(
            f"DELETE FROM memories WHERE id IN ({theirs})", (erasure.member, erasure.guild)
        ).rowcount:
            yield
