"""Stores what agents remember. A memory outlasts retention, so it carries its own places."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from threadcrew.core.chat.people import Place
from threadcrew.core.sources import Source, Sources, make_source
from threadcrew.store.database import Database
from threadcrew.store.erasure import Erasure, erasure_covers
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
    drawn_from: tuple[Place, ...] = ()  # the other places that its turn had read, unless everyone could read them
    created_at: float = 0

    @property
    def source(self) -> Source:
        return make_source("memory", self.id, self.owner if self.scope == "member" else "", self.place)

    @property
    def places(self) -> set[Place]:
        """The places that must all be admitted where it is shown."""
        return {self.place, *self.drawn_from}

    @property
    def sources(self) -> Sources:
        """Its source, and one for each further place. Those have no id, as they only decide who is shown it."""
        return self.source, *(Source("message", "", "", place.guild, place.channel) for place in self.drawn_from)

    def is_readable_in(self, readable: Container[Place]) -> bool:
        """Whether someone who can read these places may be shown it. Only its author is ever listed one from a DM."""
        return all(place in readable for place in self.places if place.guild)


class Memories(Table[Memory]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "memories", Memory)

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

    def next_erased_by(self, erasure: Erasure) -> Memory | None:
        """Return any one of the memories that the member wrote, in the servers that their erasure covers."""
        return self._one(f"WHERE author = ?1 AND {erasure_covers('memories.guild')}", erasure.member, erasure.guild)
