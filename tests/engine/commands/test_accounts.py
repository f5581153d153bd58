"""`/crew usage`, the list of blocks, and the ids in the log channel."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM
from tests.engine.office import ANN, BOB, MOD
from threadcrew.config.sections.discord import Moderation
from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.core.errors import RunFailed
from threadcrew.core.hooks import HookCall


async def turn(office, member=ANN, **where):
    await office.ask("hi", member, **where)
    await office.answer("main", "hello")


async def test_members_for_whom_there_is_no_room_are_counted_and_summed(office):
    await office.open()
    for number in range(28):
        await turn(office, replace(ANN, id=str(100 + number)))
    text = await office.do("/crew usage", MOD)
    assert text.count("<@") == 25 and "3 more members, with $0.06" in text and "$0.56 in all" in text


async def test_days_reach_back_from_today(office):
    await office.open()
    await turn(office)
    await office.pass_time(8 * 86400)
    await turn(office)
    for days, spent in (("", "$0.02"), ("8", "$0.02"), ("--days 9", "$0.04"), ("999999999999", "$0.04")):
        assert f"{spent} in all" in await office.do(f"/crew usage {days}")
    for days in ("0", "1.5"):
        assert "whole number" in await office.do(f"/crew usage {days}")


async def test_caps_are_those_of_the_member_who_is_shown_and_each_pool_has_its_line(office):
    staff = Tier(name="staff", users=[ANN.id, MOD.id], limits=Limits(usdPerMemberPerDay=40, usdPerDay=90))
    await office.open(tiers=(staff, Tier(name="members", limits=Limits(usdPerMemberPerDay=1))))
    for member in (ANN, ANN, BOB):
        await turn(office, member)
    assert "$0.04 of $40.00\nThe tier **staff**: $0.04 of $90.00" in await office.do("/crew usage")
    assert "$0.02 of $1.00" in await office.do(f"/crew usage <@{BOB.id}>", MOD)
    assert " of $" not in await office.do("/crew usage <@77>", MOD)  # who has left
    await office.do("/crew limit usdPerDay 20", MOD)
    expected = "**Today** $0.06\nThe tier **staff**: $0.04 of $20.00\nAll others: $0.02 of $20.00"
    assert expected in await office.do("/crew usage", MOD)


async def test_only_the_member_hears_of_what_they_spent_elsewhere(office):
    await office.open()
    await turn(office, place=DM)
    assert "$0.02 from other places" in await office.do("/crew usage")
    assert "$0.02" not in await office.do(f"/crew usage <@{ANN.id}>", MOD)


@pytest.mark.parametrize("listing", ["/crew block", "/crew blocked"])
async def test_moderators_list_who_is_blocked_by_whom_and_when(office, listing):
    await office.open()
    assert await office.do(listing, MOD) == "Nobody is blocked in this server."
    when = int(office.clock.now())
    await office.do(f"/crew block <@{BOB.id}>", MOD)
    await office.pass_time(60)
    await office.do(f"/crew block <@{BOB.id}>", replace(MOD, id="33"))
    await office.restart()
    assert f"<@{BOB.id}>, by <@{MOD.id}> on <t:{when}:f>" in await office.do(listing, MOD)
    assert "Only a moderator" in await office.do(listing)
    await office.do(f"/crew unblock <@{BOB.id}>", MOD)
    assert "Nobody" in await office.do(listing, MOD)


async def test_each_line_about_a_run_in_the_log_channel_carries_its_id(office):
    await office.open(moderation=Moderation(logChannel="99"))
    for member in (ANN, BOB, BOB):
        await office.say("@coder job", member)
    await office.answer("coder", RunFailed("no"))
    await office.do("/subagents kill all", MOD)
    runs = [office.run(number) for number in (1, 2, 3)]
    carried = [[run.number for run in runs if run.id in post.text] for post in office.shown(channel="99")]
    assert carried == [[1], [2], [3], [1], [2, 3]]


async def spend_in_both_pools(office):
    await office.open(moderation=Moderation(logChannel="99"), limits=Limits(usdPerDay=0.05, usdPerDayAutomated=0.025))
    await office.engine.hook(HookCall(hook="ci", key="", channel=CHANNEL.channel, agent="coder", task="triage"))
    await office.settle()
    await office.answer("coder", "triaged")
    await turn(office)
    await turn(office)


async def test_what_automation_spent_is_not_held_against_the_members_cap(office):
    await spend_in_both_pools(office)
    expected = "**Today** $0.06\nWebhooks and config jobs: $0.02 of $0.03\nAll others: $0.04 of $0.05"
    assert expected in await office.do("/crew usage", MOD)


async def test_each_pool_has_its_own_warning(office):
    await spend_in_both_pools(office)
    assert ["webhooks" in post.text for post in office.shown("80%", "99")] == [True, False]
