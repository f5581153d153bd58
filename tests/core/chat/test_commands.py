from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadcrew.core.chat import commands as reader
from threadcrew.core.errors import Refusal
from threadcrew.engine.commands.registry import get_registry
from threadcrew.features import import_all_features

is_typed_command, parse_typed = (
    partial(reader.is_command, get_registry(import_all_features()).catalog),
    partial(reader.parse_command, get_registry(import_all_features()).catalog),
)


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        ('"sort this" --model m --thinking high --thread', {"model": "m", "thinking": "high", "thread": True}),
        ("“sort this” —model m –thinking=low", {"model": "m", "thinking": "low"}),
        ("整理——thread", {"task": "整理", "thread": True}),
        ("整理。——thread——timeout 30", {"task": "整理。", "thread": True, "timeout": 30}),
        ("「整理——thread」——model m", {"task": "整理——thread", "model": "m"}),
        ("整理——Python 的", {"task": "整理——Python 的"}),
        ("sort this—thread by thread", {"task": "sort this—thread by thread"}),
        ("--thread sort this --timeout 30", {"thread": True, "timeout": 30}),
        (
            'sort this --name "my run" --thread false --context fork',
            {"name": "my run", "thread": False, "context": "fork"},
        ),
        ("don't sort — shuffle\n  it", {"task": "don't sort — shuffle\n  it"}),
        ('"explain git push --force"', {"task": "explain git push --force"}),
        ("explain `git push --force`", {"task": "explain `git push --force`"}),
        ('"a" is not "b"', {"task": '"a" is not "b"'}),
    ],
)
def test_spawn_takes_quotes_and_flags_from_any_keyboard(typed, options):
    assert parse_typed(f"/subagents spawn coder {typed}").options == {"agent": "coder", "task": "sort this", **options}


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        ("/Subagents LIST", {}),
        ("/subagents list server", {"scope": "server"}),
        ("/subagents list --scope SERVER", {"scope": "server"}),
        ("/subagents steer #3 use “tabs” --now", {"target": "#3", "message": "use “tabs” --now"}),
        ('/subagents send "my label" "hello"', {"target": "my label", "message": "hello"}),
        ("/subagents log last 5 tools", {"target": "last", "limit": 5, "tools": True}),
        ("/subagents log 3 --tools 50", {"target": "3", "limit": 50, "tools": True}),
        ("/subagents log tools", {"tools": True}),
        ("/subagents info", {}),
        ("/subagents retry my label", {"target": "my label"}),
        ("/subagents kill all --scope server", {"target": "all", "scope": "server"}),
        ("/subagents kill <@42>", {"member": "42"}),
        ("/subagents kill my label --member <@42>", {"target": "my label", "member": "42"}),
        ("/crew block <@!42>", {"member": "42"}),
        ("/crew limit usdPerDay 2.5", {"name": "usdPerDay", "value": 2.5}),
        ("/crew log <#9>", {"channel": "9"}),
        ("/crew log OFF", {"off": True}),
        ("/subagents kill target: all scope: server", {"target": "all", "scope": "server"}),
        ("/subagents kill all scope:server", {"target": "all", "scope": "server"}),
        ("/crew usage member:<@42> days:30", {"member": "42", "days": 30}),
        (
            "/subagents spawn agent:coder task:ls --all thread:True",
            {"agent": "coder", "task": "ls --all", "thread": True},
        ),
        ("/subagents spawn coder set model: m", {"agent": "coder", "task": "set model: m"}),
        ("/focus #2", {"target": "#2"}),
        ("／stop it --now", {}),
    ],
)
def test_the_other_forms(typed, options):
    command = parse_typed(typed)
    assert typed[1:].lower().startswith(command.name) and command.options == options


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
        ("/subagents spawn agent:coder task:a task:b", "twice"),
        ("/subagents spawn agent:coder task:", "is empty"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_valid_forms(typed, hint):
    with pytest.raises(Refusal, match=hint):
        parse_typed(typed)


@pytest.mark.parametrize("text", ["/newsletter is late", "/stop/watch", "use /stop", "/usr/bin"])
def test_other_slashes_are_talk(text):
    assert not is_typed_command(text)


@given(st.text(st.characters(exclude_characters='"“”')).filter(str.strip))
def test_a_quoted_task_arrives_whole_whatever_it_holds(task):
    options = parse_typed(f'/subagents spawn coder "{task}" --model m').options
    assert (options["task"], options["model"]) == (task.strip(), "m")
