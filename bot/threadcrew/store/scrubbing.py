"""Where deleted words linger once their rows are gone: the log, unused corners of pages, and a migration's copy."""

import logging
import math
import shutil
import sqlite3

from .database import DATABASE, Database

MAX_INLINE_BYTES = 2 * 2**20  # rebuilt so quickly that no write need be turned away

log = logging.getLogger(__name__)


class Scrubbing:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.wanted = False  # the log holds something that a member has asked to have deleted
        self.resting_until = 0.0  # on the monotonic clock: no rebuilding before then
        self.put_off_since: float | None = None

    async def empty_log(self) -> bool:
        """False while another process, such as a backup, still reads from it."""
        self.wanted = False
        emptied = await self._db.checkpoint("TRUNCATE")
        self.wanted |= not emptied
        return emptied

    def owe_repacking(self) -> None:
        """`secure_delete` overwrites a row, but not the copies left behind when SQLite moved it between pages."""
        self._db.execute("UPDATE heartbeat SET owes_repacking = TRUE")

    @property
    def owes_repacking(self) -> bool:
        return bool(self._db.execute("SELECT owes_repacking FROM heartbeat").fetchone()[0])

    @property
    def size(self) -> int:
        """Of the pages in use."""
        pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return int(self._db.execute(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}").fetchone()[0])

    async def repack(self) -> bool:
        """Rebuild the file from its rows. False if that cannot be done just now."""
        if shutil.disk_usage(self._db.home).free < 3 * self.size:
            log.warning("the disk has no room to rebuild the database")
            return False
        try:
            if self.size <= MAX_INLINE_BYTES:
                self._db.execute("VACUUM")
            else:
                await self._db.vacuum()
            self._db.execute("UPDATE heartbeat SET owes_repacking = FALSE")
        except sqlite3.OperationalError as error:
            log.warning("cannot rebuild the database: %s", error)
            return False
        self.wanted = True
        return True

    def delete_copies(self, made_before: float = math.inf) -> None:
        for copy in self._db.home.glob(f"{DATABASE}.v*.bak*"):
            if copy.stat().st_mtime < made_before:
                copy.unlink()
                log.info("deleted %s, the copy from before a migration, as it holds what has been erased", copy)
