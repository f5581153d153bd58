"""Every table, behind one name."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from threadcrew.core.clock import Clock

from .calls import Calls, Steps
from .database import Database, open_database
from .erasure import Erasure
from .files import Files
from .footnotes import Footnotes
from .forgettings import Forgettings
from .ledger import Ledger
from .memories import Memories
from .patches import Patches
from .posts import Posts
from .publications import Publications
from .reading import Reading
from .receipts import Receipts
from .reserves import StopNotes
from .retention import Retention
from .runs import Questions, Requests, Runs
from .schedules import Schedules
from .scrubbing import Scrubbing
from .servers import Servers
from .sessions import Inbox, Sessions, Transcript
from .tickets import Tickets
from .timeline import Timeline


class Store:
    def __init__(self, db: Database) -> None:
        self._db, self.clock = db, db.clock
        self.transaction, self.after_commit, self.checkpoint = db.transaction, db.after_commit, db.checkpoint
        self.bar, self.patiently, self.stop_notes = db.bar, db.patiently, StopNotes(db.home)
        self.requests, self.runs, self.questions = Requests(db), Runs(db), Questions(db)
        self.sessions, self.transcript, self.inbox = Sessions(db), Transcript(db), Inbox(db)
        self.calls, self.files = Calls(db), Files(db)
        self.steps = Steps(db, self.calls)
        self.memories, self.tickets, self.footnotes = Memories(db), Tickets(db), Footnotes(db)
        self.schedules, self.receipts = Schedules(db), Receipts(db)
        self.posts, self.reading = Posts(db), Reading(db)
        self.ledger, self.servers, self.erase = Ledger(db, self.requests, self.runs), Servers(db), Erasure(db)
        self.forgettings, self.retention, self.scrubbing = Forgettings(db), Retention(db), Scrubbing(db)
        self.patches, self.publications = Patches(db), Publications(db)
        self.timeline = Timeline(db)


@asynccontextmanager
async def open_store(home: Path, clock: Clock | None = None) -> AsyncIterator[Store]:
    async with open_database(home, clock) as database:
        yield Store(database)
