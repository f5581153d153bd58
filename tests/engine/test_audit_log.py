"""The log channel gets one line for one act, and sums for what repeats."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, MOD
from threadcrew.config.sections.discord import Moderation
from threadcrew.config.sections.limits import Limits
from threadcrew.core.errors import RunFailed
from threadcrew.engine.runs import stop

LOG = Moderation(logChannel="99")


async def ask_in_channels(harness, count):
    await harness.open(moderation=LOG)
    for number in range(count):
        await harness.ask("spam", ANN, replace(CHANNEL, channel=f"7{number}"))


@pytest.mark.parametrize("command", ["/crew pause", f"/crew block <@{ANN.id}>", "/subagents kill all --scope server"])
async def test_one_act_is_one_line_however_many_channels_it_reaches(harness, monkeypatch, command):
    monkeypatch.setattr(stop, "RUNS_AT_ONCE", 2)
    await ask_in_channels(harness, 4)
    runs = harness.store.runs.live()
    await harness.say(command, MOD)
    for _ in range(3):
        await harness.pass_time(0.1)
    (line,) = harness.posts(channel="99")
    assert all(run.id in line.text for run in runs) and not harness.store.runs.live()


async def test_failures_of_one_cause_are_summed_up_until_they_cease(harness):
    await ask_in_channels(harness, 5)
    for _ in range(4):
        await harness.answer("main", RunFailed("The provider is down."))
    assert len(harness.posts(channel="99")) == 1
    await harness.pass_time(61)
    assert "3 more times" in harness.posts("provider is down", "99")[1].text
    await harness.pass_time(121)
    await harness.ask("again")
    await harness.answer("main", RunFailed("The provider is down."))
    assert len(harness.posts("failed for", "99")) == 2


async def test_refusals_for_budget_are_told_at_once_and_then_summed_up(harness):
    await harness.open(moderation=LOG, limits=Limits(usdPerDay=0.02))
    await harness.ask("first", MOD)
    await harness.answer("main", "done")
    for member in (ANN, BOB, BOB):
        await harness.ask("more", member)
    assert len(harness.posts("Refused", "99")) == 1
    await harness.pass_time(61)
    assert harness.posts(f"2 more times since its last line, for <@{BOB.id}>", "99")


@pytest.mark.parametrize(("channels", "is_bulk"), [(2, False), (12, True)])
async def test_the_notices_of_a_stop_in_many_channels_give_way_to_answers(harness, channels, is_bulk):
    await ask_in_channels(harness, channels)
    await harness.command("/crew pause", MOD)
    assert [post.is_bulk for post in harness.posts("Killed by mod")] == [is_bulk] * channels
