"""Stores a ticket for each post at a help desk."""

from dataclasses import dataclass
from typing import TypedDict, Unpack

from threadcrew.core.chat.people import Place
from threadcrew.store import quality
from threadcrew.store.database import Database
from threadcrew.store.table import Table


@dataclass(slots=True, kw_only=True)
class Ticket:
    id: str  # its thread's. In a plain channel its first message's, which a thread started on that would have too
    opening: str  # its first message
    channel: str
    guild: str
    author: str
    silent: bool = False  # the agent speaks only when it is mentioned
    offered: bool = False  # a reply has carried its buttons
    escalated: bool = False
    solved: bool = False
    deleted: bool = False  # it still counts, and is no gap
    created_at: float = 0
    escalated_at: float = 0
    touched_at: float = 0


class TicketChanges(TypedDict, total=False):
    silent: bool
    offered: bool
    escalated: bool
    solved: bool
    deleted: bool
    touched_at: float


class Tickets(Table[Ticket]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "tickets", Ticket)

    def update(self, ticket: Ticket, **changes: Unpack[TicketChanges]) -> None:
        stamp = {"escalated_at": self._db.clock.now()} if changes.get("escalated") and not ticket.escalated else {}
        self._update(ticket, {**changes, **stamp})
        if changes.get("solved") or changes.get("escalated"):
            self.note_answers(ticket.id)

    def note_answers(self, post: str) -> None:
        quality.note_answers(self._db, post)

    def find_in(self, place: Place, member: str) -> Ticket | None:
        """Return a thread's ticket, or the member's latest in a channel."""
        if place.parent:
            return self.get(place.channel)
        return self._one("WHERE author = ? AND channel = ? ORDER BY rowid DESC", member, place.channel)

    def list_gone_with(self, deleted: str) -> list[Ticket]:
        """List the tickets that go with a deleted message, thread or channel."""
        return self._all("WHERE (id = ?1 OR channel = ?1) AND NOT deleted", deleted)

    def latest_in(self, channel: str, since: float) -> Ticket | None:
        return self._one("WHERE touched_at > ? AND channel = ? AND NOT solved ORDER BY touched_at DESC", since, channel)
