"""Whose post goes next in a channel. Members take turns, and each member's messages keep their order."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from threadcrew.core.posts import Owed, Priority, Purpose


class Turn(NamedTuple):
    """All who are owed only asides share one turn, and take turns in that: so a crowd's cards hold up no answer."""

    post: Owed
    shared: bool

    @property
    def holder(self) -> str | None:
        return None if self.shared else self.post.member


class Turns:
    def __init__(self) -> None:
        self._taken = 0
        self._last_taken: dict[str | None, int] = {}

    def next(self, due: Iterable[Owed], *, stuck: Container[int], blocking: Container[int]) -> Turn | None:
        """`due` is in order of precedence. What is `stuck` is passed over; if `blocking`, so is its member's rest."""
        firsts: dict[str, Owed] = {}
        held: set[str] = set()
        awaiting_answers: set[str] = set()
        behind_a_message = False
        for post in due:
            too_early = post.purpose is Purpose.ARCHIVE and behind_a_message
            if post.id in blocking:
                held.add(post.member)
            elif not (post.id in stuck or post.member in held or too_early):
                firsts.setdefault(post.member, post)
            if not post.aside:
                awaiting_answers.add(post.member)
            behind_a_message = behind_a_message or post.priority is Priority.MESSAGE
        turns = (Turn(post, shared=member not in awaiting_answers) for member, post in firsts.items())
        return min(turns, key=self._rank, default=None)

    def taken(self, turn: Turn) -> None:
        self._taken += 1
        self._last_taken[turn.holder] = self._last_taken[turn.post.member] = self._taken

    def _rank(self, turn: Turn) -> tuple[int, bool, int]:
        return self._last_taken.get(turn.holder, 0), turn.shared, self._last_taken.get(turn.post.member, 0)
