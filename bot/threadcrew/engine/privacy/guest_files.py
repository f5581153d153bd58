"""Keeps guests' files when the owner of a child's session is forgotten, and its one working directory is deleted.

They wait in the session's inbox, so its next run saves them in the new directory.
"""

import json
from contextlib import suppress

from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import ReadOnlyMemo
from threadcrew.core.llm.parts import Part
from threadcrew.core.records import InboxItem, Session, new_id
from threadcrew.core.sources import BOT, Selection, Source, Sources
from threadcrew.engine.crew import Crew
from threadcrew.store.erasure import TrashedDirectory

_SESSION, _FILES = "guests_session", "guests_files"  # in a trashed directory's memo
_MAX_FILES, _MAX_ENTRIES, _READ_SECONDS = 50, 1000, 30
_NOTE = "Your working directory was erased, but for these files."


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
    wanted = {path: tuple(map(Source._make, sources)) for path, sources in json.loads(memo.pop(_FILES))}
    workdir = crew.workdirs.open(trash.directory, agent, ReadOnlyMemo(memo), sandboxed=session.sandboxed)
    contents = dict[str, bytes]()
    with suppress(TimeoutError):
        async with crew.clock.timeout(_READ_SECONDS):
            for path in wanted:
                with suppress(Refusal):  # a run deleted it, or its worker is away and this is tried again
                    contents[path] = await workdir.read(path)
    async with store.files.stage(contents.values()) as staged:
        with store.transaction():
            files = tuple(
                store.files.add_attachment(path, new, session.key, wanted[path])
                for path, new in zip(contents, staged, strict=True)
                if all(store.sources.has(Selection.of_id(source.id)) for source in wanted[path] if source.id)
            )
            if files:
                store.inbox.add(InboxItem(session=session.key, run=None, parts=(Part(_NOTE, BOT),), attachments=files))
                store.eraser.update_trash(trash.directory, memo)


def _list_guests_files(crew: Crew, session: Session) -> list[tuple[str, Sources]]:
    """List what guests sent, and what their runs wrote or edited. The owner's words and steps are erased by now."""
    saved = crew.store.saved_files.in_directory(session.key, session.directory)
    found = {file.path: file.sources for file in saved if any(source.file for source in file.sources)}
    for entry in crew.store.transcript.latest(session.key, _MAX_ENTRIES):
        for call in entry.message.calls:
            if call.name in ("write", "edit") and entry.run:
                with suppress(ValueError, TypeError, KeyError):
                    found.setdefault(str(json.loads(call.arguments)["path"]), (entry.origin,))
    return list(found.items())[-_MAX_FILES:]
