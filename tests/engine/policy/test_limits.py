"""Budgets, bounds and `/crew`."""

import shutil
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM
from tests.engine.office import ANN, BOB, MOD, OWNER, spawn, tool, yield_turn
from threadcrew.config.sections.discord import Moderation
from threadcrew.config.sections.limits import Limits
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.status import Status

LOG = Moderation(logChannel="99")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("usdPerRequest", 0.06),
        ("usdPerMemberPerDay", 0.06),
        ("usdPerDay", 0.06),
        ("tokensPerRequest", 3300),
        ("callsPerRequest", 3),
        ("stepsPerRun", 3),
    ],
)
async def test_each_budget_ends_the_work_at_its_limit_with_one_notice(office, name, value):
    await office.open(limits=Limits(**{name: value}))
    await office.say("@coder job")
    for step in range(3):
        await office.answer("coder", tool(f"step{step}"))
    (notice,) = office.shown(name)
    assert "resets" in notice.text and office.run(1).status is Status.LIMIT_REACHED and len(office.desk.calls) == 3


async def test_a_requests_budget_ends_its_whole_tree_with_one_notice(office):
    await office.open(limits=Limits(callsPerRequest=2))
    await office.ask("go")
    await office.answer("main", spawn(), spawn(), spawn(), yield_turn())
    await office.answer("coder", tool("more"))
    assert len(office.shown("callsPerRequest")) == 1 and not office.open_calls() and not office.store.runs.live()


async def test_spend_outlasts_a_restart_counts_cut_calls_and_resets_the_next_day(office, later):
    await office.open(limits=Limits(usdPerDay=0.02))
    await office.say("@coder job", ANN, DM)
    await office.do("/stop", ANN, DM)
    await office.restart()
    assert "usdPerDay" in await office.do("/subagents spawn coder job", BOB, replace(DM, channel="13"))
    await office.do("/subagents spawn coder in-a-server")
    await office.answer("coder", "fine")
    await later(86400)
    await office.do("/subagents spawn coder job", ANN, DM)
    assert office.open_calls()


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
async def test_the_same_calls_with_the_same_results_five_times_are_a_loop(office, names):
    await office.open()
    await office.say("@coder job")
    for _ in range(5):
        await office.answer("coder", *map(tool, names))
    assert office.run(1).status is Status.LIMIT_REACHED and office.shown("loop")


async def test_max_run_seconds_caps_a_run_that_asked_for_no_timeout(office, later):
    await office.open(limits=Limits(maxRunSeconds=30))
    await office.do("/subagents spawn coder job --timeout 0")
    await later(31)
    assert office.run(1).status is Status.TIMED_OUT


@pytest.mark.parametrize(
    ("name", "text", "accepted"),
    [
        ("runsPerMember", "@coder job", 2),
        ("queuedRuns", "@coder job", 3),
        ("requestsPerMinute", "@coder job", 2),
        ("queuedTurns", "hello", 3),
    ],
)
async def test_a_flood_is_refused_with_one_notice_a_minute(office, later, name, text, accepted):
    await office.open(limits=Limits(**{name: 2}), max_concurrent_runs=1)
    for _ in range(6):
        await office.ask(text)
    assert len(office.store.runs.live()) == accepted and len(office.shown(name)) == 1
    await later(61)
    await office.ask(text)
    assert len(office.store.runs.live()) + len(office.shown(name)) == accepted + 2


async def test_a_member_who_fills_a_channels_queue_neither_shuts_out_nor_delays_another(office):
    await office.open(limits=Limits(queuedTurns=3))
    for _ in range(4):
        await office.ask("again")
    for member in (BOB, MOD, OWNER):
        await office.ask(f"from {member.name}", member)
    assert len(office.store.runs.live()) == 6 and len(office.shown("queuedTurns")) == 1
    await office.answer("main", "first")
    assert "from bob" in office.open_calls()[0].prompt.messages[-1].text
    assert office.store.runs[office.open_calls()[0].run].member == BOB.id


async def test_mistakes_count_as_requests_so_they_cannot_flood_a_channel(office):
    await office.open(limits=Limits(requestsPerMinute=3))
    for text in ("/subagents nothing", "@coder", "/subagents spawn coder x --no") * 4:
        await office.say(text)
    assert len(office.shown()) == 4


async def test_new_work_is_refused_when_the_disk_is_nearly_full(office, monkeypatch):
    await office.open()
    await office.say("@coder job")
    usage = shutil.disk_usage(office.home)._replace(free=199 * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "disk" in await office.do("/subagents spawn coder job")
    await office.answer("coder", "RESULT")
    assert office.shown("RESULT") and office.run(2) is None


async def test_a_moderator_can_lower_a_limit_but_not_raise_it(office):
    await office.open()
    assert "moderator" in await office.do("/crew limit runsPerMember 1")
    for bad in ("runsPerMember 11", "runsPerMember 0", "runsPerMember 1.5"):
        assert "only lower" in await office.do(f"/crew limit {bad}", MOD)
    assert "usdPerDay" in await office.do("/crew limit money 1", MOD)
    await office.do("/crew limit runspermember 1", MOD)
    await office.restart()
    await office.do("/subagents spawn coder one")
    assert "runsPerMember" in await office.do("/subagents spawn coder two")
    await office.do("/crew limit runsPerMember", MOD)
    await office.do("/subagents spawn coder two")
    assert len(office.open_calls()) == 2


async def test_a_block_kills_that_members_work_and_refuses_more_in_that_server(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn(), yield_turn())
    await office.do("/subagents spawn reviewer job", BOB)
    await office.do(f"/crew block <@{ANN.id}>", MOD)
    assert [call.agent for call in office.open_calls()] == ["reviewer"]
    await office.do("/crew forget")
    assert "blocked" in await office.do("/subagents spawn coder job")
    assert "running" in await office.do("/subagents spawn coder job", ANN, replace(CHANNEL, channel="30", guild="6"))
    await office.do(f"/crew unblock <@{ANN.id}>", MOD)
    assert "running" in await office.do("/subagents spawn coder job")


async def test_usage_shows_a_member_their_own_and_a_moderator_everyones(office):
    await office.open()
    for member in (ANN, BOB, BOB):
        await office.say("@coder job", member)
        await office.answer("coder", "ok")
    own, whole = await office.do("/crew usage"), await office.do("/crew usage", MOD)
    assert "$0.02 of $5.00" in own and f"<@{BOB.id}>" not in own
    assert (
        f"`████████` $0.04 <@{BOB.id}>" in whole and f"`████░░░░` $0.02 <@{ANN.id}>" in whole and "$0.06 coder" in whole
    )
    assert "moderator" in await office.do(f"/crew usage <@{BOB.id}>")


async def test_the_log_channel_gets_starts_kills_failures_and_one_warning_but_no_tasks(office):
    await office.open(moderation=LOG, limits=Limits(usdPerDay=0.08))
    for _ in range(4):
        await office.say("@coder SECRET-TASK")
    await office.do("/subagents kill 1", MOD)
    await office.answer("coder", RunFailed("The provider is down."))
    await office.answer("coder", "SECRET-RESULT")
    await office.answer("coder", "SECRET-RESULT")
    counts = [
        len(office.shown(text, "99")) for text in ("was started", "Killed by mod", "provider is down", "80%", "SECRET")
    ]
    assert counts == [4, 1, 1, 1, 0]
    await office.do("/crew log <#98>", MOD)
    assert office.shown(channel="98")


async def test_the_log_channel_says_whose_run_failed_or_was_stopped(office):
    await office.open(moderation=LOG)
    await office.say("@coder one", BOB)
    await office.say("@coder two")
    await office.answer("coder", RunFailed("The provider is down."))
    await office.do("/subagents kill 2", MOD)
    assert office.shown(f"failed for <@{BOB.id}>", "99") and office.shown(f"for <@{ANN.id}>\nKilled", "99")


async def test_a_model_that_has_left_the_config_with_its_price_is_not_called_again(office):
    def gone(agent, name, allowed):
        raise Refusal("That model is unknown.")

    await office.open()
    await office.ask("go")
    await office.answer("main", spawn(model="p/special"))
    assert office.open_calls("coder")[0].model == "p/special"
    office.desk.resolve = gone
    await office.reconfigure()
    await office.answer("coder", tool("agents_list"))
    assert office.open_calls("coder")[0].model == "p/coder"
