"""The tools that keep, find and erase memories, and search and read the documents."""

import asyncio
from functools import partial

from pydantic import Field

from threadcrew.config.settings import Agent
from threadcrew.core.agent.tool_output import NOTES_BYTES, get_output_limit
from threadcrew.core.agent.tools import LeanForm, Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.formatting import escape_markdown
from threadcrew.core.llm.prompt_tags import escape_tags
from threadcrew.core.records import Session
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.search.retrieval import DEFAULT_LINES, MAX_RESULTS, result_bytes
from threadcrew.search.tokenizer import uses_words_from
from threadcrew.store.memories import MemoryScope

from . import keeping, recall

_FOR_WHOM = {"member": "", "channel": " for this channel", "server": " for the server"}


class Save(ToolArguments):
    """Remember one short, lasting fact that the asker told you."""

    text: str
    scope: MemoryScope = "member"
    replaces: str | None = Field(None, description="Id of an outdated memory")


class Search(ToolArguments):
    """Search memories and documents by keywords. Cite the sources that you use."""

    query: str
    max_results: int | None = None


_LEAN_SAVE = LeanForm({"text": "The fact."}, "Remember a fact, when asked to remember it.", roles=("channel",))
_LEAN_SEARCH = LeanForm({"query": "Keywords."}, "Search the server's documents and your memories.")


class Get(ToolArguments):
    """Read on in a document that memory_search found."""

    path: str
    first: int | None = Field(None, alias="from")
    lines: int | None = None


class Forget(ToolArguments):
    """Erase a memory."""

    id: str


async def save(crew: Crew, caller: ToolContext, given: Save) -> str:
    request, session, agents = caller.request, caller.session, caller.agent.memory_group or ""
    place = audience.get_source_place(request, session)
    memory = keeping.draft(crew, agents, request.member, place, given.text, given.scope)
    if await draws_on_others(crew, caller, memory.text):
        memory.contributors = tuple({request.member.id, *crew.store.sessions.participants(session.key)})
    twin = await keeping.already_kept(crew, request, memory)
    narrower = [] if twin else await keeping.superseded(crew, request, memory)
    with caller.transaction_if_running() as run:
        old = keeping.erasable(crew, request.member, request.place, given.replaces, agents) if given.replaces else None
        if twin and old and old.id == twin.id:
            old = None
        if old:
            keeping.erase(crew, old)
        kept = twin or keeping.keep(crew, memory, narrower)
        note = f"memory {kept.id}, in place of {old.id}" if old else f"memory {kept.id}"
        text = escape_markdown(kept.text, keeping.MAX_CHARACTERS)
        crew.store.footnotes.add(run, f"🧠 Remembered{_FOR_WHOM[kept.scope]}: {text} ({note})")
    return f"{'Already kept' if twin else 'Saved'} as memory {kept.id}."


async def search(crew: Crew, caller: ToolContext, given: Search) -> str:
    count = min(given.max_results, MAX_RESULTS) if given.max_results and given.max_results > 0 else None
    memories = await recall.matching(given.query, await recall.offered(crew, caller))
    share = 3 if caller.agent.documents else 1  # memories leave most of the result to documents
    size = result_bytes(caller.max_text_bytes)
    memories = memories[:count] if count else recall.fitting(memories, size // share)
    room = size - recall.size(memories) - 1
    found = await crew.library.search(caller.agent, given.query, count, room)
    if count:
        memories = memories[: max(count - len(found.hits), -(-count // share))]
        del found.hits[count - len(memories) :]
    memories = recall.fitting(memories, _room(caller))
    while found.hits and len(found.render().encode()) + recall.size(memories) > _room(caller):
        found.hits.pop()
    return escape_tags(found.render(filter(None, ["\n".join(recall.shown(crew, caller, memories))])))


async def get(crew: Crew, caller: ToolContext, given: Get) -> str:
    first, count = given.first or 0, given.lines if given.lines and given.lines > 0 else DEFAULT_LINES
    return escape_tags(await crew.library.read(caller.agent, given.path, first, count, _room(caller)))


async def forget(crew: Crew, caller: ToolContext, given: Forget) -> str:
    request = caller.request
    with caller.transaction_if_running() as run:
        memory = keeping.erasable(crew, request.member, request.place, given.id, caller.agent.memory_group)
        keeping.erase(crew, memory)
        crew.store.footnotes.add(run, f"🧠 Forgot memory {memory.id}")  # its text may not be for this place
    return f"Erased memory {memory.id}."


def _room(caller: ToolContext) -> int:
    """A longer result would lose its middle, and with it better passages than those at its end."""
    return get_output_limit(caller) - NOTES_BYTES


async def draws_on_others(crew: Crew, caller: ToolContext, text: str) -> bool:
    """Whether it has a word that the model has read, but not in the asker's own request.

    If so it goes with any member of the session who asks to be forgotten. Otherwise one member's leaving would erase
    what all the others had said of themselves in that channel.
    """
    run, session, member = caller.run, caller.session, caller.request.member
    if set(crew.store.sessions.participants(session.key)) <= {member.id}:
        return False
    read = [session.summary, *(entry.message.text for entry in crew.store.transcript.window(session))]
    read += [memory.text for memory in await recall.offered(crew, caller) if memory.contributors != (member.id,)]
    own_words = "" if run.parent or caller.request.unattended else run.task  # a model may have written those
    return await asyncio.to_thread(uses_words_from, text, read, f"{member.name} {own_words}")


def memory_tools(crew: Crew) -> list[Tool]:
    def remembers(agent: Agent, session: Session) -> bool:
        return agent.memory_group is not None

    def has_documents(agent: Agent, session: Session) -> bool:
        return bool(agent.documents)

    group = "memory"
    return [
        define_tool(
            "memory_save",
            Save,
            partial(save, crew),
            group=group,
            repeatable=True,
            usable=remembers,
            lean=_LEAN_SAVE,
            if_refused=lambda _: "A memory was not saved",
        ),
        define_tool(
            "memory_search",
            Search,
            partial(search, crew),
            group=group,
            repeatable=True,
            overlaps=True,
            usable=remembers,
            lean=_LEAN_SEARCH,
        ),
        define_tool(
            "memory_get", Get, partial(get, crew), group=group, repeatable=True, overlaps=True, usable=has_documents
        ),
        define_tool(
            "memory_forget",
            Forget,
            partial(forget, crew),
            group=group,
            usable=remembers,
            if_refused=lambda _: "A memory was not erased",
        ),
    ]
