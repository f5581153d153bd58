"""Searches the documents before the model is called, so that most answers take one call and no skill with tools."""

import re
from collections import Counter
from itertools import chain, zip_longest

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.records import RunKind
from threadcrew.engine.agent.documents import search_documents
from threadcrew.engine.crew import Crew
from threadcrew.engine.text import prompt_text
from threadcrew.search.retrieval import SearchResults, result_bytes, select_hits

from .rules import get_desk

_CONTENTS_BYTES = 3000
_QUERY_CHARACTERS = 20_000  # from the end of what was pasted or attached
_RECENT_ENTRIES = 50
_HOW_TO_LIST = 'memory_get with the path "/" lists the documents.'


async def search_for_prompt(crew: Crew, ctx: RunContext) -> str:
    """Return the table of contents, the passages that match a post, and the instruction to answer from them."""
    place = ctx.request.place
    if ctx.run.kind is not RunKind.TURN or not get_desk(crew, place):
        return ""
    text, files = _read_post(crew, ctx)
    pieces, size = text.split("```"), result_bytes(ctx.max_text_bytes)
    question = f"{place.name if place.parent else ''}\n{_order_lines(pieces[::2])}"
    found = await search_documents(crew, ctx, question, max_bytes=size)
    if pasted := _order_lines([*pieces[1::2], *files]):  # by itself, or its many words would drown the question's
        more = await search_documents(crew, ctx, pasted, max_bytes=size)
        in_turn = filter(None, chain.from_iterable(zip_longest(found.hits, more.hits)))
        found = SearchResults(select_hits(in_turn, None, size), found.complete and more.complete)
    parts = [await _format_contents(crew, ctx), wrap_in_tag("documents", found.render())]
    return "\n".join(filter(None, [*parts, prompt_text.load_template("helpdesk", package=__package__)]))


def _read_post(crew: Crew, ctx: RunContext) -> tuple[str, list[str]]:
    """Return the whole of the messages that the turn answers, and the text of their files that have been read."""
    run, store = ctx.run, crew.store
    entries = store.transcript.latest_of_run(run.session, run.id, _RECENT_ENTRIES)
    parts = [part for entry in entries if entry.message.role == "user" for part in entry.parts]
    parts += [part for item in store.inbox.unread(run.session, run.id) for part in item.parts]
    own = [part for part in parts if part.sources and all(source.member == run.member for source in part.sources)]
    text = "\n".join(part.text for part in own if part.verbatim and part.sources[0].kind == "request") or run.task
    return text, [part.text for part in own if not (part.verbatim or part.before)]


def _order_lines(texts: list[str]) -> str:
    """Put the telling lines first, since a search reads only a query's start.

    Those are the first line and the last ones, and before the rest any that differ from others by more than numbers.
    """
    lines = [line for line in "\n".join(texts)[-_QUERY_CHARACTERS:].splitlines() if line.strip()]
    shapes = {line: re.sub(r"\d+", "", line) for line in [*lines[:1], *reversed(lines)]}
    counts = Counter(shapes[line] for line in lines)
    examples = {shape: line for line, shape in shapes.items()}
    return "\n".join(examples[shape] for shape in sorted(examples, key=counts.__getitem__))


async def _format_contents(crew: Crew, ctx: RunContext) -> str:
    if ctx.is_lean or not ctx.agent.documents:  # a small model has no tool to read a page with
        return ""
    contents = await crew.library.list_contents(ctx.agent, min(_CONTENTS_BYTES, ctx.max_text_bytes // 4))
    return wrap_in_tag("contents", contents) if contents else _HOW_TO_LIST
