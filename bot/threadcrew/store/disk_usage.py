"""Finds whose each working directory and each big stored file is, and whether it is in use."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from .database import Database

_DIRECTORIES = """
    SELECT member, session, directories.directory, touched_at FROM directories JOIN sessions ON key = session
    WHERE directories.directory IN (SELECT value FROM json_each(?1))
    UNION ALL SELECT owner, key, directory, touched_at FROM sessions
    WHERE owner != '' AND directory IN (SELECT value FROM json_each(?1))
    ORDER BY 4"""
# A file of no run's result is taken to be of the run that was then the newest in its session.
_FILES = """
    SELECT coalesce(
        (SELECT member FROM runs WHERE runs.id = files.run),
        (SELECT member FROM runs WHERE session = files.session AND started_at <= files.created_at ORDER BY seq DESC),
        ''
    ), coalesce(session, ''), size, id, EXISTS (SELECT 1 FROM patches WHERE file = files.id)
    FROM files INDEXED BY files_on_disk WHERE path IS NOT NULL ORDER BY 5, id"""


class DiskItem(NamedTuple):
    """A working directory, or else a stored file, that takes a member's share of the disk."""

    member: str
    session: str
    size: int
    file: int = 0
    is_patch: bool = False
    directory: str = ""


class DiskUsage:
    def __init__(self, db: Database) -> None:
        self._db = db

    def list_all(self, directory_sizes: Mapping[str, int]) -> list[DiskItem]:
        """List them in the order in which they may go: directories, files and last patches, each oldest first."""
        rows = self._db.execute(_DIRECTORIES, (json.dumps(list(directory_sizes)),))
        directories = {name: DiskItem(who, key, directory_sizes[name], directory=name) for who, key, name, _ in rows}
        return [*directories.values(), *(DiskItem(*row) for row in self._db.execute(_FILES))]

    def is_idle(self, item: DiskItem) -> bool:
        """Whether no live run and no unsent post can need it."""
        if item.directory:
            users = """SELECT 1 FROM runs INDEXED BY live_runs_by_session WHERE ended_at IS NULL AND session = ?1 AND (
                member IN (SELECT member FROM directories WHERE session = ?1 AND directory = ?2)
                OR NOT EXISTS (SELECT 1 FROM directories WHERE session = ?1 AND directory = ?2))"""
            return not self._db.execute(users, (item.session, item.directory)).fetchone()
        # A request may hand its files to any of its runs, in other sessions too.
        users = """SELECT 1 FROM runs JOIN requests ON requests.id = request
            WHERE ended_at IS NULL AND runs.member = ?1
            AND requests.created_at <= (SELECT created_at FROM files WHERE id = ?3)
            UNION ALL SELECT 1 FROM runs WHERE ended_at IS NULL AND member = ?1 AND session = ?2
            UNION ALL SELECT 1 FROM requests JOIN runs ON request = requests.id, json_each(attachments)
            WHERE ended_at IS NULL AND json_extract(value, '$.file') = ?3
            UNION ALL SELECT 1 FROM posts WHERE due IS NOT NULL AND session = ?2"""
        return not self._db.execute(users, (item.member, item.session, item.file)).fetchone()

    def find_last_run(self, session: str, member: str) -> str | None:
        """Return the id of a member's last run in a session."""
        query = "SELECT id FROM runs WHERE session = ? AND member = ? ORDER BY seq DESC"
        row = self._db.execute(query, (session, member)).fetchone()
        return str(row[0]) if row else None
