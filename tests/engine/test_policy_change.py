"""A change of policy reaches every feature and all live work, and cuts nothing that is still allowed."""

import asyncio
from dataclasses import replace

import pytest

from tests.core.settings import agent
from tests.engine.harness import ANN, BOB, CHANNEL, MOD, USAGE, spawn, tool, yield_turn
from threadcrew.config.errors import ConfigError
from threadcrew.config.sections.agents import AcpLaunch, Subagents
from threadcrew.config.sections.discord import Account, Moderation
from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.services import Workers
from threadcrew.config.sections.tools import Mcp, Repo, Tools
from threadcrew.config.settings import DocumentRoot
from threadcrew.core.agent.tools import Tool
from threadcrew.core.llm.models import CostQuote, ToolSpec
from threadcrew.core.status import Status
from threadcrew.features import import_all_features


def changed(harness, name, **fields):
    return harness.settings.agents | {name: replace(harness.settings.agents[name], **fields)}


async def test_a_call_that_is_still_allowed_goes_on_and_the_next_is_made_under_the_new_settings(harness):
    await harness.open()
    await harness.ask("go")
    await harness.reconfigure(
        agents=changed(harness, "main", model=ModelChoice(primary="p/new")),
        repos={"app": Repo(url="https://a.invalid")},
    )
    assert len(harness.model.calls) == 1
    await harness.answer("main", tool("agents_list"))
    (call,) = harness.open_calls()
    assert call.model == "p/new" and any("by name: app" in spec.description for spec in call.prompt.tools)
    assert list(harness.crew.workdirs.repos) == ["app"]


async def test_a_withdrawn_model_is_cut_and_the_run_goes_on_with_one_that_is_allowed(harness):
    await harness.open()
    await harness.say("@coder job", ANN)
    await harness.say("@coder job", BOB)
    anns, bobs = harness.open_calls()
    await harness.reconfigure(tiers=(Tier(name="bob", users=[BOB.id], model="p/cheap", models=[]),))
    assert bobs.reply.cancelled() and not anns.reply.done()
    assert [call.model for call in harness.open_calls()] == ["p/coder", "p/cheap"]
    await harness.answer(harness.open_calls()[1], "RESULT")
    assert len(harness.posts("RESULT")) == 1


async def test_a_fallback_is_not_tried_under_settings_that_have_gone(harness):
    await harness.open()
    complete, failed, tried = harness.model.complete, asyncio.Event(), []

    async def with_fallback(agent, model, prompt, meter):
        harness.model.complete = complete
        for name in ("p/main", "p/spare"):
            hold = await meter.reserve(CostQuote(name, USAGE, lambda: USAGE))
            tried.append(name)
            await failed.wait()
            hold.settle(USAGE)

    harness.model.complete = with_fallback
    await harness.ask("go")
    await harness.reconfigure()
    assert not harness.open_calls()
    failed.set()
    await harness.settle()
    assert tried == ["p/main"] and [call.model for call in harness.open_calls()] == ["p/main"]


async def test_a_withdrawn_agent_ends_its_running_and_queued_runs_once_each(harness):
    await harness.open(max_concurrent_runs=2)
    for text, member in (("@coder one", BOB), ("@reviewer two", BOB), ("@coder three", ANN)):
        await harness.say(text, member)
    await harness.reconfigure(agents={name: each for name, each in harness.settings.agents.items() if name != "coder"})
    assert [harness.run(number).status for number in (1, 2, 3)] == [Status.FAILED, Status.RUNNING, Status.FAILED]
    assert len(harness.posts("no longer allows")) == 2 and [call.agent for call in harness.open_calls()] == ["reviewer"]


async def test_a_lowered_depth_ends_the_runs_below_it_and_their_parent_goes_on(harness):
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.ask("go")
    await harness.answer("main", spawn(), yield_turn())
    await harness.answer("coder", spawn(agent="reviewer"), yield_turn())
    await harness.reconfigure()
    assert harness.run(2).status is Status.RUNNING
    await harness.reconfigure(agents=changed(harness, "coder", subagents=Subagents(allowAgents=["*"])))
    (call,) = harness.open_calls()
    assert harness.run(2).status is Status.FAILED and call.agent == "coder" and "maxSpawnDepth" in call.text


async def test_withdrawn_access_ends_a_waiting_turn_and_its_child(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(), yield_turn())
    await harness.reconfigure(accounts={"default": Account(groupPolicy="disabled")})
    assert not harness.store.runs.live() and not harness.open_calls() and harness.posts("no longer allows")


async def test_a_withdrawn_tool_is_stopped_in_mid_call_and_another_is_not(harness):
    await harness.open()
    cut = []

    def slow(name):
        async def call(ctx, arguments):
            try:
                return await done
            finally:
                cut.append(name)

        done = results[name] = asyncio.Future()
        return Tool(ToolSpec(name, "", {}), call, overlaps=True)

    results = {}
    harness.crew.tools += [slow("kept"), slow("gone")]
    await harness.ask("go")
    await harness.answer("main", tool("kept"), tool("gone"))
    await harness.reconfigure(tools=Tools(deny=["gone"]))
    assert cut == ["gone"]
    results["kept"].set_result("KEPT")
    await harness.settle()
    kept, gone = harness.results("main")
    assert kept == "KEPT" and "withdrew this tool" in gone


async def test_an_approval_for_a_withdrawn_tool_is_closed(harness):
    await harness.open()
    await harness.say("@coder job")
    await harness.answer("coder", tool("exec", command="true"))
    await harness.reconfigure(limits=Limits(usdPerDay=100))
    assert harness.run(1).status is Status.WAITING
    await harness.reconfigure(tools=Tools(deny=["exec"]))
    assert not harness.engine.open_questions() and "no tool 'exec'" in harness.results("coder")[0]


async def test_an_approval_stays_open_when_another_call_of_its_step_is_withdrawn(harness):
    await harness.open()
    await harness.say("@coder job")
    await harness.answer("coder", tool("agents_list"), tool("exec", command="true"))
    await harness.reconfigure(tools=Tools(deny=["agents_list"]))
    assert harness.engine.open_questions()
    await harness.reconfigure(tools=Tools(deny=["exec"]))
    assert not harness.engine.open_questions()


async def test_an_approval_for_a_tool_of_a_removed_mcp_server_is_closed(harness):
    def servers(*names):
        return Mcp(servers={name: {"command": "unused"} for name in names})

    async def listed():
        return [Tool(ToolSpec(f"{name}__buy", "", {}), None, "mcp") for name in harness.settings.mcp.servers]

    await harness.open(tools=Tools(approve=["group:mcp"]), mcp=servers("shop", "bank"))
    harness.crew.tool_loaders = [listed]
    await harness.say("@coder job")
    await harness.answer("coder", tool("shop__buy"))
    await harness.reconfigure(mcp=servers("shop"))
    assert harness.run(1).status is Status.WAITING
    await harness.reconfigure(mcp=servers())
    assert not harness.engine.open_questions() and "no tool 'shop__buy'" in harness.results("coder")[0]


async def test_a_lowered_time_limit_reaches_running_and_waiting_runs_and_a_raised_one_too(harness, later):
    await harness.open(limits=Limits(maxRunSeconds=100))
    await harness.say("@coder waits")
    await harness.say("@reviewer runs")
    await harness.reconfigure(limits=Limits(maxRunSeconds=500))
    await later(200)
    await harness.answer("coder", tool("exec", command="true"))
    await harness.say("@coder young")
    assert [harness.run(number).status for number in (1, 2)] == [Status.WAITING, Status.RUNNING]
    await harness.reconfigure(limits=Limits(maxRunSeconds=60))
    await later(0)
    assert [harness.run(number).status for number in (1, 2, 3)] == [Status.TIMED_OUT, Status.TIMED_OUT, Status.RUNNING]
    await later(61)
    assert harness.run(3).status is Status.TIMED_OUT and len(harness.posts("It timed out after")) == 3


@pytest.mark.parametrize("by", ["operator", "moderator"])
async def test_a_budget_lowered_below_what_is_spent_ends_that_members_work_alone(harness, by):
    await harness.open(max_concurrent_runs=2)
    await harness.say("@coder one", BOB)
    await harness.answer("coder", tool("agents_list"))
    await harness.answer("coder", tool("agents_list"))
    await harness.say("@reviewer two", ANN)
    await harness.say("@coder three", BOB)
    if by == "operator":
        await harness.reconfigure(limits=Limits(usdPerMemberPerDay=0.03))
    else:
        await harness.command("/crew limit usdPerMemberPerDay 0.03", MOD)
    statuses = [harness.run(number).status for number in (1, 2, 3)]
    assert statuses == [Status.LIMIT_REACHED, Status.RUNNING, Status.LIMIT_REACHED]
    assert len(harness.posts("for one member is used up")) == 2 and len(harness.open_calls()) == 1


async def test_lanes_grow_at_once_and_shrink_without_cutting_a_run(harness):
    await harness.open(max_concurrent_runs=1)
    for _ in range(3):
        await harness.say("@coder job")
    await harness.reconfigure(max_concurrent_runs=2)
    assert len(harness.open_calls()) == 2
    await harness.reconfigure(max_concurrent_runs=1)
    await harness.answer("coder", "ONE")
    assert len(harness.open_calls()) == 1
    await harness.answer("coder", "TWO")
    assert harness.run(3).status is Status.RUNNING


async def test_a_new_agent_can_be_mentioned_and_finds_its_documents(harness, tmp_path_factory):
    await harness.open()
    (folder := tmp_path_factory.mktemp("documents")).joinpath("a.md").write_text("The password is swordfish.")
    helper = agent("helper", documents=(DocumentRoot(folder),), memory_group="helper", workspace=folder / "own")
    await harness.reconfigure(agents=harness.settings.agents | {"helper": helper})
    await harness.say("@helper job")
    await harness.until_called("helper")
    async with asyncio.timeout(20):
        await harness.crew.library._up_to_date.wait()
    assert "swordfish" in str(await harness.crew.library.search(helper, "password"))
    assert folder / "own" in harness.crew.workdirs.private


async def test_settings_that_a_part_refuses_change_nothing(harness):
    await harness.open()
    before, external = harness.settings, changed(harness, "coder", acp=AcpLaunch(command="true"))
    with pytest.raises(ConfigError, match="acp"):
        await harness.reconfigure(agents=external, workers=Workers(temporal={}), repos={"app": Repo(url="x")})
    assert harness.engine.settings is before and not harness.crew.workdirs.repos


@pytest.mark.parametrize(("policy", "told"), [("allowlist", ["90", "91"]), ("open", ["90"])])
async def test_strangers_servers_are_not_told_of_the_config(harness, policy, told):
    await harness.open(moderation=Moderation(logChannel="90"), accounts={"default": Account(groupPolicy=policy)})
    with harness.store.transaction():
        harness.store.servers.change(CHANNEL.guild, log_channel="91")
    harness.engine.notify_moderators("NEWS")
    await harness.settle()
    assert sorted(channel for channel, _ in harness.surface.posts.values()) == told


async def test_every_feature_hears_of_every_change_of_policy_once_it_is_in_force(harness):
    await harness.open()
    crew, heard = harness.crew, []

    def policy():
        return crew.settings, crew.store.servers.get_or_default(CHANNEL.guild)

    def listen_to(feature):
        def on_policy(crew, guild):
            if feature.on_policy:
                feature.on_policy(crew, guild)
            heard.append((feature.name, guild, policy()))

        return replace(feature, on_policy=on_policy)

    features = tuple(map(listen_to, import_all_features()))
    harness.engine._load_features = lambda *_: features
    crew.features = features
    await harness.reconfigure(limits=Limits(usdPerDay=9))
    assert heard == [(feature.name, None, policy()) for feature in features]
    for command in ("limit usdPerDay 1", f"block <@{ANN.id}>", f"unblock <@{ANN.id}>", "pause", "resume"):
        before = policy()
        heard.clear()
        await harness.command(f"/crew {command}", MOD)
        assert policy() != before and heard == [(feature.name, CHANNEL.guild, policy()) for feature in features]


async def test_a_reload_passes_over_a_forgotten_run_whose_task_has_yet_to_end(harness, monkeypatch):
    await harness.open()
    complete, released = harness.model.complete, asyncio.Event()

    async def hang_up_slowly(*arguments):
        try:
            return await complete(*arguments)
        finally:
            await released.wait()

    monkeypatch.setattr(harness.model, "complete", hang_up_slowly)
    await harness.say("@coder job")
    await harness.say("@reviewer job", BOB)
    await harness.command("/crew forget")
    await harness.pass_time(60)
    assert [run.member for run in map(harness.run, (1, 2)) if run] == [BOB.id]
    await harness.reconfigure(agents=changed(harness, "main", model=ModelChoice(primary="p/new")))
    released.set()
    await harness.answer("reviewer", "BOBS-RESULT")
    assert harness.posts("BOBS-RESULT")
