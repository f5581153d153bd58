"""Members and models meet an agent under its display name."""

from dataclasses import replace

import pytest

from tests.engine.harness import spawn, yield_turn


@pytest.fixture
async def named(harness):
    await harness.open()
    agents = harness.settings.agents
    agents["coder"] = replace(agents["coder"], name="智*庫")
    return harness


async def test_a_result_and_the_list_of_agents_show_it(named):
    await named.say("@coder job")
    await named.answer("coder", "RESULT")
    assert r"**#1 智\*庫** · done" in named.posts("RESULT")[0].text
    await named.say("/agents")
    assert named.posts(r"**智\*庫** `@coder`")


async def test_a_parent_reads_it_in_its_roster_and_with_an_outcome(named):
    await named.ask("go")
    assert "- coder (智*庫)" in named.open_calls()[0].prompt.system
    await named.answer("main", spawn(), yield_turn())
    await named.answer("coder", "RESULT")
    assert 'agent="coder (智*庫)"' in named.open_calls()[0].text
