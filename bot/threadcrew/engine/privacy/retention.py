"""Deletes in the background: data that has expired, and the rows, files and traces of members who are being erased."""

import asyncio
import logging
from functools import partial

from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import ReadOnlyMemo
from threadcrew.core.i18n import N_
from threadcrew.documents import reader
from threadcrew.engine import background_work
from threadcrew.engine.background_work import WorkSteps, run_in_batches
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import disk_space
from threadcrew.engine.runs import saved_files
from threadcrew.store.erasure import TrashedDirectory

from . import guest_files, tables, words
from .erasure import erase_rows, report_delay, report_finished, start_due_erasures

ROUND_SECONDS = 600
DIRECTORY_RETRY_SECONDS = 60
READER_RETRY_SECONDS = 1
REPACK_RETRY_SECONDS = 10
LARGE_BYTES = 64 * 2**20  # a database that takes over a second to rebuild
_MAX_IDLE_WAIT_SECONDS = 3600
_REPACKING_SHARE, _UNNOTICED_SECONDS = 0.05, 0.5
_STOPPING_SECONDS = 2
_STUCK_DIRECTORY = N_("a working directory cannot be deleted, and the bot's log says why")
_WAITS_FOR_IDLE = N_("its last traces go when the database is rebuilt, which waits for a quiet moment")
_NOT_REPACKED = N_("the database cannot be rebuilt, and the bot's log says why")
_BLOCKED_BY_READER = N_("another program is reading the bot's database")

log = logging.getLogger(__name__)


async def run_cleanup(crew: Crew) -> None:
    """Run expiry and erasure side by side for ever, so that nobody's erasure waits for a month of old data."""
    repeat = partial(
        background_work.run_periodically, crew, failure="old data could not be deleted", retry_seconds=ROUND_SECONDS
    )
    await asyncio.gather(repeat(_expire_old_data, asyncio.Event()), repeat(_finish_erasures, crew.cleanup_needed))


def get_cutoff(crew: Crew) -> float:
    """Return the time before which data has expired, or 0 if it is kept for ever."""
    days = crew.settings.retention_days
    return crew.store.heartbeat.trusted_time() - days * 86400 if days else 0


async def _expire_old_data(crew: Crew) -> float:
    crew.rate_limiter.prune()
    await run_in_batches(crew, _delete_expired_rows(crew))
    crew.cleanup_needed.set()
    return ROUND_SECONDS


def _delete_expired_rows(crew: Crew) -> WorkSteps:
    store = crew.store
    store.heartbeat.beat()
    start_due_erasures(crew)
    if store.heartbeat.is_clock_trusted():
        yield from store.retention.reset_future_timestamps()
    cutoff = get_cutoff(crew)
    for _step in tables.expire_rows(crew, cutoff):
        store.scrubber.wal_needs_truncating = True
        yield
    store.after_commit(lambda: store.scrubber.delete_migration_backups(made_before=cutoff))


async def _finish_erasures(crew: Crew) -> float | None:
    """Delete rows, then directories and files, then the traces.

    An erasure is reported done only when all of those are gone.
    """
    store = crew.store
    erasures = store.erasures.unfinished()
    for erasure in erasures:
        if not erasure.rows_gone:
            await run_in_batches(crew, erase_rows(crew, erasure))
    await run_in_batches(crew, words.finish_deletions(crew))
    await run_in_batches(crew, _delete_cleared_entries(crew))
    stuck = await _empty_trash(crew)
    files_left = not await saved_files.delete_erased(crew)
    await store.files.delete_orphans()
    await disk_space.make_room(crew, None, 0)
    obstacle = ""
    if erasures:
        await asyncio.to_thread(store.scrubber.delete_migration_backups)
        obstacle = await _repack_database(crew)
        store.scrubber.wal_needs_truncating = True
    while store.scrubber.wal_needs_truncating and not await store.scrubber.truncate_wal():
        for erasure in erasures:
            report_delay(crew, erasure, _BLOCKED_BY_READER)
        if await crew.clock.wait(crew.cleanup_needed, READER_RETRY_SECONDS):
            return 0
    for erasure in erasures:
        if files_left or any(erasure.member in trash.members for trash in stuck):
            report_delay(crew, erasure, _STUCK_DIRECTORY)
        elif obstacle:
            report_delay(crew, erasure, obstacle)
        else:
            report_finished(crew, erasure)
    return REPACK_RETRY_SECONDS if obstacle else DIRECTORY_RETRY_SECONDS if stuck or files_left else None


async def _repack_database(crew: Crew) -> str:
    """Rebuild the database if that is due, and return what prevents it, if anything.

    It holds up every write, so it must be rare.
    """
    scrubbing, began = crew.store.scrubber, crew.clock.monotonic()
    if not scrubbing.needs_vacuum:
        return ""
    if scrubbing.used_bytes > LARGE_BYTES and not crew.scheduler.is_idle:
        scrubbing.postponed_since = scrubbing.postponed_since or began
        if began - scrubbing.postponed_since < _MAX_IDLE_WAIT_SECONDS:
            return _WAITS_FOR_IDLE
    if began < scrubbing.next_vacuum_at:
        return _WAITS_FOR_IDLE
    if not await scrubbing.vacuum():
        return _NOT_REPACKED
    took, scrubbing.postponed_since = crew.clock.monotonic() - began, None
    scrubbing.next_vacuum_at = began + took / _REPACKING_SHARE if took > _UNNOTICED_SECONDS else 0
    return ""


def _delete_cleared_entries(crew: Crew) -> WorkSteps:
    while crew.store.eraser.delete_cleared_batch():
        crew.store.scrubber.wal_needs_truncating = True
        yield


async def _empty_trash(crew: Crew) -> list[TrashedDirectory]:
    """Delete the working directories of erased sessions, and return those that are left.

    None of them holds up another.
    """
    stuck, after = [], ""
    while batch := crew.store.eraser.list_trash(after):
        await crew.scheduler.wait_for_cancelled(_STOPPING_SECONDS)  # a killed command writes until it is dead
        emptied = []
        for trash in batch:
            losses = await guest_files.rescue(crew, trash)
            try:
                reader.cache.clear()  # it may hold the text of a file in there
                await crew.workdirs.remove(trash.directory, ReadOnlyMemo(trash.memo))
            except Refusal as why:
                log.warning("working directory %s will be deleted later: %s", trash.directory, why)
                stuck.append(trash)
            else:
                emptied.append((trash, losses))
        with crew.store.transaction():
            for trash, losses in emptied:
                crew.store.eraser.remove_from_trash(trash.directory)
                guest_files.report_losses(crew, trash, losses)
        after = batch[-1].directory
        await asyncio.sleep(0)
    return stuck
