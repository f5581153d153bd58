"""What was spent, and what each server's moderators have set."""

from dataclasses import dataclass
from typing import TypedDict, Unpack

from threadcrew.core.models import Usage
from threadcrew.core.records import Run, Server

from .database import Database
from .table import Table


@dataclass(frozen=True, slots=True)
class Spent:
    day: str
    member: str
    agent: str
    usd: float
    tokens: int


class Ledger:
    def __init__(self, db: Database) -> None:
        self._db = db

    def charge(self, day: str, run: Run, usage: Usage) -> None:
        tokens, execute = usage.input_tokens + usage.output_tokens, self._db.execute
        execute(
            "INSERT INTO spend VALUES (?1, ?2, ?3, ?4, ?5, ?6, 1)"
            " ON CONFLICT DO UPDATE SET usd = usd + ?5, tokens = tokens + ?6, calls = calls + 1",
            (day, run.guild, run.member, run.agent, usage.usd, tokens),
        )
        execute(
            "UPDATE requests SET usd = usd + ?, tokens = tokens + ?, calls = calls + 1 WHERE id = ?",
            (usage.usd, tokens, run.request),
        )
        execute(
            "UPDATE runs SET usd = usd + ?, input_tokens = input_tokens + ?, output_tokens = output_tokens + ?"
            " WHERE id = ?",
            (usage.usd, usage.input_tokens, usage.output_tokens, run.id),
        )

    def by_request(self, request: int) -> tuple[float, int, int]:
        """Dollars, tokens and calls."""
        row = self._db.execute("SELECT usd, tokens, calls FROM requests WHERE id = ?", (request,)).fetchone()
        return row or (0, 0, 0)

    def by_server(self, day: str, guild: str) -> float:
        query = "SELECT total(usd) FROM spend WHERE day = ? AND guild = ?"
        return float(self._db.execute(query, (day, guild)).fetchone()[0])

    def by_member(self, day: str, member: str) -> float:
        query = "SELECT total(usd) FROM spend INDEXED BY spend_by_member WHERE day = ? AND member = ?"
        return float(self._db.execute(query, (day, member)).fetchone()[0])

    async def since(self, day: str, guild: str) -> list[Spent]:
        query = "SELECT day, member, agent, usd, tokens FROM spend WHERE day >= ? AND guild = ? ORDER BY day"
        return [Spent(*row) for row in await self._db.background.execute_fetchall(query, (day, guild))]


class ServerChanges(TypedDict, total=False):
    paused: bool
    log_channel: str | None
    limits: dict[str, float]
    blocked: tuple[str, ...]
    warned_on: str


class Servers(Table[Server]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "servers", Server, key="guild")

    def of(self, guild: str) -> Server:
        return self.get(guild) or Server(guild=guild)

    def change(self, guild: str, **changes: Unpack[ServerChanges]) -> None:
        self._update(self.get(guild) or self.add(Server(guild=guild)), changes)
