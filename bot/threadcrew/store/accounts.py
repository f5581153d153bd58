"""Sums of the ledger, for reports. They grow with the data, so they are read off the event loop."""

from dataclasses import dataclass
from typing import Literal, get_args

import aiosqlite

from threadcrew.core.chat.people import AUTOMATION_ID

Grouping = Literal["member", "agent", "model", "channel", "day"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)
NAMED = ("member", "channel")  # by an id

# Names are read from the stored requests, so they go when those do. A forgetting counts from when it is asked for.
_NAMES = {
    "member": """
        SELECT json_extract(member, '$.id') AS who, json_extract(member, '$.name'), max(id) FROM requests
        WHERE NOT EXISTS (
            SELECT 1 FROM forgotten WHERE forgotten.member = json_extract(requests.member, '$.id')
            AND guild IN ('*', json_extract(place, '$.guild')) AND at >= created_at
        ) GROUP BY who""",
    "channel": """
        SELECT coalesce(json_extract(place, '$.parent'), json_extract(place, '$.channel')) AS home, CASE
            WHEN json_extract(place, '$.guild') IS NULL THEN 'DM'
            WHEN json_extract(place, '$.parent') IS NULL THEN json_extract(place, '$.name')
            ELSE json_extract(place, '$.parent_name') END AS name, max(id)
        FROM requests WHERE name IS NOT NULL GROUP BY home""",
}


@dataclass(frozen=True, slots=True)
class Total:
    key: str  # empty for the model and channel of spend that format 1 recorded
    usd: float
    tokens: int
    calls: int


@dataclass(frozen=True, slots=True)
class Selection:
    """Days are UTC, and both ends count. None leaves nothing out."""

    since: str | None = None
    until: str | None = None
    guild: str | None = None
    member: str | None = None


class Accounts:
    def __init__(self, db: aiosqlite.Connection) -> None:
        self._db = db

    async def totals(self, by: Grouping, of: Selection) -> list[Total]:
        """Days in their order, and anything else with the dearest first."""
        wanted = {"day >= ?": of.since, "day <= ?": of.until, "guild = ?": of.guild, "member = ?": of.member}
        given = {condition: value for condition, value in wanted.items() if value is not None}
        query = (
            f"SELECT {by}, round(total(usd), 9), sum(tokens), sum(calls) FROM spend"
            f" WHERE {' AND '.join(given) or 'TRUE'} GROUP BY 1 ORDER BY {'1' if by == 'day' else '2 DESC, 3 DESC, 1'}"
        )
        return [Total(*row) for row in await self._db.execute_fetchall(query, list(given.values()))]

    async def names(self, by: Grouping) -> dict[str, str] | None:
        """The latest that the bot saw, by id. None where a key is its own name."""
        if by not in NAMED:
            return None
        names = {key: name for key, name, _ in await self._db.execute_fetchall(_NAMES[by])}
        return (
            names | {AUTOMATION_ID: "automation"} if by == "member" else names
        )  # each hook and job has a name of its own
