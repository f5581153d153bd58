"""What `/subagents list`, `info` and `log` show of a run, and what autocompletion offers."""

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, tool
from threadcrew.core.chat.commands import Command


@pytest.fixture(autouse=True)
async def ended_run(harness):
    await harness.open()
    await harness.command("/subagents spawn coder job --name sorter")
    await harness.answer_slowly("coder", tool("read", path="notes.txt"), then="coder")
    await harness.answer("coder", "RESULT")


def suggest(harness, command, option, text):
    return [choice.value for choice in harness.engine.autocomplete(CHANNEL, ANN, Command(command), option, text)]


async def test_list_shows_an_ended_runs_name_and_status(harness):
    listed = await harness.command("/subagents list")
    assert "sorter" in listed and "done" in listed.lower()


@pytest.mark.parametrize("name", ["list", "info", "log"])
async def test_the_reply_is_private(harness, name):
    command = Command(f"subagents {name}", {} if name == "list" else {"target": "1"})
    assert (await harness.engine.handle_command(CHANNEL, ANN, command, "event")).private


async def test_info_names_the_runs_session(harness):
    assert harness.run(1).session in await harness.command("/subagents info 1")


@pytest.mark.parametrize("with_tools", [False, True])
async def test_log_shows_tool_calls_only_when_asked(harness, with_tools):
    log = await harness.command(Command("subagents log", {"target": "last", "tools": with_tools}))
    assert "RESULT" in log and ("notes.txt" in log) == with_tools


async def test_a_target_is_completed_from_the_start_of_a_runs_name(harness):
    (target,) = suggest(harness, "subagents info", "target", "sor")
    assert harness.run(1).id in await harness.command(Command("subagents info", {"target": target}))


async def test_an_agent_is_completed_from_the_start_of_its_id(harness):
    assert suggest(harness, "subagents spawn", "agent", "co") == ["coder"]
