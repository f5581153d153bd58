"""Counts answers, votes and help desk posts, and lists the gaps, for every report on how the crew did.

The features write these tables. Only here are they read together.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from sqlite3 import Row
from typing import Literal, NamedTuple

import aiosqlite

from .database import Database

GapReason = Literal["voted down", "escalated", "no answer"]
COUNTS = ("answers", "up", "down", "solved", "escalated")

# Of one member's reactions to one answer, the latest is their vote.
IS_LATEST_VOTE = """NOT EXISTS (
    SELECT 1 FROM votes AS later
    WHERE later.answer = votes.answer AND later.member = votes.member AND later.id > votes.id
)"""

_IS_COVERED = "{0}.created_at >= :start AND {0}.created_at < :end AND (:guild IS NULL OR {0}.guild = :guild)"
_WAS_TAUGHT = "EXISTS (SELECT 1 FROM taught WHERE taught.post = {} AND taught.created_at >= {})"
_PERIODS = "SELECT id, agent, model, child_model, persona, created_at FROM periods ORDER BY id"
_ANSWERS = f"SELECT period, sum(answered) FROM answers WHERE {_IS_COVERED.format('answers')} GROUP BY period"
_VOTES = f"""
    SELECT period, run, answers.guild, votes.channel, votes.message, votes.created_at, is_up,
        iif(is_up, NULL, coalesce((SELECT id FROM tickets WHERE id = post), run)),
        iif(is_up, FALSE, {_WAS_TAUGHT.format("answers.post", "votes.created_at")})
    FROM answers CROSS JOIN votes ON answer = answers.id WHERE {_IS_COVERED.format("answers")} AND {IS_LATEST_VOTE}
    ORDER BY votes.id"""
# `touched_at` has the index, and is never before `created_at`.
# A post with a live run is still being answered, and one from format 2 has only its runs to show for an answer.
# Inside `iif`, SQLite stops at the first test that holds. In a bare column it runs them all.
_POSTS = f"""
    SELECT period, run, tickets.guild, tickets.channel, opening, tickets.id, tickets.created_at, solved, escalated,
        escalated_at, {_WAS_TAUGHT.format("tickets.id", "max(tickets.created_at, escalated_at)")},
        iif(answers.answered OR EXISTS (SELECT 1 FROM answers WHERE post = tickets.id AND answered) OR EXISTS (
            SELECT 1 FROM requests CROSS JOIN runs ON request = requests.id
            WHERE message = opening AND (ended_at IS NULL OR (status = 'done' AND result != ''))
        ), TRUE, FALSE)
    FROM tickets LEFT JOIN answers ON answers.id = (SELECT min(id) FROM answers WHERE post = tickets.id)
    WHERE touched_at >= :start AND {_IS_COVERED.format("tickets")}"""

_DAYS = f"""
    SELECT date(at, 'unixepoch'), sum(up), sum(down), sum(solved), sum(escalated) FROM (
        SELECT answers.created_at AS at, is_up AS up, NOT is_up AS down, 0 AS solved, 0 AS escalated
        FROM answers CROSS JOIN votes ON answer = answers.id WHERE answers.created_at >= :start AND {IS_LATEST_VOTE}
        UNION ALL SELECT created_at, 0, 0, solved, escalated FROM tickets
        WHERE touched_at >= :start AND created_at >= :start
    ) GROUP BY 1"""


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

    async def build(self, of: QualityFilter) -> QualityReport:
        """Count what the filter covers. A vote counts with its answer, and a post in the period of its first run."""
        start = _to_seconds(of.since) if of.since else 0
        end = _to_seconds(of.until) + timedelta(days=1).total_seconds() if of.until else float("inf")
        values, fetch = {"start": start, "end": end, "guild": of.guild}, self._db.execute_fetchall
        answers, votes, posts = [await fetch(query, values) for query in (_ANSWERS, _VOTES, _POSTS)]
        by_period = _count_by_period(answers, votes, posts)
        periods = [
            PeriodCounts(
                id=key, agent=agent, model=model, child_model=child, persona=persona, since=at, **vars(by_period[key])
            )
            for key, agent, model, child, persona, at in await fetch(_PERIODS)
            if key in by_period
        ]
        totals = {name: sum(getattr(each, name) for each in by_period.values()) for name in COUNTS}
        gaps = _sort_newest_first(gap for each in by_period.values() for gap in each.gaps)
        return QualityReport(**totals, gaps=gaps, periods=periods)

    async def count_by_day(self, since: str) -> dict[str, Counts]:
        """Count the votes and the solved and escalated posts, by the day on which `build` counts them."""
        rows = await self._db.execute_fetchall(_DAYS, {"start": _to_seconds(since)})
        return {
            day: Counts(up=up, down=down, solved=solved, escalated=escalated)
            for day, up, down, solved, escalated in rows
        }


def _count_by_period(answers: Iterable[Row], votes: Iterable[Row], posts: Iterable[Row]) -> dict[int | None, Counts]:
    counts, gaps = defaultdict[int | None, Counts](Counts), dict[str, Gap]()  # one gap at most for a post or a run
    for period, count in answers:
        counts[period].answers = count
    for period, run, guild, channel, message, at, is_up, subject, was_taught in votes:
        counts[period].up += is_up
        counts[period].down += not is_up
        if not (is_up or was_taught):
            gaps[subject] = Gap("voted down", _link(guild, channel, message), at, run, period)
    for period, run, guild, channel, message, post, at, solved, escalated, asked_at, was_taught, answered in posts:
        counts[period].solved += solved
        counts[period].escalated += escalated
        if (escalated or not answered) and not was_taught:
            reason: GapReason = "escalated" if escalated else "no answer"
            gaps[post] = Gap(reason, _link(guild, channel, message), max(at, asked_at), run, period)
    for gap in _sort_newest_first(gaps.values()):
        counts[gap.period].gaps.append(gap)
    return counts


def _sort_newest_first(gaps: Iterable[Gap]) -> list[Gap]:
    return sorted(gaps, key=lambda gap: gap.at, reverse=True)


def _to_seconds(day: str) -> float:
    return datetime.combine(date.fromisoformat(day), datetime.min.time(), UTC).timestamp()


def _link(guild: str, channel: str, message: str) -> str:
    return f"https://discord.com/channels/{guild or '@me'}/{channel}/{message}"
