"""Shares out the disk near its floor: whoever holds most gives up idle files, and is the only one to be refused."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial

from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import Post
from threadcrew.core.errors import Refusal, WriteFailed
from threadcrew.core.files.disk import NEAR_BYTES, NO_ROOM, measure_room
from threadcrew.core.files.workdir import ReadOnlyMemo
from threadcrew.core.i18n import _
from threadcrew.core.policy import shares
from threadcrew.core.records import new_id
from threadcrew.core.sources import BOT
from threadcrew.engine.crew import Crew
from threadcrew.engine.outbox import request_dm_fallback
from threadcrew.store.disk_usage import DiskItem
from threadcrew.store.stored_files import StagedContent

log = logging.getLogger(__name__)


class _ReclaimLock(asyncio.Lock):
    """Lets one write at a time make room, so that two do not each delete for the same lack."""


def is_near_floor(crew: Crew, size: int = 0) -> bool:
    return _measure_room(crew) - size < NEAR_BYTES


async def make_room(crew: Crew, member: str | None, size: int) -> int:
    """Make room for a member's write, or with None for nobody's, and return how many bytes it still lacks.

    The last tenth is kept from whoever holds most. Nobody's files go for a member who holds more than they do.
    """
    if not is_near_floor(crew, size):
        return 0
    async with crew.get_state(_ReclaimLock):
        items = crew.store.disk_usage.list_all(await crew.workdirs.measure())
        held, deleted = Counter[str | None]({member: size}), list[DiskItem]()
        for each in items:
            held[each.member] += each.size
        capacity = max(_measure_room(crew) + held.total() - size, 0)
        kept = min(round(capacity - shares.get_open_part(capacity)), NEAR_BYTES)
        idle = [item for item in items if crew.store.disk_usage.is_idle(item)]
        if _measure_room(crew) + sum(item.size for item in idle) < size:
            idle = []  # deleting would not help, as when another program has filled the disk
        try:
            while (room := _measure_room(crew) - size) < kept and (item := _choose(idle, held, member, room)):
                idle.remove(item)
                if await _delete(crew, item):
                    held[item.member] -= item.size
                    deleted.append(item)
        finally:
            _tell_members(crew, deleted)
        return max(kept * (shares.rank_holders(held)[0] == member) - room, 0)


async def require_room(crew: Crew, member: str, contents: Iterable[bytes]) -> None:
    """Make room for these contents, or raise a `Refusal`."""
    if (size := sum(map(len, contents))) and await make_room(crew, member, size):
        raise Refusal(_("There is no room: the bot's disk is nearly full."))


@asynccontextmanager
async def stage_files(crew: Crew, member: str, contents: list[bytes]) -> AsyncIterator[list[StagedContent]]:
    """Stage contents that a member has caused, or raise a `Refusal`."""
    await require_room(crew, member, contents)
    async with crew.store.files.stage(contents) as staged:
        yield staged


def _measure_room(crew: Crew) -> int:
    return measure_room(crew.settings.home) - crew.store.files.unwritten_bytes


def _choose(idle: list[DiskItem], held: Counter[str | None], writer: str | None, room: int) -> DiskItem | None:
    """Choose what goes next. Others than the largest holder give way only where the write would pass the floor."""
    ranked = shares.rank_holders(held)
    for member in ranked if room < 0 else ranked[:1]:
        if held[member] >= held[writer] and (found := next((each for each in idle if each.member == member), None)):
            return found
    return None


async def _delete(crew: Crew, item: DiskItem) -> bool:
    """Delete a file or a directory, unless it has come into use meanwhile. Return whether it has gone."""
    store = crew.store
    with suppress(WriteFailed):
        with store.transaction():
            if not store.disk_usage.is_idle(item):
                return False
            if item.directory:
                _replace_directory(crew, item)
            else:
                store.files.remove(item.file)
        try:
            if item.directory:
                await crew.workdirs.remove(item.directory, ReadOnlyMemo({}))
            else:
                await store.files.delete_orphans()
        except Refusal as why:
            log.warning("working directory %s will be deleted later: %s", item.directory, why)
        return True
    return False


def _replace_directory(crew: Crew, item: DiskItem) -> None:
    """Give the directory's users a new one, so that a run which starts now does not meet the deletion."""
    store, session = crew.store, crew.store.sessions.get(item.session)
    while shared := store.directories.find_by_name(item.session, item.directory):
        store.eraser.delete_directory(shared)
    if session and session.directory == item.directory:
        store.eraser.trash_directory(session.key, session.directory, session.memo, item.member)
        store.sessions.update(session, directory=new_id(), memo={})
    store.after_commit(crew.cleanup_needed.set)


def _tell_members(crew: Crew, deleted: list[DiskItem]) -> None:
    """Tell each member what they have lost, where they last asked for some of it."""
    for member, last in {item.member: item for item in deleted}.items():
        lost = [item for item in deleted if item.member == member]
        megabytes = sum(item.size for item in lost) / 2**20
        has_patches = any(item.is_patch for item in lost)
        what = "files and patches" if has_patches else "files"
        log.warning("%s, so %.1f MiB of the idle %s of member %s were deleted", NO_ROOM, megabytes, what, member)
        text = _(
            "🧹 {member} The bot's disk is nearly full and you held the most of it. {deleted} "
            "What is posted on Discord stays.",
            member=format_mention(member),
            deleted=_describe_deleted(megabytes, has_patches=has_patches),
        )
        crew.write_queue.submit(partial(post_loss, crew, last.session, member, text), "refuse")


def _describe_deleted(megabytes: float, *, has_patches: bool) -> str:
    if has_patches:
        return _("It deleted {megabytes:,.1f} MiB of your idle working files and patches.", megabytes=megabytes)
    return _("It deleted {megabytes:,.1f} MiB of your idle working files.", megabytes=megabytes)


def post_loss(crew: Crew, session: str, member: str, text: str) -> None:
    """Tell a member of files that they have lost, where they last asked for work in the session."""
    store = crew.store
    with store.transaction():
        if run := store.runs.get(store.disk_usage.find_last_run(session, member)):
            request, notice = store.requests[run.request], Post(text, ping=member)
            crew.outbox.post(request.place, notice, sources=BOT, fallbacks=request_dm_fallback(request), member=member)
