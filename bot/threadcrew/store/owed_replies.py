"""Stores which typed commands are still owed their private reply, so that a restart can say that it was lost."""

from dataclasses import dataclass

from threadcrew.core.chat.people import Place

from .database import Database
from .table import Table


@dataclass(slots=True, kw_only=True)
class OwedReply:
    id: int = 0
    place: Place
    member: str
    message: str  # the command's


class OwedReplies(Table[OwedReply]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "owed_replies", OwedReply)

    def list_all(self) -> list[OwedReply]:
        return self._all("ORDER BY id")
