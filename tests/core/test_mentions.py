import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.settings import agent
from threadcrew.core.mentions import MentionFinder

FINDER = MentionFinder([agent("coder", aliases=("programmer",)), agent("coder-2"), agent("review", name="Code Critic")])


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
