"""Every table, behind one name."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from threadcrew.core.clock import Clock

from .calls import Calls, Steps
from .database import Database, open_database
from .erasure import Erasure
from .files import Files
from .ledger import Ledger, Servers
from .posts import Posts, Reading
from .reserves import StopNotes
from .runs import Questions, Requests, Runs
from .sessions import Inbox, Sessions, Transcript


class Store:
    def __init__(self, db: Database) -> None:
        self._db, self.clock = db, db.clock
        self.transaction, self.after_commit, self.scrub = db.transaction, db.after_commit, db.scrub
        self.bar, self.patiently, self.stop_notes = db.bar, db.patiently, StopNotes(db.home)
        self.requests, self.runs, self.questions = Requests(db), Runs(db), Questions(db)
        self.sessions, self.transcript, self.inbox = Sessions(db), Transcript(db), Inbox(db)
        self.calls, self.files = Calls(db), Files(db)
        self.steps = Steps(db, self.calls)
        self.posts, self.reading = Posts(db), Reading(db)
        self.ledger, self.servers, self.erase = Ledger(db), Servers(db), Erasure(db)

    def beat(self) -> float:
        """Record that the bot is up, and return the seconds since it last was. 0 for a new database."""
        (last,), now = self._db.execute("SELECT at FROM heartbeat").fetchone(), self._db.clock.now()
        self._db.execute("UPDATE heartbeat SET at = ?", (now,))
        return float(now - last) if last else 0


@asynccontextmanager
async def open_store(home: Path, clock: Clock | None = None) -> AsyncIterator[Store]:
    async with open_database(home, clock) as database:
        yield Store(database)
