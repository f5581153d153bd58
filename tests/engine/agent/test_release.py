"""The bot collects cycles rarely, so what a run has loaded must go when its task does."""

import gc

import pytest

from tests.engine.office import spawn, tool, yield_turn
from threadcrew.core.errors import RunFailed
from threadcrew.engine.agent.window import Window


@pytest.fixture
def windows_in_memory():
    gc.collect()
    gc.freeze()
    gc.disable()
    yield lambda: sum(type(each) is Window for each in gc.get_objects())
    gc.enable()
    gc.unfreeze()


@pytest.mark.parametrize("ending", ["answer", "wait", "kill", "failure", "stall"])
async def test_a_transcript_leaves_memory_without_the_collector(office, later, windows_in_memory, ending):
    await office.open()
    await office.ask("go")
    await office.answer_slowly("main", tool("write", path="a.txt", content="a"), tool("unknown"), then="main")
    assert windows_in_memory() == 1
    match ending:
        case "answer":
            await office.answer("main", "done")
        case "wait":
            await office.answer("main", spawn(), yield_turn())
            await office.answer("coder", "found")
            await office.answer("main", "done")
        case "kill":
            await office.do("/stop")
        case "failure":
            await office.answer("main", RunFailed("down"))
        case "stall":
            for _ in range(2):
                await later(office.settings.limits.stalled_turn_seconds)
    assert not office.open_calls() and not windows_in_memory()
