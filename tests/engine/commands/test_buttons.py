"""A button or a piece of advice works for whom it is meant, in the place where it is shown."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.harness import ANN, BOB, MOD, spawn, tool, yield_turn
from threadcrew.config.sections.discord import Account, ChannelRule, GuildRule
from threadcrew.core.chat.commands import Command
from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.errors import LimitReached
from threadcrew.core.surface import Undeliverable

NO_STEPS = LimitReached("No steps are left.")


def continue_buttons(harness, channel):
    posts = harness.posts(channel=channel)
    return [button for post in posts for row in post.buttons for button in row if button.verb == "retry"]


async def open_shared_thread(harness):
    """Have Ann's run at work in its thread, and Bob's queued behind it."""
    await harness.open()
    await harness.say("/subagents spawn coder ANNS-TASK --thread")
    thread = replace(THREAD, channel=harness.store.sessions[harness.run(1).session].thread)
    await harness.ask("BOBS-QUESTION", BOB, thread)
    return thread


async def test_continue_goes_on_with_its_own_task_after_a_guests_run(harness):
    thread = await open_shared_thread(harness)
    await harness.answer("coder", NO_STEPS)
    await harness.answer("coder", "BOBS-ANSWER")
    (button,) = continue_buttons(harness, thread.channel)
    assert "goes on from #1" in await harness.command(button, place=thread)
    assert "ANNS-TASK" in harness.open_calls()[0].text.partition("BOBS-ANSWER")[2]
    assert "already continued, as #3" in await harness.command(button, place=thread)


async def test_each_member_of_a_thread_continues_their_run_after_a_pause(harness):
    thread = await open_shared_thread(harness)
    await harness.command("/crew pause", MOD)
    await harness.command("/crew resume", MOD)
    assert "goes on from #1" in await harness.command(*continue_buttons(harness, CHANNEL.channel))
    assert "goes on from #2" in await harness.command(*continue_buttons(harness, thread.channel), BOB, thread)


async def test_a_guests_run_does_not_undo_a_moderators_kill(harness):
    await open_shared_thread(harness)
    await harness.command("/subagents kill 1", MOD)
    assert "only a moderator" in await harness.command("/subagents retry 1")
    assert "goes on from #1" in await harness.command("/subagents retry 1", MOD)
    assert "already continued, as #3" in await harness.command("/subagents retry 1", MOD)


async def test_a_command_with_no_target_in_a_shared_thread_means_ones_own_run(harness):
    thread = await open_shared_thread(harness)
    assert "Killed 1 run" in await harness.command("/subagents kill", BOB, thread)
    assert harness.run(1).status.live and not harness.run(2).status.live
    await harness.answer("coder", NO_STEPS)
    assert "#1 coder" in (log := await harness.command("/subagents log", place=thread)) and "ANNS-TASK" in log
    assert "goes on from #1" in await harness.command("/subagents retry", place=thread)


async def test_an_answer_offers_no_continue_for_a_child_that_its_agent_has_continued(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(thread=True, mode="session"), yield_turn())
    await harness.answer("coder", NO_STEPS)
    await harness.answer("main", tool("sessions_send", sessionKey=harness.run(1).session, message="on"), yield_turn())
    await harness.answer("coder", "FINISHED")
    await harness.answer("main", "THE-ANSWER")
    assert harness.posts("THE-ANSWER") and not continue_buttons(harness, CHANNEL.channel)


async def test_a_run_that_moved_to_a_private_thread_has_its_continue_only_there(harness):
    await harness.open()
    private = replace(THREAD, kind=PlaceKind.PRIVATE_THREAD)
    await harness.say("/subagents spawn coder job")
    await harness.command("/focus 1", place=private)
    await harness.answer("coder", NO_STEPS)
    assert not continue_buttons(harness, CHANNEL.channel)
    assert "goes on" in await harness.command(*continue_buttons(harness, private.channel), place=private)


async def test_an_outcome_that_has_to_go_by_dm_has_no_continue(harness):
    await harness.open()
    await harness.say("@coder job")
    harness.surface.refusals[CHANNEL.channel] = Undeliverable("Missing Permissions")
    await harness.answer("coder", NO_STEPS)
    (post,) = harness.posts("No steps are left.", "dm:1")
    assert post.buttons == ()


async def test_buttons_that_had_to_go_to_a_dm_work_for_the_asker_although_dms_are_closed(harness):
    await harness.open(accounts={"default": Account(groupPolicy="open")})
    await harness.say("@coder job")
    harness.surface.refusals[CHANNEL.channel] = Undeliverable("Missing Permissions")
    await harness.answer("coder", tool("ask_user", question="Which?", choices=["red", "blue"]))
    (question,) = harness.posts("could not post this")
    blue, run = question.buttons[0][1], harness.run(1).id
    assert "not available to you here" in await harness.command(blue, BOB, DM)
    assert "You answered: blue" in await harness.command(blue, ANN, DM)
    assert "blue" in harness.results("coder")[0]
    assert "not available to you here" in await harness.command(f"/subagents steer {run} more", ANN, DM)

    log = Command("log button", {"target": run})
    assert "Which?" in await harness.command(log, ANN, DM)
    await harness.reconfigure(accounts={"default": Account(groupPolicy="disabled")})
    assert "not available to you here" in await harness.command(log, ANN, DM)


async def test_a_moderator_looks_into_a_run_from_a_channel_that_is_not_served(harness):
    guilds = {CHANNEL.guild: GuildRule(channels={CHANNEL.channel: ChannelRule()})}
    await harness.open(accounts={"default": Account(guilds=guilds)})
    await harness.say("@coder THE-TASK")
    await harness.answer("coder", "WRONG")
    staff, run = replace(CHANNEL, channel="99", name="staff"), harness.run(1).id
    for command in (f"/subagents log {run[:8]}", f"/subagents info {run[:8]}"):
        assert "THE-TASK" in await harness.command(command, MOD, staff)
        assert "not available" in await harness.command(command, place=staff)


@pytest.mark.parametrize(("text", "agent"), [("@coder job", "coder"), ("job", "main")])
async def test_nothing_goes_on_with_a_request_that_was_deleted(harness, text, agent):
    await harness.open()
    await harness.delete(await harness.ask(text))
    assert harness.posts("was deleted") and not continue_buttons(harness, CHANNEL.channel)
    message = await harness.ask(text)
    await harness.answer(agent, NO_STEPS)
    await harness.delete(message)
    assert "was deleted" in await harness.command(*continue_buttons(harness, CHANNEL.channel))
    assert not harness.open_calls()
