"""Budgets, bounds and `/crew`."""

import shutil
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM
from tests.engine.harness import ANN, BOB, MOD, OWNER, spawn, tool, yield_turn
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
        ("usdPerDay", 0.07),
        ("tokensPerRequest", 3300),
        ("callsPerRequest", 3),
        ("stepsPerRun", 3),
    ],
)
async def test_each_budget_ends_the_work_at_its_limit_with_one_notice(harness, name, value):
    await harness.open(limits=Limits(**{name: value}))
    await harness.say("@coder job")
    for step in range(3):
        await harness.answer("coder", tool(f"step{step}"))
    (notice,) = harness.posts("is used up")
    assert name not in notice.text
    assert "resets" in notice.text and harness.run(1).status is Status.LIMIT_REACHED and len(harness.model.calls) == 3


async def test_a_requests_budget_ends_its_whole_tree_with_one_notice(harness):
    await harness.open(limits=Limits(callsPerRequest=2))
    await harness.ask("go")
    await harness.answer("main", spawn(), spawn(), spawn(), yield_turn())
    await harness.answer("coder", tool("more"))
    assert len(harness.posts("2 model calls")) == 1 and not harness.open_calls() and not harness.store.runs.live()


async def test_spend_outlasts_a_restart_counts_cut_calls_and_resets_the_next_day(harness, later):
    await harness.open(limits=Limits(usdPerDay=0.02))
    await harness.say("@coder job", ANN, DM)
    await harness.command("/stop", ANN, DM)
    await harness.restart()
    assert "for DMs" in await harness.command("/subagents spawn coder job", BOB, replace(DM, channel="13"))
    await harness.command("/subagents spawn coder in-a-server", MOD)
    await harness.answer("coder", "fine")
    await later(86400)
    await harness.command("/subagents spawn coder job", ANN, DM)
    assert harness.open_calls()


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
async def test_the_same_calls_with_the_same_results_five_times_are_a_loop(harness, names):
    await harness.open()
    await harness.say("@coder job")
    for _ in range(5):
        await harness.answer("coder", *map(tool, names))
    assert harness.run(1).status is Status.LIMIT_REACHED and harness.posts("loop")


async def test_max_run_seconds_caps_a_run_that_asked_for_no_timeout(harness, later):
    await harness.open(limits=Limits(maxRunSeconds=30))
    await harness.command("/subagents spawn coder job --timeout 0")
    await later(31)
    assert harness.run(1).status is Status.TIMED_OUT


@pytest.mark.parametrize(
    ("name", "text", "accepted"),
    [
        ("runsPerMember", "@coder job", 2),
        ("queuedRuns", "@coder job", 3),
        ("requestsPerMinute", "@coder job", 2),
        ("queuedTurns", "hello", 3),
    ],
)
async def test_a_flood_is_refused_with_one_notice_a_minute(harness, later, name, text, accepted):
    await harness.open(limits=Limits(**{name: 2}), max_concurrent_runs=1)
    for _ in range(6):
        await harness.ask(text)
    assert len(harness.store.runs.live()) == accepted and len(harness.posts("limit of 2")) == 1
    await later(61)
    await harness.ask(text)
    assert len(harness.store.runs.live()) + len(harness.posts("limit of 2")) == accepted + 2


async def test_a_member_who_fills_a_channels_queue_neither_shuts_out_nor_delays_another(harness):
    await harness.open(limits=Limits(queuedTurns=3))
    for _ in range(4):
        await harness.ask("again")
    for member in (BOB, MOD, OWNER):
        await harness.ask(f"from {member.name}", member)
    assert len(harness.store.runs.live()) == 6 and len(harness.posts("queued requests")) == 1
    await harness.answer("main", "first")
    assert "from bob" in harness.open_calls()[0].prompt.messages[-1].text
    assert harness.store.runs[harness.open_calls()[0].run].member == BOB.id


async def test_mistakes_count_as_requests_so_they_cannot_flood_a_channel(harness):
    await harness.open(limits=Limits(requestsPerMinute=3))
    for text in ("/subagents nothing", "@coder", "/subagents spawn coder x --no") * 4:
        await harness.say(text)
    assert len(harness.posts()) == 4


async def test_new_work_is_refused_when_the_disk_is_nearly_full(harness, monkeypatch):
    await harness.open()
    await harness.say("@coder job")
    usage = shutil.disk_usage(harness.home)._replace(free=199 * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "disk" in await harness.command("/subagents spawn coder job")
    await harness.answer("coder", "RESULT")
    assert harness.posts("RESULT") and harness.run(2) is None


async def test_a_moderator_can_lower_a_limit_but_not_raise_it(harness):
    await harness.open()
    assert "moderator" in await harness.command("/crew limit runsPerMember 1")
    for bad in ("runsPerMember 11", "runsPerMember 0", "runsPerMember 1.5"):
        assert "only lower" in await harness.command(f"/crew limit {bad}", MOD)
    assert "usdPerDay" in await harness.command("/crew limit money 1", MOD)
    await harness.command("/crew limit runspermember 1", MOD)
    await harness.restart()
    await harness.command("/subagents spawn coder one")
    assert "unfinished run" in await harness.command("/subagents spawn coder two")
    await harness.command("/crew limit runsPerMember", MOD)
    await harness.command("/subagents spawn coder two")
    assert len(harness.open_calls()) == 2


async def test_a_block_kills_that_members_work_and_refuses_more_in_that_server(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(), yield_turn())
    await harness.command("/subagents spawn reviewer job", BOB)
    await harness.command(f"/crew block <@{ANN.id}>", MOD)
    assert [call.agent for call in harness.open_calls()] == ["reviewer"]
    await harness.command("/crew forget")
    assert "blocked" in await harness.command("/subagents spawn coder job")
    assert "running" in await harness.command(
        "/subagents spawn coder job", ANN, replace(CHANNEL, channel="30", guild="6")
    )
    await harness.command(f"/crew unblock <@{ANN.id}>", MOD)
    assert "running" in await harness.command("/subagents spawn coder job")


async def test_usage_shows_a_member_their_own_and_a_moderator_everyones(harness):
    await harness.open()
    for member in (ANN, BOB, BOB):
        await harness.say("@coder job", member)
        await harness.answer("coder", "ok")
    own, whole = await harness.command("/crew usage"), await harness.command("/crew usage", MOD)
    assert "$0.02 of $5.00" in own and f"<@{BOB.id}>" not in own
    assert (
        f"`████████` $0.04 <@{BOB.id}>" in whole and f"`████░░░░` $0.02 <@{ANN.id}>" in whole and "$0.06 coder" in whole
    )
    assert "moderator" in await harness.command(f"/crew usage <@{BOB.id}>")


async def test_the_log_channel_gets_kills_failures_and_one_warning_but_no_starts_or_tasks(harness):
    await harness.open(moderation=LOG, limits=Limits(usdPerDay=0.09))
    for _ in range(3):
        await harness.say("@coder SECRET-TASK")
    await harness.command("/subagents kill 1", MOD)
    await harness.answer("coder", RunFailed("The provider is down."))
    await harness.answer("coder", "SECRET-RESULT")
    await harness.say("@coder SECRET-TASK")
    await harness.answer("coder", "SECRET-RESULT")
    counts = [
        len(harness.posts(text, "99")) for text in ("was started", "Killed by mod", "provider is down", "80%", "SECRET")
    ]
    assert counts == [0, 1, 1, 1, 0]
    await harness.command("/crew log <#98>", MOD)
    assert harness.posts(channel="98")


async def test_the_log_channel_tells_only_of_its_own_server(harness):
    await harness.open(moderation=LOG)
    harness.surface.directory.known["99"] = replace(CHANNEL, channel="99")
    for place in (DM, replace(CHANNEL, channel="60", guild="6"), CHANNEL):
        await harness.say("@coder job", place=place)
        await harness.answer("coder", RunFailed("The provider is down."))
    lines = [post.text for post in harness.posts(channel="99")]
    assert lines and all(f"in <#{CHANNEL.channel}>" in line for line in lines)


async def test_the_log_channel_says_whose_run_failed_or_was_stopped(harness):
    await harness.open(moderation=LOG)
    await harness.say("@coder one", BOB)
    await harness.say("@coder two")
    await harness.answer("coder", RunFailed("The provider is down."))
    await harness.command("/subagents kill 2", MOD)
    assert harness.posts(f"failed for <@{BOB.id}>", "99") and harness.posts(f"for <@{ANN.id}>\nKilled", "99")


async def test_a_model_that_has_left_the_config_with_its_price_is_not_called_again(harness):
    def gone(agent, name, allowed):
        raise Refusal("That model is unknown.")

    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(model="p/special"))
    assert harness.open_calls("coder")[0].model == "p/special"
    harness.model.resolve = gone
    await harness.reconfigure()
    await harness.answer("coder", tool("agents_list"))
    assert harness.open_calls("coder")[0].model == "p/coder"


async def test_a_refusal_for_a_new_cause_is_posted_within_the_same_minute(harness):
    await harness.open(limits=Limits(runsPerMember=1))
    await harness.command("/crew pause", MOD)
    await harness.ask("hello")
    await harness.command("/crew resume", MOD)
    for _ in range(3):
        await harness.say("@coder job")
    assert len(harness.posts("is paused in this server")) == len(harness.posts("limit of 1")) == 1


async def test_a_pause_or_a_block_that_kills_nothing_counts_no_runs(harness):
    await harness.open()
    assert (await harness.command("/crew pause", MOD)).endswith("`/crew resume`.")
    assert (await harness.command(f"/crew block <@{BOB.id}>", MOD)).endswith("is blocked.")
