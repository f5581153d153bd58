"""What moderators see, and what a member cannot undo."""

import re
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM
from tests.engine.office import ANN, BOB, MOD, spawn, tool, yield_turn
from tests.engine.traces import count
from threadcrew.config.sections.limits import Limits
from threadcrew.core.errors import RunFailed
from threadcrew.core.incoming import Quote
from threadcrew.core.status import Status


async def test_a_turn_is_listed_and_can_be_read_and_killed_by_its_id(office):
    await office.open()
    await office.ask("LOOP")
    await office.answer("main", tool("sessions_list"))
    listed = await office.do("/subagents list server", MOD)
    assert all(part in listed for part in ("Answering (1)", "<@1>", "LOOP", "1 step"))
    turn = re.search(r"`(\w{8})`", listed)[1]
    assert "LOOP" in await office.do(f"/subagents log {turn}", MOD)
    assert "moderator" in await office.do(f"/subagents kill {turn}", BOB)
    assert "Killed 1 turn" in await office.do(f"/subagents kill {turn}", MOD) and not office.open_calls()
    assert "only a moderator" in await office.do(f"/subagents retry {turn}")


async def test_a_turn_in_a_dm_is_nobody_elses_to_name(office):
    await office.open()
    await office.ask("SECRET", ANN, DM)
    turn = office.open_calls()[0].run
    assert "No run matches" in await office.do(f"/subagents info {turn}", MOD, CHANNEL)


@pytest.mark.parametrize("command", ["/crew block <@1>", "/crew pause"])
async def test_turns_are_counted_among_the_killed(office, command):
    await office.open()
    await office.ask("loop")
    await office.do("/subagents spawn coder job")
    assert "Killed 1 run and 1 turn" in await office.do(command, MOD)


async def test_a_block_drops_the_results_that_a_killed_turn_was_holding_back(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn(), spawn(thread=True), spawn(), yield_turn())
    for result in ("FIRST", "SECOND"):
        await office.answer("coder", result)
    await office.do("/crew block <@1>", MOD)
    assert not office.shown("FIRST") and not office.shown("SECOND", CHANNEL.channel)
    assert len(office.shown("dropped 2 posts")) == 1 and "FIRST" in await office.do("/subagents log 1", MOD)


async def test_only_a_moderator_can_go_on_from_a_moderators_kill(office):
    await office.open()
    await office.say("@coder runaway")
    await office.do("/subagents kill 1", MOD)
    notice = Quote(id=office.message_with("Killed by mod"), text="", ours=True)
    assert "only a moderator" in await office.do("/subagents retry 1")
    for member in (ANN, BOB):
        await office.say("go on", member, reply_to=notice)
    assert len(office.shown("only a moderator")) == 2 and not office.open_calls()
    await office.do("/subagents retry 1", MOD)
    assert office.open_calls("coder")


@pytest.mark.parametrize(("limit", "text"), [("maxRunSeconds", "@coder job"), ("stalledTurnSeconds", "hello")])
async def test_a_lowered_time_limit_reaches_what_is_under_way(office, later, limit, text):
    await office.open()
    await office.ask(text)
    await office.do(f"/crew limit {limit} 60", MOD)
    assert len(office.desk.calls) == len(office.open_calls()) == 1
    await later(61)
    assert office.shown("timed out") and not office.open_calls()


async def test_members_go_on_from_a_pause_once_it_is_over(office):
    await office.open()
    await office.say("@coder job")
    await office.do("/crew pause", MOD)
    await office.do("/crew resume", MOD)
    await office.do("/subagents retry 1")
    assert office.open_calls("coder")


async def test_a_failed_turn_is_retried_once_by_its_button(office):
    await office.open()
    asked = await office.ask("QUESTION")
    await office.answer("main", RunFailed("The provider is down."))
    ((button,),) = office.shown("provider is down")[0].buttons
    assert "moderator" in await office.do(button, BOB)
    await office.do(button)
    assert "already" in await office.do(button)
    assert "QUESTION" in (await office.answer("main", "ANSWER")).prompt.messages[-1].text
    assert office.shown("ANSWER")[0].reply_to == asked and not office.open_calls()


async def test_each_typed_command_counts_once_but_stopping_always_works(office):
    await office.open(limits=Limits(requestsPerMinute=3))
    await office.say("/subagents spawn coder job")
    for _ in range(6):
        await office.say("/new")
    assert len(office.shown("afresh")) == 2 and len(office.shown("requestsPerMinute")) == 1
    for _ in range(3):
        await office.say("/stop")
    assert office.run(1).status is Status.KILLED and not office.shown("no active run")


async def blocked_after_a_run_here_and_in_a_dm(office):
    await office.open()
    for place in (CHANNEL, DM):
        await office.do("/subagents spawn coder ABUSE", ANN, place)
        await office.answer("coder", "done")
    await office.do("/crew block <@1>", MOD)


@pytest.mark.parametrize("place", [CHANNEL, DM])
async def test_a_blocked_members_erasure_waits_a_week_in_that_server_alone(office, later, place):
    await blocked_after_a_run_here_and_in_a_dm(office)
    assert "7 days" in await office.do("/crew forget", ANN, place)
    assert not office.run(1, DM.channel)
    await later(6 * 86400)
    await office.do("/crew forget", ANN, place)
    await office.restart()
    assert "ABUSE" in await office.do("/subagents log 1", MOD)
    await later(86400 + 600)
    assert not office.run(1)


async def test_a_blocked_members_memories_and_schedules_wait_with_their_sessions(office, later):
    await office.open()
    await office.restart(agents={"main": replace(office.settings.agents["main"], memory_group="main")})
    await office.do("/memory add ABUSE --scope channel")
    await office.do("/memory add private", ANN, DM)
    await office.do('/schedule add "in 20 days" ABUSE')
    await office.do("/crew block <@1>", MOD)
    await office.do("/crew forget")
    assert (count(office, "memories"), count(office, "schedules")) == (1, 1)
    assert "blocked" in await office.do("/memory forget 1", ANN, DM)
    assert "ABUSE" in await office.do("/memory list", MOD)
    await later(7 * 86400 + 600)
    assert (count(office, "memories"), count(office, "schedules")) == (0, 0)


@pytest.mark.parametrize("command", ["/crew unblock <@1>", "/crew forget <@1>"])
async def test_a_moderator_can_end_that_wait(office, command):
    await blocked_after_a_run_here_and_in_a_dm(office)
    await office.do("/crew forget")
    await office.do(command, MOD)
    assert not office.run(1) and not office.store.forgettings.deferred(ANN.id)
