"""Whatever waits says what for, and a turn that gets no further makes way."""

import asyncio
from dataclasses import replace

from tests.engine.harness import BOB, tool
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.models import Provider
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


async def test_the_default_stall_limit_outlasts_a_local_models_ten_minutes(harness, later):
    await harness.open()
    local = replace(harness.settings.agents["main"], providers={"p": Provider(base_url="http://localhost/v1")})
    await harness.reconfigure(agents=harness.settings.agents | {"main": local})
    await harness.ask("hello")
    await later(610)
    assert not harness.posts("timed out")
    await later(100)
    assert harness.posts("got no further")
