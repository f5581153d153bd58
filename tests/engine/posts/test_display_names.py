"""Members and models meet an agent under its display name."""

from dataclasses import replace

import pytest


@pytest.fixture
async def named(office):
    await office.open()
    agents = office.settings.agents
    agents["coder"] = replace(agents["coder"], name="智*庫")
    return office


async def test_a_result_and_the_list_of_agents_show_it(named):
    await named.say("@coder job")
    await named.answer("coder", "RESULT")
    assert r"**#1 智\*庫** · done" in named.shown("RESULT")[0].text
    await named.say("/agents")
    assert named.shown(r"**智\*庫** `@coder`")
