"""Finds the taught pairs that match a query, among those that a run may be shown."""

import asyncio
from dataclasses import replace

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.formatting import to_one_line, truncate_bytes
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.privacy import deletion
from threadcrew.search.ranking import rank_texts
from threadcrew.search.retrieval import Hit

from .tables import TaughtPair, TaughtPairs

MAX_PAIRS = 1000  # of one server. Each search indexes them anew
_CANDIDATES, _MAX_HITS = 30, 3
_QUESTION_CHARACTERS = 200
_LEAST_ANSWER_BYTES = 200
_CUT_NOTE_BYTES = 50


async def search_taught(crew: Crew, ctx: RunContext, query: str, max_bytes: int) -> list[Hit]:
    """Return the best pairs as passages, within `max_bytes`, and cite them."""
    pairs, hits = crew.store[TaughtPairs], list[Hit]()
    if not crew.store.has_rows("taught"):
        return hits
    texts = await pairs.read_texts(ctx.request.place.guild, MAX_PAIRS)
    ranked = await asyncio.to_thread(rank_texts, query, [(question, answer) for _, question, answer in texts])
    candidates = (pairs.get(texts[position][0]) for position in ranked[:_CANDIDATES])
    found = [pair for pair in candidates if pair and not _is_from_blocked(crew, pair)]
    admitted = await audience.filter_admitted(crew, ctx.request, ctx.session, (pair.place for pair in found))
    found = [pair for pair in found if pair.place in admitted][:_MAX_HITS]
    # Nothing else may ever read an old post again, and find what was deleted there while the bot was away.
    places = {each.channel: replace(pair.place, channel=each.channel) for pair in found for each in pair.sources}
    await asyncio.gather(*(deletion.erase_missed_deletions(crew, place) for place in places.values()))
    for pair in filter(None, (pairs.get(each.id) for each in found)):  # as they are after those waits
        room = max_bytes - len(str(_to_hit(pair, "")).encode()) - _CUT_NOTE_BYTES
        if room >= min(_LEAST_ANSWER_BYTES, len(pair.answer.encode())):
            hits.append(_to_hit(pair, truncate_bytes(pair.answer, room)))
            max_bytes -= len(str(hits[-1]).encode())
            ctx.cite(pair.source, *pair.sources)
    return hits


def _is_from_blocked(crew: Crew, pair: TaughtPair) -> bool:
    return pair.is_from(crew.store.servers.get_or_default(pair.guild).blocked)


def _to_hit(pair: TaughtPair, text: str) -> Hit:
    heading = to_one_line(pair.question, _QUESTION_CHARACTERS)
    return Hit(path="taught", first=1, last=text.count("\n") + 1, heading=heading, url=pair.link, text=text)
