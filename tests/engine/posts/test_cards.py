"""Whatever waits says what for, and a turn that gets no further makes way."""

import asyncio
from dataclasses import replace

import pytest

from tests.engine.harness import BOB, tool
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.models import ModelChoice, Provider
from threadcrew.core.llm.models import CostQuote, Usage
from threadcrew.core.waits import report_wait


async def test_a_turn_behind_an_agent_says_so_until_it_starts(harness, later):
    await harness.open()
    await harness.say("@coder job")
    asked = await harness.ask("and then?")
    await later(2)
    assert not harness.posts("waits for")
    await later(1)
    (notice,) = harness.posts("waits for")
    assert "#1 coder" in notice.text and notice.reply_to == asked
    await harness.answer("coder", "RESULT")
    assert harness.open_calls("main") and not harness.posts("waits for")


async def test_each_member_gets_one_notice_however_many_turns_wait_and_after_a_restart_too(harness, later):
    await harness.open()
    for text in "abcd":
        await harness.ask(text)
    await harness.ask("mine", BOB)
    await harness.restart()
    await later(3)
    assert len(harness.posts("waits for the answers before it")) == 2
    await harness.command("/stop")
    assert not harness.posts("waits for")


async def test_a_queued_runs_card_says_what_it_waits_for(harness):
    await harness.open(max_concurrent_runs=1)
    await harness.command("/subagents spawn coder one")
    assert "for a free slot" in await harness.command("/subagents spawn coder two")


async def test_a_wait_inside_a_run_or_a_turn_shows_while_it_lasts(harness, later):
    over = asyncio.Event()

    async def complete(*_):
        with report_wait("waits for the provider"):
            await over.wait()
        await asyncio.Future()

    harness.model.complete = complete
    await harness.open()
    await harness.ask("hello")
    await harness.command("/subagents spawn coder job")
    await later(3)
    assert len(harness.posts("waits for the provider")) == 2
    over.set()
    await harness.settle()
    await later(3)
    assert not harness.posts("waits for")


async def test_a_turn_times_out_only_once_it_has_stopped_getting_further(harness, later):
    await harness.open(limits=Limits(stalledTurnSeconds=60))
    await harness.ask("hello")
    await harness.ask("next", BOB)
    for n in range(3):
        await later(50)
        await harness.answer("main", tool("sessions_history", target=f"#{n}"))
    await later(5)
    assert not harness.posts("timed out")
    await later(60)
    (notice,) = harness.posts("got no further")
    assert notice.buttons and "next" in harness.open_calls("main")[0].prompt.messages[-1].text


async def test_a_turn_gets_further_while_its_model_thinks(harness, later):
    async def think(agent, model, prompt, meter):
        await meter.reserve(CostQuote(model.primary, Usage(), lambda: Usage(output_tokens=thought)))
        await asyncio.Future()

    harness.model.complete, thought = think, 0
    await harness.open()
    await harness.ask("hello")
    for _ in range(3):
        thought += 1000
        await later(200)
    assert not harness.posts("timed out")
    await later(300)
    assert harness.posts("got no further")


@pytest.mark.parametrize("fallbacks", [(), ("p/spare",)])
async def test_the_default_stall_limit_outlasts_each_local_models_ten_minutes(harness, later, fallbacks):
    await harness.open()
    local = replace(harness.settings.agents["main"], providers={"p": Provider(base_url="http://localhost/v1")})
    local = replace(local, model=ModelChoice(primary="p/main", fallbacks=fallbacks))
    await harness.reconfigure(agents=harness.settings.agents | {"main": local})
    await harness.ask("hello")
    await later(70)  # the fake counts its output from the start, which this look takes for progress
    await later(610 + 600 * len(fallbacks))
    assert not harness.posts("timed out")
    await later(100)
    assert harness.posts("got no further")
