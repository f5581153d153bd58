"""The spend ledger: what was spent, what the calls in flight may yet spend, and reports on it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

import aiosqlite

from threadcrew.core.chat.people import AUTOMATION_ID
from threadcrew.core.llm.models import Usage
from threadcrew.core.policy.spending import AUTOMATION_POOL, Amounts, LimitScope, Payer

from .database import Database
from .runs import Requests, Runs

Grouping = Literal["member", "agent", "model", "channel", "server", "day"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)
ID_GROUPINGS = ("member", "channel", "server")  # by an id
_CACHE_DISCOUNT = 10  # so many tokens from a cache count as one towards `tokensPerRequest`

# Names are read from the stored requests, so they go when those do. An erasure counts from when it is asked for.
_NAME_QUERIES = {
    "member": """
        SELECT value, (
            SELECT json_extract(member, '$.name') FROM requests
            WHERE json_extract(member, '$.id') = +value AND NOT EXISTS (
                SELECT 1 FROM forgotten WHERE forgotten.member = value
                AND guild IN ('*', json_extract(place, '$.guild')) AND at >= created_at
            ) ORDER BY id DESC LIMIT 1
        ) FROM json_each(:keys)""",
    "server": """
        SELECT coalesce(json_extract(place, '$.guild'), '') AS home, CASE
            WHEN json_extract(place, '$.guild') IS NULL THEN 'DMs'
            ELSE json_extract(place, '$.guild_name') END AS name, max(id)
        FROM requests WHERE id > :after AND name IS NOT NULL GROUP BY home""",
    "channel": """
        SELECT coalesce(json_extract(place, '$.parent'), json_extract(place, '$.channel')) AS home, CASE
            WHEN json_extract(place, '$.guild') IS NULL THEN 'DM'
            WHEN json_extract(place, '$.parent') IS NULL THEN json_extract(place, '$.name')
            ELSE json_extract(place, '$.parent_name') END AS name, max(id)
        FROM requests WHERE id > :after AND name IS NOT NULL GROUP BY home""",
}


@dataclass(frozen=True, slots=True)
class SpendTotal:
    """One row of a usage report."""

    key: str  # empty for the model and channel of spend that format 1 recorded, and for the server of DMs
    usd: float
    tokens: int
    calls: int
    cached_tokens: int = 0


@dataclass(frozen=True, slots=True)
class SpendFilter:
    """Which spend a report covers. Days are UTC, and both ends count. None leaves nothing out."""

    since: str | None = None
    until: str | None = None
    guild: str | None = None
    member: str | None = None


class SpendReports:
    """Sums the ledger for reports. The sums grow with the data, so they are read off the event loop."""

    def __init__(self, db: aiosqlite.Connection) -> None:
        self._db = db

    async def totals(self, by: Grouping, of: SpendFilter) -> list[SpendTotal]:
        """Sum the spend by one column. Days come in their order, and anything else with the most expensive first."""
        wanted = {"day >= ?": of.since, "day <= ?": of.until, "guild = ?": of.guild, "member = ?": of.member}
        given = {condition: value for condition, value in wanted.items() if value is not None}
        query = (
            f"SELECT {'guild' if by == 'server' else by}, round(total(usd), 9), sum(tokens), sum(calls),"
            " sum(cached_tokens) FROM spend"
            f" WHERE {' AND '.join(given) or 'TRUE'} GROUP BY 1 ORDER BY {'1' if by == 'day' else '2 DESC, 3 DESC, 1'}"
        )
        return [SpendTotal(*row) for row in await self._db.execute_fetchall(query, list(given.values()))]

    async def sum_pools(self, since: str, day: str) -> dict[tuple[str, str], float]:
        """Return one day's dollars by server and pool, for each pool that has been drawn on `since` a day."""
        query = (
            "SELECT guild, iif(member = ?, ?, pool), round(total(usd * (day = ?)), 9) FROM spend"
            " WHERE day >= ? GROUP BY 1, 2"
        )
        rows = await self._db.execute_fetchall(query, (AUTOMATION_ID, AUTOMATION_POOL, day, since))
        return {(guild, pool): usd for guild, pool, usd in rows}

    async def names(self, by: Grouping, *, keys: Iterable[str] = (), after: int = 0) -> dict[str, str] | None:
        """Return the latest name that the bot saw for each id, or None for a grouping whose keys are names already.

        Members are looked up by their `keys`. Servers and channels are read from all the requests `after` this one.
        """
        if by not in ID_GROUPINGS:
            return None
        values = {"keys": json.dumps(list(set(keys))), "after": after}
        names = {key: name for key, name, *_ in await self._db.execute_fetchall(_NAME_QUERIES[by], values) if name}
        if by == "member":
            names[AUTOMATION_ID] = "automation"  # each hook and job has a name of its own
        return names

    async def find_latest_request(self) -> int:
        ((latest,),) = await self._db.execute_fetchall("SELECT coalesce(max(id), 0) FROM requests")
        return int(latest)


class Ledger:
    """Reserves and records the cost of model calls.

    The table `spend` has a row for each day, server, member, agent, model, channel and pool.
    """

    def __init__(self, db: Database, requests: Requests, runs: Runs) -> None:
        self._db, self._requests, self._runs = db, requests, runs
        self.reports = SpendReports(db.background)

    def add_hold(self, hold: int, payer: Payer, model: str, most: Usage, so_far: Usage) -> None:
        """Reserve the most that a call can cost."""
        who = payer.guild, payer.member, payer.agent, payer.channel, payer.request, payer.run, payer.pool
        amounts = most.usd, most.input_tokens + most.output_tokens, *_usage_columns(so_far)
        self._db.execute(
            "INSERT INTO holds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (hold, model, *who, *amounts)
        )

    def update_hold(self, hold: int, so_far: Usage) -> None:
        """Store what a call has cost so far, in case the bot dies during it."""
        query = "UPDATE holds SET input_tokens = ?, output_tokens = ?, usd = ? WHERE id = ?"
        self._db.execute(query, (*_usage_columns(so_far), hold))

    def all_holds(self) -> list[tuple[int, Usage]]:
        """Return every hold, with what its call had cost when that was last stored."""
        rows = self._db.execute("SELECT id, input_tokens, output_tokens, usd FROM holds")
        return [(hold, Usage(*usage)) for hold, *usage in rows]

    def settle_hold(self, hold: int, day: str, usage: Usage) -> Payer | None:
        """Release a hold, charge its real cost, and return who paid.

        Returns None, with nothing charged, if it was settled before. A usage of zero counts as no call.
        """
        tokens, execute = usage.input_tokens + usage.output_tokens, self._db.execute
        query = "SELECT model, guild, member, agent, channel, request, run, pool FROM holds WHERE id = ?"
        if not (row := execute(query, (hold,)).fetchone()):
            return None
        execute("DELETE FROM holds WHERE id = ?", (hold,))
        model, payer = row[0], Payer(*row[1:])
        if usage == Usage():
            return payer
        who = payer.guild, payer.member, payer.agent, model, payer.channel
        execute(
            "INSERT INTO spend (day, guild, member, agent, model, channel, usd, tokens, calls, pool, cached_tokens)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 1, ?9, ?10) ON CONFLICT DO UPDATE"
            " SET usd = usd + ?7, tokens = tokens + ?8, calls = calls + 1, cached_tokens = cached_tokens + ?10",
            (day, *who, usage.usd, tokens, payer.pool, usage.cached_tokens),
        )
        if request := self._requests.get(payer.request):
            usd = request.usd + usage.usd
            counted = tokens - usage.cached_tokens + usage.cached_tokens // _CACHE_DISCOUNT
            self._requests.update(request, usd=usd, tokens=request.tokens + counted, calls=request.calls + 1)
        if run := self._runs.get(payer.run):
            self._runs.update(
                run,
                input_tokens=run.usage.input_tokens + usage.input_tokens,
                output_tokens=run.usage.output_tokens + usage.output_tokens,
                usd=run.usage.usd + usage.usd,
            )
        return payer

    def spent(self, scope: LimitScope, payer: Payer, day: str) -> Amounts:
        """Return what was spent in a scope: over a request's whole life, or otherwise on that day."""
        if scope == "request":
            request = self._requests.get(payer.request)
            return _amounts(request.usd, request.tokens, request.calls) if request else _amounts(0, 0, 0)
        condition, values = _scope_condition(scope, payer)
        table = "spend INDEXED BY spend_by_member" if scope == "member" else "spend"
        query = f"SELECT total(usd), total(tokens), total(calls) FROM {table} WHERE day = ? AND {condition}"
        return _amounts(*self._db.execute(query, (day, *values)).fetchone())

    def held(self, scope: LimitScope, payer: Payer) -> Amounts:
        """Return what the calls in flight have reserved in a scope."""
        condition, values = _scope_condition(scope, payer)
        query = f"SELECT total(most_usd), total(most_tokens), count(*) FROM holds WHERE {condition}"
        return _amounts(*self._db.execute(query, values).fetchone())


def _amounts(usd: float, tokens: float, calls: float) -> Amounts:
    return {"usd": usd, "tokens": tokens, "calls": calls}


def _scope_condition(scope: LimitScope, payer: Payer) -> tuple[str, tuple[object, ...]]:
    if scope == "guild" and payer.member == AUTOMATION_ID:  # webhooks and config jobs draw on one limit
        return "guild = ? AND member = ?", (payer.guild, payer.member)
    return ("guild = ? AND pool = ?" if scope == "guild" else f"{scope} = ?"), payer.key(scope)


def _usage_columns(usage: Usage) -> tuple[int, int, float]:
    return usage.input_tokens, usage.output_tokens, usage.usd
