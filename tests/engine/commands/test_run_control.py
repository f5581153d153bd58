"""Steering a run, and what stops one: a moderator, a pause, a timeout, a budget or an allowlist."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.harness import ANN, BOB, MOD, spawn, yield_turn
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Limits

STAFF = replace(CHANNEL, channel="20", name="staff")


async def test_a_steer_cuts_the_model_call(harness):
    await harness.open()
    await harness.command("/subagents spawn coder job --name sorter")
    await harness.command("/subagents steer sorter STEERED")
    first, second = harness.model.calls
    assert first.reply.cancelled() and "STEERED" in second.text


async def test_a_send_waits_for_the_model_call_and_the_run_has_one_result(harness):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    await harness.command("/subagents send #1 SENT")
    assert "SENT" not in (await harness.answer("coder", "draft")).text
    assert "SENT" in (await harness.answer("coder", "FINAL")).text
    assert len(harness.posts("FINAL")) == 1 and not harness.open_calls()


async def start_tree(harness):
    """An orchestrator named runaway waits for two workers."""
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.command("/subagents spawn coder orchestrate --name runaway")
    await harness.answer("coder", spawn("a", "reviewer"), spawn("b", "reviewer"), yield_turn())


async def test_a_moderator_lists_the_servers_runs_from_another_channel(harness):
    await start_tree(harness)
    assert "runaway" in await harness.command("/subagents list --scope server", MOD, STAFF)


async def test_a_moderator_kills_a_whole_tree_from_another_channel_for_good(harness):
    await start_tree(harness)
    assert "Killed 3 runs" in await harness.command("/subagents kill runaway --scope server", MOD, STAFF)
    assert not harness.open_calls() and harness.posts("Killed by", CHANNEL.channel)
    await harness.crash()
    assert len(harness.model.calls) == 3


async def test_a_pause_stops_work(harness):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    await harness.command("/crew pause", MOD, STAFF)
    assert harness.model.calls[0].reply.cancelled()


async def test_a_pause_outlasts_a_crash_until_a_moderator_resumes(harness):
    await harness.open()
    await harness.command("/crew pause", MOD, STAFF)
    await harness.crash()
    await harness.ask("hello")
    assert not harness.model.calls
    await harness.command("/crew resume", MOD, STAFF)
    await harness.ask("hello")
    assert harness.open_calls("main")


async def test_a_timeout_cuts_the_model_call_and_says_so(harness, later):
    await harness.open()
    await harness.command("/subagents spawn coder job --timeout 1")
    await later(2)
    assert harness.model.calls[0].reply.cancelled() and harness.posts("timed out")


async def test_a_budget_stops_a_parent_that_respawns_for_ever(harness):
    await harness.open(limits=Limits(usdPerRequest=0.19))
    await harness.ask("go")
    for number in range(20):
        for call in harness.open_calls():
            await harness.answer(call, *([spawn(f"job {number}"), yield_turn()] if call.agent == "main" else ["again"]))
    assert 5 <= len(harness.model.calls) <= 10 and harness.posts("limit")  # a call costs $0.02


@pytest.mark.parametrize(
    ("way", "text", "place"),
    [
        ("ask", "hello", CHANNEL),
        ("ask", "hello", THREAD),
        ("say", "@coder job", CHANNEL),
        ("say", "hello", DM),
        ("command", "/subagents spawn coder job", CHANNEL),
    ],
    ids=["mention", "bound thread", "agent's name", "DM", "command"],
)
async def test_the_allowlist_covers_every_way_in(harness, way, text, place):
    await harness.open(accounts={"default": Account(guilds={CHANNEL.guild: {"users": [ANN.id]}})})
    await harness.say("@coder job")
    await harness.answer("coder", "RESULT")
    await harness.command("/focus 1", ANN, THREAD)
    await getattr(harness, way)(text, BOB, place)
    assert len(harness.model.calls) == 1


@pytest.mark.parametrize(("member", "kills"), [(BOB, False), (ANN, True), (MOD, True)])
async def test_the_kill_button_works_only_for_the_requester_and_moderators(harness, later, member, kills):
    await harness.open()
    await harness.command("/subagents spawn coder job --thread")
    await later(10)
    kill = next(each for post in harness.posts() for row in post.buttons for each in row if each.label == "Kill")
    await harness.command(kill, member)
    assert harness.model.calls[0].reply.cancelled() == kills
