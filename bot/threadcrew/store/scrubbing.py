"""Where deleted words linger once their rows are gone: the log, unused corners of pages, and a migration's copy."""

import logging
import math
import sqlite3

from .database import DATABASE, Database

MAX_REPACKED_BYTES = 8 * 2**20  # rebuilding holds up every write, so a bigger database waits for the next start

log = logging.getLogger(__name__)


class Scrubbing:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.wanted = False  # the log holds something that a member has asked to have deleted

    async def empty_log(self) -> bool:
        """False while another process, such as a backup, still reads from it."""
        self.wanted = False
        emptied = await self._db.checkpoint("TRUNCATE")
        self.wanted |= not emptied
        return emptied

    def owe_repacking(self) -> None:
        """`secure_delete` overwrites a row, but not the copies left behind when SQLite moved it between pages."""
        self._db.execute("UPDATE heartbeat SET owes_repacking = TRUE")

    def repack_if_small(self) -> None:
        execute = self._db.execute
        used = "SELECT (page_count - freelist_count) * page_size"
        (size,) = execute(f"{used} FROM pragma_page_count, pragma_freelist_count, pragma_page_size").fetchone()
        if size <= MAX_REPACKED_BYTES:
            self.repack()

    def repack(self) -> bool:
        """Rebuild the file from its rows, if that is owed. Says whether it did."""
        if self._db.execute("SELECT owes_repacking FROM heartbeat").fetchone() == (0,):
            return False
        try:
            self._db.execute("VACUUM")
            self._db.execute("UPDATE heartbeat SET owes_repacking = FALSE")
        except sqlite3.OperationalError as error:
            log.warning("cannot rebuild the database until the next start: %s", error)
            return False
        self.wanted = True
        return True

    def delete_copies(self, made_before: float = math.inf) -> None:
        for copy in self._db.home.glob(f"{DATABASE}.v*.bak*"):
            if copy.stat().st_mtime < made_before:
                copy.unlink()
                log.info("deleted %s, the copy from before a migration, as it holds what has been erased", copy)
