"""Lists and counts what the crew has done, for a reader outside the bot's process."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import aiosqlite

from threadcrew.core.chat.people import AUTOMATION_ID
from threadcrew.core.records import Request, Run

from .quality import IS_LATEST_VOTE
from .request_log import LoggedRequest
from .table import fetch_records
from .timings import Timing

# An erasure takes its rows in batches, and counts from when it is asked for.
_NOT_BEING_ERASED = """NOT EXISTS (
    SELECT 1 FROM forgettings WHERE forgettings.member = {0}.member AND NOT deferred_until AND NOT rows_gone
    AND coalesce(forgettings.guild, {0}.guild) = {0}.guild
)"""
_HAS_ANSWER = """EXISTS (
    SELECT 1 FROM runs AS each CROSS JOIN answers ON answers.run = each.id
    WHERE each.request = runs.request AND (:period = '' OR period = :period) AND {}
)"""
_AS_ASKED = ":vote IN ('any', iif(is_up, 'up', 'down'))"
_VOTED = f"EXISTS (SELECT 1 FROM votes WHERE answer = answers.id AND {_AS_ASKED} AND {IS_LATEST_VOTE})"
# A post is listed by its first answer, with which the quality report counts it.
_OPENS_POST = """EXISTS (
    SELECT 1 FROM tickets WHERE tickets.id = answers.post
    AND ((solved AND :post != 'escalated') OR (escalated AND :post != 'solved'))
    AND answers.id = (SELECT min(id) FROM answers WHERE post = tickets.id)
)"""
_UNSHOWN_POSTS = "posts WHERE due IS NOT NULL AND +message IS NULL"
_PARENT_CHANNEL = "SELECT json_extract(place, '$.parent') FROM requests WHERE requests.id = request"
_OF_MEMBER = "SELECT id FROM requests WHERE json_extract(requests.member, '$.id') = {}"
# Most requests have one run, which is quicker to test by itself.
_ANY_RUN = """({0} OR (
    EXISTS (SELECT 1 FROM runs AS child WHERE child.parent = runs.id)
    AND EXISTS (SELECT 1 FROM runs AS each WHERE each.request = runs.request AND {0})
))"""
_CONDITIONS = {
    "q": _ANY_RUN.format("(task LIKE :like ESCAPE '\\' OR result LIKE :like ESCAPE '\\' OR id = :q)"),
    "server": "guild = iif(:server = 'dm', '', :server)",
    "channel": f"(:channel IN (channel, asked_in) OR :channel = ({_PARENT_CHANNEL}))",
    "member": f"request IN ({_OF_MEMBER.format(':member')})",
    "party": f"request IN ({_OF_MEMBER.format(repr(AUTOMATION_ID))} AND json_extract(member, '$.username') = :party)",
    "agent": _ANY_RUN.format("agent = :agent"),
    "model": _ANY_RUN.format("model = :model"),
    "outcome": f"""CASE :outcome WHEN 'unfinished' THEN ended_at IS NOT NULL AND status != 'done'
        WHEN 'unposted' THEN request IN (SELECT request FROM runs WHERE id IN (SELECT run FROM {_UNSHOWN_POSTS}))
        ELSE status = :outcome END""",
    "vote": _HAS_ANSWER.format(_VOTED),
    "post": _HAS_ANSWER.format(_OPENS_POST),
    "period": _HAS_ANSWER.format("(answered OR :vote != '' OR :post != '')"),
    "since": "created_at >= strftime('%s', :since) + 0",
    "until": "created_at < strftime('%s', :until) + 86400",
}
LOG_CONDITIONS = {
    "q": "command || ' ' || reason LIKE :like ESCAPE '\\'",
    "server": _CONDITIONS["server"],
    "channel": ":channel IN (channel, json_extract(place, '$.parent'))",
    "member": "member = :member",
    "since": "hour >= strftime('%s', :since) / 3600",
    "until": "hour < strftime('%s', :until) / 3600 + 24",
}
SEARCHED_RUNS = 10_000  # the most that one page of requests examines
_RECENT_RUNS = 2000
_MAX_CALLS = 2000


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestFilter:
    """Which requests a list has. An empty field leaves nothing out. Days are UTC, and both ends count."""

    q: str = ""  # words in a task or a result, or a run's id
    server: str = ""  # or "dm"
    channel: str = ""
    member: str = ""
    party: str = ""  # a webhook or a config's job, as `Member.party` names it
    agent: str = ""
    model: str = ""
    outcome: str = ""  # a status; "unfinished" for any end but "done"; or "unposted" while a post of it is owed
    vote: str = ""  # "up", "down" or "any"
    post: str = ""  # "solved", "escalated" or "any"
    period: str = ""  # the id of one of the quality report's periods
    since: str = ""
    until: str = ""
    before: str = ""  # the `older` of the page before

    def to_values(self) -> dict[str, Any]:
        """Return the parameters of a query."""
        escaped = self.q.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")
        return asdict(self) | {"like": f"%{escaped}%"}


class ListedRun(NamedTuple):
    """A run with its request, and the votes on all of that request's answers."""

    position: int
    run: Run
    request: Request
    children: int
    up: int
    down: int


class RequestPage(NamedTuple):
    rows: list[ListedRun]
    older: int | None = None  # where the next page begins, if there is one
    searched_to: float | None = None  # if the search stopped before the page was full, the time that it had reached


class HookCalls(NamedTuple):
    """How many calls of a webhook had one outcome in one hour."""

    hour: float
    hook: str
    outcome: str
    calls: int


class OutcomeCount(NamedTuple):
    """How many requests of a day ended with one status after about so many seconds."""

    day: str
    status: str
    seconds: int
    runs: int


class StoredFileInfo(NamedTuple):
    id: int
    name: str
    size: int


class ActivityReports:
    """Reads requests with their runs, calls and files, and what automation has done."""

    def __init__(self, db: aiosqlite.Connection) -> None:
        self._db = db

    async def list_requests(self, of: RequestFilter, limit: int, searched: int | None = None) -> RequestPage:
        """List the runs that requests began with, the newest first, from among the next `searched` runs."""
        values, fetch = of.to_values(), self._db.execute_fetchall

        def match(*names: str) -> str:
            return " AND ".join(_CONDITIONS[name] for name in names if values[name]) or "TRUE"

        # Indexes find the days and the member, so only their runs count against the bound.
        ends = (f"(SELECT {end}(seq) FROM runs)" for end in ("min", "max"))
        if of.since or of.until:
            ends = (f"(SELECT {end}(+seq) FROM runs WHERE {match('since', 'until')})" for end in ("min", "max"))
        ((values["first"], values["last"]),) = await fetch(f"SELECT {', '.join(ends)}", values)
        span = "seq BETWEEN :first AND " + ("min(:last, :before - 1)" if of.before else ":last")
        edge = f"SELECT seq, created_at FROM runs WHERE {span} AND {match('member', 'party')} ORDER BY seq DESC"
        last_searched = list(await fetch(f"{edge} LIMIT 2 OFFSET {(searched or SEARCHED_RUNS) - 1}", values))
        older, searched_to = last_searched[0] if len(last_searched) > 1 else (None, None)
        values["first"] = older or values["first"]
        # The plus keeps SQLite to the order of `seq`, in which it can stop at a full page.
        days = match("since", "until").replace("created_at", "+created_at")
        others = match(*(name for name in _CONDITIONS if name not in ("since", "until")))
        rows = await self._list(f"{span} AND +parent IS NULL AND {days} AND {others}", limit + 1, **values)
        if len(rows) > limit:
            return RequestPage(rows[:limit], rows[limit - 1].position)
        return RequestPage(rows, older, searched_to)

    async def list_logged(self, of: RequestFilter, limit: int, *, refused: bool) -> list[LoggedRequest]:
        """List the refused requests, or else the commands that were carried out, the newest first."""
        older = "(at, id) < (SELECT at, id FROM request_log WHERE id = :before)" if of.before else "TRUE"
        rows = f"request_log WHERE (cause != '') = {refused} AND {older} AND {_match_log(of)}"
        return await fetch_records(
            self._db, LoggedRequest, f"{rows} ORDER BY at DESC, id DESC LIMIT {limit}", **of.to_values()
        )

    async def count_logged(self, of: RequestFilter) -> tuple[int, int]:
        """Count the refused requests, and the commands that were carried out."""
        query = (
            f"SELECT total(times * (cause != '')), total(times * (cause = '')) FROM request_log WHERE {_match_log(of)}"
        )
        ((refused, commands),) = await self._db.execute_fetchall(query, of.to_values())
        return int(refused), int(commands)

    async def list_live(self, limit: int) -> list[ListedRun]:
        live = "SELECT seq FROM runs INDEXED BY live_runs_by_guild WHERE ended_at IS NULL"
        return await self._list(f"seq IN ({live})", limit)

    async def list_failures(self, since: float, limit: int) -> list[ListedRun]:
        """List those of the latest runs that have failed, timed out or reached a limit."""
        recent = f"seq > (SELECT max(seq) FROM runs) - {_RECENT_RUNS} AND ended_at >= :since"
        return await self._list(f"{recent} AND status NOT IN ('done', 'killed')", limit, since=since)

    async def list_of_request(self, request: int, limit: int) -> list[ListedRun]:
        """List a request's runs, the oldest first."""
        return await self._list("request = :request", limit, order="ASC", request=request)

    async def list_by_id(self, runs: Iterable[str | None]) -> dict[str, ListedRun]:
        found = await self._list("id IN (SELECT value FROM json_each(:ids))", -1, ids=json.dumps(list(runs)))
        return {each.run.id: each for each in found}

    async def count_outcomes(self, since: str) -> list[OutcomeCount]:
        query = "SELECT day, status, seconds, runs FROM daily_outcomes WHERE day >= ? AND runs > 0 ORDER BY seconds"
        return [OutcomeCount(*row) for row in await self._db.execute_fetchall(query, (since,))]

    async def list_timings(self, position: int) -> list[Timing]:
        query = f"SELECT {', '.join(Timing._fields)} FROM timings WHERE run = ? ORDER BY started_at LIMIT {_MAX_CALLS}"
        return [Timing(*row) for row in await self._db.execute_fetchall(query, (position,))]

    async def list_files(self, run: Run) -> list[StoredFileInfo]:
        """List the files of a run's result, and its patches."""
        query = (
            "SELECT id, name, size FROM files WHERE session = ?1"
            " AND (run = ?2 OR (SELECT run FROM patches WHERE file = id) = ?2) ORDER BY id"
        )
        return [StoredFileInfo(*row) for row in await self._db.execute_fetchall(query, (run.session, run.id))]

    async def find_file(self, file: int) -> tuple[str, bytes, str | None] | None:
        """Return a file's name, and its contents or else where in the home's contents they are."""
        rows = await self._db.execute_fetchall("SELECT name, data, path FROM files WHERE id = ?", (file,))
        return next(((name, data, path) for name, data, path in rows), None)

    async def count_hook_calls(self, since: float) -> list[tuple[str, str, int, float]]:
        """Return each webhook's outcomes, with the number of calls and the hour of the last."""
        query = "SELECT hook, outcome, sum(calls), max(hour) FROM hook_counts WHERE hour >= ? GROUP BY 1, 2"
        return [(row[0], row[1], row[2], row[3]) for row in await self._db.execute_fetchall(query, (since,))]

    async def list_hook_calls(
        self, since: float, hook: str | None, outcomes: Iterable[str], limit: int
    ) -> list[HookCalls]:
        """List the hours in which one webhook, or any, had these outcomes, the newest first."""
        query = (
            "SELECT hour, hook, outcome, sum(calls) FROM hook_counts WHERE hour >= ? AND hook = coalesce(?, hook)"
            " AND outcome IN (SELECT value FROM json_each(?)) GROUP BY 1, 2, 3 ORDER BY hour DESC LIMIT ?"
        )
        rows = await self._db.execute_fetchall(query, (since, hook, json.dumps(list(outcomes)), limit))
        return [HookCalls(*row) for row in rows]

    async def count_late_posts(self, before: float) -> int:
        """Count the posts from before this time that have yet to be shown."""
        query = f"SELECT count(*) FROM {_UNSHOWN_POSTS} AND created_at < ?"
        ((count,),) = await self._db.execute_fetchall(query, (before,))
        return int(count)

    async def read_heartbeat(self) -> float:
        """Return when the bot was last known to be up, or 0."""
        latest = "SELECT coalesce(ended_at, created_at) FROM runs ORDER BY seq DESC LIMIT 1"
        ((at,),) = await self._db.execute_fetchall(f"SELECT max(at, coalesce(({latest}), 0)) FROM heartbeat")
        return float(at)

    async def _list(self, condition: str, limit: int, order: str = "DESC", **values: object) -> list[ListedRun]:
        votes = (
            "SELECT count(*) FROM runs AS each CROSS JOIN answers ON answers.run = each.id CROSS JOIN votes"
            f" ON answer = answers.id WHERE each.request = found.request AND {IS_LATEST_VOTE}"
        )
        rows = await self._db.execute_fetchall(
            "SELECT seq, id, request, (SELECT count(*) FROM runs WHERE request = found.request AND parent IS NOT NULL),"
            f" ({votes} AND is_up), ({votes} AND NOT is_up) FROM (SELECT seq, id, request FROM runs"
            f" WHERE {condition} AND {_NOT_BEING_ERASED.format('runs')} ORDER BY seq {order} LIMIT {limit}) AS found",
            values,
        )
        listed = "IN (SELECT value FROM json_each(:keys))"
        runs = await fetch_records(self._db, Run, f"runs WHERE seq {listed}", keys=json.dumps([row[0] for row in rows]))
        asked = await fetch_records(
            self._db, Request, f"requests WHERE id {listed}", keys=json.dumps([row[2] for row in rows])
        )
        run_by_id, request_by_id = {run.id: run for run in runs}, {request.id: request for request in asked}
        return [
            ListedRun(position, run_by_id[run], request_by_id[request], *counts)
            for position, run, request, *counts in rows
            if request in request_by_id
        ]


def _match_log(of: RequestFilter) -> str:
    given = (condition for name, condition in LOG_CONDITIONS.items() if getattr(of, name))
    return " AND ".join([*given, _NOT_BEING_ERASED.format("request_log")])
