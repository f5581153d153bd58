"""A log shows the passages and memories that an answer had."""

import pytest

from tests.engine.harness import ANN, BOB, MOD


@pytest.fixture
async def harness(harness):
    await harness.open(agents={"main": {"memory_group": "crew"}})
    await harness.command("/memory add Ann likes OKAPI", ANN)
    await harness.command("/memory add The mascot is ZEBRA --scope server", MOD)
    await harness.ask("hello", ANN)
    await harness.answer("main", "ANSWER")
    return harness


@pytest.mark.parametrize(
    ("reader", "shown"),
    [(ANN, ["OKAPI", "ZEBRA", "ANSWER"]), (MOD, ["ZEBRA", "ANSWER"]), (BOB, [])],
    ids=["asker", "moderator", "other"],
)
async def test_each_reader_is_shown_the_memories_that_they_may_read(harness, reader, shown):
    log = await harness.command("/subagents log", reader)
    assert [word for word in ("OKAPI", "ZEBRA", "ANSWER") if word in log] == shown


async def test_an_erased_memory_leaves_the_log_and_the_others_stay(harness):
    await harness.command("/memory forget 1", ANN)
    log = await harness.command("/subagents log", ANN)
    assert "context: [memories]\n[deleted]" in log and "ZEBRA" in log and "OKAPI" not in log


async def test_the_next_prompt_does_not_get_them_from_the_log(harness):
    await harness.ask("again", ANN)
    assert (await harness.answer("main", "MORE")).text.count("OKAPI") == 1
