"""What a run is told of its working directory, and what its card tells of it."""

import re

import pytest

from tests.engine.harness import ANN, tool
from threadcrew.core.agent.tools import ToolArguments, define_tool
from threadcrew.core.files.workdir import SlotUser


@pytest.fixture(autouse=True)
async def opened(harness):
    await harness.open()


async def test_any_tools_long_result_is_cut_and_can_be_read_whole(harness):
    async def chatter(ctx, args):
        return "".join(f"line {number}\n" for number in range(1, 9001))

    harness.crew.tools.append(define_tool("chatter", ToolArguments, chatter))
    await harness.ask("go")
    await harness.answer_slowly("main", tool("chatter"), then="main")
    (shown,) = harness.results("main")
    assert len(shown.encode()) <= 16_000 and "line 9000" in shown and "line 4000" not in shown
    read = tool("read", path=re.search(r"is in (\S+)", shown)[1], offset=4000, limit=1)
    await harness.answer_slowly("main", read, then="main")
    assert harness.results("main")[0].startswith("4000\tline 4000\n")


async def test_the_prompt_tells_of_the_machine_alike_in_every_turn(harness):
    for text in ("one", "two"):
        await harness.ask(text)
        await harness.answer("main", "done")
    (system,) = {call.prompt.system for call in harness.model.calls}
    assert "exec has network access. Installed: " in system


async def test_a_card_shows_a_wait_for_a_slot_for_as_long_as_it_lasts(harness):
    await harness.command("/subagents spawn coder job")
    slots, mine = harness.crew.workdirs.search_slots, SlotUser(ANN.id)
    async with slots.acquire(mine), slots.acquire(mine), slots.acquire(mine):
        await harness.answer("coder", tool("find", pattern="*"))
        await harness.pass_time(10)
        assert harness.posts("waits for a free command slot")
    await harness.until_called("coder")
    await harness.pass_time(10)
    assert not harness.posts("waits for a free command slot")
