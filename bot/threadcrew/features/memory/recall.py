"""Decides which memories a run may be shown, and picks the few that come with its prompt."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.formatting import to_one_line
from threadcrew.core.llm.parts import Part, wrap_parts
from threadcrew.core.llm.prompt_tags import escape_tags
from threadcrew.core.sources import BOT
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.search.ranking import rank_texts

from .rules import comparison_key
from .tables import Memories, Memory

OWN_BYTES, ALL_BYTES = 2500, 4000


async def list_offered(crew: Crew, ctx: RunContext) -> list[Memory]:
    """List the asker's, the channel's and the server's memories that the audience rule admits."""
    request, store = ctx.request, crew.store
    found = store[Memories].list_in(request.place, request.member.id)
    if not (found := [memory for memory in found if memory.agents == ctx.agent.memory_group]):
        return []
    places = await audience.filter_admitted(
        crew, request, ctx.session, (at for memory in found for at in memory.places)
    )
    blocked = store.servers.get_or_default(request.place.guild).blocked
    allowed = (memory for memory in found if memory.places <= places and memory.author not in blocked)
    return list({(memory.scope, comparison_key(memory)): memory for memory in allowed}.values())


async def recall_for_prompt(crew: Crew, ctx: RunContext) -> list[Part]:
    """Return the memories that go beside a request.

    In the transcript, they would reach the next member's turn and outlive their erasure.
    """
    if not (memories := await list_offered(crew, ctx)):
        return []
    own = [memory for memory in memories if memory.scope == "member"]
    shared = [memory for memory in memories if memory.scope != "member"]
    room = min(ALL_BYTES, ctx.max_text_bytes // 4)
    own_room = room * OWN_BYTES // ALL_BYTES
    if count_bytes(own) > own_room or count_bytes(memories) > room:
        own, shared = [await _sort_by_relevance(ctx.run.task, each) for each in (own, shared)]
    chosen = take_fitting(own, own_room)
    chosen += take_fitting(shared, room - count_bytes(chosen))
    more = [Part(f"{left} more: memory_search finds them.", BOT)] if (left := len(memories) - len(chosen)) else []
    lines = (Part(escape_tags(_format_line(memory)), memory.sources) for memory in _drop_erased(crew, chosen))
    return wrap_parts("memories", [*lines, *more])


async def rank_by_query(query: str, memories: Sequence[Memory]) -> list[Memory]:
    texts = [(f"{memory.author_name} {format_day(memory)}", memory.text) for memory in memories]
    return [memories[position] for position in await asyncio.to_thread(rank_texts, query, texts)] if texts else []


def take_fitting(memories: Iterable[Memory], room: int) -> list[Memory]:
    """Return the memories that fit in `room` bytes, in their order."""
    chosen = []
    for memory in memories:
        if (needed := count_bytes([memory])) <= room:
            chosen.append(memory)
            room -= needed
    return chosen


def show_to_model(crew: Crew, ctx: RunContext, memories: Iterable[Memory]) -> list[str]:
    """Format memories for a model, and cite them."""
    kept = _drop_erased(crew, memories)
    ctx.cite(*(source for memory in kept for source in memory.sources))
    return [_format_line(memory) for memory in kept]


def _drop_erased(crew: Crew, memories: Iterable[Memory]) -> list[Memory]:
    """Leave out the memories that were erased during a wait."""
    return [memory for memory in memories if crew.store[Memories].get(memory.id)]


def format_day(memory: Memory) -> str:
    return f"{datetime.fromtimestamp(memory.created_at, UTC):%Y-%m-%d}"


async def _sort_by_relevance(query: str, memories: list[Memory]) -> list[Memory]:
    return list({memory.id: memory for memory in (*await rank_by_query(query, memories), *memories)}.values())


def _format_line(memory: Memory) -> str:
    place = memory.place
    where = f"#{to_one_line(place.parent_name or place.name, 40)}" if place.guild else "a DM"
    source = f"{to_one_line(memory.author_name, 40)} in {where}, {format_day(memory)}"
    return f"[memory {memory.id} | {memory.scope} | {source}] {memory.text}"


def count_bytes(memories: Iterable[Memory]) -> int:
    return sum(len(_format_line(memory).encode()) + 1 for memory in memories)
