import asyncio
import logging
import re
from dataclasses import replace
from unittest.mock import patch

import pytest

from tests.core.settings import CHANNEL, DM
from tests.engine.office import ANN, BOB, MOD, spawn, tool
from threadcrew.config.automation import StandingJob
from threadcrew.config.sections.agents import Sandbox, Subagents
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.core.errors import DiskFull, RunFailed
from threadcrew.core.status import Status
from threadcrew.core.surface import TryAgain
from threadcrew.engine import timekeeping
from threadcrew.engine.agent.call import CallContext
from threadcrew.store.schedules import Job

HOUR, DAY, YEAR = 3600, 86400, 365 * 86400
HOURLY, REMINDER = '/schedule add "@hourly" DIGEST --agent coder', '/schedule add "in 2 hours" STRETCH --remind'
STAFF = replace(CHANNEL, channel="20", name="staff")
DIGEST = StandingJob(id="digest", cron="@hourly", channelId="10", agentId="coder", task="DIGEST")


@pytest.fixture(autouse=True)
def just_past_midnight(office):
    office.clock.time += DAY + 60 - office.clock.time % DAY


def reminders(office):
    return office.shown("-# Reminder")


async def set_clock(office, error):
    office.clock.error = error
    timekeeping.follow(office.crew)
    await office.settle()


async def down_for(office, seconds):
    await office.close()
    office.clock.advance(seconds)
    await office.restart()


async def test_a_reminder_pings_only_its_owner_once_with_no_model(office, later):
    await office.open(timezone="Asia/Tokyo")
    confirmation = await office.do('/schedule add "in 2 hours" @everyone <@2> STRETCH --remind')
    assert f"<t:{int(office.clock.time + 2 * HOUR)}:F>" in confirmation and "Asia/Tokyo" in confirmation
    await later(2 * HOUR - 5)
    assert not reminders(office)
    await later(10)
    await office.restart()
    (post,) = reminders(office)
    assert post.ping == ANN.id and "@everyone <@2> STRETCH" in post.text and "late" not in post.text
    assert not office.desk.calls and "Nothing is scheduled" in await office.do("/schedule list")


async def test_the_tool_adds_lists_and_removes_and_the_runtime_confirms(office, later):
    await office.open()
    await office.do("/schedule timezone berlin")
    await office.ask("stretch daily")
    calls = [tool("cron", action="add", task="stretch", **each) for each in ({"cron": "@daily"}, {}, {"inSeconds": 5})]
    await office.answer("main", *calls, tool("cron", action="remove", id=2), tool("cron", action="list"))
    added, refused, _, removed, listed = office.results("main")
    assert "00:00 Europe/Berlin" in added and "exactly one" in refused and "Removed" in removed
    assert "id 1" in listed and "id 2" not in listed
    await office.answer("main", "done")
    ((cancel,),) = office.shown("Schedule 1 for")[0].buttons
    assert "Only the owner" in await office.do(cancel, BOB) and "cancelled" in await office.do(cancel)
    await later(2 * DAY)
    assert not office.open_calls()


async def test_a_call_that_a_crash_repeats_makes_no_second_schedule(office):
    await office.open()
    await office.ask("remind me")
    with patch.object(CallContext, "end", lambda *_: asyncio.Future()):  # its result is never stored
        await office.answer("main", tool("cron", action="add", task="go", inSeconds=5))
    await office.crash()
    assert "Added as id 1" in office.results("main")[0] and len(office.store.schedules.of_member(ANN.id)) == 1


async def test_after_downtime_it_runs_once_late_and_is_not_doubled_while_it_runs(office, later, caplog):
    caplog.set_level(logging.INFO)
    await office.open(subagents={"runTimeoutSeconds": 0})
    await office.do(HOURLY)
    await down_for(office, 3 * DAY)
    await later(HOUR)
    assert len(office.desk.calls) == 1
    await office.answer("coder", "RESULT")
    assert "late" in office.shown("RESULT")[0].text and office.shown("RESULT")[0].ping == ANN.id
    assert "$0.02" in await office.do("/crew usage") and "DIGEST" not in caplog.text
    await later(HOUR - 30)
    assert len(office.desk.calls) == 2 and "late" not in office.run(2).label


@pytest.mark.parametrize("answer", ["NO_REPLY", ""])
async def test_a_run_with_nothing_to_say_leaves_nothing(office, later, answer):
    await office.open()
    await office.do(HOURLY)
    await later(HOUR)
    await later(3)
    assert office.shown("running")
    await office.answer("coder", answer)
    await later(3)
    assert not office.shown()


async def test_neither_a_scheduled_run_nor_its_child_makes_schedules(office, later):
    await office.open(subagents={"maxSpawnDepth": 2})
    await office.do(HOURLY)
    await later(HOUR)
    add = tool("cron", action="add", task="more", inSeconds=60)
    await office.answer("coder", add, spawn(agent="reviewer"))
    await office.answer("reviewer", add)
    assert all("cannot make schedules" in office.results(agent)[0] for agent in ("coder", "reviewer"))


async def test_a_moderators_scheduled_run_removes_only_their_own_schedules(office, later):
    await office.open()
    await office.do(REMINDER)
    await office.do(HOURLY, MOD)
    await later(HOUR)
    await office.answer("coder", *(tool("cron", action="remove", id=number) for number in (1, 2)))
    assert "only its owner's" in office.results("coder")[0]
    assert [job.member for job in office.store.schedules.in_guild(CHANNEL.guild, 9)] == [ANN.id]


async def test_limits_at_creation(office):
    tiers = (
        Tier(name="few", users=[BOB.id], agents=["main"]),
        Tier(name="none", users=[MOD.id], tools={"deny": ["cron"]}),
    )
    await office.open(limits=Limits(schedulesPerMember=1), tiers=tiers)
    assert "15 minutes" in await office.do('/schedule add "every 10 minutes" x')
    assert "MUTE" in await office.do(REMINDER, place=replace(CHANNEL, mute="MUTE"))
    assert "may not use coder" in await office.do(HOURLY, BOB) and "no schedules" in await office.do(REMINDER, MOD)
    assert "Next" in await office.do(HOURLY) and "schedulesPerMember" in await office.do(REMINDER)


@pytest.mark.parametrize("cause", ["left", "blocked", "not available", "may not use", "no longer see", "deleted"])
async def test_lost_rights_end_the_job_with_a_notice(office, later, cause):
    await office.open()
    await office.do(HOURLY)
    directory = office.wall.directory
    match cause:
        case "left":
            del directory.members[ANN.id]
        case "blocked":
            await office.do("/crew block <@1>", MOD)
        case "not available":
            await office.restart(accounts={"default": Account(guilds={"5": {"roles": ["70"]}})})
        case "may not use":
            await office.restart(tiers=(Tier(name="all", agents=["main"]),))
        case "no longer see":
            directory.restrict(CHANNEL.channel, BOB.id)
        case "deleted":
            del directory.known[CHANNEL.channel]
    await later(HOUR)
    (notice,) = office.shown("has ended", "dm:1" if cause == "deleted" else CHANNEL.channel)
    assert cause in notice.text and not office.desk.calls and not office.store.schedules.of_member(ANN.id)


@pytest.mark.parametrize("remind", ["", " --remind"])
async def test_a_schedule_does_not_speak_for_a_silenced_member(office, later, remind):
    await office.open()
    await office.do(f'/schedule add "@hourly" TAUNT{remind}')
    office.wall.directory.members[ANN.id] = replace(ANN, timed_out=True)
    await later(HOUR)
    (notice,) = office.shown("TAUNT", "dm:1")
    assert "may not write" in notice.text and office.shown("TAUNT") == [notice] and not office.desk.calls
    office.wall.directory.members[ANN.id] = ANN
    await later(HOUR)
    assert reminders(office) if remind else office.desk.calls


async def test_an_outage_or_a_paused_server_only_delays(office, later, monkeypatch):
    async def down(*_):
        raise TryAgain("down")

    await office.open()
    await office.do(REMINDER)
    with monkeypatch.context() as patch:
        patch.setattr(office.wall.directory, "member", down)
        await later(3 * HOUR)
    await office.do("/crew pause", MOD)
    await later(HOUR)
    assert not reminders(office)
    await office.do("/crew resume", MOD)
    assert ["late" in post.text for post in reminders(office)] == [True]


async def test_jobs_that_find_no_room_wait_for_it(office, later):
    await office.open(limits=Limits(runsPerMember=1))
    for _ in range(2):
        await office.do(HOURLY)
    await later(HOUR)
    await office.answer("coder", "ONE")
    await later(60)
    await office.answer("coder", "TWO")
    assert office.shown("TWO") and not office.shown("did not run")


async def test_three_failures_in_a_row_pause_it(office, later):
    await office.open()
    await office.do(HOURLY)
    for reply in (RunFailed("no"), "fine", *(RunFailed("no") for _ in range(3))):
        assert not office.shown("is paused")
        await later(HOUR)
        await office.answer("coder", reply)
    await later(HOUR)
    assert office.shown("is paused")[0].ping == ANN.id and not office.open_calls()
    await office.do("/schedule resume 1")
    await later(HOUR)
    assert len(office.open_calls()) == 1


async def test_who_may_see_and_control_a_schedule(office, later):
    await office.open()
    office.wall.directory.known[STAFF.channel] = STAFF
    office.wall.directory.restrict(STAFF.channel, ANN.id)
    for task, place in (("OPEN", CHANNEL), ("SECRET", STAFF), ("PRIVATE", DM)):
        await office.do(f'/schedule add "@hourly" {task}', place=place)
    own, moderators = await office.do("/schedule list"), await office.do("/schedule list", MOD)
    assert "SECRET" in own and "PRIVATE" in own and "Nothing" in await office.do("/schedule list", BOB)
    assert "OPEN" in moderators and "`2`" in moderators and "SECRET" not in moderators and "`3`" not in moderators
    await office.ask("what have I got?")
    await office.answer("main", tool("cron", action="list"))
    assert [word in office.results("main")[0] for word in ("OPEN", "SECRET", "PRIVATE")] == [True, False, False]
    await office.answer("main", "ok")
    assert "only they" in await office.do("/schedule run 1", MOD) and "runs now" in await office.do("/schedule run 1")
    assert "still going" in await office.do("/schedule run 1")
    await office.do("/schedule pause 1")
    assert "only they may resume" in await office.do("/schedule resume 1", MOD)
    await office.do("/schedule pause 1", MOD)
    await office.do("/schedule pause 1")
    assert "only a moderator" in await office.do("/schedule resume 1")
    assert "cancelled" in await office.do("/schedule remove 2", MOD) and "Only" in await office.do(
        "/schedule remove 3", MOD
    )


async def test_forgetting_reaches_schedules_zones_and_quoted_words(office):
    await office.open()
    await office.do("/schedule timezone Asia/Tokyo")
    await office.do(REMINDER)
    await office.ask("my dog is called Pumpernickel")
    await office.answer("main", "nice")
    await office.ask("remind me of her dog, and to stretch", BOB)
    adds = [tool("cron", action="add", task=task, inSeconds=99, remind=True) for task in ("Pumpernickel", "stretch")]
    await office.answer("main", *adds)
    await office.answer("main", "ok")
    await office.say("/crew forget")
    assert [job.task for job in office.store.schedules.in_guild("5", 9)] == ["stretch"]
    assert office.shown("has ended")[0].ping == BOB.id and "UTC" in await office.do("/schedule timezone")


@pytest.mark.parametrize("error", [70 * YEAR, -50 * YEAR, 5 * DAY])
@pytest.mark.parametrize("at_start", [False, True])
async def test_a_wild_clock_neither_doubles_nor_loses_a_job(office, later, error, at_start):
    await office.open()
    await office.do('/schedule add "every day at 9:00" DAILY --remind')
    await office.do(REMINDER)
    if at_start:
        await office.close()
        office.clock.error = error
        await office.restart()
    else:
        await set_clock(office, error)
    await later(600)
    assert error == 5 * DAY or not reminders(office)  # five days could be true
    await set_clock(office, 0)
    for _ in range(48):
        await later(HOUR)
    assert (len(office.shown("STRETCH")), len(office.shown("DAILY"))) == (1, 2)


async def test_config_jobs_follow_the_config_on_a_budget_of_their_own(office, later):
    accounts = {"default": Account(guilds={"5": {"users": [ANN.id]}})}
    await office.open(schedules=(DIGEST,), limits=Limits(usdPerDayAutomated=0.04), accounts=accounts)
    assert "DIGEST" in await office.do("/schedule list", MOD) and "config" in await office.do(
        "/schedule remove digest", MOD
    )
    await down_for(office, HOUR)
    assert "automation" in await office.do("/subagents list server", MOD)
    await office.do("/subagents kill 1", MOD)
    assert office.run(1).status is Status.KILLED
    await office.engine.reconfigure(
        replace(office.settings, schedules=(DIGEST.model_copy(update={"task": "REVISED"}),))
    )
    await later(HOUR)
    assert "REVISED" in (await office.answer("coder", "RESULT")).text
    await later(HOUR)
    assert office.shown("usdPerDayAutomated") and not any(post.ping or "<@0>" in post.text for post in office.shown())
    await office.ask("still there?")
    assert office.open_calls("main")
    await office.restart(schedules=())
    assert "Nothing" in await office.do("/schedule list", MOD)


async def test_firing_and_advancing_are_undone_together(office, later, monkeypatch):
    def full(*_):
        raise DiskFull("full")

    await office.open()
    await office.do(HOURLY)
    with monkeypatch.context() as patch:
        patch.setattr(Job, "next_after", full)
        await later(HOUR)
        assert office.run(1) is None
    await later(10)
    assert office.run(1) and office.run(2) is None


async def test_waiting_jobs_cost_no_look_up_and_no_scan(office, later):
    await office.open()
    connection, statements = office.store._db._connection, []
    connection.set_trace_callback(statements.append)
    await office.do('/schedule add "@daily" DIGEST')
    await office.say("/schedule add in 2 hours x")
    assert office.shown("in quotes")
    before = len(statements)
    for _ in range(20):
        await later(HOUR)
    assert not [sql for sql in statements[before:] if "schedules" in sql] and not office.wall.directory.lookups
    await later(4 * HOUR)
    await office.answer("main", "RESULT")
    connection.set_trace_callback(None)
    queries = [sql.replace("Inf", "1e999") for sql in statements if "schedules" in sql]
    plans = [step for sql in queries for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {sql}")]
    assert any("schedules" in step for step in plans) and not any("SCAN schedules" in step for step in plans)


async def test_a_repeating_run_is_told_its_last_time(office, later):
    await office.open()
    await office.do(HOURLY)
    await later(HOUR)
    assert "last due" not in (await office.answer("coder", "first")).text
    await later(HOUR)
    assert re.search(r"last due at \w+ \S+ 01:00 UTC", (await office.answer("coder", "second")).text)


async def test_an_interval_counts_from_now_and_is_shown_in_words(office, later):
    await office.open()
    await office.do("/schedule timezone UTC+2")
    assert "repeats every 45 minutes" in await office.do('/schedule add "every 45 minutes" WATER --remind')
    await office.do('/schedule add "every weekday at 9pm" DIGEST')
    assert "repeats at 21:00 on Monday through Friday · time zone UTC+2" in await office.do("/schedule list")
    counts = []
    for minutes in (44, 2, 43, 2):
        await later(minutes * 60)
        counts.append(len(reminders(office)))
    assert counts == [0, 1, 1, 2]


async def test_a_killed_request_schedules_nothing(office):
    await office.open()
    await office.ask("have coder do it")
    await office.answer("main", spawn("JOB"))
    await office.do("/subagents kill 1", MOD)
    await office.answer("main", tool("cron", action="add", task="JOB", agentId="coder", inSeconds=1))
    assert "start nothing more" in office.results("main")[0] and not office.store.schedules.of_member(ANN.id)


@pytest.mark.parametrize(
    ("limited", "why"), [({"subagents": Subagents()}, "allowAgents"), ({"sandbox": Sandbox(mode="all")}, "sandboxed")]
)
@pytest.mark.usefixtures("bubblewrap")
async def test_a_child_schedules_itself_by_default_and_no_agent_that_it_could_not_spawn(office, later, limited, why):
    await office.open()
    agents = office.settings.agents
    await office.restart(agents={**agents, "reviewer": replace(agents["reviewer"], **limited)})
    await office.say("@reviewer read this page")
    job = {"action": "add", "task": "JOB", "inSeconds": 1}
    await office.answer("reviewer", tool("cron", agentId="coder", **job), tool("cron", **job))
    assert why in office.results("reviewer")[0]
    await office.answer("reviewer", "done")
    await later(2)
    assert office.open_calls() == office.open_calls("reviewer") != []


async def test_a_blocked_member_cannot_remove_the_evidence(office):
    await office.open()
    await office.do(REMINDER)
    await office.do("/crew block <@1>", MOD)
    assert "blocked" in await office.do("/schedule remove 1")
    assert "STRETCH" in await office.do("/schedule list", MOD)
    assert "cancelled" in await office.do("/schedule remove 1", MOD)
