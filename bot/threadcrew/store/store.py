"""The `Store`, through which the engine reaches every table."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from threadcrew.core.clock import Clock

from .database import Database, open_database
from .deduplication import ReadMarkers, Receipts
from .disk_reserve import StopJournal
from .erasure import Eraser, Erasures, Scrubber
from .heartbeat import Heartbeat
from .ledger import Ledger
from .memories import Memories
from .patches import Patches
from .posts import Posts
from .publications import Publications
from .retention import Retention
from .runs import Calls, Footnotes, Questions, Requests, Runs, Steps
from .schedules import Schedules
from .server_settings import Servers
from .sessions import Inbox, Sessions, Transcript
from .stored_files import StoredFiles
from .tickets import Tickets


class Store:
    """Every table, and the database's transactions."""

    def __init__(self, db: Database) -> None:
        self._db, self.clock = db, db.clock
        self.transaction, self.after_commit, self.checkpoint = db.transaction, db.after_commit, db.checkpoint
        self.refuse_writes, self.retry_until_stored, self.stop_journal = (
            db.refuse_writes,
            db.retry_until_stored,
            StopJournal(db.home),
        )
        self.requests, self.runs, self.questions = Requests(db), Runs(db), Questions(db)
        self.sessions, self.transcript, self.inbox = Sessions(db), Transcript(db), Inbox(db)
        self.calls, self.files = Calls(db), StoredFiles(db)
        self.steps = Steps(db, self.calls)
        self.memories, self.tickets, self.footnotes = Memories(db), Tickets(db), Footnotes(db)
        self.schedules, self.receipts = Schedules(db), Receipts(db)
        self.posts, self.read_markers = Posts(db), ReadMarkers(db)
        self.ledger, self.servers, self.eraser = Ledger(db, self.requests, self.runs), Servers(db), Eraser(db)
        self.erasures, self.retention, self.scrubber = Erasures(db), Retention(db), Scrubber(db)
        self.patches, self.publications = Patches(db), Publications(db)
        self.heartbeat = Heartbeat(db)


@asynccontextmanager
async def open_store(home: Path, clock: Clock | None = None) -> AsyncIterator[Store]:
    async with open_database(home, clock) as database:
        yield Store(database)
