"""What the engine may look up about a surface's people and places."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from .audience import Audience
from .people import Member, Place


class Directory(Protocol):
    async def member(self, account: str, guild: str, member: str) -> Member | None:
        """As they are now; with no `guild`, as in a DM. None if they have left. Raises `TryAgain`."""

    async def place(self, account: str, channel: str) -> Place | None:
        """As it is now. None if it is gone or closed to the bot. Raises `TryAgain`."""

    async def places(self, account: str, guild: str) -> Sequence[Place]:
        """A server's channels and active threads that the bot can see; with no `guild`, every server's."""

    def role_names(self, place: Place) -> Mapping[str, str]:
        """Of its server's roles, by id."""

    def can_post(self, place: Place) -> bool:
        """Whether the bot could, as far as the surface knows already."""

    def audience(self, place: Place) -> Audience | None:
        """From what the surface knows already. None if it cannot tell."""

    async def with_invited(self, thread: Audience, asker: str) -> Audience:
        """With as much as can be learnt of who is in a private thread."""
