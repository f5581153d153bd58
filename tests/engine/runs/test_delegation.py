"""Which agent gets a request, what a child starts with, and how its result comes back."""

import json
import re
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, THREAD
from tests.engine.harness import ANN, BOB, MOD, spawn, tool, yield_turn
from threadcrew.config.sections.agents import Subagents
from threadcrew.config.sections.discord import Binding
from threadcrew.core.errors import LimitReached, RunFailed

ONLY_REVIEWER = {"main": {"subagents": Subagents(allowAgents=["reviewer"])}}


def list_statuses(harness, agent="main"):
    return [json.loads(result)["status"] for result in harness.results(agent)]


def write_souls(folder):
    """Give main and coder a workspace each, and return the overrides for `Harness.open`."""
    for name in ("main", "coder"):
        (folder / name).mkdir()
        (folder / name / "SOUL.md").write_text(f"You are SOUL-{name}.")
    return {name: {"workspace": folder / name} for name in ("main", "coder")}


@pytest.mark.parametrize(("channel", "agent"), [(CHANNEL.channel, "coder"), ("99", "reviewer")])
@pytest.mark.parametrize("place", [CHANNEL, THREAD], ids=["channel", "thread"])
async def test_a_channels_binding_beats_its_servers_and_covers_its_threads(harness, place, channel, agent):
    by_server = Binding(agentId="reviewer", match={"guildId": CHANNEL.guild})
    await harness.open(bindings=(by_server, Binding(agentId="coder", match={"peer": {"id": channel}})))
    await harness.ask("who are you?", place=place)
    assert [call.agent for call in harness.model.calls] == [agent]


async def test_a_mentioned_agent_runs_alone_with_its_own_persona(harness, tmp_path):
    await harness.open(agents=write_souls(tmp_path))
    await harness.say("@coder write a sort")
    (call,) = harness.model.calls
    assert "write a sort" in call.text and re.findall(r"SOUL-\w+", call.prompt.system) == ["SOUL-coder"]


async def test_a_typed_spawn_applies_its_flags_and_keeps_them_out_of_the_task(harness):
    await harness.open()
    await harness.say("/subagents spawn coder “sort this” —model p/big —thinking low")
    (call,) = harness.model.calls
    assert (call.model, call.prompt.thinking) == ("p/big", "low")
    assert "sort this" in call.text and "thinking low" not in call.text


async def test_the_spawn_tool_returns_the_childs_keys_at_once(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn())
    accepted = json.loads(harness.results("main")[0])
    assert (accepted["status"], accepted["runId"]) == ("accepted", harness.run(1).id)
    assert re.fullmatch(r"agent:coder:subagent:[0-9a-f-]{36}", accepted["childSessionKey"])


@pytest.mark.parametrize("context", [None, "fork"])
async def test_a_child_has_its_own_persona_and_its_parents_transcript_only_if_it_forks(harness, tmp_path, context):
    await harness.open(agents=write_souls(tmp_path))
    await harness.ask("PARENT-CONTEXT")
    await harness.answer("main", spawn(context=context))
    (child,) = harness.open_calls("coder")
    assert ("PARENT-CONTEXT" in child.prompt.system + child.text) == (context == "fork")
    assert "SOUL-coder" in child.prompt.system


async def test_a_child_runs_on_the_model_asked_for_or_else_its_own(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(model="p/big"), spawn(agent="reviewer"))
    assert [harness.open_calls(agent)[0].model for agent in ("coder", "reviewer")] == ["p/big", "p/reviewer"]


async def test_a_childs_model_and_thinking_outlast_a_crash_and_a_follow_up(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(model="p/big", thinking="high", thread=True))
    await harness.answer("main", "STARTED")
    await harness.crash()
    await harness.answer("coder", "FIRST")
    await harness.command("/subagents send 1 more")
    calls = [(call.model, call.prompt.thinking) for call in harness.model.calls if call.agent == "coder"]
    assert calls == [("p/big", "high")] * 3


async def test_a_follow_up_in_a_bound_thread_continues_the_childs_transcript(harness):
    await harness.open()
    await harness.say("@coder THE-JOB")
    await harness.answer("coder", "FIRST")
    await harness.command("/focus 1", ANN, THREAD)
    await harness.say("MORE", ANN, THREAD)
    assert all(word in harness.open_calls("coder")[0].text for word in ("THE-JOB", "FIRST", "MORE"))


async def test_allow_agents_binds_the_spawn_tool(harness):
    await harness.open(agents=ONLY_REVIEWER)
    await harness.ask("go")
    await harness.answer("main", spawn())
    assert list_statuses(harness) == ["forbidden"] and not harness.open_calls("coder")


@pytest.mark.parametrize("text", ["@coder job", "/subagents spawn coder job"])
async def test_allow_agents_binds_members_and_the_refusal_names_the_choices(harness, text):
    await harness.open(agents=ONLY_REVIEWER)
    await harness.say(text)
    assert harness.posts("reviewer") and not harness.model.calls


async def test_sandbox_require_refuses_an_unsandboxed_child(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(sandbox="require"))
    assert list_statuses(harness) == ["forbidden"] and not harness.open_calls("coder")


async def test_a_sixth_child_is_refused(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", *(spawn(f"job {n}") for n in range(6)))
    assert list_statuses(harness) == ["accepted"] * 5 + ["forbidden"]


async def test_children_past_max_concurrent_wait_and_each_is_announced_once(harness):
    await harness.open(max_concurrent_runs=2)
    await harness.ask("go")
    await harness.answer("main", *(spawn(f"job {n}") for n in range(5)))
    await harness.answer("main", "STARTED")
    assert len(harness.open_calls()) == 2 and "queued" in await harness.command("/subagents list")
    for _ in range(5):
        await harness.answer("coder", "RESULT")
    assert sum(post.text.count("RESULT") for post in harness.posts()) == 5 and not harness.open_calls()


@pytest.mark.parametrize("depth", [1, 2])
async def test_a_child_may_spawn_only_above_the_greatest_depth(harness, depth):
    await harness.open(subagents={"maxSpawnDepth": depth})
    await harness.command("/subagents spawn coder job")
    assert ("sessions_spawn" in harness.open_calls()[0].tools) == (depth == 2)


async def test_an_orchestrator_and_its_workers_finish_on_one_slot(harness):
    await harness.open(subagents={"maxSpawnDepth": 2}, max_concurrent_runs=1)
    await harness.command("/subagents spawn coder orchestrate")
    await harness.answer("coder", spawn("a", "reviewer"), spawn("b", "reviewer"), yield_turn())
    for _ in range(2):
        assert "sessions_spawn" not in (await harness.answer("reviewer", "PART")).tools
    assert (await harness.answer("coder", "COMBINED")).text.count("PART") == 2
    assert len(harness.posts("COMBINED")) == 1 and not harness.posts("PART")


async def test_a_yield_wakes_the_parent_once_with_every_outcome(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(), spawn(agent="reviewer"))
    await harness.answer("main", yield_turn())
    await harness.answer("reviewer", "RESULT-B")
    assert not harness.open_calls("main")
    await harness.answer("coder", "RESULT-A")
    woken = await harness.answer("main", "SUMMARY")
    assert "RESULT-A" in woken.text and "RESULT-B" in woken.text and not harness.open_calls()
    assert len(harness.posts("SUMMARY")) == 1 and not harness.posts("RESULT-")


async def test_a_child_that_ends_during_another_turn_is_announced_once_and_read_once(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn())
    await harness.answer("main", "STARTED")
    await harness.ask("something else", BOB)
    await harness.answer("coder", "RESULT")
    assert harness.posts("RESULT")
    await harness.answer("main", "BUSY")
    for _ in range(2):
        await harness.ask("and now?")
        last = await harness.answer("main", "LATER")
    assert len(harness.posts("RESULT")) == last.text.count("RESULT") == 1


async def test_sessions_send_reaches_a_live_child_and_waits_for_no_reply(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(taskName="sorter"))
    await harness.answer("main", tool("sessions_send", target="sorter", message="NUDGE"))
    await harness.answer("main", "PASSED-ON")
    await harness.answer("coder", "draft")
    assert "NUDGE" in (await harness.answer("coder", "HEARD")).text
    assert len(harness.posts("HEARD")) == 1 and not harness.open_calls()


@pytest.mark.parametrize("text", ["@coder job", "/subagents spawn coder job --thread"])
async def test_an_answer_that_a_message_overtakes_is_posted_once(harness, text):
    await harness.open()
    await harness.say(text)
    await harness.command("/subagents send 1 and who wrote it?")
    await harness.answer("coder", "THE-ESSAY")
    await harness.answer("coder", "THE-AUTHOR")
    assert len(harness.posts("THE-ESSAY")) == 1 and harness.posts("THE-AUTHOR")


@pytest.mark.parametrize("ending", ["pause", "failure"])
async def test_an_orchestrator_that_is_continued_gets_what_its_children_had_finished(harness, ending):
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.say("@coder job")
    await harness.answer("coder", spawn("a", "reviewer"), spawn("b", "reviewer"))
    await harness.answer("reviewer", "PART-A")
    if ending == "pause":
        await harness.command("/crew pause", MOD)
        await harness.command("/crew resume", MOD)
    else:
        await harness.answer("coder", RunFailed("It broke."))
    await harness.command("/subagents retry 1")
    (call,) = harness.open_calls()
    assert "PART-A" in call.text and "Start nothing new" not in call.text and "sessions_spawn" in call.tools
    assert "their files go with it" not in call.text  # they are another run's children


async def test_a_grandchilds_continue_button_is_only_where_it_works(harness):
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.say("/subagents spawn coder job --thread")
    await harness.answer("coder", spawn("a", "reviewer"), yield_turn())
    await harness.answer("reviewer", LimitReached("No steps are left."))
    await harness.answer("coder", "ALL-THERE-IS")
    posts = harness.surface.posts.values()
    ((where, button),) = [(at, b) for at, post in posts for row in post.buttons for b in row if b.verb == "retry"]
    assert where == CHANNEL.channel and "goes on from #2" in await harness.command(button)


async def test_a_stop_in_a_thread_says_that_its_conversation_is_over(harness):
    await harness.open()
    await harness.say("/subagents spawn coder job --thread")
    await harness.answer("coder", "FIRST")
    thread = replace(THREAD, channel=harness.store.sessions[harness.run(1).session].thread)
    await harness.say("go on", place=thread)
    await harness.command("/stop", place=thread)
    assert len(harness.posts("has been ended", thread.channel)) == 1
