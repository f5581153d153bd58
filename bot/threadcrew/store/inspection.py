"""Reads the database from outside the bot's process, while it runs or not. Nothing here changes or locks it."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

import aiosqlite

from threadcrew.core.llm.transcript import Message
from threadcrew.core.policy.views import OPERATOR, render_messages
from threadcrew.core.records import InboxItem, Run, ServerSettings, Step, StoredCall, TranscriptEntry

from .activity import ActivityReports
from .contexts import ShownContext, insert_contexts
from .database import (
    DATABASE_FILE,
    StoreError,
    apply_migrations,
    migration_scripts,
    read_format_version,
    require_not_emptied,
)
from .ledger import SpendReports
from .quality import QualityFilter, QualityReport, QualityReports
from .table import R, fetch_records

_MAX_CANDIDATES = 20


@asynccontextmanager
async def open_read_only(path: Path) -> AsyncIterator[aiosqlite.Connection]:
    require_not_emptied(path)
    try:
        async with aiosqlite.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None) as db:
            yield db
    except sqlite3.DatabaseError as error:
        raise StoreError(f"Cannot read {path}: {error}.") from None


async def check_database(path: Path) -> int:
    """Check that a database is whole and that this release can open it, and return its format."""
    async with open_read_only(path) as db:
        version = await read_format_version(db, path)
        ((verdict,),) = await db.execute_fetchall("PRAGMA quick_check(1)")
    if verdict != "ok":
        raise StoreError(f"{path} is damaged: {verdict}.")
    return version


@asynccontextmanager
async def open_snapshot(path: Path) -> AsyncIterator[aiosqlite.Connection | None]:
    """Yield a consistent view of the database in today's format, or None where the bot has never run."""
    if not path.exists():
        yield None
        return
    async with open_read_only(path) as db:
        await db.execute("BEGIN")
        version = await read_format_version(db, path)
        if not 0 < version < len(migration_scripts()):
            yield db if version else None
            return
        # An older bot may be running on the file, so a copy is migrated. SQLite deletes one that has no name.
        async with aiosqlite.connect("", isolation_level=None) as copy:
            await db.backup(copy)
            await apply_migrations(copy, version)
            yield copy


@asynccontextmanager
async def open_inspector(home: Path, *, or_empty: bool = False) -> AsyncIterator["Inspector | None"]:
    """Yield an `Inspector` for the home. Where the bot has never run, yield None, or one that finds nothing."""
    async with open_snapshot(home / DATABASE_FILE) as db:
        if db or not or_empty:
            yield Inspector(db) if db else None
            return
    async with aiosqlite.connect(":memory:", isolation_level=None) as empty:
        await apply_migrations(empty, 0)
        yield Inspector(empty)


@asynccontextmanager
async def open_spend_reports(home: Path) -> AsyncIterator[SpendReports | None]:
    """Yield the spend reports of a home of any format, or None where the bot has never run."""
    async with open_snapshot(home / DATABASE_FILE) as db:
        yield SpendReports(db) if db else None


async def read_quality_report(home: Path, of: QualityFilter) -> QualityReport:
    """Return the report of a home of any format. It is empty where the bot has never run."""
    async with open_snapshot(home / DATABASE_FILE) as db:
        return await QualityReports(db).build(of) if db else QualityReport()


class Inspector:
    """Reads runs, transcripts and servers for the command line and the console."""

    def __init__(self, db: aiosqlite.Connection) -> None:
        self._db = db
        self.activity, self.spend, self.quality = ActivityReports(db), SpendReports(db), QualityReports(db)

    async def runs(self, *, with_turns: bool = False) -> list[tuple[Run, str]]:
        """Return the runs, oldest first, each with its session's mode."""
        modes = {row[0]: row[1] for row in await self._db.execute_fetchall("SELECT key, mode FROM sessions")}
        runs = await self.read_all(Run, f"runs WHERE {'TRUE' if with_turns else 'number IS NOT NULL'} ORDER BY seq")
        return [(run, modes[run.session]) for run in runs]

    async def server(self, guild: str) -> ServerSettings:
        return next(
            iter(await self.read_all(ServerSettings, "servers WHERE guild = :guild", guild=guild)),
            ServerSettings(guild=guild),
        )

    async def find_runs(self, target: str) -> list[Run]:
        """Return the newest runs that a target can mean.

        It is tried as a number, a name, a label and the start of an id, in that order.
        `last` is a turn only where there is no other run.
        """
        if target.lower() == "last":
            return await self.read_all(Run, "runs WHERE number IS NOT NULL ORDER BY seq DESC LIMIT 1") or (
                await self.read_all(Run, "runs ORDER BY seq DESC LIMIT 1")
            )
        conditions = (
            "number = ltrim(:target, '#')",
            "name = :target",
            "label = :target",
            "instr(id, lower(:target)) = 1",
        )
        for condition in conditions if target else ():
            clause = f"runs WHERE {condition} ORDER BY seq DESC LIMIT {_MAX_CANDIDATES}"
            if found := await self.read_all(Run, clause, target=target):
                return found
        return []

    async def transcript(self, of: Literal["id", "session"], key: str) -> list[Message]:
        """Return a run's part of its session, or the whole session, with the step under way and the unread inbox."""
        runs = f"(SELECT id FROM runs WHERE {of} = :key)"
        own = (
            "session = :key"
            if of == "session"
            else "session = (SELECT session FROM runs WHERE id = :key) AND run = :key"
        )
        uncleared = "id > coalesce((SELECT until FROM cleared WHERE cleared.session = transcript.session), 0)"
        entries = await self.read_all(TranscriptEntry, f"transcript WHERE {own} AND {uncleared} ORDER BY id", key=key)
        for step in await self.read_all(Step, f"steps WHERE run IN {runs}", key=key):
            (run,) = await self.read_all(Run, "runs WHERE id = :run", run=step.run)
            calls = await self.read_all(StoredCall, "calls WHERE run = :run", run=step.run)
            entries += step.to_entries(run, calls, missing="(not finished)")
        entries = insert_contexts(entries, await self.read_all(ShownContext, f"contexts WHERE run IN {runs}", key=key))
        # What a child's run leaves unread no longer names it, and is shown with the last run of its session.
        is_last = "seq = (SELECT max(seq) FROM runs AS later WHERE later.session = runs.session)"
        left = f"run IS NULL AND session IN (SELECT session FROM runs WHERE {of} = :key AND number AND {is_last})"
        unread = await self.read_all(
            InboxItem, f"inbox WHERE ({own} AND run IS NOT NULL) OR ({left}) ORDER BY id", key=key
        )
        return render_messages(entries, OPERATOR) + [Message("user", item.text) for item in unread]

    async def read_all(self, record: type[R], source: str, **values: str) -> list[R]:
        """Read any table's records. `source` is the query's text after FROM."""
        return await fetch_records(self._db, record, source, **values)
