"""A server's day is never all one party's, and work that is handed over stays within its asker's limits."""

from contextlib import suppress
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, CI_HOOK, DM, THREAD
from tests.engine.harness import ANN, BOB, MOD
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.config.sections.services import ConfigJob, Hooks
from threadcrew.core.chat.commands import Command
from threadcrew.core.chat.incoming import ChatMessage, IncomingMessage, SpawnOptions
from threadcrew.core.chat.people import Member
from threadcrew.core.errors import OverBudget
from threadcrew.core.llm.models import Usage
from threadcrew.core.policy.kept_back import KeptBack, WriteUpCost
from threadcrew.core.policy.spending import Payer
from threadcrew.engine.runs import spawn

TEN_CALLS = Limits(usdPerDay=0.2, usdPerDayAutomated=0.2)
FIRST_BOT = Member(id="50", name="lead", bot=True)
JOB = ConfigJob(id="watch", cron="0 0 1 1 *", channelId="10", task="check")


async def count_answers(harness, ask):
    """Ask until no model is called, and return how often one was."""
    for count in range(20):
        await ask()
        if not (calls := harness.open_calls()):
            return count
        await harness.answer(calls[0], "ok")
    raise AssertionError("no limit was reached")


async def count_automated(harness, party):
    async def start():
        with suppress(OverBudget), harness.store.transaction():
            member = spawn.make_automation_member("it", party)
            spawn.spawn_unattended(harness.crew, CHANNEL, member, SpawnOptions(task="job"))
        await harness.settle()

    return await count_answers(harness, start)


async def test_unasked_answers_stop_at_four_fifths_and_the_last_tenth_is_for_moderators(harness):
    accounts = {"default": Account(guilds={"5": {"requireMention": False}})}
    await harness.open(limits=TEN_CALLS, accounts=accounts)
    assert await count_answers(harness, lambda: harness.say("chat", ANN)) == 8
    assert harness.posts("kept for messages that mention the bot. It resets <t:")
    assert await count_answers(harness, lambda: harness.ask("question", BOB)) == 1
    assert harness.posts("kept for moderators")
    assert await count_answers(harness, lambda: harness.ask("question", MOD)) == 1
    assert not harness.posts("usdPer")


async def test_dms_keep_nothing_back(harness):
    await harness.open(limits=TEN_CALLS)
    assert await count_answers(harness, lambda: harness.say("chat", ANN, DM)) == 10


@pytest.mark.parametrize(("jobs", "for_hooks"), [((), 10), ((JOB,), 5)])
async def test_webhooks_leave_half_to_the_configs_jobs(harness, jobs, for_hooks):
    await harness.open(limits=TEN_CALLS, schedules=jobs, hooks=CI_HOOK)
    assert await count_automated(harness, "hook:ci") == for_hooks
    assert await count_automated(harness, "job:watch") == 10 - for_hooks


async def test_webhooks_leave_what_the_jobs_spent_on_a_recent_day_but_keep_a_tenth(harness):
    await harness.open(limits=TEN_CALLS, schedules=(JOB,), hooks=CI_HOOK)
    assert await count_automated(harness, "job:watch") == 10
    await harness.pass_time(24 * 3600)
    assert await count_automated(harness, "hook:ci") == 1


async def hand_over(harness, **fields):
    accounts = {name: Account(groupPolicy="open", allowBots=True) for name in ("default", "second")}
    await harness.open(accounts=accounts, **fields)
    asked = await harness.ask("go", ANN)
    await harness.answer("main", "OVER TO YOU")
    place, message = replace(CHANNEL, account="second"), harness.message_with("OVER TO YOU")
    await harness.engine.handle_message(
        IncomingMessage(id=message, place=place, member=FIRST_BOT, text="OVER TO YOU", mentions_bot=True)
    )
    await harness.settle()
    return asked


@pytest.mark.parametrize("by_menu", [False, True])
async def test_handed_over_work_stops_with_the_message_that_asked_for_it(harness, by_menu):
    asked = await hand_over(harness)
    await harness.ask("something else", ANN, THREAD)
    if by_menu:
        await harness.command(Command("Kill this run", message=ChatMessage(id=asked, text="go")), MOD)
    else:
        await harness.delete(asked)
    assert ["something else" in call.text for call in harness.open_calls()] == [True]


async def test_handed_over_work_runs_under_the_askers_tier_and_name(harness):
    await hand_over(harness, tiers=(Tier(name="ann", users=[ANN.id], model="p/cheap"),))
    (call,) = harness.open_calls()
    assert (call.model, harness.store.runs[call.run].member) == ("p/cheap", ANN.id)


@pytest.mark.parametrize("limit", ["usdPerMemberPerDay", "usdPerRequest"])
async def test_handed_over_work_draws_on_the_askers_budgets(harness, limit):
    await hand_over(harness, limits=Limits(**{limit: 0.02}))
    assert not harness.open_calls() and harness.posts("is used up")


async def test_one_of_several_webhooks_leaves_a_tenth_to_the_others_across_a_restart(harness):
    mappings = [{"match": {"path": path}, "to": "channel:10", "messageTemplate": "x"} for path in ("ci", "alerts")]
    await harness.open(limits=TEN_CALLS, hooks=Hooks(token="t" * 32, mappings=mappings))
    assert await count_automated(harness, "hook:ci") == 9
    await harness.restart()
    assert await count_automated(harness, "hook:ci") == 0
    assert await count_automated(harness, "hook:alerts") == 1


async def test_write_ups_keep_back_a_quarter_at_most_and_nothing_of_the_moderators_tenth(harness):
    await harness.open(limits=Limits(usdPerDay=0.4))
    payer = Payer(CHANNEL.guild, BOB.id, "", "", run="dear", standing="member")
    harness.crew.get_state(KeptBack).costs["dear"] = WriteUpCost(payer, Usage(1000, 0, 9), 0, 0)
    assert await count_answers(harness, lambda: harness.ask("question", ANN)) == 13  # of 18, less a quarter
    assert await count_answers(harness, lambda: harness.ask("question", MOD)) == 7
