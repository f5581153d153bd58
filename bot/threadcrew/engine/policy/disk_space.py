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
from threadcrew.core.records import Request, new_id
from threadcrew.core.sources import BOT
from threadcrew.engine.crew import Crew
from threadcrew.engine.outbox import request_dm_fallback
from threadcrew.store.holdings import Holding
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
        holdings = crew.store.holdings.list_all(await crew.workdirs.measure())
        held, deleted = Counter[str | None]({member: size}), list[Holding]()
        for each in holdings:
            held[each.member] += each.size
        capacity = max(_measure_room(crew) + held.total() - size, 0)
        kept = min(round(capacity - shares.get_open_part(capacity)), NEAR_BYTES)
        idle = [holding for holding in holdings if crew.store.holdings.is_idle(holding)]
        if _measure_room(crew) + sum(holding.size for holding in idle) < size:
            idle = []  # deleting would not help, as when another program has filled the disk
        try:
            while (room := _measure_room(crew) - size) < kept and (holding := _choose(idle, held, member, room)):
                idle.remove(holding)
                if await _delete(crew, holding):
                    held[holding.member] -= holding.size
                    deleted.append(holding)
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


def _choose(idle: list[Holding], held: Counter[str | None], writer: str | None, room: int) -> Holding | None:
    """Choose what goes next. Others than the largest holder give way only where the write would pass the floor."""
    ranked = shares.rank_holders(held)
    for member in ranked if room < 0 else ranked[:1]:
        if held[member] >= held[writer] and (found := next((each for each in idle if each.member == member), None)):
            return found
    return None


async def _delete(crew: Crew, holding: Holding) -> bool:
    """Delete a file or a directory, unless it has come into use meanwhile. Return whether it has gone."""
    store = crew.store
    with suppress(WriteFailed):
        with store.transaction():
            if not store.holdings.is_idle(holding):
                return False
            if holding.directory:
                _replace_directory(crew, holding)
            else:
                store.files.remove(holding.file)
        try:
            if holding.directory:
                await crew.workdirs.remove(holding.directory, ReadOnlyMemo({}))
            else:
                await store.files.delete_orphans()
        except Refusal as why:
            log.warning("working directory %s will be deleted later: %s", holding.directory, why)
        return True
    return False


def _replace_directory(crew: Crew, holding: Holding) -> None:
    """Give the directory's users a new one, so that a run which starts now does not meet the deletion."""
    store, session = crew.store, crew.store.sessions.get(holding.session)
    while shared := store.directories.find_by_name(holding.session, holding.directory):
        store.eraser.delete_directory(shared)
    if session and session.directory == holding.directory:
        store.eraser.trash_directory(session.key, session.directory, session.memo, holding.member)
        store.sessions.update(session, directory=new_id(), memo={})
    store.after_commit(crew.cleanup_needed.set)


def _tell_members(crew: Crew, deleted: list[Holding]) -> None:
    """Tell each member what they have lost, where they last asked for some of it."""
    store = crew.store
    for member, last in {holding.member: holding for holding in deleted}.items():
        lost = [holding for holding in deleted if holding.member == member]
        megabytes = sum(holding.size for holding in lost) / 2**20
        has_patches = any(holding.is_patch for holding in lost)
        what = "files and patches" if has_patches else "files"
        log.warning("%s, so %.1f MiB of the idle %s of member %s were deleted", NO_ROOM, megabytes, what, member)
        if run := store.runs.get(store.holdings.find_last_run(last)):
            notice = Post(
                _(
                    "🧹 {member} The bot's disk is nearly full and you held the most of it. {deleted} "
                    "What is posted on Discord stays.",
                    member=format_mention(member),
                    deleted=_describe_deleted(megabytes, has_patches=has_patches),
                ),
                ping=member,
            )
            crew.write_queue.submit(partial(_post_notice, crew, store.requests[run.request], notice), "refuse")


def _describe_deleted(megabytes: float, *, has_patches: bool) -> str:
    if has_patches:
        return _("It deleted {megabytes:,.1f} MiB of your idle working files and patches.", megabytes=megabytes)
    return _("It deleted {megabytes:,.1f} MiB of your idle working files.", megabytes=megabytes)


def _post_notice(crew: Crew, request: Request, notice: Post) -> None:
    with crew.store.transaction():
        crew.outbox.post(
            request.place, notice, sources=BOT, fallbacks=request_dm_fallback(request), member=request.member.id
        )
