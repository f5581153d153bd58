"""Defines the tools that save, find and erase memories, and that search and read the documents."""

from collections.abc import Collection
from functools import partial

from pydantic import Field

from threadcrew.config.settings import Agent
from threadcrew.core.agent.tool_output import NOTES_BYTES, get_output_limit
from threadcrew.core.agent.tools import LeanForm, RunContext, Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.formatting import escape_markdown
from threadcrew.core.i18n import N_, _, fill_in, join
from threadcrew.core.llm.prompt_tags import escape_tags
from threadcrew.core.records import Session
from threadcrew.engine.agent.documents import search_documents
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.text.prompt_text import load_template
from threadcrew.search.retrieval import DEFAULT_LINES, MAX_RESULTS, result_bytes

from . import recall, rules
from .tables import MemoryScope

_REMEMBERED = {
    "member": N_("🧠 Remembered: {text} ({note})"),
    "channel": N_("🧠 Remembered for this channel: {text} ({note})"),
    "server": N_("🧠 Remembered for the server: {text} ({note})"),
}


class SaveArguments(ToolArguments):
    """Remember one short, lasting fact that the asker told you."""

    text: str
    scope: MemoryScope = "member"
    replaces: str | None = Field(None, description="Id of an outdated memory")


class SearchArguments(ToolArguments):
    """Search memories and documents by keywords. Cite the sources that you use."""

    query: str
    max_results: int | None = None


_LEAN_SAVE = LeanForm(
    {"text": ""},
    "Remember a fact.",
    roles=("channel",),
    hint="The user asks you to remember something: call memory_save.",
)
_LEAN_SEARCH = LeanForm(
    {"query": ""},
    "Search this server's documents and your memories.",
    hint="The user asks about this server, its rules or its products: call memory_search.",
)
# A small model searches for general knowledge too, and takes an empty result to mean that it does not know.
_LEAN_CITE = "If this answers the question, give the answer and the file's name."
_LEAN_GO_ON = "If the question is general knowledge, answer it now from what you know."


class GetArguments(ToolArguments):
    """Read a document, or list a folder of them."""

    path: str
    first: int | None = Field(None, alias="from")
    lines: int | None = None


class ForgetArguments(ToolArguments):
    """Erase a memory."""

    id: str


async def _save_memory(crew: Crew, ctx: ToolContext, args: SaveArguments) -> str:
    request, session, agents = ctx.request, ctx.session, ctx.agent.memory_group or ""
    place = audience.get_source_place(request, session)
    memory = rules.draft_memory(crew, agents, request.member, place, args.text, args.scope)
    memory.drawn_from = await rules.list_closed_places(crew, ctx, place)
    duplicate = await rules.find_offered_duplicate(crew, request, memory)
    narrower = [] if duplicate else await rules.find_superseded(crew, request, memory)
    unreached = await rules.describe_unreached(crew, request, duplicate or memory)
    with ctx.transaction_if_running() as run:
        old = (
            rules.require_erasable(crew, request.member, request.place, args.replaces, agents)
            if args.replaces
            else None
        )
        if duplicate and old and old.id == duplicate.id:
            old = None
        if old:
            rules.erase_memory(crew, old)
        kept = duplicate or rules.store_memory(crew, memory, narrower)
        note = (
            _("memory {kept}, in place of {old}", kept=kept.id, old=old.id) if old else _("memory {kept}", kept=kept.id)
        )
        text = escape_markdown(kept.text, rules.MAX_CHARACTERS)
        footnote = join(" ", [fill_in(_REMEMBERED[kept.scope], text=text, note=note), unreached])
        crew.store.footnotes.add(run, footnote, (kept.source,))
    ctx.cite(kept.source)  # so that this call goes with the memory
    return f"{'Already kept' if duplicate else 'Saved'} as memory {kept.id}."


async def _search(crew: Crew, ctx: ToolContext, args: SearchArguments) -> str:
    count = min(args.max_results, MAX_RESULTS) if args.max_results and args.max_results > 0 else None
    memories = await recall.rank_by_query(args.query, await recall.list_offered(crew, ctx))
    share = 3 if ctx.agent.documents else 1  # memories leave most of the result to documents
    size = result_bytes(ctx.max_text_bytes)
    memories = memories[:count] if count else recall.take_fitting(memories, size // share)
    room = size - recall.count_bytes(memories) - 1
    found = await search_documents(crew, ctx, args.query, count, room)
    if count:
        memories = memories[: max(count - len(found.hits), -(-count // share))]
        del found.hits[count - len(memories) :]
    memories = recall.take_fitting(memories, _get_max_result_bytes(ctx))
    while found.hits and len(found.render().encode()) + recall.count_bytes(memories) > _get_max_result_bytes(ctx):
        found.hits.pop()
    text = escape_tags(found.render(filter(None, ["\n".join(recall.show_to_model(crew, ctx, memories))])))
    if not ctx.is_lean:
        return text
    return f"{text}\n\n{_LEAN_CITE} {_LEAN_GO_ON}" if found.hits else f"{text}\n\n{_LEAN_GO_ON}"


async def _read_document(crew: Crew, ctx: ToolContext, args: GetArguments) -> str:
    first, count = args.first or 0, args.lines if args.lines and args.lines > 0 else DEFAULT_LINES
    return escape_tags(await crew.library.read(ctx.agent, args.path, first, count, _get_max_result_bytes(ctx)))


async def _forget_memory(crew: Crew, ctx: ToolContext, args: ForgetArguments) -> str:
    request = ctx.request
    with ctx.transaction_if_running() as run:
        memory = rules.require_erasable(crew, request.member, request.place, args.id, ctx.agent.memory_group)
        rules.erase_memory(crew, memory)
        crew.store.footnotes.add(
            run, _("🧠 Forgot memory {memory}", memory=memory.id)
        )  # its text may not be for this place
    return f"Erased memory {memory.id}."


def _get_max_result_bytes(ctx: ToolContext) -> int:
    """Return the size above which a result would lose its middle, and with it better passages than those at its end."""
    return get_output_limit(ctx) - NOTES_BYTES


def advise_on_documents(crew: Crew, ctx: RunContext, tools: Collection[str]) -> str:
    """Return the system prompt's paragraph on the documents, for an agent that can search some."""
    can_search = "memory_search" in tools and ctx.agent.documents
    return load_template("documents", lean=ctx.is_lean, package=__package__) if can_search else ""


def make_memory_tools(crew: Crew) -> list[Tool]:
    def remembers(agent: Agent, session: Session) -> bool:
        return agent.memory_group is not None

    def has_documents(agent: Agent, session: Session) -> bool:
        return bool(agent.documents)

    group = "memory"
    return [
        define_tool(
            "memory_save",
            SaveArguments,
            partial(_save_memory, crew),
            group=group,
            repeatable=True,
            usable=remembers,
            lean=_LEAN_SAVE,
            if_refused=lambda __: _("A memory was not saved."),
            only_confirms=True,
        ),
        define_tool(
            "memory_search",
            SearchArguments,
            partial(_search, crew),
            group=group,
            repeatable=True,
            overlaps=True,
            usable=remembers,
            lean=_LEAN_SEARCH,
        ),
        define_tool(
            "memory_get",
            GetArguments,
            partial(_read_document, crew),
            group=group,
            repeatable=True,
            overlaps=True,
            usable=has_documents,
        ),
        define_tool(
            "memory_forget",
            ForgetArguments,
            partial(_forget_memory, crew),
            only_confirms=True,
            group=group,
            usable=remembers,
            if_refused=lambda __: _("A memory was not erased."),
        ),
    ]
