"""Refusals that keep one member's work from another, and that nothing else would notice the loss of."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, THREAD
from tests.engine.harness import ANN, BOB, MOD, spawn
from threadcrew.config.sections.agents import Sandbox
from threadcrew.core.chat.posts import Button
from threadcrew.core.status import Status

ELSEWHERE = replace(CHANNEL, channel="20", name="other")
OTHER_THREAD = replace(THREAD, channel="13")


@pytest.fixture
async def busy(harness):
    """Ann's #1 is at work in a thread, her #2 has ended with its session open, and Bob's #3 was killed."""
    await harness.open()
    for member, label in ((ANN, "twin"), (ANN, "idle"), (BOB, "gone"), (BOB, "twin")):
        await harness.command(f"/subagents spawn coder job --label {label}", member)
    await harness.command("/focus 2", ANN, OTHER_THREAD)
    await harness.answer(harness.open_calls()[1], "RESULT")
    await harness.command("/subagents kill 3", BOB)
    await harness.command("/focus 1", ANN, THREAD)
    return harness


@pytest.mark.parametrize(
    ("command", "member", "place", "words"),
    [
        ("/focus 4", BOB, CHANNEL, "inside a thread"),
        ("/focus 4", BOB, THREAD, "This thread is bound for"),
        ("/focus 3", BOB, replace(THREAD, channel="14"), "is closed"),
        ("/unfocus", BOB, THREAD, "or a moderator may unbind"),
        ("/unfocus", BOB, CHANNEL, "not a thread that is bound"),
        ("/new", ANN, THREAD, "Use `/unfocus` first"),
        ("/subagents kill 1 --member <@2>", MOD, CHANNEL, "is not a run of"),
        ("/subagents kill twin", MOD, CHANNEL, "could mean several runs"),
        ("/subagents kill idle", BOB, ELSEWHERE, "No run matches"),
        ("/subagents kill 4", MOD, ELSEWHERE, "No run matches"),
        ("/subagents retry 1", ANN, CHANNEL, "Only a run that did not finish"),
        ("/subagents retry 2", ANN, CHANNEL, "Only a run that did not finish"),
    ],
)
async def test_a_refused_command_changes_nothing(busy, command, member, place, words):
    def state():
        return busy.store.runs._all(""), [(each.thread, each.closed) for each in busy.store.sessions._all("")]

    before = state()
    assert words in await busy.command(command, member, place)
    assert state() == before


async def test_only_a_moderator_reaches_a_run_from_another_channel(busy):
    run = busy.run(1).id
    assert "Ask about it there" in await busy.command(f"/subagents info {run}", BOB, ELSEWHERE)
    await busy.command("/subagents kill 4", BOB)
    assert "No run matches" in await busy.command("/subagents kill twin", ANN, ELSEWHERE)
    assert "Killed 1 run" in await busy.command("/subagents kill twin", MOD, ELSEWHERE)


@pytest.mark.parametrize("verb", ["log", "kill", "steer", "retry"])
async def test_a_button_that_outlived_its_run_says_so(busy, verb):
    button = Button("", verb, busy.run(3).id, "more")
    await busy.command("/crew forget", BOB)
    assert await busy.command(button, MOD) == "That run is no longer on record."


async def test_a_guest_cannot_close_the_session_that_they_followed_up_in(busy):
    await busy.ask("more", BOB, OTHER_THREAD)
    await busy.answer(busy.open_calls()[-1], "SECOND")
    assert busy.run(5).status is Status.DONE and "may close it" in await busy.command("/subagents kill 5", BOB)


async def test_a_sandboxed_agent_cannot_start_one_that_is_not(harness, bubblewrap):
    await harness.open()
    agents = harness.settings.agents
    await harness.restart(agents={**agents, "main": replace(agents["main"], sandbox=Sandbox(mode="all"))})
    await harness.ask("go")
    await harness.answer("main", spawn())
    assert "is sandboxed, so it may not start coder" in harness.results("main")[0] and not harness.run(1)
