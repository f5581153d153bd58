"""Records and sums what the operator's own commands spend: `chat`, `eval` and the live check.

None of it is in the bot's ledger, where it would use up the members' budgets.
"""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from threadcrew.store.database import DATABASE_FILE
from threadcrew.store.inspection import open_spend_reports
from threadcrew.store.ledger import ID_GROUPINGS, Grouping, SpendFilter, SpendTotal

CHAT_HOME = "terminal"
_FILE = "test-spend.jsonl"


def record_spend(home: Path, command: str, agent: str, total: SpendTotal) -> None:
    """Add what a command has just spent on one model, which is the key of `total`."""
    row = {"day": time.strftime("%Y-%m-%d", time.gmtime()), "command": command, "agent": agent, "model": total.key}
    row_text = json.dumps(row | {"usd": total.usd, "tokens": total.tokens, "calls": total.calls})
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home / _FILE).open("a") as file:
        file.write(f"{row_text}\n")


def copy_spend(scratch: Path, home: Path, command: str) -> None:
    """Record the spend of a scratch home, before that is deleted. It awaits nothing, so Ctrl+C cannot skip it."""
    query = "SELECT agent, model, total(usd), sum(tokens), sum(calls) FROM spend GROUP BY 1, 2"
    with closing(sqlite3.connect(scratch / DATABASE_FILE)) as db, suppress(sqlite3.OperationalError):  # never opened
        for agent, *total in db.execute(query):
            record_spend(home, command, agent, SpendTotal(*total))


async def add_own_spend(totals: list[SpendTotal], home: Path, by: Grouping, days: SpendFilter) -> list[SpendTotal]:
    """Add these commands' spend to the bot's `totals`, in the ledger's order.

    A command's name stands for a member, a channel and a server.
    """
    async with open_spend_reports(home / CHAT_HOME) as reports:
        chat = await reports.totals(by, days) if reports else []
    sums = {total.key: total for total in totals}
    for each in (
        *(replace(total, key="chat") if by in ID_GROUPINGS else total for total in chat),
        *_read(home, by, days),
    ):
        was = sums.get(each.key, SpendTotal(each.key, 0, 0, 0))
        counts = was.tokens + each.tokens, was.calls + each.calls, was.cached_tokens + each.cached_tokens
        sums[each.key] = SpendTotal(each.key, round(was.usd + each.usd, 9), *counts)
    return sorted(sums.values(), key=lambda it: (it.key,) if by == "day" else (-it.usd, -it.tokens, it.key))


def _read(home: Path, by: Grouping, days: SpendFilter) -> Iterator[SpendTotal]:
    for line in (home / _FILE).read_bytes().splitlines() if (home / _FILE).exists() else ():
        try:
            row = json.loads(line)
        except ValueError:  # a full disk cut it short
            continue
        if (days.since or "") <= row["day"] <= (days.until or row["day"]):
            yield SpendTotal(row["command" if by in ID_GROUPINGS else by], row["usd"], row["tokens"], row["calls"])
