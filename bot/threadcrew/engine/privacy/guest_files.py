"""Tells a guest's files from the owner's in a child's one working directory, so that each goes with its own member.

When the owner is forgotten, the directory is deleted. The guests' files wait in the session's inbox, and its next run
saves them in the new directory.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import ReadOnlyMemo, Workdir
from threadcrew.core.llm.parts import Part
from threadcrew.core.records import InboxItem, SavedFile, Session, new_id
from threadcrew.core.sources import BOT, Selection, Source, Sources, format_source_id
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import disk_space
from threadcrew.engine.runs.saved_files import WHOLE_DIRECTORY, list_recorded_reads
from threadcrew.store.erasure import TrashedDirectory

_SESSION, _FILES = "guests_session", "guests_files"  # in a trashed directory's memo
_BATCH_FILES, _MAX_ENTRIES, _READ_SECONDS = 50, 1000, 30
_MAX_NEW_FILES = 200  # of one call
_NOTE = "Your working directory was erased, but for some files, such as these."


@asynccontextmanager
async def track_writes(crew: Crew, ctx: RunContext) -> AsyncIterator[None]:
    """Record the files that a guest's call makes as theirs. One that another member's call changes no longer is."""
    session, member, store = ctx.session, ctx.run.member, crew.store
    is_shared = bool(session.depth) and not ctx.agent.cwd
    made = _list_made(store.saved_files.in_directory(session.key, ctx.directory)) if is_shared else []
    is_guest, others = (
        is_shared and session.owner != member,
        [each for each in made if each.sources[0].member != member],
    )
    before = await _list_versions(ctx) if is_guest or others else None
    yield
    if before is None or (after := await _list_versions(ctx)) is None:
        return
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


async def copy_out(crew: Crew, trash: TrashedDirectory) -> None:
    """Copy the guests' files out of a directory that is about to be deleted."""
    store, memo = crew.store, dict(trash.memo)
    session = store.sessions.get(memo.pop(_SESSION, None))
    if not (session and (agent := crew.settings.agents.get(session.agent))) or agent.cwd:
        return
    wanted = [(path, tuple(map(Source._make, sources))) for path, sources in json.loads(memo.pop(_FILES))]
    workdir = crew.workdirs.open(trash.directory, agent, ReadOnlyMemo(memo), sandboxed=session.sandboxed)
    files = list[Attachment]()
    with suppress(Refusal):  # the disk is full, and the erasure must not wait for room
        for start in range(0, len(wanted), _BATCH_FILES):
            if not await _copy_batch(crew, session, workdir, dict(wanted[start : start + _BATCH_FILES]), files):
                break
    with store.transaction():
        erased = {sources for sources in {file.sources for file in files} if _is_erased(crew, sources)}
        if kept := tuple(file for file in files if file.sources not in erased):
            store.inbox.add(InboxItem(session=session.key, run=None, parts=(Part(_NOTE, BOT),), attachments=kept))
            store.eraser.update_trash(trash.directory, memo)


async def _copy_batch(
    crew: Crew, session: Session, workdir: Workdir, wanted: dict[str, Sources], files: list[Attachment]
) -> bool:
    """Store these files and add them to `files`. Returns False if reading them took too long."""
    contents, is_in_time = dict[str, bytes](), False
    with suppress(TimeoutError):
        async with crew.clock.timeout(_READ_SECONDS):
            for path in wanted:
                with suppress(Refusal):  # a run deleted it, or its worker is away and this is tried again
                    contents[path] = await workdir.read(path)
        is_in_time = True
    async with disk_space.stage_files(crew, session.owner, list(contents.values())) as staged:
        with crew.store.transaction():
            files += (
                crew.store.files.add_attachment(path, new, session.key, wanted[path])
                for path, new in zip(contents, staged, strict=True)
                if not _is_erased(crew, wanted[path])
            )
    return is_in_time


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
