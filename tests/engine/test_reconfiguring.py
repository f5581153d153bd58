"""New settings reach the work that is queued, waiting or running, and cut nothing that is still allowed."""

import asyncio
from dataclasses import replace

import pytest

from tests.core.settings import agent
from tests.engine.office import ANN, BOB, CHANNEL, USAGE, spawn, tool, yield_turn
from threadcrew.config.errors import ConfigError
from threadcrew.config.sections.agents import AcpLaunch, Subagents
from threadcrew.config.sections.discord import Account, Moderation
from threadcrew.config.sections.hosting import Workers
from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.repos import Repo
from threadcrew.config.sections.tools import Mcp, Tools
from threadcrew.config.settings import Source
from threadcrew.core.models import CostQuote, ToolSpec
from threadcrew.core.status import Status
from threadcrew.core.tools import Tool


def changed(office, name, **fields):
    return office.settings.agents | {name: replace(office.settings.agents[name], **fields)}


async def test_a_call_that_is_still_allowed_goes_on_and_the_next_is_made_under_the_new_settings(office):
    await office.open()
    await office.ask("go")
    await office.reconfigure(
        agents=changed(office, "main", model=ModelChoice(primary="p/new")), repos={"app": Repo(url="https://a.invalid")}
    )
    assert len(office.desk.calls) == 1
    await office.answer("main", tool("agents_list"))
    (call,) = office.open_calls()
    assert call.model == "p/new" and any("by name: app" in spec.description for spec in call.prompt.tools)
    assert list(office.crew.workdirs.repos) == ["app"]


async def test_a_withdrawn_model_is_cut_and_the_run_goes_on_with_one_that_is_allowed(office):
    await office.open()
    await office.say("@coder job", ANN)
    await office.say("@coder job", BOB)
    anns, bobs = office.open_calls()
    await office.reconfigure(tiers=(Tier(name="bob", users=[BOB.id], model="p/cheap", models=[]),))
    assert bobs.reply.cancelled() and not anns.reply.done()
    assert [call.model for call in office.open_calls()] == ["p/coder", "p/cheap"]
    await office.answer(office.open_calls()[1], "RESULT")
    assert len(office.shown("RESULT")) == 1


async def test_a_fallback_is_not_tried_under_settings_that_have_gone(office):
    await office.open()
    complete, failed, tried = office.desk.complete, asyncio.Event(), []

    async def with_fallback(agent, model, prompt, meter):
        office.desk.complete = complete
        for name in ("p/main", "p/spare"):
            hold = await meter.reserve(CostQuote(name, USAGE, lambda: USAGE))
            tried.append(name)
            await failed.wait()
            hold.settle(USAGE)

    office.desk.complete = with_fallback
    await office.ask("go")
    await office.reconfigure()
    assert not office.open_calls()
    failed.set()
    await office.settle()
    assert tried == ["p/main"] and [call.model for call in office.open_calls()] == ["p/main"]


async def test_a_withdrawn_agent_ends_its_running_and_queued_runs_once_each(office):
    await office.open(max_concurrent_runs=2)
    for text, member in (("@coder one", BOB), ("@reviewer two", BOB), ("@coder three", ANN)):
        await office.say(text, member)
    await office.reconfigure(agents={name: each for name, each in office.settings.agents.items() if name != "coder"})
    assert [office.run(number).status for number in (1, 2, 3)] == [Status.FAILED, Status.RUNNING, Status.FAILED]
    assert len(office.shown("no longer allows")) == 2 and [call.agent for call in office.open_calls()] == ["reviewer"]


async def test_a_lowered_depth_ends_the_runs_below_it_and_their_parent_goes_on(office):
    await office.open(subagents={"maxSpawnDepth": 2})
    await office.ask("go")
    await office.answer("main", spawn(), yield_turn())
    await office.answer("coder", spawn(agent="reviewer"), yield_turn())
    await office.reconfigure()
    assert office.run(2).status is Status.RUNNING
    await office.reconfigure(agents=changed(office, "coder", subagents=Subagents(allowAgents=["*"])))
    (call,) = office.open_calls()
    assert office.run(2).status is Status.FAILED and call.agent == "coder" and "maxSpawnDepth" in call.text


async def test_withdrawn_access_ends_a_waiting_turn_and_its_child(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn(), yield_turn())
    await office.reconfigure(accounts={"default": Account(groupPolicy="disabled")})
    assert not office.store.runs.live() and not office.open_calls() and office.shown("no longer allows")


async def test_a_withdrawn_tool_is_stopped_in_mid_call_and_another_is_not(office):
    await office.open()
    cut = []

    def slow(name):
        async def call(caller, arguments):
            try:
                return await done
            finally:
                cut.append(name)

        done = results[name] = asyncio.Future()
        return Tool(ToolSpec(name, "", {}), call, overlaps=True)

    results = {}
    office.crew.tools += [slow("kept"), slow("gone")]
    await office.ask("go")
    await office.answer("main", tool("kept"), tool("gone"))
    await office.reconfigure(tools=Tools(deny=["gone"]))
    assert cut == ["gone"]
    results["kept"].set_result("KEPT")
    await office.settle()
    kept, gone = office.results("main")
    assert kept == "KEPT" and "withdrew this tool" in gone


async def test_an_approval_for_a_withdrawn_tool_is_closed(office):
    await office.open()
    await office.say("@coder job")
    await office.answer("coder", tool("exec", command="true"))
    await office.reconfigure(limits=Limits(usdPerDay=100))
    assert office.run(1).status is Status.WAITING
    await office.reconfigure(tools=Tools(deny=["exec"]))
    assert not office.engine.open_questions() and "no tool 'exec'" in office.results("coder")[0]


async def test_an_approval_for_a_tool_of_a_removed_mcp_server_is_closed(office):
    def servers(*names):
        return Mcp(servers={name: {"command": "unused"} for name in names})

    async def listed():
        return [Tool(ToolSpec(f"{name}__buy", "", {}), None, "mcp") for name in office.settings.mcp.servers]

    await office.open(tools=Tools(approve=["group:mcp"]), mcp=servers("shop", "bank"))
    office.crew.tool_sources = [listed]
    await office.say("@coder job")
    await office.answer("coder", tool("shop__buy"))
    await office.reconfigure(mcp=servers("shop"))
    assert office.run(1).status is Status.WAITING
    await office.reconfigure(mcp=servers())
    assert not office.engine.open_questions() and "no tool 'shop__buy'" in office.results("coder")[0]


async def test_a_lowered_time_limit_reaches_running_and_waiting_runs_and_a_raised_one_too(office, later):
    await office.open(limits=Limits(maxRunSeconds=100))
    await office.say("@coder waits")
    await office.say("@reviewer runs")
    await office.reconfigure(limits=Limits(maxRunSeconds=500))
    await later(200)
    await office.answer("coder", tool("exec", command="true"))
    await office.say("@coder young")
    assert [office.run(number).status for number in (1, 2)] == [Status.WAITING, Status.RUNNING]
    await office.reconfigure(limits=Limits(maxRunSeconds=60))
    await later(0)
    assert [office.run(number).status for number in (1, 2, 3)] == [Status.TIMED_OUT, Status.TIMED_OUT, Status.RUNNING]
    await later(61)
    assert office.run(3).status is Status.TIMED_OUT and len(office.shown("It timed out after")) == 3


async def test_a_budget_lowered_below_what_is_spent_ends_that_members_work_alone(office):
    await office.open(max_concurrent_runs=2)
    await office.say("@coder one", BOB)
    await office.answer("coder", tool("agents_list"))
    await office.answer("coder", tool("agents_list"))
    await office.say("@reviewer two", ANN)
    await office.say("@coder three", BOB)
    await office.reconfigure(limits=Limits(usdPerMemberPerDay=0.03))
    statuses = [office.run(number).status for number in (1, 2, 3)]
    assert statuses == [Status.LIMIT_REACHED, Status.RUNNING, Status.LIMIT_REACHED]
    assert len(office.shown("usdPerMemberPerDay")) == 2 and len(office.open_calls()) == 1


async def test_lanes_grow_at_once_and_shrink_without_cutting_a_run(office):
    await office.open(max_concurrent_runs=1)
    for _ in range(3):
        await office.say("@coder job")
    await office.reconfigure(max_concurrent_runs=2)
    assert len(office.open_calls()) == 2
    await office.reconfigure(max_concurrent_runs=1)
    await office.answer("coder", "ONE")
    assert len(office.open_calls()) == 1
    await office.answer("coder", "TWO")
    assert office.run(3).status is Status.RUNNING


async def test_a_new_agent_can_be_mentioned_and_finds_its_documents(office, tmp_path_factory):
    await office.open()
    (folder := tmp_path_factory.mktemp("documents")).joinpath("a.md").write_text("The password is swordfish.")
    helper = agent("helper", documents=(Source(folder),), memory_group="helper", workspace=folder / "own")
    await office.reconfigure(agents=office.settings.agents | {"helper": helper})
    await office.say("@helper job")
    await office.until_called("helper")
    async with asyncio.timeout(20):
        await office.crew.library._current.wait()
    assert "swordfish" in str(await office.crew.library.search(helper, "password"))
    assert folder / "own" in office.crew.workdirs.private


async def test_settings_that_a_part_refuses_change_nothing(office):
    await office.open()
    before, external = office.settings, changed(office, "coder", acp=AcpLaunch(command="true"))
    with pytest.raises(ConfigError, match="acp"):
        await office.reconfigure(agents=external, workers=Workers(temporal={}), repos={"app": Repo(url="x")})
    assert office.engine.settings is before and not office.crew.workdirs.repos


@pytest.mark.parametrize(("policy", "told"), [("allowlist", ["90", "91"]), ("open", ["90"])])
async def test_strangers_servers_are_not_told_of_the_config(office, policy, told):
    await office.open(moderation=Moderation(logChannel="90"), accounts={"default": Account(groupPolicy=policy)})
    with office.store.transaction():
        office.store.servers.change(CHANNEL.guild, log_channel="91")
    office.engine.tell_moderators("NEWS")
    await office.settle()
    assert sorted(channel for channel, _ in office.wall.posts.values()) == told
