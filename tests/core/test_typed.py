import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Command, SpawnOptions
from threadcrew.core.typed import is_command, parse


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        ('"sort this" --model m --thinking high --thread', {"model": "m", "thinking": "high", "thread": True}),
        ("“sort this” —model m –thinking=low", {"model": "m", "thinking": "low"}),
        ("--thread sort this --timeout 30", {"thread": True, "timeout": 30}),
        ('sort this --name "my run" --thread false --context fork', {"name": "my run", "context": "fork"}),
        ("don't sort — shuffle\n  it", {"task": "don't sort — shuffle\n  it"}),
        ('"explain git push --force"', {"task": "explain git push --force"}),
        ("explain `git push --force`", {"task": "explain `git push --force`"}),
        ('"a" is not "b"', {"task": '"a" is not "b"'}),
    ],
)
def test_spawn_takes_quotes_and_flags_from_any_keyboard(typed, options):
    assert parse(f"/subagents spawn coder {typed}").spawn == SpawnOptions(
        **{"agent": "coder", "task": "sort this", **options}
    )


@pytest.mark.parametrize(
    ("typed", "command"),
    [
        ("/Subagents LIST", Command("list")),
        ("/subagents list server", Command("list", server_wide=True)),
        ("/subagents steer #3 use “tabs” --now", Command("steer", "#3", "use “tabs” --now")),
        ('/subagents send "my label" "hello"', Command("send", "my label", "hello")),
        ("/subagents log last 5 tools", Command("log", "last", number=5, tools=True)),
        ("/subagents log tools", Command("log", tools=True)),
        ("/subagents info", Command("info")),
        ("/subagents retry my label", Command("retry", "my label")),
        ("/subagents kill all --scope server", Command("kill", "all", server_wide=True)),
        ("/subagents kill <@42>", Command("kill", member="42")),
        ("/crew block <@!42>", Command("block", member="42")),
        ("/crew limit usdPerDay 2.5", Command("limit", "usdPerDay", number=2.5)),
        ("/crew log <#9>", Command("logto", "9")),
        ("/focus #2", Command("focus", "#2")),
        ("／stop", Command("stop")),
    ],
)
def test_the_other_forms(typed, command):
    assert parse(typed) == command


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("/subagents", "spawn, list"),
        ("/subagents start coder x", "spawn, list"),
        ("/subagents spawn", "<agent>"),
        ("/subagents spawn coder x --modle m", "`--model`"),
        ("/subagents spawn coder x --model --thread", "needs a value"),
        ("/subagents spawn coder x --timeout soon", "must be a number"),
        ("/subagents steer 3", "<message>"),
        ("/subagents kill all --scope world", "`server`"),
        ("/crew block bob", "mention"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_valid_forms(typed, hint):
    with pytest.raises(Refusal, match=hint):
        parse(typed)


@pytest.mark.parametrize("text", ["/newsletter is late", "/stop/watch", "use /stop", "/usr/bin"])
def test_other_slashes_are_talk(text):
    assert not is_command(text)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(exclude_characters='"“”')))
def test_a_quoted_task_arrives_whole_whatever_it_holds(task):
    options = parse(f'/subagents spawn coder "{task}" --model m').spawn
    assert (options.task, options.model) == (task.strip(), "m")
