"""Keeps the sources of the files that the bot saves in a run's working directory, and so who may reach them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.errors import Refusal
from threadcrew.core.policy.views import Viewer
from threadcrew.core.records import SavedFile
from threadcrew.core.sources import Source, Sources
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import viewers
from threadcrew.engine.runs import saved_files
from threadcrew.engine.runs.saved_files import WHOLE_DIRECTORY, list_recorded_reads

FILE_TOOLS = frozenset({"read", "grep", "find", "exec", "edit", "attach", "checkout"})
WRITING_TOOLS = frozenset({"write", "edit", "exec"})
_SEARCHING_TOOLS = frozenset({"grep", "find", "exec"})  # they can reach a file without naming it
_SAVED_OUTPUT = re.compile(r"/outputs/[0-9a-f]{10}\.txt")
_MAX_SHARED, _MAX_UNNAMED = 100, 10


def record_file(
    crew: Crew, ctx: RunContext, path: str, sources: Sources, position: int, shared: Attachment | None = None
) -> None:
    """Record where a file that has been saved comes from, now or once the database takes it, even if the run ends.

    The file goes at once if that was erased since the index was at `position`.
    """
    crew.write_queue.submit(partial(_store_record, crew, ctx, path, sources, position, shared), "wait")


def _store_record(
    crew: Crew, ctx: RunContext, path: str, sources: Sources, position: int, shared: Attachment | None = None
) -> None:
    store = crew.store
    with store.transaction():
        file = SavedFile(session=ctx.session.key, directory=ctx.directory, path=path, sources=sources, shared=shared)
        store.saved_files.add(file)
        if any(selection.matches_any(sources) for selection in store.sources.since(position)):
            store.saved_files.mark_erased(file)
            store.after_commit(crew.cleanup_needed.set)


def record_outputs(crew: Crew, ctx: RunContext, result: str, sources: Sources, position: int) -> None:
    """Record the long outputs whose paths a tool's result gives."""
    for path in set(_SAVED_OUTPUT.findall(result)) if sources else ():
        _store_record(crew, ctx, path, sources, position)


async def record_reads(crew: Crew, ctx: RunContext) -> None:
    """Record what a run has read elsewhere, before it writes. Any file may then hold those words.

    A public thread counts as its channel, so that deleting the thread does not close the directory for good.
    """
    reads = [source for source in ctx.reads if source.kind in ("message", "repo")]
    if not reads or ctx.agent.cwd:  # which all the agent's sessions share
        return
    known = set(list_recorded_reads(list_files(crew, ctx)))
    wider = {source: viewers.widen_to_channel(crew, ctx.request.place.account, source) for source in reads}
    if new := {source: wide for source, wide in wider.items() if known.isdisjoint((source, wide))}:
        viewer = await ctx.fetch_viewer(new.values())
        sources = tuple({wide if viewer.may_see(wide) else source for source, wide in new.items()})
        _store_record(crew, ctx, WHOLE_DIRECTORY, sources, crew.store.sources.position)


def list_files(crew: Crew, ctx: RunContext) -> list[SavedFile]:
    return crew.store.saved_files.in_directory(ctx.session.key, ctx.directory)


def trace_named_files(crew: Crew, ctx: RunContext, text: str) -> list[Source]:
    """Return the sources of the saved files whose paths stand in the text."""
    return [
        source
        for file in list_files(crew, ctx)
        if file.path == WHOLE_DIRECTORY or _has_path(text, file.path)
        for source in file.sources
    ]


def list_others_paths(crew: Crew, ctx: RunContext) -> set[str]:
    """Return the paths under which the channel's conversation knows files that this directory lacks."""
    return {file.path for file in crew.store.saved_files.shared_elsewhere(ctx.session.key, ctx.directory, _MAX_SHARED)}


def map_paths(crew: Crew, ctx: RunContext) -> dict[Sources, str]:
    """Return the path under which the run's tools reach each of the channel's files, by its sources."""
    others = crew.store.saved_files.shared_elsewhere(ctx.session.key, ctx.directory, _MAX_SHARED)
    return {file.sources: file.path for file in (*others, *list_files(crew, ctx))}


async def withhold_hidden(crew: Crew, ctx: RunContext, files: Iterable[SavedFile], viewer: Viewer) -> bool:
    """Delete the files that are erased or may not be shown now, and return whether any is still in the directory.

    A guest's run deletes none of the owner's. Discord still has an attachment, and `message` can fetch it again.
    What a model wrote is never deleted: the directory is closed for as long as that may not be shown.
    """
    is_guest = bool(ctx.session.depth) and ctx.session.owner != ctx.run.member
    may_see = viewer.may_see_all if is_guest else viewer.may_see_in_own_run
    gone = [file for file in files if file.erased or not may_see(file.sources)]
    deletable = [file for file in gone if file.erased or not (is_guest or file.path == WHOLE_DIRECTORY)]
    return not await saved_files.delete_files(crew, deletable) or len(deletable) < len(gone)


async def copy_shared_files(crew: Crew, ctx: RunContext, tool: str, arguments: str) -> None:
    """Fetch the channel's files that this call may need, and that were saved for other askers."""
    store = crew.store
    position, files = (
        store.sources.position,
        store.saved_files.shared_elsewhere(ctx.session.key, ctx.directory, _MAX_SHARED),
    )
    unnamed = _MAX_UNNAMED if tool in _SEARCHING_TOOLS else 0
    if not (wanted := [file for index, file in enumerate(files) if index < unnamed or _has_path(arguments, file.path)]):
        return
    viewer = await ctx.fetch_viewer(source for file in wanted for source in file.sources)
    for file in wanted:
        if (original := file.shared) and viewer.may_see_all(file.sources):
            with suppress(Refusal):  # then the tool says that the file is not there
                data = await crew.surface.download(original) if original.url else await store.files.read(original.file)
                if data is not None:
                    await ctx.workdir.write(file.path, data, replace=False)
                    record_file(crew, ctx, file.path, file.sources, position, original)


def _has_path(text: str, path: str) -> bool:
    return path in text and re.search(rf"(?<![\w.-]){re.escape(path.lstrip('/'))}(?![\w-])", text) is not None
