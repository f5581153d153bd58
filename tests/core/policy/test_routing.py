from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.settings import ANN, CHANNEL, DM, THREAD, agent, settings
from threadcrew.config.sections.agents import Subagents
from threadcrew.config.sections.discord import Binding
from threadcrew.core.policy.routing import MentionFinder, find_agent, find_route, list_spawnable_agents

TIERS = [
    {"peer": {"id": "11"}},
    {"peer": {"id": "10"}},
    {"peer": {"id": "*"}},
    {"guildId": "5", "roles": ["71", "99"]},
    {"guildId": "5"},
    {"accountId": "default"},
    {"accountId": "*"},
]

FINDER = MentionFinder([agent("coder", aliases=("programmer",)), agent("coder-2"), agent("review", name="Code Critic")])


def routed(matches, place):
    bindings = tuple(Binding(agentId=name, match=match) for name, match in matches)
    agents = [agent(name) for name in ("fallback", *(name for name, _ in matches))]
    return find_route(settings(*agents, bindings=bindings), place, ANN).agent.id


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
    assert [each.id for each in list_spawnable_agents(crew, boss)] == ["boss", "coder"]
    assert [each.id for each in list_spawnable_agents(crew, crew.agents["other"])] == ["other"]
    assert find_agent(crew, "＠CODER").id == "coder" and find_agent(crew, "nobody") is None


def found(text):
    mentions = FINDER.find(text, {"7": "Coder", "8": "admins"})
    return [each.id for each in mentions.agents], mentions.task


@pytest.mark.parametrize(
    ("text", "agents", "task"),
    [
        ("@coder sort it", ["coder"], "sort it"),
        ("@CODER: sort it", ["coder"], "sort it"),
        ("＠coder，sort it", ["coder"], "sort it"),
        ("@programmer\n    indented", ["coder"], "indented"),
        ("@coder-2 sort it", ["coder-2"], "sort it"),
        ("@code critic, look", ["review"], "look"),
        ("<@&7> sort it", ["coder"], "sort it"),
        ("請@coder寫排序", ["coder"], "請@coder寫排序"),
        ("@coder, @review @coder look", ["coder", "review"], "look"),
        ("thanks <@&7>.", ["coder"], "thanks @coder."),
        ("@coder fix `@review` here", ["coder"], "fix `@review` here"),
        ("@coder", ["coder"], ""),
    ],
)
def test_mentions_as_people_type_them(text, agents, task):
    assert found(text) == (agents, task)


@pytest.mark.parametrize(
    "text",
    [
        "dev@coder.example",
        "josé@coder",
        "`@coder hi`",
        "```\n@coder hi\n```",
        "@coders unite",
        "@coder-3",
        "npm i @coder/cli",
        "https://blog.example/?by=@coder",
        "<@&8> help",
        "@nobody",
    ],
)
def test_what_only_looks_like_a_mention(text):
    assert found(text)[0] == []


@given(st.text(st.characters(exclude_characters="@＠")))
def test_a_task_arrives_as_it_was_written(task):
    assert found(f"@coder x{task}") == (["coder"], f"x{task}".rstrip())
