"""Searches the documents before the model is called, so that an answer takes one call and no skill with tools."""

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.formatting import escape_markdown, inline_code
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.records import RunKind
from threadcrew.engine.crew import Crew
from threadcrew.engine.text import prompt_text
from threadcrew.search.retrieval import Hit, SearchResults, result_bytes

from .tickets import desk_at

_PAGES_NAMED = 3


async def for_prompt(crew: Crew, context: RunContext) -> str:
    request, run = context.request, context.run
    if run.kind is not RunKind.TURN or not desk_at(crew, request.place):
        return ""
    title = request.place.name if request.place.parent else ""
    found = await crew.library.search(
        context.agent, f"{title}\n{run.task}", max_bytes=result_bytes(context.max_text_bytes)
    )
    ticket = crew.store.tickets.at(request.place, run.member)
    if ticket and ticket.opening == request.message and not run.steps:
        with context.transaction_if_running():
            crew.store.footnotes.add(run, _searched(found))
    return f"{wrap_in_tag('documents', found.render())}\n{prompt_text.load_template('helpdesk')}"


def _searched(found: SearchResults) -> str:
    """The post's author gets the sources whether or not the model cites them."""
    pages = list(dict.fromkeys(map(_link, found.hits)))[:_PAGES_NAMED]
    if pages:
        return f"📚 Closest in the documents: {' · '.join(pages)}"
    return "📚 The documents have nothing on this." if found.complete else "📚 The documents are still being indexed."


def _link(hit: Hit) -> str:
    name = hit.path.rpartition("/")[2].replace("]", ")").replace("[", "(")
    return f"[{escape_markdown(name)}]({hit.url})" if hit.url else inline_code(hit.path)
