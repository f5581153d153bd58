"""Whatever waits says what for, and a turn that gets no further makes way."""

import asyncio
from dataclasses import replace

from tests.engine.office import BOB, tool
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.models import Provider
from threadcrew.core.waits import waiting_for


async def test_a_turn_behind_an_agent_says_so_until_it_starts(office, later):
    await office.open()
    await office.say("@coder job")
    asked = await office.ask("and then?")
    await later(2)
    assert not office.shown("waits for")
    await later(1)
    (notice,) = office.shown("waits for")
    assert "#1 coder" in notice.text and notice.reply_to == asked
    await office.answer("coder", "RESULT")
    assert office.open_calls("main") and not office.shown("waits for")


async def test_each_member_gets_one_notice_however_many_turns_wait_and_after_a_restart_too(office, later):
    await office.open()
    for text in "abcd":
        await office.ask(text)
    await office.ask("mine", BOB)
    await office.restart()
    await later(3)
    assert len(office.shown("waits for the answers before it")) == 2
    await office.do("/stop")
    assert not office.shown("waits for")


async def test_a_queued_runs_card_says_what_it_waits_for(office):
    await office.open(max_concurrent_runs=1)
    await office.do("/subagents spawn coder one")
    assert "for a free slot" in await office.do("/subagents spawn coder two")


async def test_a_wait_inside_a_run_or_a_turn_shows_while_it_lasts(office, later):
    over = asyncio.Event()

    async def complete(*_):
        with waiting_for("the provider"):
            await over.wait()
        await asyncio.Future()

    office.desk.complete = complete
    await office.open()
    await office.ask("hello")
    await office.do("/subagents spawn coder job")
    await later(3)
    assert len(office.shown("waits for the provider")) == 2
    over.set()
    await office.settle()
    await later(3)
    assert not office.shown("waits for")


async def test_a_turn_times_out_only_once_it_has_stopped_getting_further(office, later):
    await office.open(limits=Limits(stalledTurnSeconds=60))
    await office.ask("hello")
    await office.ask("next", BOB)
    for n in range(3):
        await later(50)
        await office.answer("main", tool("sessions_history", target=f"#{n}"))
    await later(5)
    assert not office.shown("timed out")
    await later(60)
    (notice,) = office.shown("stalledTurnSeconds")
    assert notice.buttons and "next" in office.open_calls("main")[0].prompt.messages[-1].text


async def test_the_default_stall_limit_outlasts_a_local_models_ten_minutes(office, later):
    await office.open()
    local = replace(office.settings.agents["main"], providers={"p": Provider(base_url="http://localhost/v1")})
    await office.reconfigure(agents=office.settings.agents | {"main": local})
    await office.ask("hello")
    await later(610)
    assert not office.shown("timed out")
    await later(100)
    assert office.shown("stalledTurnSeconds")
