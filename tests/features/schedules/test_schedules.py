import asyncio
import logging
import re
from dataclasses import replace
from unittest.mock import patch

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.harness import ANN, BOB, MOD, spawn, tool
from threadcrew.config.sections.agents import Sandbox, Subagents
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.config.sections.services import ConfigJob
from threadcrew.core.errors import DiskFull, Outage, RunFailed
from threadcrew.core.status import Status
from threadcrew.core.surface import TryAgain
from threadcrew.engine.agent.tool_call import ActiveCall
from threadcrew.features.schedules.tables import Job, Schedules

HOUR, DAY, YEAR = 3600, 86400, 365 * 86400
HOURLY, REMINDER = '/schedule add "@hourly" DIGEST --agent coder', '/schedule add "in 2 hours" STRETCH --remind'
STAFF = replace(CHANNEL, channel="20", name="staff")
DIGEST = ConfigJob(id="digest", cron="@hourly", channelId="10", agentId="coder", task="DIGEST")


@pytest.fixture(autouse=True)
def just_past_midnight(harness):
    harness.clock.time += DAY + 60 - harness.clock.time % DAY


def reminders(harness):
    return harness.posts("-# Reminder")


async def set_clock(harness, error):
    harness.clock.error = error
    await harness.pass_time(31)


async def down_for(harness, seconds):
    await harness.close()
    harness.clock.advance(seconds)
    await harness.restart()


async def test_a_reminder_pings_only_its_owner_once_with_no_model(harness, later):
    await harness.open(timezone="Asia/Tokyo")
    confirmation = await harness.command('/schedule add "in 2 hours" @everyone <@2> STRETCH --remind')
    assert f"<t:{int(harness.clock.time + 2 * HOUR)}:F>" in confirmation and "Asia/Tokyo" in confirmation
    await later(2 * HOUR - 5)
    assert not reminders(harness)
    await later(10)
    await harness.restart()
    (post,) = reminders(harness)
    assert post.ping == ANN.id and "@everyone <@2> STRETCH" in post.text and "late" not in post.text
    assert not harness.model.calls and "Nothing is scheduled" in await harness.command("/schedule list")


async def test_a_confirmation_shows_the_whole_task(harness):
    await harness.open()
    await harness.ask("a digest, please")
    await harness.answer("main", tool("cron", task=f"{'Sum up the day. ' * 240}THEN-MAIL-IT", inSeconds=HOUR))
    assert harness.posts("THEN-MAIL-IT") and "".join(post.text for post in harness.posts()).count("Sum") == 240


async def test_the_tool_adds_lists_and_removes_and_the_runtime_confirms(harness, later):
    await harness.open()
    await harness.command("/schedule timezone berlin")
    await harness.ask("stretch daily")
    calls = [tool("cron", action="add", task="stretch", **each) for each in ({"cron": "@daily"}, {}, {"inSeconds": 5})]
    await harness.answer("main", *calls, tool("cron", action="remove", id=2), tool("cron", action="list"))
    added, refused, _, removed, listed = harness.results("main")
    assert "00:00 Europe/Berlin" in added and "exactly one" in refused and "Removed" in removed
    assert "id 1" in listed and "id 2" not in listed
    await harness.answer("main", "done")
    ((cancel,),) = harness.posts("Schedule 1 for")[0].buttons
    assert "Only the owner" in await harness.command(cancel, BOB) and "cancelled" in await harness.command(cancel)
    await later(2 * DAY)
    assert not harness.open_calls()


async def test_a_call_that_a_crash_repeats_makes_no_second_schedule(harness):
    await harness.open()
    await harness.ask("remind me")
    with patch.object(ActiveCall, "end", lambda *_: asyncio.Future()):  # its result is never stored
        await harness.answer("main", tool("cron", action="add", task="go", inSeconds=5))
    await harness.crash()
    assert "Added as id 1" in harness.results("main")[0] and len(harness.store[Schedules].of_member(ANN.id)) == 1


async def test_after_downtime_it_runs_once_late_and_is_not_doubled_while_it_runs(harness, later, caplog):
    caplog.set_level(logging.INFO)
    await harness.open(subagents={"runTimeoutSeconds": 0})
    await harness.command(HOURLY)
    await down_for(harness, 3 * DAY)
    await later(HOUR)
    assert len(harness.model.calls) == 1
    await harness.answer("coder", "RESULT")
    assert "late" in harness.posts("RESULT")[0].text and harness.posts("RESULT")[0].ping == ANN.id
    assert "$0.02" in await harness.command("/crew usage") and "DIGEST" not in caplog.text
    await later(HOUR - 30)
    assert len(harness.model.calls) == 2 and "late" not in harness.run(2).label


@pytest.mark.parametrize("answer", ["NO_REPLY", ""])
async def test_a_run_with_nothing_to_say_leaves_nothing(harness, later, answer):
    await harness.open()
    await harness.command(HOURLY)
    await later(HOUR)
    await later(3)
    assert harness.posts("running")
    await harness.answer("coder", answer)
    await later(3)
    assert not harness.posts()


async def test_neither_a_scheduled_run_nor_its_child_makes_schedules(harness, later):
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.command(HOURLY)
    await later(HOUR)
    add = tool("cron", action="add", task="more", inSeconds=60)
    await harness.answer("coder", add, spawn(agent="reviewer"))
    await harness.answer("reviewer", add)
    assert all("cannot make schedules" in harness.results(agent)[0] for agent in ("coder", "reviewer"))


async def test_a_moderators_scheduled_run_removes_only_their_own_schedules(harness, later):
    await harness.open()
    await harness.command(REMINDER)
    await harness.command(HOURLY, MOD)
    await later(HOUR)
    await harness.answer("coder", *(tool("cron", action="remove", id=number) for number in (1, 2)))
    assert "only its owner's" in harness.results("coder")[0]
    assert [job.member for job in harness.store[Schedules].in_guild(CHANNEL.guild, 9)] == [ANN.id]


async def test_limits_at_creation(harness):
    tiers = (
        Tier(name="few", users=[BOB.id], agents=["main"]),
        Tier(name="none", users=[MOD.id], tools={"deny": ["cron"]}),
    )
    await harness.open(limits=Limits(schedulesPerMember=1), tiers=tiers)
    assert "15 minutes" in await harness.command('/schedule add "every 10 minutes" x')
    assert "MUTE" in await harness.command(REMINDER, place=replace(CHANNEL, mute="MUTE"))
    assert "may not use coder" in await harness.command(HOURLY, BOB) and "no schedules" in await harness.command(
        REMINDER, MOD
    )
    assert "Next" in await harness.command(HOURLY) and "schedule for one member" in await harness.command(REMINDER)


@pytest.mark.parametrize("cause", ["left", "blocked", "not available", "may not use", "no longer see", "deleted"])
async def test_lost_rights_end_the_job_with_a_notice(harness, later, cause):
    await harness.open()
    await harness.command(HOURLY)
    directory = harness.surface.directory
    match cause:
        case "left":
            del directory.members[ANN.id]
        case "blocked":
            await harness.command("/crew block <@1>", MOD)
        case "not available":
            await harness.restart(accounts={"default": Account(guilds={"5": {"roles": ["70"]}})})
        case "may not use":
            await harness.restart(tiers=(Tier(name="all", agents=["main"]),))
        case "no longer see":
            directory.restrict(CHANNEL.channel, BOB.id)
        case "deleted":
            del directory.known[CHANNEL.channel]
    await later(HOUR)
    (notice,) = harness.posts("has ended", "dm:1" if cause == "deleted" else CHANNEL.channel)
    assert cause in notice.text and not harness.model.calls and not harness.store[Schedules].of_member(ANN.id)


@pytest.mark.parametrize("remind", ["", " --remind"])
async def test_a_schedule_does_not_speak_for_a_silenced_member(harness, later, remind):
    await harness.open()
    await harness.command(f'/schedule add "@hourly" TAUNT{remind}')
    harness.surface.directory.members[ANN.id] = replace(ANN, timed_out=True)
    await later(HOUR)
    (notice,) = harness.posts("TAUNT", "dm:1")
    assert "may not write" in notice.text and harness.posts("TAUNT") == [notice] and not harness.model.calls
    harness.surface.directory.members[ANN.id] = ANN
    await later(HOUR)
    assert reminders(harness) if remind else harness.model.calls


async def test_an_outage_or_a_paused_server_only_delays(harness, later, monkeypatch):
    async def down(*_):
        raise TryAgain("down")

    await harness.open()
    await harness.command(REMINDER)
    with monkeypatch.context() as patch:
        patch.setattr(harness.surface.directory, "fetch_member", down)
        await later(3 * HOUR)
    await harness.command("/crew pause", MOD)
    await later(HOUR)
    assert not reminders(harness)
    await harness.command("/crew resume", MOD)
    assert ["late" in post.text for post in reminders(harness)] == [True]


async def test_a_paused_servers_job_outlasts_a_restart_and_fires_at_the_resume(harness, later):
    await harness.open()
    await harness.command(REMINDER)
    await harness.command("/crew pause", MOD)
    await later(3 * HOUR)
    await harness.restart()
    assert not reminders(harness)
    await harness.command("/crew resume", MOD)
    assert len(reminders(harness)) == 1


async def test_jobs_that_find_no_room_wait_for_it(harness, later):
    await harness.open(limits=Limits(runsPerMember=1))
    for _ in range(2):
        await harness.command(HOURLY)
    await later(HOUR)
    await harness.answer("coder", "ONE")
    await later(60)
    await harness.answer("coder", "TWO")
    assert harness.posts("TWO") and not harness.posts("did not run")


async def test_three_failures_in_a_row_pause_it(harness, later):
    await harness.open()
    await harness.command(HOURLY)
    for reply in (RunFailed("no"), "fine", *(RunFailed("no") for _ in range(3))):
        assert not harness.posts("is paused")
        await later(HOUR)
        await harness.answer("coder", reply)
    await later(HOUR)
    assert harness.posts("is paused")[0].ping == ANN.id and not harness.open_calls()
    await harness.command("/schedule resume 1")
    await later(HOUR)
    assert len(harness.open_calls()) == 1


async def test_an_outage_does_not_pause_it(harness, later):
    await harness.open()
    await harness.command(HOURLY)
    for _ in range(4):
        await later(HOUR)
        await harness.answer("coder", Outage("no"))
    assert not harness.posts("is paused")


@pytest.mark.parametrize(("limit", "notices"), [(0.04, 4), (0.0223, 1)], ids=["at its call", "up front"])
async def test_what_others_have_spent_does_not_pause_it(harness, later, limit, notices):
    await harness.open(limits=Limits(usdPerDay=limit))
    await later(24 * HOUR - harness.clock.now() % (24 * HOUR))
    await harness.command(HOURLY)
    await harness.ask("spend it", MOD)
    await harness.answer("main", "spent")
    harness.crew.in_flight.cheapest_call_usd = 0.001
    for _ in range(4):
        await later(HOUR)
    assert len(harness.posts("It resets")) == notices and not harness.open_calls()
    await later(21 * HOUR)
    assert harness.open_calls("coder")


async def test_who_may_see_and_control_a_schedule(harness, later):
    await harness.open()
    harness.surface.directory.known[STAFF.channel] = STAFF
    harness.surface.directory.restrict(STAFF.channel, ANN.id)
    for task, place in (("OPEN", CHANNEL), ("SECRET", STAFF), ("PRIVATE", DM)):
        await harness.command(f'/schedule add "@hourly" {task}', place=place)
    own, moderators = await harness.command("/schedule list"), await harness.command("/schedule list", MOD)
    assert "SECRET" in own and "PRIVATE" in own and "Nothing" in await harness.command("/schedule list", BOB)
    assert "OPEN" in moderators and "`2`" in moderators and "SECRET" not in moderators and "`3`" not in moderators
    await harness.ask("what have I got?")
    await harness.answer("main", tool("cron", action="list"))
    assert [word in harness.results("main")[0] for word in ("OPEN", "SECRET", "PRIVATE")] == [True, False, False]
    await harness.answer("main", "ok")
    assert "only they" in await harness.command("/schedule run 1", MOD) and "runs now" in await harness.command(
        "/schedule run 1"
    )
    assert "still going" in await harness.command("/schedule run 1")
    await harness.command("/schedule pause 1")
    assert "only they may resume" in await harness.command("/schedule resume 1", MOD)
    await harness.command("/schedule pause 1", MOD)
    await harness.command("/schedule pause 1")
    assert "only a moderator" in await harness.command("/schedule resume 1")
    assert "cancelled" in await harness.command("/schedule remove 2", MOD) and "Only" in await harness.command(
        "/schedule remove 3", MOD
    )


async def test_forgetting_takes_a_members_schedules_and_zone_and_nobody_elses(harness):
    await harness.open()
    await harness.command("/schedule timezone Asia/Tokyo")
    await harness.command(REMINDER)
    await harness.ask("my dog is called Pumpernickel")
    await harness.answer("main", "nice")
    await harness.ask("remind me of her dog, and to stretch", BOB)
    adds = [tool("cron", action="add", task=task, inSeconds=99, remind=True) for task in ("Pumpernickel", "stretch")]
    await harness.answer("main", *adds)
    await harness.answer("main", "ok")
    await harness.say("/crew forget")
    assert [job.task for job in harness.store[Schedules].in_guild("5", 9)] == ["stretch", "Pumpernickel"]
    assert "UTC" in await harness.command("/schedule timezone")


@pytest.mark.parametrize("noticed", ["at a message", "by itself"])
async def test_a_reminder_is_not_put_off_by_the_machines_sleep(harness, later, noticed):
    await harness.open()
    await harness.command(REMINDER)
    harness.clock.error = 3 * HOUR
    await (later(31) if noticed == "by itself" else harness.say("small talk", BOB))
    assert ["late" in post.text for post in reminders(harness)] == [True]


@pytest.mark.parametrize("error", [70 * YEAR, -50 * YEAR, 5 * DAY])
@pytest.mark.parametrize("at_start", [False, True])
async def test_a_repeating_job_returns_to_its_times_once_a_wrong_clock_is_put_right(harness, later, error, at_start):
    await harness.open()
    await harness.command('/schedule add "every day at 9:00" DAILY --remind')
    if at_start:
        await harness.close()
        harness.clock.error = error
        await harness.restart()
    else:
        await set_clock(harness, error)
    await set_clock(harness, 0)
    assert len(reminders(harness)) == 1
    for _ in range(48):
        await later(HOUR)
    assert len(reminders(harness)) == (2 if error > 0 else 3)  # one that came early stands for the first morning's


async def test_config_jobs_follow_the_config_on_a_budget_of_their_own(harness, later):
    accounts = {"default": Account(guilds={"5": {"users": [ANN.id]}})}
    await harness.open(schedules=(DIGEST,), limits=Limits(usdPerDayAutomated=0.04), accounts=accounts)
    assert "DIGEST" in await harness.command("/schedule list", MOD) and "config" in await harness.command(
        "/schedule remove digest", MOD
    )
    await down_for(harness, HOUR)
    assert "automation" in await harness.command("/subagents list server", MOD)
    await harness.command("/subagents kill 1", MOD)
    assert harness.run(1).status is Status.KILLED
    await harness.engine.reconfigure(
        replace(harness.settings, schedules=(DIGEST.model_copy(update={"task": "REVISED"}),))
    )
    await later(HOUR)
    assert "REVISED" in (await harness.answer("coder", "RESULT")).text
    await later(HOUR)
    assert harness.posts("for webhooks and config jobs is used up") and not any(
        post.ping or "<@0>" in post.text for post in harness.posts()
    )
    await harness.ask("still there?")
    assert harness.open_calls("main")
    await harness.restart(schedules=())
    assert "Nothing" in await harness.command("/schedule list", MOD)


async def test_firing_and_advancing_are_undone_together(harness, later, monkeypatch):
    def full(*_):
        raise DiskFull("full")

    await harness.open()
    await harness.command(HOURLY)
    with monkeypatch.context() as patch:
        patch.setattr(Job, "next_after", full)
        await later(HOUR)
        assert harness.run(1) is None
    await later(10)
    assert harness.run(1) and harness.run(2) is None


async def test_waiting_jobs_cost_no_look_up_and_no_scan(harness, later):
    await harness.open()
    connection, statements = harness.store._db._connection, []
    connection.set_trace_callback(statements.append)
    await harness.command('/schedule add "@daily" DIGEST')
    await harness.say("/schedule add soon x")
    assert harness.posts("in quotes")
    before = len(statements)
    for _ in range(20):
        await later(HOUR)
    assert not [sql for sql in statements[before:] if "schedules" in sql] and not harness.surface.directory.lookups
    await later(4 * HOUR)
    await harness.answer("main", "RESULT")
    connection.set_trace_callback(None)
    queries = [sql.replace("Inf", "1e999") for sql in statements if "schedules" in sql]
    plans = [step for sql in queries for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {sql}")]
    assert any("schedules" in step for step in plans) and not any("SCAN schedules" in step for step in plans)


async def test_a_repeating_run_is_told_its_last_time(harness, later):
    await harness.open()
    await harness.command(HOURLY)
    await later(HOUR)
    assert "last due" not in (await harness.answer("coder", "first")).text
    await later(HOUR)
    assert re.search(r"last due at \w+ \S+ 01:00 UTC", (await harness.answer("coder", "second")).text)


async def test_an_interval_counts_from_now_and_is_shown_in_words(harness, later):
    await harness.open()
    await harness.command("/schedule timezone UTC+2")
    assert "repeats every 45 minutes" in await harness.command('/schedule add "every 45 minutes" WATER --remind')
    await harness.command('/schedule add "every weekday at 9pm" DIGEST')
    assert "repeats at 21:00 on Monday through Friday · time zone UTC+2" in await harness.command("/schedule list")
    counts = []
    for minutes in (44, 2, 43, 2):
        await later(minutes * 60)
        counts.append(len(reminders(harness)))
    assert counts == [0, 1, 1, 2]


async def test_a_killed_request_schedules_nothing(harness):
    await harness.open()
    await harness.ask("have coder do it")
    await harness.answer("main", spawn("JOB"))
    await harness.command("/subagents kill 1", MOD)
    await harness.answer("main", tool("cron", action="add", task="JOB", agentId="coder", inSeconds=1))
    assert "start nothing more" in harness.results("main")[0] and not harness.store[Schedules].of_member(ANN.id)


@pytest.mark.parametrize(
    ("limited", "why"), [({"subagents": Subagents()}, "allowAgents"), ({"sandbox": Sandbox(mode="all")}, "sandboxed")]
)
@pytest.mark.usefixtures("bubblewrap")
async def test_a_child_schedules_itself_by_default_and_no_agent_that_it_could_not_spawn(harness, later, limited, why):
    await harness.open()
    agents = harness.settings.agents
    await harness.restart(agents={**agents, "reviewer": replace(agents["reviewer"], **limited)})
    await harness.say("@reviewer read this page")
    job = {"action": "add", "task": "JOB", "inSeconds": 1}
    await harness.answer("reviewer", tool("cron", agentId="coder", **job), tool("cron", **job))
    assert why in harness.results("reviewer")[0]
    await harness.answer("reviewer", "done")
    await later(2)
    assert harness.open_calls() == harness.open_calls("reviewer") != []


async def test_a_blocked_member_cannot_remove_the_evidence(harness):
    await harness.open()
    await harness.command(REMINDER)
    await harness.command("/crew block <@1>", MOD)
    assert "blocked" in await harness.command("/schedule remove 1")
    assert "STRETCH" in await harness.command("/schedule list", MOD)
    assert "cancelled" in await harness.command("/schedule remove 1", MOD)


async def test_a_repeating_run_sees_its_last_result_even_after_a_silent_one(harness, later):
    await harness.open()
    await harness.command(HOURLY)
    seen = []
    for answer in ("PRICE-1", "NO_REPLY", "PRICE-2", "NO_REPLY"):
        await later(HOUR)
        seen.append(re.findall(r"PRICE-\d", (await harness.answer("coder", answer)).text))
    assert seen == [[], ["PRICE-1"], ["PRICE-1"], ["PRICE-2"]]


async def test_a_typed_time_runs_on_unless_it_is_quoted(harness):
    await harness.open()
    await harness.say("/schedule add 9:00 pm take pills ——remind")
    await harness.say('/schedule add "21:00" Friday report --remind')
    jobs = harness.store[Schedules].of_member(ANN.id)
    assert {(job.task, job.due % DAY) for job in jobs} == {("take pills", 21 * HOUR), ("Friday report", 21 * HOUR)}


async def test_a_confirmation_says_how_to_set_a_zone_until_one_is_known(harness):
    await harness.open()
    assert "/schedule timezone" in await harness.command(REMINDER)
    await harness.command("/schedule timezone UTC")
    assert "/schedule timezone" not in await harness.command(REMINDER)


async def test_the_model_is_told_each_askers_local_time(harness):
    await harness.open(timezone="America/Los_Angeles")
    await harness.command("/schedule timezone 台北")
    await harness.ask("what day is it?")
    assert "Thu 2026-06-11 08:01 Asia/Taipei" in (await harness.answer("main", "Thursday.")).text
    await harness.ask("and here?", BOB)
    assert "Wed 2026-06-10 17:01 America/Los_Angeles" in (await harness.answer("main", "Wednesday.")).text


@pytest.mark.parametrize("agent", ["main", "coder"])
async def test_a_members_zone_reaches_no_other_members_prompt(harness, agent):
    await harness.open()
    await harness.command("/schedule timezone Asia/Taipei")
    if agent == "main":
        await harness.ask("ANNS-WORDS")
        place = CHANNEL
    else:
        await harness.command("/subagents spawn coder ANNS-WORDS --thread")
        place = replace(THREAD, channel=next(iter(harness.surface.thread_names)))
    assert "Asia/Taipei" in (await harness.answer(agent, "ok")).text
    await harness.ask("and now?", BOB, place)
    prompt = (await harness.answer(agent, "ok")).text
    assert "ANNS-WORDS" in prompt and "Taipei" not in prompt


async def test_a_schedule_that_has_fired_keeps_no_name_of_its_thread(harness):
    await harness.open()
    await harness.command("/schedule add every hour drink --remind", ANN, THREAD)
    await harness.pass_time(3700)
    assert harness.posts("Reminder 1") and harness.store[Schedules][1].place.name == ""


async def test_a_job_that_leaves_the_config_takes_its_run_with_it(harness, later):
    await harness.open(schedules=(DIGEST,))
    await later(HOUR)
    assert harness.open_calls("coder")
    await harness.reconfigure(schedules=())
    assert not harness.open_calls() and harness.posts("has been removed")


async def test_a_moderators_pause_outlasts_a_move_of_the_configs_job(harness, later):
    await harness.open(schedules=(DIGEST,))
    await harness.command("/schedule pause digest", MOD)
    await harness.reconfigure(schedules=(DIGEST.model_copy(update={"channel_id": THREAD.channel}),))
    await later(HOUR)
    assert not harness.model.calls
    await harness.command("/schedule resume digest", MOD)
    await later(HOUR)
    assert [run.asked_in for run in harness.store.runs.live()] == [THREAD.channel]
