"""Searches all that a run can look up: its agent's documents, and the passages that features add."""

from dataclasses import replace

from threadcrew.core.agent.tools import RunContext
from threadcrew.engine.crew import Crew
from threadcrew.search.retrieval import RESULT_BYTES, Hit, SearchResults


async def search_documents(
    crew: Crew, ctx: RunContext, query: str, count: int | None = None, max_bytes: int = RESULT_BYTES
) -> SearchResults:
    """Return the best `count` passages, or as many as fit. Those of features come first, in up to half the room."""
    added: list[Hit] = []
    for feature in crew.features:
        if feature.search:
            added += await feature.search(crew, ctx, query, max_bytes // 2 - _count_bytes(added))
    found = await crew.library.search(ctx.agent, query, count, max_bytes - _count_bytes(added))
    if count and found.hits:
        del added[-(-count // 2) :]
    return replace(found, hits=[*added, *found.hits][:count])


def _count_bytes(hits: list[Hit]) -> int:
    return sum(len(str(hit).encode()) + 2 for hit in hits)
