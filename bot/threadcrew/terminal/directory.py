"""The terminal's one member, who sees every room."""

from collections.abc import Mapping, Sequence

from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.policy.audience_rule import READ_HISTORY, SEND, SEND_IN_THREADS, VIEW, Audience

from .board import Board, Room

ACCOUNT = "terminal"
GUILD = "1"
PERSON = Member(id="2", name="you", moderator=True, owner=True)


def place_of(room: Room) -> Place:
    kind = PlaceKind.THREAD if room.parent else PlaceKind.CHANNEL
    return Place(account=ACCOUNT, channel=room.id, kind=kind, name=room.name, guild=GUILD, parent=room.parent)


class TerminalDirectory:
    def __init__(self, board: Board, member: Member) -> None:
        self._rooms, self._member = board.rooms, member

    async def fetch_member(self, account: str, guild: str, member: str) -> Member | None:
        return self._member if member == self._member.id else None

    async def fetch_place(self, account: str, channel: str) -> Place | None:
        return place_of(room) if (room := self._rooms.get(channel)) else None

    async def list_places(self, account: str, guild: str) -> Sequence[Place]:
        return [place_of(room) for room in self._rooms.values()]

    def role_names(self, place: Place) -> Mapping[str, str]:
        return {}

    def can_post(self, place: Place) -> bool:
        return True

    def get_audience(self, place: Place) -> Audience | None:
        return Audience(place=place, roles={GUILD: VIEW | READ_HISTORY | SEND | SEND_IN_THREADS})

    async def fetch_invited(self, thread: Audience, asker: str) -> Audience:
        return thread
