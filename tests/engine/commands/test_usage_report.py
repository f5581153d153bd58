"""`/crew usage`, the list of blocks, and the ids in the log channel."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, CI_HOOK, DM
from tests.engine.harness import ANN, BOB, MOD
from threadcrew.config.sections.discord import Moderation
from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.core.errors import RunFailed
from threadcrew.features.webhooks.calls import HookCall
from threadcrew.features.webhooks.rules import start_run


async def turn(harness, member=ANN, **where):
    await harness.ask("hi", member, **where)
    await harness.answer("main", "hello")


async def test_members_for_whom_there_is_no_room_are_counted_and_summed(harness):
    await harness.open()
    for number in range(28):
        await turn(harness, replace(ANN, id=str(100 + number)))
    text = await harness.command("/crew usage", MOD)
    assert text.count("<@") == 25 and "3 more members, with $0.06" in text and "$0.56 in all" in text


async def test_days_reach_back_from_today(harness):
    await harness.open()
    await turn(harness)
    await harness.pass_time(8 * 86400)
    await turn(harness)
    for days, spent in (("", "$0.02"), ("8", "$0.02"), ("--days 9", "$0.04"), ("999999999999", "$0.04")):
        assert f"{spent} in all" in await harness.command(f"/crew usage {days}")
    for days in ("0", "1.5"):
        assert "whole number" in await harness.command(f"/crew usage {days}")


async def test_caps_are_those_of_the_member_who_is_shown_and_each_pool_has_its_line(harness):
    staff = Tier(name="staff", users=[ANN.id, MOD.id], limits=Limits(usdPerMemberPerDay=40, usdPerDay=90))
    await harness.open(tiers=(staff, Tier(name="members", limits=Limits(usdPerMemberPerDay=1))))
    for member in (ANN, ANN, BOB):
        await turn(harness, member)
    assert "$0.04 of $40.00\nThe tier **staff**: $0.04 of $90.00" in await harness.command("/crew usage")
    assert "$0.02 of $1.00" in await harness.command(f"/crew usage <@{BOB.id}>", MOD)
    assert " of $" not in await harness.command("/crew usage <@77>", MOD)  # who has left
    await harness.command("/crew limit usdPerDay 20", MOD)
    expected = "**Today** $0.06\nThe tier **staff**: $0.04 of $20.00\nAll others: $0.02 of $20.00"
    assert expected in await harness.command("/crew usage", MOD)


async def test_only_the_member_hears_of_what_they_spent_elsewhere(harness):
    await harness.open()
    await turn(harness, place=DM)
    assert "$0.02 from other places" in await harness.command("/crew usage")
    assert "$0.02" not in await harness.command(f"/crew usage <@{ANN.id}>", MOD)


@pytest.mark.parametrize("listing", ["/crew block", "/crew blocked"])
async def test_moderators_list_who_is_blocked_by_whom_and_when(harness, listing):
    await harness.open()
    assert await harness.command(listing, MOD) == "Nobody is blocked in this server."
    when = int(harness.clock.now())
    await harness.command(f"/crew block <@{BOB.id}>", MOD)
    await harness.pass_time(60)
    await harness.command(f"/crew block <@{BOB.id}>", replace(MOD, id="33"))
    await harness.restart()
    assert f"<@{BOB.id}> · by <@{MOD.id}> on <t:{when}:f>" in await harness.command(listing, MOD)
    assert "Only a moderator" in await harness.command(listing)
    await harness.command(f"/crew unblock <@{BOB.id}>", MOD)
    assert "Nobody" in await harness.command(listing, MOD)


async def test_each_line_about_a_run_in_the_log_channel_carries_its_id(harness):
    await harness.open(moderation=Moderation(logChannel="99"))
    for member in (ANN, BOB, BOB):
        await harness.say("@coder job", member)
    await harness.answer("coder", RunFailed("no"))
    await harness.command("/subagents kill all", MOD)
    runs = [harness.run(number) for number in (1, 2, 3)]
    carried = [[run.number for run in runs if run.id in post.text] for post in harness.posts(channel="99")]
    assert carried == [[1], [2, 3]]


async def spend_in_both_pools(harness):
    limits = Limits(usdPerDay=0.05, usdPerDayAutomated=0.025)
    await harness.open(moderation=Moderation(logChannel="99"), limits=limits, hooks=CI_HOOK)
    await start_run(harness.crew, HookCall(hook="ci", key="", channel=CHANNEL.channel, agent="coder", task="triage"))
    await harness.settle()
    await harness.answer("coder", "triaged")
    await turn(harness)
    await turn(harness)


async def test_what_automation_spent_is_not_held_against_the_members_cap(harness):
    await spend_in_both_pools(harness)
    expected = "**Today** $0.06\nWebhooks and config jobs: $0.02 of $0.03\nAll others: $0.04 of $0.05"
    assert expected in await harness.command("/crew usage", MOD)


async def test_each_pool_has_its_own_warning(harness):
    await spend_in_both_pools(harness)
    assert ["webhooks" in post.text for post in harness.posts("80%", "99")] == [True, False]
