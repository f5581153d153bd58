"""Deletes in the background: what members have asked to have erased, and what has been kept long enough."""

import asyncio
import logging
from functools import partial

from threadcrew.core.errors import Refusal
from threadcrew.store.erasure import BATCH, Trash

from . import chores, timekeeping
from .crew import Crew
from .runs import forgetting
from .slices import Steps, in_slices

ROUND_SECONDS = 600
DIRECTORY_RETRY_SECONDS = 60
READER_RETRY_SECONDS = 1
REPACK_RETRY_SECONDS = 10
LARGE_BYTES = 64 * 2**20  # a database that takes over a second to rebuild
_LULL_PATIENCE_SECONDS = 3600
_REPACKING_SHARE, _UNNOTICED_SECONDS = 0.05, 0.5
_STOPPING_SECONDS = 2
_STUCK_DIRECTORY = "a working directory cannot be deleted, and the bot's log says why"
_AWAITS_A_LULL = "its last traces go when the database is rebuilt, which waits for a quiet moment"
_NOT_REPACKED = "the database cannot be rebuilt, and the bot's log says why"
_HELD_LOG = "another program is reading the bot's database"

log = logging.getLogger(__name__)


async def keep_house(crew: Crew) -> None:
    """The two go side by side, so that nobody's erasure waits for a month of old data."""
    repeat = partial(chores.repeat, crew, failure="old data could not be deleted", retry_seconds=ROUND_SECONDS)
    await asyncio.gather(repeat(_expire, asyncio.Event()), repeat(_erase, crew.erased))


async def _expire(crew: Crew) -> float:
    timekeeping.follow(crew)
    crew.throttle.prune()
    await in_slices(crew, _expired_rows(crew))
    crew.erased.set()
    return ROUND_SECONDS


def _expired_rows(crew: Crew) -> Steps:
    store = crew.store
    store.timeline.beat()
    if not timekeeping.doubted_seconds(crew):
        forgetting.begin_those_due(crew)
        yield from store.retention.markers()
        yield from store.retention.date_rows_from_the_future()
    while store.erase.posted_notices():
        yield
    if not (cutoff := timekeeping.retention_cutoff(crew)):
        return
    while session := store.sessions.idle_since(cutoff):
        store.erase.part_of(session)
        yield
    yield from store.retention.rows_before(cutoff)
    for keeper in crew.keepers:
        while keeper.expire(cutoff, BATCH):
            yield
    store.after_commit(lambda: store.scrubbing.delete_copies(made_before=cutoff))


async def _erase(crew: Crew) -> float | None:
    """Rows, then directories and files, then the traces. A wish is fulfilled only when all of those are gone."""
    store = crew.store
    wishes = store.forgettings.unfinished()
    for wish in wishes:
        if not wish.rows_gone:
            await in_slices(crew, forgetting.erase_rows(crew, wish))
    await in_slices(crew, _cleared_entries(crew))
    stuck = await _empty_trash(crew)
    await store.files.sweep()
    unpacked = ""
    if wishes:
        await asyncio.to_thread(store.scrubbing.delete_copies)
        unpacked = await _repack(crew)
        store.scrubbing.wanted = True
    while store.scrubbing.wanted and not await store.scrubbing.empty_log():
        for wish in wishes:
            forgetting.excuse(crew, wish, _HELD_LOG)
        if await crew.clock.wait(crew.erased, READER_RETRY_SECONDS):
            return 0
    for wish in wishes:
        if any(wish.member in trash.members for trash in stuck):
            forgetting.excuse(crew, wish, _STUCK_DIRECTORY)
        elif unpacked:
            forgetting.excuse(crew, wish, unpacked)
        else:
            forgetting.finish(crew, wish)
    return REPACK_RETRY_SECONDS if unpacked else DIRECTORY_RETRY_SECONDS if stuck else None


async def _repack(crew: Crew) -> str:
    """What keeps the database from being rebuilt, if anything. It holds up every write, so it must be rare."""
    scrubbing, began = crew.store.scrubbing, crew.clock.monotonic()
    if not scrubbing.owes_repacking:
        return ""
    if scrubbing.size > LARGE_BYTES and not crew.scheduler.idle:
        scrubbing.put_off_since = scrubbing.put_off_since or began
        if began - scrubbing.put_off_since < _LULL_PATIENCE_SECONDS:
            return _AWAITS_A_LULL
    if began < scrubbing.resting_until:
        return _AWAITS_A_LULL
    if not await scrubbing.repack():
        return _NOT_REPACKED
    took, scrubbing.put_off_since = crew.clock.monotonic() - began, None
    scrubbing.resting_until = began + took / _REPACKING_SHARE if took > _UNNOTICED_SECONDS else 0
    return ""


def _cleared_entries(crew: Crew) -> Steps:
    while crew.store.erase.cleared_entries():
        crew.store.scrubbing.wanted = True
        yield


async def _empty_trash(crew: Crew) -> list[Trash]:
    """Returns the directories that are left. None of them keeps another from being deleted."""
    stuck, after = [], ""
    while batch := crew.store.erase.trash(after):
        await crew.scheduler.stopped(_STOPPING_SECONDS)  # a killed command writes until it is dead
        emptied = []
        for trash in batch:
            try:
                await crew.workdirs.remove(trash.directory, _LastMemo(trash.memo))
            except Refusal as why:
                log.warning("working directory %s will be deleted later: %s", trash.directory, why)
                stuck.append(trash)
            else:
                emptied.append(trash.directory)
        with crew.store.transaction():
            for directory in emptied:
                crew.store.erase.emptied(directory)
        after = batch[-1].directory
        await asyncio.sleep(0)
    return stuck


class _LastMemo:
    """The memo of a session that no longer exists."""

    def __init__(self, values: dict[str, str]) -> None:
        self.get = values.get

    def set(self, name: str, value: str | None) -> None:
        """There is nowhere left to keep it."""
