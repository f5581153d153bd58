"""Deletes from working directories the attachments and long outputs whose source has been erased or hidden."""

import logging
from collections.abc import Iterable

from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import ReadOnlyMemo
from threadcrew.core.records import SavedFile
from threadcrew.core.sources import Sources
from threadcrew.documents import reader
from threadcrew.engine.crew import Crew
from threadcrew.store.erasure import BATCH_ROWS

WHOLE_DIRECTORY = ""  # as a row's path: its sources are what runs had read when they wrote there

log = logging.getLogger(__name__)


def list_recorded_reads(files: Iterable[SavedFile]) -> Sources:
    return tuple(source for file in files if file.path == WHOLE_DIRECTORY for source in file.sources)


async def delete_erased(crew: Crew) -> bool:
    """Delete every file that is marked as erased, and return whether none is left."""
    after, done = 0, True
    while files := crew.store.saved_files.list_erased(after, BATCH_ROWS):
        done, after = await delete_files(crew, files) and done, files[-1].id
    return done


async def delete_files(crew: Crew, files: Iterable[SavedFile]) -> bool:
    """Delete these files with their rows, and return whether all have gone. One whose worker is away stays."""
    store, done = crew.store, True
    for file in files:
        reader.cache.clear()  # it may hold this file's text
        owner = store.directories.find_by_name(file.session, file.directory) or store.sessions.get(file.session)
        try:
            await crew.workdirs.remove_file(file.directory, ReadOnlyMemo(owner.memo if owner else {}), file.path)
        except Refusal as why:
            log.warning("a file in working directory %s will be deleted later: %s", file.directory, why)
            done = False
        else:
            with store.transaction():
                store.saved_files.remove(file)
                store.scrubber.wal_needs_truncating = True
    return done
