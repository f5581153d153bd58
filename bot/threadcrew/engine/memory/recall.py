"""Which memories a run may be shown, and the few that come with its prompt unasked."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.formatting import to_one_line
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.provenance import record_source
from threadcrew.search.ranking import rank_texts
from threadcrew.store.memories import Memory

from .keeping import gist

OWN_BYTES, ALL_BYTES = 2500, 4000


async def offered(crew: Crew, context: RunContext) -> list[Memory]:
    """The asker's own, the channel's and the server's, as far as the audience rule lets them in."""
    request, store = context.request, crew.store
    found = store.memories.at(request.place, request.member.id)
    if not (found := [memory for memory in found if memory.agents == context.agent.memory_group]):
        return []
    places = await audience.filter_admitted(crew, request, context.session, (memory.place for memory in found))
    blocked = store.servers.get_or_default(request.place.guild).blocked
    allowed = (memory for memory in found if memory.place in places and memory.author not in blocked)
    return list({(memory.scope, gist(memory)): memory for memory in allowed}.values())


async def for_prompt(crew: Crew, context: RunContext) -> str:
    """Never stored in the transcript, where it would reach the next member's turn and outlive a forgotten memory."""
    if not (memories := await offered(crew, context)):
        return ""
    own = [memory for memory in memories if memory.scope == "member"]
    shared = [memory for memory in memories if memory.scope != "member"]
    room = min(ALL_BYTES, context.max_text_bytes // 4)
    own_room = room * OWN_BYTES // ALL_BYTES
    if size(own) > own_room or size(memories) > room:
        own, shared = [await _closest_first(context.run.task, each) for each in (own, shared)]
    chosen = fitting(own, own_room)
    chosen += fitting(shared, room - size(chosen))
    more = [f"{left} more: memory_search finds them."] if (left := len(memories) - len(chosen)) else []
    return wrap_in_tag("memories", "\n".join([*shown(crew, context, chosen), *more]))


async def matching(query: str, memories: Sequence[Memory]) -> list[Memory]:
    texts = [(f"{memory.author_name} {day(memory)}", memory.text) for memory in memories]
    return [memories[position] for position in await asyncio.to_thread(rank_texts, query, texts)] if texts else []


def fitting(memories: Iterable[Memory], room: int) -> list[Memory]:
    chosen = []
    for memory in memories:
        if (needed := size([memory])) <= room:
            chosen.append(memory)
            room -= needed
    return chosen


def shown(crew: Crew, context: RunContext, memories: Iterable[Memory]) -> list[str]:
    """The lines for a model, whose session now holds their contributors' words."""
    with context.transaction_if_running():
        kept = [memory for memory in memories if crew.store.memories.get(memory.id)]  # not erased during a wait
        record_source(crew, context.session.key, members={member for memory in kept for member in memory.contributors})
    return [_line(memory) for memory in kept]


def day(memory: Memory) -> str:
    return f"{datetime.fromtimestamp(memory.created_at, UTC):%Y-%m-%d}"


async def _closest_first(query: str, memories: list[Memory]) -> list[Memory]:
    return list({memory.id: memory for memory in (*await matching(query, memories), *memories)}.values())


def _line(memory: Memory) -> str:
    place = memory.place
    where = f"#{to_one_line(place.parent_name or place.name, 40)}" if place.guild else "a DM"
    source = f"{to_one_line(memory.author_name, 40)} in {where}, {day(memory)}"
    return f"[memory {memory.id} | {memory.scope} | {source}] {memory.text}"


def size(memories: Iterable[Memory]) -> int:
    return sum(len(_line(memory).encode()) + 1 for memory in memories)
