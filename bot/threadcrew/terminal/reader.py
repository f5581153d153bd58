"""What agents can read of the board."""

from collections.abc import Sequence

from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Quote
from threadcrew.core.people import Place
from threadcrew.core.reader import About, Hits, Search

from .board import Board, Entry, Kind
from .directory import PERSON


def quote(entry: Entry) -> Quote:
    ours = entry.kind is not Kind.PERSON
    author = "" if ours else PERSON.id
    return Quote(
        id=entry.id, author=author, author_name=entry.author, text=entry.text, sent_at=entry.posted_at, ours=ours
    )


class TerminalReader:
    def __init__(self, board: Board) -> None:
        self._rooms = board.rooms

    def link(self, place: Place, message: str) -> str:
        return message

    def id_at(self, seconds: float) -> str:
        return str(max(int(seconds * 1e6), 1))

    async def about(self, place: Place) -> About:
        return About()

    async def opening(self, thread: Place) -> Quote | None:
        """Every thread here opens on a card, which says no more than the thread's name."""

    async def message(self, place: Place, message: str) -> Quote | None:
        return next((each for each in self._said(place) if each.id == message), None)

    async def before(self, place: Place, message: str, limit: int) -> Sequence[Quote]:
        return [each for each in reversed(self._said(place)) if not message or int(each.id) < int(message)][:limit]

    async def after(self, place: Place, message: str, limit: int) -> Sequence[Quote]:
        return [each for each in self._said(place) if int(each.id) > int(message)][:limit]

    async def search(self, place: Place, search: Search) -> Hits:
        raise Refusal("The terminal keeps no index.")

    def _said(self, place: Place) -> list[Quote]:
        entries = self._rooms[place.channel].entries.values() if place.channel in self._rooms else ()
        return [quote(entry) for entry in entries if entry.kind in (Kind.PERSON, Kind.CREW)]
