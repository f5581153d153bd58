"""The `Store`, through which the engine reaches every table."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from threadcrew.core.clock import Clock

from .contexts import Contexts
from .database import Database, open_database
from .deduplication import ReadMarkers, Receipts
from .deletions import Deletions, Evidence
from .disk_reserve import StopJournal
from .disk_usage import DiskUsage
from .erasure import Eraser, Erasures, OptOuts, Scrubber
from .heartbeat import Heartbeat
from .ledger import Ledger
from .patches import Patches
from .posts import Posts
from .request_log import RequestLog
from .retention import Retention
from .runs import Requests, Runs
from .server_settings import Servers
from .sessions import Directories, SavedFiles, Sessions
from .sources import SourceIndex
from .steps import Calls, Footnotes, Questions, Steps
from .stored_files import StoredFiles
from .table_rules import RuleRunner
from .timings import Timings
from .transcripts import Inbox, Transcript

T = TypeVar("T")


class Store:
    """Every table, and the database's transactions."""

    def __init__(self, db: Database) -> None:
        self._db, self.clock = db, db.clock
        self.transaction, self.after_commit, self.checkpoint = db.transaction, db.after_commit, db.checkpoint
        self.stop_journal = StopJournal(db.home)
        self.refuse_writes, self.retry_until_stored = db.refuse_writes, db.retry_until_stored
        self.requests, self.runs, self.questions = Requests(db), Runs(db), Questions(db)
        self.sessions, self.transcript, self.inbox = Sessions(db), Transcript(db), Inbox(db)
        self.calls, self.files = Calls(db), StoredFiles(db)
        self.steps = Steps(db, self.calls)
        self.sources, self.directories, self.saved_files = SourceIndex(db), Directories(db), SavedFiles(db)
        self.footnotes, self.timings = Footnotes(db), Timings(db)
        self.deletions, self.evidence, self.opt_outs = Deletions(db), Evidence(db), OptOuts(db)
        self.receipts, self.contexts = Receipts(db), Contexts(db)
        self.posts, self.read_markers = Posts(db), ReadMarkers(db)
        self.ledger, self.servers, self.eraser = Ledger(db, self.requests, self.runs), Servers(db), Eraser(db)
        self.erasures, self.retention, self.scrubber = Erasures(db), Retention(db), Scrubber(db)
        self.patches = Patches(db)
        self.disk_usage, self.request_log = DiskUsage(db), RequestLog(db)
        self.heartbeat, self.table_rules = Heartbeat(db), RuleRunner(db)
        self._feature_tables: dict[object, Any] = {}

    def __getitem__(self, table: Callable[[Database], T]) -> T:
        """Return a feature's table, given its class."""
        if table not in self._feature_tables:
            self._feature_tables[table] = table(self._db)
        return cast(T, self._feature_tables[table])

    def has_rows(self, table: str) -> bool:
        return bool(self._db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall())


@asynccontextmanager
async def open_store(home: Path, clock: Clock | None = None) -> AsyncIterator[Store]:
    async with open_database(home, clock) as database:
        yield Store(database)
