"""What moderators see, and what a member cannot undo."""

import re
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM
from tests.engine.erasure_checks import count_rows
from tests.engine.harness import ANN, BOB, MOD, spawn, tool, yield_turn
from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.commands import parse_command
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.errors import RunFailed
from threadcrew.core.status import Status


async def test_a_turn_is_listed_and_can_be_read_and_killed_by_its_id(harness):
    await harness.open()
    await harness.ask("LOOP")
    await harness.answer("main", tool("sessions_list"))
    listed = await harness.command("/subagents list server", MOD)
    assert all(part in listed for part in ("Answering (1)", "<@1>", "LOOP", "1 step"))
    turn = re.search(r"`(\w{8})`", listed)[1]
    assert "LOOP" in await harness.command(f"/subagents log {turn}", MOD)
    assert "moderator" in await harness.command(f"/subagents kill {turn}", BOB)
    assert "Killed 1 answer" in await harness.command(f"/subagents kill {turn}", MOD) and not harness.open_calls()
    assert "only a moderator" in await harness.command(f"/subagents retry {turn}")


async def test_a_turn_in_a_dm_is_nobody_elses_to_name(harness):
    await harness.open()
    await harness.ask("SECRET", ANN, DM)
    turn = harness.open_calls()[0].run
    assert "No run matches" in await harness.command(f"/subagents info {turn}", MOD, CHANNEL)


@pytest.mark.parametrize("command", ["/crew block <@1>", "/crew pause"])
async def test_turns_are_counted_among_the_killed(harness, command):
    await harness.open()
    await harness.ask("loop")
    await harness.command("/subagents spawn coder job")
    assert "Killed 1 run and 1 answer" in await harness.command(command, MOD)


async def test_a_block_drops_the_results_that_a_killed_turn_was_holding_back(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(), spawn(thread=True), spawn(), yield_turn())
    for result in ("FIRST", "SECOND"):
        await harness.answer("coder", result)
    await harness.command("/crew block <@1>", MOD)
    assert not harness.posts("FIRST") and not harness.posts("SECOND", CHANNEL.channel)
    assert len(harness.posts("dropped 2 posts")) == 1 and "FIRST" in await harness.command("/subagents log 1", MOD)


async def test_only_a_moderator_can_go_on_from_a_moderators_kill(harness):
    await harness.open()
    await harness.say("@coder runaway")
    await harness.command("/subagents kill 1", MOD)
    notice = ChatMessage(id=harness.message_with("Killed by mod"), text="", ours=True)
    assert "only a moderator" in await harness.command("/subagents retry 1")
    for member in (ANN, BOB):
        await harness.say("go on", member, reply_to=notice)
    assert len(harness.posts("only a moderator")) == 2 and not harness.open_calls()
    await harness.command("/subagents retry 1", MOD)
    assert harness.open_calls("coder")


@pytest.mark.parametrize(("limit", "text"), [("maxRunSeconds", "@coder job"), ("stalledTurnSeconds", "hello")])
async def test_a_lowered_time_limit_reaches_what_is_under_way(harness, later, limit, text):
    await harness.open()
    await harness.ask(text)
    await harness.command(f"/crew limit {limit} 60", MOD)
    assert len(harness.model.calls) == len(harness.open_calls()) == 1
    await later(61)
    assert harness.posts("timed out") and not harness.open_calls()


async def test_members_go_on_from_a_pause_once_it_is_over(harness):
    await harness.open()
    await harness.say("@coder job")
    await harness.command("/crew pause", MOD)
    await harness.command("/crew resume", MOD)
    await harness.command("/subagents retry 1")
    assert harness.open_calls("coder")


async def test_a_failed_turn_is_retried_once_by_its_button(harness):
    await harness.open()
    asked = await harness.ask("QUESTION")
    await harness.answer("main", RunFailed("The provider is down."))
    ((button,),) = harness.posts("provider is down")[0].buttons
    assert "moderator" in await harness.command(button, BOB)
    await harness.command(button)
    assert "already" in await harness.command(button)
    assert "QUESTION" in (await harness.answer("main", "ANSWER")).prompt.messages[-1].text
    assert harness.posts("ANSWER")[0].reply_to == asked and not harness.open_calls()


async def test_new_says_in_public_who_cleared_the_session(harness):
    await harness.open()
    reply = await harness.engine.handle_command(CHANNEL, BOB, parse_command(harness.engine.commands, "/new"), "1")
    assert not reply.private and f"{BOB.mention} cleared the conversation" in reply.post.text


async def test_each_typed_command_counts_once_but_stopping_always_works(harness):
    await harness.open(limits=Limits(requestsPerMinute=3))
    await harness.say("/subagents spawn coder job")
    for _ in range(6):
        await harness.say("/new")
    assert len(harness.posts("afresh")) == 2 and len(harness.posts("requests a minute")) == 1
    for _ in range(3):
        await harness.say("/stop")
    assert harness.run(1).status is Status.KILLED and not harness.posts("no active run")


async def blocked_after_a_run_here_and_in_a_dm(harness):
    await harness.open()
    for place in (CHANNEL, DM):
        await harness.command("/subagents spawn coder ABUSE", ANN, place)
        await harness.answer("coder", "done")
    await harness.command("/crew block <@1>", MOD)


@pytest.mark.parametrize("place", [CHANNEL, DM])
async def test_a_blocked_members_erasure_waits_a_week_in_that_server_alone(harness, later, place):
    await blocked_after_a_run_here_and_in_a_dm(harness)
    assert "7 days" in await harness.command("/crew forget", ANN, place)
    assert not harness.run(1, DM.channel)
    await later(6 * 86400)
    await harness.command("/crew forget", ANN, place)
    await harness.restart()
    assert "ABUSE" in await harness.command("/subagents log 1", MOD)
    await later(86400 + 600)
    assert not harness.run(1)


async def test_a_blocked_members_memories_and_schedules_wait_with_their_sessions(harness, later):
    await harness.open()
    await harness.restart(agents={"main": replace(harness.settings.agents["main"], memory_group="main")})
    await harness.command("/memory add ABUSE --scope channel")
    await harness.command("/memory add private", ANN, DM)
    await harness.command('/schedule add "in 20 days" ABUSE')
    await harness.command("/crew block <@1>", MOD)
    await harness.command("/crew forget")
    assert (count_rows(harness, "memories"), count_rows(harness, "schedules")) == (1, 1)
    assert "blocked" in await harness.command("/memory forget 1", ANN, DM)
    assert "ABUSE" in await harness.command("/memory list", MOD)
    await later(7 * 86400 + 600)
    assert (count_rows(harness, "memories"), count_rows(harness, "schedules")) == (0, 0)


@pytest.mark.parametrize("command", ["/crew unblock <@1>", "/crew forget <@1>"])
async def test_a_moderator_can_end_that_wait(harness, command):
    await blocked_after_a_run_here_and_in_a_dm(harness)
    await harness.command("/crew forget")
    await harness.command(command, MOD)
    assert not harness.run(1) and not harness.store.erasures.deferred_by_server(ANN.id)
