"""The chaos command at a small size, and proof that its count can tell."""

from benchmarks.chaos.storm import Storm
from benchmarks.chaos.tally import Tally


async def test_a_short_storm_loses_and_duplicates_nothing_and_the_tally_would_notice(crew):
    storm = Storm(crew, seed=1)
    figures = await storm.run(kills=3, runs=24, patience=60)
    assert figures["problems"] == []
    assert figures["runs"] >= 12 and sum(figures["faults"].values()) > 0

    (first,), (second,) = (crew.shown(request.answer) for request in storm.requests[:2])
    crew.delete(first)
    crew.state.add_post(second.channel, second.data["author"], {"content": second.text}, by_bot=True)
    figures = Tally(crew, storm.requests).figures()
    assert (figures["lost"], figures["duplicated"]) == (1, 1)
