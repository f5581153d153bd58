"""`/help` shows each person what they can use."""

import re
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, MOD
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Tier
from threadcrew.core.chat.people import PlaceKind

DESK = {"helpdesk": {"escalateTo": "77"}, "users": [ANN.id, MOD.id]}


@pytest.fixture
async def harness(harness):
    await harness.open(accounts={"default": Account(guilds={"5": {"channels": {"40": DESK, CHANNEL.channel: {}}}})})
    return harness


async def test_the_help_desk_is_shown_to_those_whom_it_serves(harness):
    assert "**Help desk** <#40>" in await harness.command("/help", ANN)
    assert "Help desk" not in await harness.command("/help", BOB)


async def test_only_a_moderator_is_shown_teaching_and_the_report(harness):
    member, moderator = await harness.command("/help", ANN), await harness.command("/help", MOD)
    assert "👍" in member
    for words in ("Teach the crew", "report", "/crew pause"):
        assert words in moderator and words not in member


async def test_what_a_tier_denies_is_left_out(harness):
    tier = Tier(name="guests", users=[BOB.id], agents=["main"], tools={"deny": ["cron"]})
    await harness.reconfigure(tiers=(tier,))
    member, guest = await harness.command("/help", ANN), await harness.command("/help", BOB)
    for words in ("/schedule add", "@coder"):
        assert words in member and words not in guest


async def test_a_blocked_member_is_shown_why_and_what_is_still_open(harness):
    await harness.command(f"/crew block <@{ANN.id}>", MOD)
    shown = await harness.command("/help", ANN)
    assert "blocked you" in shown and "/stop" in shown and "forget" in shown
    assert "spawn" not in shown and "Help desk" not in shown


async def test_an_agents_thread_names_that_agent_and_not_what_is_refused_there(harness):
    await harness.command("/subagents spawn coder job --thread")
    (thread,) = harness.surface.thread_names
    shown = await harness.command("/help", ANN, replace(CHANNEL, channel=thread, parent="10", kind=PlaceKind.THREAD))
    assert "talking to **coder**" in shown and "/new" not in shown
    assert "/new" in await harness.command("/help", ANN)


async def test_run_is_the_one_term_to_learn(harness):
    shown = await harness.command("/help", MOD)
    assert set(re.findall(r"\b(run|turn|request|session|child)(?:s|ren)?\b", shown)) == {"run"}
