"""What agents can read of the board."""

from collections.abc import Sequence

from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.people import Place
from threadcrew.core.errors import Refusal
from threadcrew.core.surface import ChannelInfo, MessageHits, MessageQuery

from .board import Board, Entry, Kind
from .directory import PERSON


def quote(entry: Entry) -> ChatMessage:
    ours = entry.kind is not Kind.PERSON
    author = "" if ours else PERSON.id
    return ChatMessage(
        id=entry.id, author=author, author_name=entry.author, text=entry.text, sent_at=entry.posted_at, ours=ours
    )


class TerminalReader:
    def __init__(self, board: Board) -> None:
        self._rooms = board.rooms

    def link(self, place: Place, message: str) -> str:
        return message

    def id_at(self, seconds: float) -> str:
        return str(max(int(seconds * 1e6), 1))

    async def fetch_info(self, place: Place) -> ChannelInfo:
        return ChannelInfo()

    async def fetch_opening(self, thread: Place) -> ChatMessage | None:
        """Every thread here opens on a card, which says no more than the thread's name."""

    async def fetch_message(self, place: Place, message: str) -> ChatMessage | None:
        return next((each for each in self._said(place) if each.id == message), None)

    async def fetch_before(self, place: Place, message: str, limit: int) -> Sequence[ChatMessage]:
        return [each for each in reversed(self._said(place)) if not message or int(each.id) < int(message)][:limit]

    async def fetch_after(self, place: Place, message: str, limit: int) -> Sequence[ChatMessage]:
        return [each for each in self._said(place) if int(each.id) > int(message)][:limit]

    async def search(self, place: Place, search: MessageQuery) -> MessageHits:
        raise Refusal("The terminal keeps no index.")

    def _said(self, place: Place) -> list[ChatMessage]:
        entries = self._rooms[place.channel].entries.values() if place.channel in self._rooms else ()
        return [quote(entry) for entry in entries if entry.kind in (Kind.PERSON, Kind.CREW)]
