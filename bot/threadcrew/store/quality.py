"""Counts answers, votes and help desk posts, and lists the gaps, for every report on how the crew did.

The features write these tables. Only here are they read together. Triggers keep the sums in `daily_feedback`.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, NamedTuple

import aiosqlite

from .database import Database

GapReason = Literal["voted down", "escalated", "no answer"]
COUNTS = ("answers", "up", "down", "solved", "escalated")

# Of one member's reactions to one answer, the latest is their vote.
IS_LATEST_VOTE = """NOT EXISTS (
    SELECT 1 FROM votes AS later
    WHERE later.answer = votes.answer AND later.member = votes.member AND later.id > votes.id
)"""

_OF_SERVER = "(:guild IS NULL OR {0}.guild = :guild)"
_IS_COVERED = "{0}.created_at >= :start AND {0}.created_at < :end AND " + _OF_SERVER
_WAS_TAUGHT = "EXISTS (SELECT 1 FROM taught WHERE taught.post = {} AND taught.created_at >= {})"
# No sum is stored, since every mention would pay for it. Counting a range of the index is quick without a further test.
_ANSWERS = "FROM answers WHERE period = periods.id AND created_at >= :start AND created_at < :end {of_server}"
_PERIODS = f"""
    SELECT id, agent, tier, model, child_model, persona, created_at,
        (SELECT count(*) {_ANSWERS} AND answered = 1), EXISTS (SELECT 1 {_ANSWERS} AND answered = 0)
    FROM periods ORDER BY id"""
_FEEDBACK = f"""
    SELECT {{}}, sum(up), sum(down), sum(solved), sum(escalated) FROM daily_feedback
    WHERE day >= :start AND day < :end AND {_OF_SERVER.format("daily_feedback")} AND up + down + solved + escalated
    GROUP BY 1"""

_ASKED_AT = "max(tickets.created_at, escalated_at)"
# `tickets.answered` may be set only once a request is over, and only narrows the search.
# A post with a live run is still being answered, and one from format 2 has only its runs to show for an answer.
_POST_IS_GAP = f"""(escalated OR NOT tickets.answered) AND {_IS_COVERED.format("tickets")} AND (escalated OR NOT (
    EXISTS (SELECT 1 FROM answers WHERE post = tickets.id AND answered) OR EXISTS (
        SELECT 1 FROM requests CROSS JOIN runs ON request = requests.id
        WHERE requests.message = opening AND (ended_at IS NULL OR (status = 'done' AND result != ''))
    )
)) AND NOT {_WAS_TAUGHT.format("tickets.id", _ASKED_AT)}"""
_POST_GAPS = f"""
    SELECT iif(escalated, 'escalated', 'no answer'), tickets.guild, channel, opening, {_ASKED_AT}, run, answers.period
    FROM tickets LEFT JOIN answers ON answers.id = (SELECT min(id) FROM answers WHERE post = tickets.id)
    WHERE {_ASKED_AT} >= :oldest AND NOT deleted AND {_POST_IS_GAP} ORDER BY {_ASKED_AT} DESC LIMIT :limit"""
_IS_ERASED = "EXISTS (SELECT 1 FROM posts WHERE posts.message = {}.message AND posts.sources = '[]')"
# A post or a run has one gap at most: the post's own, or else that of its last vote down.
_VOTE_GAPS = f"""
    SELECT 'voted down', answer.guild, votes.channel, message, votes.created_at, run, period
    FROM votes CROSS JOIN answers AS answer ON answer.id = votes.answer
    WHERE NOT is_up AND votes.created_at >= :oldest AND {_IS_COVERED.format("answer")} AND {IS_LATEST_VOTE}
    AND NOT {_WAS_TAUGHT.format("answer.post", "votes.created_at")} AND NOT {_IS_ERASED.format("votes")}
    AND NOT EXISTS (SELECT 1 FROM tickets WHERE tickets.id = answer.post AND (deleted OR {_POST_IS_GAP}))
    AND NOT EXISTS (
        SELECT 1 FROM answers AS other CROSS JOIN votes AS newer ON newer.answer = other.id
        WHERE (other.id = answer.id OR other.post = (SELECT id FROM tickets WHERE id = answer.post))
        AND {_IS_COVERED.format("other")} AND newer.id > votes.id AND NOT newer.is_up
        AND {IS_LATEST_VOTE.replace("votes.", "newer.")} AND NOT {_IS_ERASED.format("newer")}
    )
    ORDER BY votes.created_at DESC LIMIT :limit"""


class QualityFilter(NamedTuple):
    """Which answers and posts a report covers, by when they were written. Days are UTC, and both ends count."""

    since: str | None = None
    until: str | None = None
    guild: str | None = None


class Gap(NamedTuple):
    """A post or an answer that did not help, and that nobody has taught since."""

    reason: GapReason
    link: str
    at: float
    run: str | None  # None for a post that no run took up
    period: int | None


@dataclass(kw_only=True)
class Counts:
    answers: int = 0
    up: int = 0
    down: int = 0
    solved: int = 0
    escalated: int = 0
    gaps: list[Gap] = field(default_factory=list)  # the newest first


@dataclass(kw_only=True)
class PeriodCounts(Counts):
    """The counts of the time in which one agent had one model and one persona."""

    id: int
    agent: str
    tier: str  # empty unless its model replaced the agent's
    model: str
    child_model: str
    persona: str  # a digest of its files
    since: float


@dataclass(kw_only=True)
class QualityReport(Counts):
    """The totals. A post that no run took up counts here, and in no period."""

    periods: list[PeriodCounts] = field(default_factory=list)  # the oldest first


class QualityReports:
    """Reads the reports off the event loop, since they grow with the data."""

    def __init__(self, db: aiosqlite.Connection | Database) -> None:
        self._db = db.background if isinstance(db, Database) else db

    async def build(self, of: QualityFilter, max_gaps: int | None = None) -> QualityReport:
        """Count what the filter covers. A vote counts with its answer, and a post in the period of its first run.

        With `max_gaps`, only that many of the newest gaps are read.
        """
        by_period, gaps = await self._count_feedback("nullif(period, 0)", of), await self._list_gaps(of, max_gaps)
        for gap in gaps:
            by_period[gap.period].gaps.append(gap)
        periods, query = [], _PERIODS.format(of_server="" if of.guild is None else "AND guild = :guild")
        rows = await self._db.execute_fetchall(query, _to_values(of))
        for key, agent, tier, model, child, persona, at, answers, has_unanswered in rows:
            if answers or has_unanswered or key in by_period:
                (counts := by_period[key]).answers = answers
                setup = {"agent": agent, "tier": tier, "model": model, "child_model": child, "persona": persona}
                periods.append(PeriodCounts(id=key, since=at, **setup, **vars(counts)))
        totals = {name: sum(getattr(each, name) for each in by_period.values()) for name in COUNTS}
        return QualityReport(**totals, gaps=gaps, periods=periods)

    async def count_by_day(self, of: QualityFilter) -> dict[str, Counts]:
        """Count the votes and the solved and escalated posts, by the day on which `build` counts them."""
        return await self._count_feedback("date(day, 'unixepoch')", of)

    async def _count_feedback(self, by: str, of: QualityFilter) -> defaultdict[Any, Counts]:
        counts = defaultdict[Any, Counts](Counts)
        for key, up, down, solved, escalated in await self._db.execute_fetchall(_FEEDBACK.format(by), _to_values(of)):
            counts[key] = Counts(up=up, down=down, solved=solved, escalated=escalated)
        return counts

    async def _list_gaps(self, of: QualityFilter, limit: int | None) -> list[Gap]:
        async def fetch(query: str, oldest: object) -> list[Gap]:
            rows = await self._db.execute_fetchall(query, values | {"oldest": oldest})
            return [Gap(why, _link(guild, channel, message), *rest) for why, guild, channel, message, *rest in rows]

        values = _to_values(of) | {"limit": limit or -1}
        posts = await fetch(_POST_GAPS, values["start"])
        # No vote that is older than a full list of posts can be among the newest.
        votes = await fetch(_VOTE_GAPS, posts[-1].at if len(posts) == limit else values["start"])
        return sorted(votes + posts, key=lambda gap: gap.at, reverse=True)[:limit]


def note_answers(db: Database, post: str) -> None:
    """Copy what a report needs from a post's answers to its ticket, so that it need not look at every post."""
    db.execute(
        "UPDATE tickets SET period = coalesce((SELECT period FROM answers WHERE post = ?1 ORDER BY id), 0),"
        " answered = EXISTS (SELECT 1 FROM answers WHERE post = ?1 AND answered) WHERE id = ?1 AND NOT answered",
        (post,),
    )


def _to_values(of: QualityFilter) -> dict[str, object]:
    end = _to_seconds(of.until) + timedelta(days=1).total_seconds() if of.until else float("inf")
    return {"start": _to_seconds(of.since) if of.since else 0, "end": end, "guild": of.guild}


def _to_seconds(day: str) -> float:
    return datetime.combine(date.fromisoformat(day), datetime.min.time(), UTC).timestamp()


def _link(guild: str, channel: str, message: str) -> str:
    return f"https://discord.com/channels/{guild or '@me'}/{channel}/{message}"
