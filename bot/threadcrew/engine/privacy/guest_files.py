"""Tells a guest's files from the owner's in a child's one working directory, so that each goes with its own member.

When the owner is forgotten, the directory is deleted. The guests' files wait in the session's inbox, and the run under
way, or the next, saves them in the new directory. A guest is told of any that cannot be kept.
"""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from posixpath import normpath

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.chat.people import format_mention
from threadcrew.core.errors import Refusal, Suspended
from threadcrew.core.files.workdir import ReadOnlyMemo, Workdir
from threadcrew.core.i18n import ngettext
from threadcrew.core.llm.parts import Part
from threadcrew.core.records import InboxItem, Run, SavedFile, Session, new_id
from threadcrew.core.sources import BOT, Selection, Source, Sources, format_source_id
from threadcrew.core.status import RunEvent
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import disk_space
from threadcrew.engine.runs.saved_files import WHOLE_DIRECTORY, list_recorded_reads
from threadcrew.engine.runs.transitions import apply_event
from threadcrew.store.erasure import TrashedDirectory
from threadcrew.store.stored_files import StagedContent

_SESSION, _FILES = "guests_session", "guests_files"  # in a trashed directory's memo
_BATCH_FILES, _MAX_ENTRIES, _READ_SECONDS = 50, 1000, 30
_MAX_NEW_FILES = 200  # of one call
_NOTE = "Your working directory was erased, but for some files, such as these."
_ERASED = (Part("Your working directory was erased just now, with any checkout in it.", BOT),)


@asynccontextmanager
async def track_writes(crew: Crew, ctx: RunContext) -> AsyncIterator[None]:
    """Record the files that a guest's call makes as theirs. One that another member's call changes no longer is.

    A channel's directory from before format 3 has no owner, so all the askers who still share it are guests.
    """
    session, member, store = ctx.session, ctx.run.member, crew.store
    has_cwd = crew.settings.get_cwd(ctx.agent)
    is_shared = bool(session.depth or session.place.guild) and ctx.directory == session.directory and not has_cwd
    made = _list_made(store.saved_files.in_directory(session.key, ctx.directory)) if is_shared else []
    is_guest, others = (
        is_shared and session.owner != member,
        [each for each in made if each.sources[0].member != member],
    )
    before = await _list_versions(ctx) if is_guest or others else None
    try:
        yield
    except Suspended:  # an external agent stops for an approval in the middle of its work
        await _record_writes(crew, ctx, before, others, is_guest=is_guest)
        raise
    await _record_writes(crew, ctx, before, others, is_guest=is_guest)


async def _record_writes(
    crew: Crew, ctx: RunContext, before: dict[str, str] | None, others: list[SavedFile], *, is_guest: bool
) -> None:
    if before is None or (after := await _list_versions(ctx)) is None:
        return
    session, member, store = ctx.session, ctx.run.member, crew.store
    new = await asyncio.to_thread(_find_new_paths, before, after) if is_guest else []
    changed = [file for file in others if before.get(file.path) != after.get(file.path)]
    sources = (Source("file", format_source_id("file", ctx.run.id), member, ctx.run.guild),)

    def write() -> None:
        with store.transaction():
            for file in changed:
                store.saved_files.remove(file)
            for path in new:
                file = SavedFile(session=session.key, directory=ctx.directory, path=path, sources=sources)
                store.saved_files.add(file)

    crew.write_queue.submit(write, "wait")  # to a repeat of the call, the files would not be new


def replace_directory(crew: Crew, session: Session) -> None:
    """Give the session a new directory, and note on the old one which of its files are to be kept."""
    memo = {**session.memo, _SESSION: session.key, _FILES: json.dumps(_list_guests_files(crew, session))}
    crew.store.eraser.trash_directory(session.key, session.directory, memo, session.owner)
    crew.store.sessions.update(session, directory=new_id(), memo={})
    if run := _find_started_run(crew, session):
        _move_to_new_directory(crew, run)


def _find_started_run(crew: Crew, session: Session) -> Run | None:
    return next((run for run in crew.store.runs.live_in_session(session.key) if run.started_at), None)


def _move_to_new_directory(crew: Crew, run: Run) -> None:
    """Have a guest's run go on as after a restart, since its task and its commands hold the old directory."""
    store = crew.store
    if apply_event(crew, run, RunEvent.RESTART):
        crew.scheduler.stop(run)
    store.after_commit(partial(crew.runtime_for(crew.settings.agents.get(run.agent)).release, run))
    if all(item.parts != _ERASED for item in store.inbox.unread(run.session, run.id)):
        store.inbox.add(InboxItem(session=run.session, run=run.id, parts=_ERASED))


async def rescue(crew: Crew, trash: TrashedDirectory) -> Counter[str]:
    """Store the guests' files of a directory that is about to be deleted. Returns how many each guest would lose."""
    store, memo = crew.store, dict(trash.memo)
    session = store.sessions.get(memo.get(_SESSION))
    if not session:
        return Counter()
    left = {path: tuple(map(Source._make, sources)) for path, sources in json.loads(memo[_FILES])}
    workdir = None  # once the agent has left the config, files can only be linked
    if agent := crew.settings.agents.get(session.agent):
        agent = replace(agent, cwd=None)  # a shared `cwd` is not deleted
        workdir = crew.workdirs.open(trash.directory, agent, ReadOnlyMemo(memo), sandboxed=session.sandboxed)
    files, paths, present = list[Attachment](), list(left), None
    with suppress(TimeoutError, Refusal):  # the erasure must not wait for a worker
        with suppress(Refusal):  # nor for room
            for start in range(0, len(paths), _BATCH_FILES):
                async with crew.clock.timeout(_READ_SECONDS):
                    for path in paths[start : start + _BATCH_FILES]:
                        if file := await _store_file(crew, session, trash.directory, workdir, path, left[path]):
                            files.append(file)
                            del left[path]
        async with crew.clock.timeout(_READ_SECONDS):
            present = await workdir.list_versions() if left and workdir else None
    with store.transaction():
        erased = {each for each in {*left.values(), *(file.sources for file in files)} if _is_erased(crew, each)}
        if kept := tuple(file for file in files if file.sources not in erased):
            if run := _find_started_run(crew, session):
                crew.scheduler.interrupt(run)  # or its model would make the files again
            reader = run.id if run else None
            store.inbox.add(InboxItem(session=session.key, run=reader, parts=(Part(_NOTE, BOT),), attachments=kept))
            store.eraser.update_trash(trash.directory, memo | {_FILES: json.dumps(list(left.items()))})
    return Counter(
        sources[0].member
        for path, sources in left.items()
        if sources not in erased and (present is None or normpath(path).removeprefix("/work/") in present)
    )


def report_losses(crew: Crew, trash: TrashedDirectory, losses: Counter[str]) -> None:
    """Tell each guest how many of their files went with the directory."""
    for member, count in losses.items():
        text = ngettext(
            "🧹 {member} A working directory that you shared was erased, and {count} file of yours could not be kept.",
            "🧹 {member} A working directory that you shared was erased, and {count} files of yours could not be kept.",
            count,
            member=format_mention(member),
        )
        disk_space.post_loss(crew, trash.memo[_SESSION], member, text)


async def _store_file(
    crew: Crew, session: Session, directory: str, workdir: Workdir | None, path: str, sources: Sources
) -> Attachment | None:
    """Store a file by a hard link, which takes no room, or else by a copy. Raises a `Refusal` if that does not fit."""

    def add(content: StagedContent) -> Attachment | None:
        with crew.store.transaction():
            if _is_erased(crew, sources):
                return None
            return crew.store.files.add_attachment(path, content, session.key, sources)

    with suppress(Refusal):
        async with crew.store.files.stage_link(partial(crew.workdirs.link_file, directory, path)) as linked:
            return add(linked)
    if workdir is None:
        return None
    try:
        data = await workdir.read(path)
    except Refusal:  # it is too big, a run deleted it, or its worker is away and this is tried again
        return None
    async with disk_space.stage_files(crew, session.owner, [data]) as (copy,):
        return add(copy)


def _is_erased(crew: Crew, sources: Sources) -> bool:
    return not all(
        crew.store.sources.has(Selection.of_id(source.id)) for source in sources if source.id and source.kind != "repo"
    )


def _list_guests_files(crew: Crew, session: Session) -> list[tuple[str, Sources]]:
    """List what guests sent, and what their runs made or edited. The owner's words and steps are erased by now."""
    saved = crew.store.saved_files.in_directory(session.key, session.directory)
    found = {file.path: file.sources for file in saved if _was_handed_in(file)}
    reads = list_recorded_reads(saved)
    for entry in crew.store.transcript.latest(session.key, _MAX_ENTRIES):
        for call in entry.message.calls:
            if call.name in ("write", "edit") and entry.run:
                with suppress(ValueError, TypeError, KeyError):
                    found.setdefault(str(json.loads(call.arguments)["path"]), (entry.origin, *reads))
    made: dict[str, Sources] = {}  # they come last, since one command can make hundreds
    for file in _list_made(saved):
        if file.path not in found and (run := crew.store.runs.get(file.sources[0].id.removeprefix("file:"))):
            made[file.path] = (run.step_source, *reads)
    return [*found.items(), *made.items()]


def _was_handed_in(file: SavedFile) -> bool:
    """Whether a member or a run sent the file, or it was kept from an earlier directory."""
    is_inside = file.path != WHOLE_DIRECTORY and not file.path.startswith("/")
    return any(source.file or (is_inside and source.kind != "file") for source in file.sources)


def _list_made(files: list[SavedFile]) -> list[SavedFile]:
    return [file for file in files if file.sources and file.sources[0].kind == "file" and not file.path.startswith("/")]


async def _list_versions(ctx: RunContext) -> dict[str, str] | None:
    with suppress(Refusal):
        return await ctx.workdir.list_versions()
    return None


def _find_new_paths(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """Return the files that were made, and not just moved. Of very many, those nearest the top."""
    old = set(before.values())
    new = (path for path, version in after.items() if path not in before and version not in old)
    return sorted(new, key=lambda path: path.count("/"))[:_MAX_NEW_FILES]
