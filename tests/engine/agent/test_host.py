"""What a run's host gives the model, and that what it has loaded goes when its task does."""

import gc

import pytest

from tests.engine.harness import spawn, tool, yield_turn
from threadcrew.config.sections.agents import Subagents
from threadcrew.config.sections.models import ModelChoice
from threadcrew.core.errors import RunFailed
from threadcrew.engine.agent.context_window import ContextWindow


@pytest.fixture
def windows_in_memory():
    """The bot collects cycles rarely, so count without the collector."""
    gc.collect()
    gc.freeze()
    gc.disable()
    yield lambda: sum(type(each) is ContextWindow for each in gc.get_objects())
    gc.enable()  # to unfreeze would also undo the freeze after collection, and slow every later test


@pytest.mark.parametrize("ending", ["answer", "wait", "kill", "failure", "stall"])
async def test_a_transcript_leaves_memory_without_the_collector(harness, later, windows_in_memory, ending):
    await harness.open()
    await harness.ask("go")
    await harness.answer_slowly("main", tool("write", path="a.txt", content="a"), tool("unknown"), then="main")
    assert windows_in_memory() == 1
    match ending:
        case "answer":
            await harness.answer("main", "done")
        case "wait":
            await harness.answer("main", spawn(), yield_turn())
            await harness.answer("coder", "found")
            await harness.answer("main", "done")
        case "kill":
            await harness.command("/stop")
        case "failure":
            await harness.answer("main", RunFailed("down"))
        case "stall":
            for _ in range(2):
                await later(harness.settings.limits.stalled_turn_seconds)
    assert not harness.open_calls() and not windows_in_memory()


@pytest.mark.parametrize(("depth", "told"), [(1, "None can delegate."), (2, "Only coder can delegate.")])
async def test_a_lead_is_told_which_of_its_agents_can_delegate(harness, depth, told):
    await harness.open(agents={"coder": {"subagents": Subagents(allowAgents=["reviewer"], maxSpawnDepth=depth)}})
    await harness.ask("go")
    assert told in harness.open_calls()[0].prompt.system


async def test_a_model_call_carries_the_agents_fallbacks(harness):
    model = ModelChoice(primary="p/coder", fallbacks=["p/spare"])
    await harness.open(agents={"coder": {"model": model}})
    await harness.say("@coder job")
    assert harness.open_calls()[0].fallbacks == model.fallbacks
