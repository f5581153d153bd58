"""Times each page of the console with 10,000 and with 100,000 stored runs.

The demo's week is copied with plain SQL: once into ten times as many weeks, and once into a month ten times as busy.
"""

import asyncio
import json
import socket
import sqlite3
import statistics
import time
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import click

from threadcrew.cli.web_console.demo import open_demo
from threadcrew.cli.web_console.server import Console
from threadcrew.store import request_log

WEEK = 7 * 86400
COPIED = (
    "requests",
    "runs",
    "sessions",
    "transcript",
    "timings",
    "answers",
    "votes",
    "tickets",
    "request_log",
    "spend",
)
MEMBER_GROUPS = 30  # each has the demo's few members, under ids of its own


def seed(db, runs, weeks):
    """Replace the database's history with copies of it, to `runs` runs in `weeks` weeks. Return a request's id."""
    ((each, step),) = db.execute("SELECT count(*), max(seq) + 1000 FROM runs")
    copies = runs // each
    db.execute("CREATE TEMP TABLE copies (n INTEGER PRIMARY KEY, shift, back, members)")
    db.executemany(
        "INSERT INTO copies VALUES (?, ?, ?, ?)",
        [(n, n * step, (copies - n) * weeks // copies * WEEK, f"{n % MEMBER_GROUPS}") for n in range(1, copies + 1)],
    )
    for table in COPIED:  # all at once, since deleting from one can reach another
        db.execute(f"CREATE TEMP TABLE old_{table} AS SELECT * FROM {table}")

    def copy(table, where="TRUE", then="", **changes):
        columns = [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
        values = (changes.get(name) or (f"{name} - back" if name.endswith("ed_at") else name) for name in columns)
        db.execute(f"DELETE FROM {table}")
        db.execute(
            f"INSERT INTO {table} SELECT {', '.join(values)} FROM copies CROSS JOIN old_{table} WHERE {where} {then}"
        )

    renamed = {name: f"{name} || '-' || n" for name in ("run", "session", "parent", "post", "key")}
    member = "member || members"
    copy(
        "requests",
        id="id + shift",
        message="message || '-' || n",
        member="json_set(member, '$.id', json_extract(member, '$.id') || members)",
    )
    copy(
        "runs",
        "ended_at",
        **renamed,
        id="id || '-' || n",
        seq="seq + shift",
        request="request + shift",
        number="number + shift",
        member=member,
    )
    copy("sessions", **renamed)
    copy("transcript", **renamed, id="NULL")
    copy("timings", run="run + shift")
    copy("answers", **renamed, id="id + shift", member=member)
    copy("votes", id="NULL", answer="answer + shift", member=member)
    copy("tickets", id="id || '-' || n", opening="opening || '-' || n")
    copy("request_log", id="NULL", hour="hour - back / 3600", at="at - back", member="member || '-' || n")
    db.execute("DELETE FROM request_log WHERE id <= (SELECT max(id) FROM request_log) - ?", (request_log.MAX_ROWS,))
    copy(
        "spend",
        then="ON CONFLICT DO UPDATE SET usd = usd + excluded.usd",
        day="date(day, -back || ' seconds')",
        member=member,
    )
    db.execute(
        "INSERT INTO outcome_changes SELECT created_at, status, ended_at - created_at, 1 FROM runs WHERE parent IS NULL"
    )
    db.commit()
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return db.execute("SELECT max(request) FROM runs WHERE agent = 'coder'").fetchone()[0]


async def open_seeded(stack, demo, runs, weeks):
    """Return a client of a console for a seeded copy of the demo's home, and the pages to time."""
    home = Path(stack.enter_context(TemporaryDirectory()))
    with (
        closing(sqlite3.connect(demo.home / "threadcrew.db")) as source,
        closing(sqlite3.connect(home / "threadcrew.db")) as db,
    ):
        source.backup(db)
        db.execute("PRAGMA synchronous = OFF")
        request = seed(db, runs, weeks)
    link = await stack.enter_async_context(Console(replace(demo, home=home), socket.create_server(("127.0.0.1", 0))))
    client = aiohttp.ClientSession(
        link.partition("open/")[0], cookie_jar=aiohttp.CookieJar(unsafe=True), raise_for_status=True
    )
    await (await stack.enter_async_context(client)).get(link)
    return client, {
        "overview": "./",
        "requests": "requests",
        "request": f"requests/{request}",
        "spend": "spend",
        "quality": "quality",
        "quality of 90 days": "quality?days=90",
        "refused": "requests?show=refused",
        "automation": "automation",
        "search": "requests?q=unlock",
        "search with no hit": "requests?q=zebra",
        "filter with no hit": "requests?outcome=killed&vote=down",
    }


async def measure(demo, runs, weeks, repeats):
    """Return each page's median milliseconds at both sizes. They take turns, so that other load falls on both."""
    async with AsyncExitStack() as stack:
        homes = [await open_seeded(stack, demo, *size) for size in zip((runs // 10, runs), weeks, strict=True)]
        figures = {}
        for page in homes[0][1]:
            times = [], []
            for _ in range(repeats):
                for (client, paths), taken in zip(homes, times, strict=True):
                    began = time.perf_counter()
                    await (await client.get(paths[page])).read()
                    taken.append((time.perf_counter() - began) * 1000)
            small, large = map(statistics.median, times)
            figures[page] = {"tenth_ms": round(small, 1), "ms": round(large, 1), "ratio": round(large / small, 2)}
        return figures


@click.command(help=__doc__)
@click.option("--runs", default=100_000, show_default=True)
@click.option("--repeats", default=7, show_default=True)
def main(runs, repeats):
    async def run():
        async with open_demo() as demo:
            for name, weeks in {"longer": (4, 40), "busier": (4, 4)}.items():
                click.echo(json.dumps({name: await measure(demo, runs, weeks, repeats)}))

    asyncio.run(run())


if __name__ == "__main__":
    main()
