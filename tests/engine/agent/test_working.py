"""What a run is told of its working directory, and what its card tells of it."""

import re

import pytest

from tests.engine.office import ANN, tool
from threadcrew.core.tools import Arguments, define
from threadcrew.core.workdir import Asker


@pytest.fixture(autouse=True)
async def opened(office):
    await office.open()


async def test_any_tools_long_result_is_cut_and_can_be_read_whole(office):
    async def chatter(caller, given):
        return "".join(f"line {number}\n" for number in range(1, 9001))

    office.crew.tools.append(define("chatter", Arguments, chatter))
    await office.ask("go")
    await office.answer_slowly("main", tool("chatter"), then="main")
    (shown,) = office.results("main")
    assert len(shown.encode()) <= 16_000 and "line 9000" in shown and "line 4000" not in shown
    read = tool("read", path=re.search(r"is in (\S+)", shown)[1], offset=4000, limit=1)
    await office.answer_slowly("main", read, then="main")
    assert office.results("main")[0].startswith("4000\tline 4000\n")


async def test_the_prompt_tells_of_the_machine_alike_in_every_turn(office):
    for text in ("one", "two"):
        await office.ask(text)
        await office.answer("main", "done")
    (system,) = {call.prompt.system for call in office.desk.calls}
    assert "exec has network access. Installed: " in system


async def test_a_card_shows_a_wait_for_a_slot_for_as_long_as_it_lasts(office):
    await office.do("/subagents spawn coder job")
    slots, mine = office.crew.workdirs.searches, Asker(ANN.id)
    async with slots.taken(mine), slots.taken(mine), slots.taken(mine):
        await office.answer("coder", tool("find", pattern="*"))
        await office.pass_time(10)
        assert office.shown("waits for a free command slot")
    await office.until_called("coder")
    await office.pass_time(10)
    assert not office.shown("waits for a free command slot")
