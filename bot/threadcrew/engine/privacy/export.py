"""Lists what the kernel's tables hold of one member's, for `/crew export`. Each function is a table's `export` rule."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from threadcrew.core.chat.people import Member, Place
from threadcrew.core.llm.parts import Part
from threadcrew.core.policy import views
from threadcrew.core.records import TranscriptEntry
from threadcrew.core.sources import Sources
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import viewers
from threadcrew.store.erasure import BATCH_ROWS
from threadcrew.store.table import R, Table

_RUN_FIELDS = (
    "id",
    "request",
    "number",
    "agent",
    "status",
    "name",
    "label",
    "task",
    "result",
    "created_at",
    "ended_at",
)

T = TypeVar("T")


async def list_requests(crew: Crew, member: Member, here: Place) -> list[object]:
    requests = crew.store.requests
    return [
        {
            "id": request.id,
            "server": request.place.guild,
            "channel": request.place.channel,
            "message": request.message,
            "member": request.member,
            "files": [file.name for file in request.attachments if all(s.member == member.id for s in file.sources)],
            "usd": request.usd,
            "created_at": request.created_at,
        }
        async for request in _load(requests, requests.ids_of_member(member.id))
    ]


async def list_runs(crew: Crew, member: Member, here: Place) -> list[object]:
    """List the member's runs. One that goes on from a webhook's or another member's is without their task."""
    store = crew.store
    return [
        {name: getattr(run, name) for name in _RUN_FIELDS}
        | ({} if _are_own(run.sources, member.id) else {"task": None})
        | {"files": [file.name for file in store.files.of_result(run.session, run.id)]}
        async for request in _pace(store.requests.ids_of_member(member.id))
        for run in store.runs.of_request(request)
    ]


async def list_messages(crew: Crew, member: Member, here: Place) -> list[object]:
    """List the steps of the member's runs as they may read them now, and their words in other members' runs."""
    store = crew.store
    rows = store.sources.rows_of_member("transcript", member.id)
    entries = [_keep_own(entry, member.id) async for entry in _load(store.transcript, rows)]
    own = sorted((entry for entry in entries if entry.origin.member == member.id), key=attrgetter("session"))
    viewer = await viewers.fetch_member_viewer(crew, member, here, {s for entry in own for s in entry.sources})
    found: list[object] = []
    async for (session, run), steps in _pace(groupby(own, attrgetter("session", "run"))):
        messages = [
            {"role": message.role, "text": message.text, "calls": [(c.name, c.arguments) for c in message.calls]}
            for message in views.render_messages(steps, viewer)
        ]
        found.append({"session": session, "run": run, "messages": messages})
    others = (entry for entry in entries if entry.origin.member != member.id)
    quoted = (part for entry in others for part in entry.parts if _is_as_sent(part, entry))
    return [*found, *_describe_words(quoted, member.id)]


async def list_unread(crew: Crew, member: Member, here: Place) -> list[object]:
    items = _load(crew.store.inbox, crew.store.sources.rows_of_member("inbox", member.id))
    return _describe_words([part async for item in items for part in item.parts if part.verbatim], member.id)


async def list_saved_files(crew: Crew, member: Member, here: Place) -> list[object]:
    files = _load(crew.store.saved_files, crew.store.sources.rows_of_member("saved_files", member.id))
    return [*{file.path: None async for file in files if _are_own(file.sources, member.id)}]


async def list_directories(crew: Crew, member: Member, here: Place) -> list[object]:
    """List the names at the top of each of the member's working directories."""
    store = crew.store
    askers = [(asker.session, asker.directory) for asker in store.directories.of_member(member.id)]
    own = [(session.key, session.directory) for session in store.sessions.owned_by(member.id)]
    listed = [(session, await crew.workdirs.list_names(directory)) for session, directory in (*askers, *own)]
    return [{"session": session, "files": names} for session, names in listed if names]


def _are_own(sources: Sources, member: str) -> bool:
    return all(source.member in (member, "") for source in sources)


def _keep_own(entry: TranscriptEntry, member: str) -> TranscriptEntry:
    """Return the entry without the words of other members."""
    parts = (part for part in entry.parts if _are_own(part.sources, member))
    return replace(entry, parts=tuple(parts))


def _is_as_sent(part: Part, entry: TranscriptEntry) -> bool:
    """Whether the part is a message or an attachment as its author sent it.

    A tool's result or a post of the bot's also has a member as its source, and may hold what they cannot read.
    """
    return part.verbatim or (entry.message.role == "user" and any(source.file for source in part.sources))


def _describe_words(parts: Iterable[Part], member: str) -> list[object]:
    """Describe each of the member's own texts among these parts once."""
    own = (part for part in parts if part.text and {source.member for source in part.sources} == {member})
    distinct = {(part.sources[0].id, part.sources[0].channel, part.text): None for part in own}
    return [{"source": source, "channel": channel, "text": text} for source, channel, text in distinct]


async def _load(table: Table[R], keys: Iterable[object]) -> AsyncIterator[R]:
    async for key in _pace(keys):
        if record := table.get(key):
            yield record


async def _pace(items: Iterable[T]) -> AsyncIterator[T]:
    """Yield the items, and let other work in after each batch."""
    for count, item in enumerate(items, 1):
        yield item
        if count % BATCH_ROWS == 0:
            await asyncio.sleep(0)
