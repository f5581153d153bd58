from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.settings import ANN, CHANNEL, DM, THREAD, agent, settings
from threadcrew.config.sections.agents import Subagents
from threadcrew.config.sections.discord import Binding
from threadcrew.core.routing import find_agent, route, spawnable

TIERS = [
    {"peer": {"id": "11"}},
    {"peer": {"id": "10"}},
    {"peer": {"id": "*"}},
    {"guildId": "5", "roles": ["71", "99"]},
    {"guildId": "5"},
    {"accountId": "default"},
    {"accountId": "*"},
]


def routed(matches, place):
    bindings = tuple(Binding(agentId=name, match=match) for name, match in matches)
    agents = [agent(name) for name in ("fallback", *(name for name, _ in matches))]
    return route(settings(*agents, bindings=bindings), place, ANN).agent.id


@given(st.lists(st.integers(0, len(TIERS) - 1), min_size=1))
def test_the_first_tier_wins_and_within_it_the_first_in_the_file(tiers):
    matches = [(f"a{position}", TIERS[tier]) for position, tier in enumerate(tiers)]
    assert routed(matches, THREAD) == f"a{tiers.index(min(tiers))}"


@pytest.mark.parametrize(
    ("match", "place"),
    [
        ({"peer": {"id": "10"}, "guildId": "6"}, CHANNEL),
        ({"peer": {"id": "10"}, "roles": ["99"]}, CHANNEL),
        ({"peer": {"id": "11"}}, CHANNEL),
        ({"peer": {"id": "10"}}, replace(CHANNEL, account="second")),
        ({"accountId": "second"}, CHANNEL),
        ({"peer": {"kind": "direct", "id": "*"}}, CHANNEL),
        ({"peer": {"id": "*"}}, DM),
        ({"guildId": "5"}, DM),
    ],
)
def test_every_given_field_must_match(match, place):
    assert routed([("bound", match)], place) == "fallback"


def test_a_dm_is_matched_by_its_member():
    assert routed([("bound", {"peer": {"kind": "direct", "id": ANN.id}})], DM) == "bound"


def test_an_agent_spawns_itself_and_those_it_lists_by_any_of_their_names():
    boss = agent("boss", subagents=Subagents(allowAgents=["Programmer"]))
    crew = settings(boss, agent("coder", aliases=("programmer",)), agent("other"))
    assert [each.id for each in spawnable(crew, boss)] == ["boss", "coder"]
    assert [each.id for each in spawnable(crew, crew.agents["other"])] == ["other"]
    assert find_agent(crew, "＠CODER").id == "coder" and find_agent(crew, "nobody") is None
