"""Stores answers, the votes on them, and the periods that they fall in. They hold ids, and nobody's words."""

import json
from dataclasses import dataclass

from threadcrew.core.chat.incoming import Reaction
from threadcrew.store import quality
from threadcrew.store.database import Database
from threadcrew.store.table import Table


@dataclass(slots=True, kw_only=True)
class Period:
    """The time from `created_at` on, in which an agent had these models and this persona."""

    id: int = 0
    agent: str
    model: str
    child_model: str
    persona: str  # a digest of its files
    tier: str  # the tier whose model replaced the agent's, if any
    created_at: float = 0


@dataclass(slots=True, kw_only=True)
class Answer:
    """A turn, or a child whose result was posted."""

    id: int = 0
    run: str
    period: int
    member: str  # who asked
    guild: str
    post: str  # the thread that it was asked in, or else the message that asked
    answered: bool  # False if it failed or said nothing
    created_at: float = 0


@dataclass(slots=True, kw_only=True)
class Vote:
    """One reaction. A member may have several on an answer, of which the latest counts."""

    id: int = 0
    answer: int
    member: str
    guild: str
    channel: str
    message: str
    emoji: str
    is_up: bool
    created_at: float = 0


class Periods(Table[Period]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "periods", Period)

    def latest_of(self, agent: str, tier: str) -> Period | None:
        return self._one("WHERE agent = ? AND tier = ? ORDER BY id DESC", agent, tier)


class Answers(Table[Answer]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "answers", Answer)

    def find_by_run(self, run: str) -> Answer | None:
        return self._one("WHERE run = ?", run)

    def mark_answered(self, answer: Answer) -> None:
        self._update(answer, {"answered": True})

    def note_on_post(self, answer: Answer) -> None:
        quality.note_answers(self._db, answer.post)

    async def list_posts(self, before: float, limit: int) -> list[tuple[str, str, str]]:
        """Return the account, channel and message of the newest posts of runs that have answered, newest first."""
        query = (
            "SELECT account, channel, message FROM posts CROSS JOIN answers USING (run) WHERE message IS NOT NULL"
            " AND purpose IN ('notice', 'result') AND sent_at < ? ORDER BY posts.id DESC LIMIT ?"
        )
        return [(row[0], row[1], row[2]) for row in await self._db.background.execute_fetchall(query, (before, limit))]


class Votes(Table[Vote]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "votes", Vote)

    def list_on(self, message: str) -> list[Vote]:
        return self._all("WHERE message = ?", message)

    def withdraw_all_of(self, members: list[str], guild: str) -> None:
        query = "DELETE FROM votes WHERE member IN (SELECT value FROM json_each(?)) AND guild = ?"
        self._db.execute(query, (json.dumps(members), guild))

    def withdraw(self, reaction: Reaction) -> None:
        """Delete the votes that this reaction stands for."""
        self._db.execute(
            "DELETE FROM votes WHERE message = ? AND ? IN ('', member) AND ? IN ('', emoji)",
            (reaction.message, reaction.member, reaction.emoji),
        )
