"""What was spent, and what the calls in flight may yet spend."""

from threadcrew.core.llm.models import Usage
from threadcrew.core.policy.spending import Amounts, LimitScope, Payer

from .accounts import Accounts
from .database import Database
from .runs import Requests, Runs


class Ledger:
    """The table `spend` has a row for each day, server, member, agent, model, channel and pool."""

    def __init__(self, db: Database, requests: Requests, runs: Runs) -> None:
        self._db, self._requests, self._runs = db, requests, runs
        self.accounts = Accounts(db.background)

    def hold(self, hold: int, payer: Payer, model: str, most: Usage, so_far: Usage) -> None:
        who = payer.guild, payer.member, payer.agent, payer.channel, payer.request, payer.run, payer.pool
        amounts = most.usd, most.input_tokens + most.output_tokens, *_columns(so_far)
        self._db.execute(
            "INSERT INTO holds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (hold, model, *who, *amounts)
        )

    def advance(self, hold: int, so_far: Usage) -> None:
        query = "UPDATE holds SET input_tokens = ?, output_tokens = ?, usd = ? WHERE id = ?"
        self._db.execute(query, (*_columns(so_far), hold))

    def abandoned(self) -> list[tuple[int, Usage]]:
        """Every hold, with what its call had cost when that was last stored."""
        rows = self._db.execute("SELECT id, input_tokens, output_tokens, usd FROM holds")
        return [(hold, Usage(*usage)) for hold, *usage in rows]

    def settle(self, hold: int, day: str, usage: Usage) -> Payer | None:
        """None, with nothing charged, if it was settled before. A usage of zero counts as no call."""
        tokens, execute = usage.input_tokens + usage.output_tokens, self._db.execute
        query = "SELECT model, guild, member, agent, channel, request, run, pool FROM holds WHERE id = ?"
        if not (row := execute(query, (hold,)).fetchone()):
            return None
        execute("DELETE FROM holds WHERE id = ?", (hold,))
        model, payer = row[0], Payer(*row[1:])
        if usage == Usage():
            return payer
        execute(
            "INSERT INTO spend (day, guild, member, agent, model, channel, usd, tokens, calls, pool)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 1, ?9)"
            " ON CONFLICT DO UPDATE SET usd = usd + ?7, tokens = tokens + ?8, calls = calls + 1",
            (day, payer.guild, payer.member, payer.agent, model, payer.channel, usage.usd, tokens, payer.pool),
        )
        if request := self._requests.get(payer.request):
            usd = request.usd + usage.usd
            self._requests.update(request, usd=usd, tokens=request.tokens + tokens, calls=request.calls + 1)
        if run := self._runs.get(payer.run):
            self._runs.update(
                run,
                input_tokens=run.input_tokens + usage.input_tokens,
                output_tokens=run.output_tokens + usage.output_tokens,
                usd=run.usd + usage.usd,
            )
        return payer

    def spent(self, scope: LimitScope, payer: Payer, day: str) -> Amounts:
        """A request's spend is that of its whole life, and any other's that of the day."""
        if scope == "request":
            request = self._requests.get(payer.request)
            return _amounts(request.usd, request.tokens, request.calls) if request else _amounts(0, 0, 0)
        condition, values = _within(scope, payer)
        table = "spend INDEXED BY spend_by_member" if scope == "member" else "spend"
        query = f"SELECT total(usd), total(tokens), total(calls) FROM {table} WHERE day = ? AND {condition}"
        return _amounts(*self._db.execute(query, (day, *values)).fetchone())

    def held(self, scope: LimitScope, payer: Payer) -> Amounts:
        condition, values = _within(scope, payer)
        query = f"SELECT total(most_usd), total(most_tokens), count(*) FROM holds WHERE {condition}"
        return _amounts(*self._db.execute(query, values).fetchone())


def _amounts(usd: float, tokens: float, calls: float) -> Amounts:
    return {"usd": usd, "tokens": tokens, "calls": calls}


def _within(scope: LimitScope, payer: Payer) -> tuple[str, tuple[object, ...]]:
    return ("guild = ? AND pool = ?" if scope == "guild" else f"{scope} = ?"), payer.key(scope)


def _columns(usage: Usage) -> tuple[int, int, float]:
    return usage.input_tokens, usage.output_tokens, usage.usd
