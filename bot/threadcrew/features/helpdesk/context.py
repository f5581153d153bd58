"""Searches the documents before the model is called, so that an answer takes one call and no skill with tools."""

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.formatting import escape_markdown, inline_code
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.records import RunKind
from threadcrew.engine.agent.documents import search_documents
from threadcrew.engine.crew import Crew
from threadcrew.engine.text import prompt_text
from threadcrew.search.retrieval import Hit, SearchResults, result_bytes

from .rules import get_desk
from .tables import Tickets

_PAGES_NAMED = 3


async def search_for_prompt(crew: Crew, ctx: RunContext) -> str:
    """Return the passages that match a post, and the instruction to answer from them."""
    request, run = ctx.request, ctx.run
    if run.kind is not RunKind.TURN or not get_desk(crew, request.place):
        return ""
    title = request.place.name if request.place.parent else ""
    found = await search_documents(crew, ctx, f"{title}\n{run.task}", max_bytes=result_bytes(ctx.max_text_bytes))
    ticket = crew.store[Tickets].find_in(request.place, run.member)
    if ticket and ticket.opening == request.message and not run.progress.steps:
        with ctx.transaction_if_running():
            crew.store.footnotes.add(run, _format_sources(found))
    return f"{wrap_in_tag('documents', found.render())}\n{prompt_text.load_template('helpdesk', package=__package__)}"


def _format_sources(found: SearchResults) -> str:
    """Format the footnote that names the closest pages, so the author gets them whether or not the model cites them."""
    pages = list(dict.fromkeys(map(_format_link, found.hits)))[:_PAGES_NAMED]
    if pages:
        return f"📚 Closest in the documents: {' · '.join(pages)}"
    return "📚 The documents have nothing on this." if found.complete else "📚 The documents are still being indexed."


def _format_link(hit: Hit) -> str:
    name = hit.path.rpartition("/")[2].replace("]", ")").replace("[", "(")
    return f"[{escape_markdown(name)}]({hit.url})" if hit.url else inline_code(hit.path)
