"""Opens, locks and migrates the database file, runs its transactions, and syncs them to the disk.

Two connections share it. A transaction is a few indexed statements that wait for no disk, so it runs on the event loop:
nothing can come between its reads and its writes, and no cancellation can leave it open. Whatever waits for the disk or
grows with the data (checkpoints, migrations, backups, reports) goes through aiosqlite's thread.
"""

import asyncio
import fcntl
import itertools
import logging
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, TypeVar

import aiosqlite

from threadcrew.core.clock import Clock
from threadcrew.core.errors import DatabaseLocked, DatabaseRebuilding, DiskFull, WriteFailed

from . import disk_reserve

DATABASE_FILE = "threadcrew.db"
_LOCK_FILE = "lock"  # not empty once the home has had a database
_SYNC_SECONDS = 1
_SYNCS_PER_CACHE_CLEAR = 10  # rows stay cached through most model calls, and memory stays flat
_ROWS_PER_CHECKPOINT = 500
_NESTED = nullcontext()
_ERRORS_BY_CODE = {
    sqlite3.SQLITE_FULL: DiskFull,
    sqlite3.SQLITE_BUSY: DatabaseLocked,
    sqlite3.SQLITE_IOERR: WriteFailed,
    sqlite3.SQLITE_CANTOPEN: WriteFailed,
    sqlite3.SQLITE_READONLY: WriteFailed,
}

T = TypeVar("T")
Cache = dict[object, Any]  # a table's rows, by key

log = logging.getLogger(__name__)


class StoreError(Exception):
    """The database cannot be opened. The message is for the operator."""


@dataclass(frozen=True, slots=True)
class _Transaction:
    """The context of a transaction. A generator would do, at several times the cost."""

    begin: Callable[[], None]
    commit: Callable[[], None]
    roll_back: Callable[[BaseException], None]

    def __enter__(self) -> None:
        self.begin()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.commit()
        else:
            self.roll_back(error)


class Database:
    """The open database: one connection for the event loop, and `background` for slow work."""

    def __init__(
        self, home: Path, connection: sqlite3.Connection, background: aiosqlite.Connection, clock: Clock
    ) -> None:
        self.home, self.background, self.clock = home, background, clock
        self.execute = connection.execute
        self.sourced_tables: dict[str, Any] = {}  # by name, each `SourcedTable`
        self._connection = connection
        self._transaction = _Transaction(self._begin, self._commit, self._roll_back)
        self._caches: list[Cache] = []
        self._commit_callbacks: list[Callable[[], object]] = []
        self._changed, self._checkpointing = asyncio.Event(), asyncio.Lock()
        self._write_error: WriteFailed | None = None
        self._rebuilding = False
        self._last_failure: type[WriteFailed] | None = None

    def transaction(self) -> AbstractContextManager[None]:
        """Return a context that commits on success and rolls back on an error.

        Never await inside one. A nested transaction is part of the outer one.
        """
        return _NESTED if self._connection.in_transaction else self._transaction

    def _begin(self) -> None:
        if self._rebuilding:
            raise DatabaseRebuilding
        if self._write_error:
            raise type(self._write_error)(*self._write_error.args)
        self._commit_callbacks = []
        self._execute_or_roll_back("BEGIN IMMEDIATE")

    def _commit(self) -> None:
        self._execute_or_roll_back("COMMIT")
        self._last_failure = None
        self._changed.set()
        for callback in self._commit_callbacks:
            try:
                callback()
            except (Exception, WriteFailed):  # the commit stands, so the other callbacks must still run
                log.exception("something that was to follow a write broke")

    def _execute_or_roll_back(self, statement: str) -> None:
        try:
            self.execute(statement)
        except BaseException as error:
            self._roll_back(error)
            raise

    def _roll_back(self, error: BaseException) -> None:
        """Undo the transaction. If the error means that nothing can be stored now, raise its `WriteFailed`."""
        self._connection.rollback()
        self._clear_caches()
        if trouble := _classify_write_failure(error):
            if trouble is not self._last_failure:
                log.warning("%s So writes wait (%s)", trouble.cause, error)
            if trouble is not DatabaseLocked:
                disk_reserve.release_endings_reserve(self.home)
            self._last_failure = trouble
            raise trouble(str(error)) from error

    def new_cache(self) -> Cache:
        """Return a row cache that is emptied whenever its rows may be stale."""
        self._caches.append(cache := Cache())
        return cache

    def _clear_caches(self) -> None:
        for cache in self._caches:
            cache.clear()

    def execute_bulk(self, statement: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        """Empty the row caches and execute a statement, for work that may change cached rows without knowing which."""
        self._clear_caches()
        return self.execute(statement, values)

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    def refuse_writes(self, trouble: WriteFailed | None) -> None:
        """Make every transaction fail with this error, until this is called with None."""
        self._write_error = trouble

    async def retry_until_stored(self, write: Callable[[], T]) -> T:
        """Repeat a transaction until it is stored, for what would be lost or paid for twice if it were given up."""
        while True:
            try:
                return write()
            except WriteFailed as trouble:
                await self.clock.sleep(trouble.retry_seconds)

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Call a function once the open transaction commits, or at once if none is open.

        Whatever the world can see waits until the reason for it is stored.
        """
        if self._connection.in_transaction:
            self._commit_callbacks.append(callback)
        else:
            callback()

    async def keep_synced(self) -> None:
        """Sync the write-ahead log a second after each commit, so that it survives the machine's death too.

        Checkpoints are rarer, because the commit after one starts the log afresh, and waits for the disk to say so.
        """
        copied = 0
        for syncs in itertools.count(1):
            await self._changed.wait()
            await asyncio.sleep(_SYNC_SECONDS)
            self._changed.clear()
            if syncs % _SYNCS_PER_CACHE_CLEAR == 0:
                self._clear_caches()
            if self._connection.total_changes - copied < _ROWS_PER_CHECKPOINT:
                await asyncio.to_thread(self._sync_wal)
            else:
                copied = self._connection.total_changes
                await self.checkpoint("PASSIVE")

    def _sync_wal(self) -> None:
        try:
            with (self.home / f"{DATABASE_FILE}-wal").open("rb") as file:
                os.fsync(file)
        except OSError as error:
            log.warning("cannot sync the database: %s", error)

    async def vacuum(self) -> None:
        """Rebuild the database file in the background.

        Writes wait meanwhile, as they do for any lock, but reads and the event loop go on.
        """
        async with self._checkpointing:
            self._rebuilding = True
            try:
                await self.background.executescript("VACUUM")
            except asyncio.CancelledError:
                await self.background.interrupt()
                raise
            finally:
                self._rebuilding = False

    async def checkpoint(self, mode: Literal["PASSIVE", "TRUNCATE"]) -> bool:
        """Copy the write-ahead log to the database. False if that fell short, as it does beside a reader."""
        try:
            async with self._checkpointing:  # or one of our own would pass for a reader
                ((busy, written, copied),) = await self.background.execute_fetchall("PRAGMA wal_checkpoint(PASSIVE)")
                if mode == "TRUNCATE":
                    # This takes the write lock, so it is done where the writes are. Next to nothing is left to copy.
                    ((busy, written, copied),) = self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        except sqlite3.OperationalError as error:
            log.warning("cannot checkpoint the database: %s", error)
            return False
        return bool(not busy and copied == written)


def migration_scripts() -> list[str]:
    """Return the SQL of each migration, in order."""
    scripts = (files(__package__) / "migrations").iterdir()
    return [script.read_text() for script in sorted(scripts, key=lambda script: script.name)]


@contextmanager
def lock_home(home: Path) -> Iterator[None]:
    """Create the home if need be and hold its lock, so that only one bot runs on it."""
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        home.chmod(0o700)
        lock = (home / _LOCK_FILE).open("a")
    except OSError as error:
        raise StoreError(f"Cannot use {home} as the home: {error.strerror}. Set THREADCREW_HOME.") from None
    with lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if is_home_locked(home):
                raise StoreError(f"Another threadcrew is already running on {home}.")
            time.sleep(0.01)  # only a reader has it, for the moment that `is_home_locked` takes
        yield


def is_home_locked(home: Path) -> bool:
    """Whether a bot is running on the home. It changes nothing there."""
    try:
        with (home / _LOCK_FILE).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@asynccontextmanager
async def open_database(home: Path, clock: Clock | None = None) -> AsyncIterator[Database]:
    """Lock the home, then open and migrate its database. This is for the one process that runs the engine there."""
    path = home / DATABASE_FILE
    async with AsyncExitStack() as stack:
        stack.enter_context(lock_home(home))
        disk_reserve.make_room_to_start(home)
        require_not_emptied(path)
        try:
            # Neither connection waits for a lock: either would hold up the event loop while it did.
            background = await stack.enter_async_context(aiosqlite.connect(path, isolation_level=None, timeout=0))
            await _migrate(background, path)
            connection = stack.enter_context(
                closing(sqlite3.connect(path, isolation_level=None, timeout=0, cached_statements=512))
            )
            for pragma in ("synchronous=NORMAL", "foreign_keys=ON", "secure_delete=ON", "wal_autocheckpoint=8000"):
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.DatabaseError as error:
            raise StoreError(f"Cannot open {path}: {error}.") from None
        disk_reserve.create_reserves(home)
        with suppress(OSError):
            (home / _LOCK_FILE).write_text("used\n")
        database = Database(home, connection, background, clock or Clock())
        syncing = asyncio.create_task(database.keep_synced(), name="checkpoints")
        stack.callback(syncing.cancel)
        yield database


async def read_format_version(connection: aiosqlite.Connection, path: Path) -> int:
    """Return the database's format, or raise `StoreError` if it is newer than this release."""
    ((version,),) = await connection.execute_fetchall("PRAGMA user_version")
    if version > len(migration_scripts()):
        raise StoreError(f"{path} was written by a newer threadcrew (format {version}). Upgrade threadcrew to open it.")
    return int(version)


def require_not_emptied(path: Path) -> None:
    """Refuse an empty database file in a home that has been used.

    To start afresh in silence would lift every block and budget. Call it before SQLite deletes the log as stale.
    """
    if not path.exists() or path.stat().st_size:
        return
    home = path.parent
    traces = (
        home / _LOCK_FILE,
        home / disk_reserve.ENDINGS_RESERVE,
        home / f"{DATABASE_FILE}-wal",
        *home.glob("work/*"),
    )
    if any(trace.exists() and trace.stat().st_size for trace in traces):
        raise StoreError(
            f"{path} is empty, but this home has been used, so its data is lost. "
            "Restore a backup into a new home, or delete the file to start afresh."
        )


async def _migrate(connection: aiosqlite.Connection, path: Path) -> None:
    version = await read_format_version(connection, path)
    # A commit writes every page that it touches, and most get one short row. Only a new file takes the page size.
    for pragma in ("page_size=2048", "journal_mode=WAL", "secure_delete=ON"):
        await connection.execute_fetchall(f"PRAGMA {pragma}")
    if 0 < version < len(migration_scripts()):
        async with aiosqlite.connect(path.with_name(f"{path.name}.v{version}.bak")) as copy:
            await connection.backup(copy)
    await apply_migrations(connection, version)
    await connection.executescript("PRAGMA shrink_memory")  # this connection is idle from now on


async def apply_migrations(connection: aiosqlite.Connection, version: int) -> None:
    """Apply each migration after format `version`, in a transaction of its own."""
    for number, script in enumerate(migration_scripts()[version:], version + 1):
        await connection.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")


def is_write_failure(error: Exception) -> bool:
    """Whether an error inside a transaction means that nothing can be stored now, and so must reach its end."""
    return _classify_write_failure(error) is not None


def _classify_write_failure(error: BaseException) -> type[WriteFailed] | None:
    return _ERRORS_BY_CODE.get(error.sqlite_errorcode & 0xFF) if isinstance(error, sqlite3.OperationalError) else None
