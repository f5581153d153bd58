"""Bindings, the three ways to spawn, threads and announces."""

import json
import re

import pytest

from tests.rig import Gate, spawn, steps


async def test_a_mention_is_answered_and_other_talk_is_not(crew):
    await crew.start(main=steps("ANSWER"))
    crew.say(crew.other, crew.general, "just chatting, mail dev@coder.example or type `@coder hi`")
    crew.ask(crew.member, crew.general, "hello")
    await crew.once("ANSWER", crew.general)
    assert [p.model for p in crew.model.prompts] == ["main"]
    assert "SOUL-main" in crew.model.prompts[0].system


async def test_the_most_specific_binding_wins_and_threads_follow_their_parent(crew):
    crew.config["bindings"] = [
        {"agentId": "reviewer", "match": {"channel": "discord", "guildId": crew.guild.id}},
        {"agentId": "coder", "match": {"channel": "discord", "peer": {"kind": "channel", "id": crew.dev}}},
    ]
    thread = crew.guild.add_thread(crew.dev, "side talk", crew.member)
    await crew.start(coder=steps("BY-coder"), reviewer=steps("BY-reviewer"))
    for channel, answer in ((crew.general, "BY-reviewer"), (crew.dev, "BY-coder"), (thread, "BY-coder")):
        crew.ask(crew.member, channel, "who are you?")
        await crew.sees(answer, channel)


async def test_each_account_has_its_agent_and_posts_for_it(crew):
    second, token = crew.add_bot("second")
    crew.discord["accounts"] = {"default": {"token": crew.discord.pop("token")}, "second": {"token": token}}
    crew.config["bindings"] = [{"agentId": "reviewer", "match": {"channel": "discord", "accountId": "second"}}]
    await crew.start(reviewer=steps(spawn("job"), "STARTED"), coder=steps("RESULT"))
    crew.say(crew.member, crew.general, f"<@{second}> go")
    await crew.once("RESULT", crew.general)
    assert {post.author for post in crew.shown()} == {"second"}
    assert not crew.model.of("main")


async def test_at_agent_runs_that_persona_alone_and_the_channel_agent_learns_the_result(crew):
    gate = Gate("RESULT")
    await crew.start(coder=gate, main=steps("NOTED"))
    crew.say(crew.member, crew.general, "@coder write a sort")
    (prompt,) = await crew.calls("coder")
    assert "write a sort" in prompt.said and "SOUL-coder" in prompt.system and "SOUL-main" not in prompt.system
    crew.ask(crew.member, crew.general, "is it any good?")
    await crew.quiet()
    assert not crew.model.of("main")
    gate.open()
    await crew.sees("NOTED")
    assert "RESULT" in crew.model.of("main")[0].everything
    await crew.once("RESULT", crew.general)


async def test_slash_spawn_applies_its_overrides_and_announces_without_the_parent_model(crew):
    await crew.start(big=steps("RESULT"))
    await crew.delegate("job", model="rig/big", thinking="high")
    announce = await crew.once("RESULT", crew.general)
    (prompt,) = crew.model.prompts
    assert (prompt.model, prompt.body["reasoning_effort"]) == ("big", "high")
    assert announce.pinged == announce.notified == {crew.member} and "coder" in announce.text


@pytest.mark.parametrize(
    "typed", ['coder "sort this" --model big --thinking low', "coder “sort this” —model big —thinking low"]
)
async def test_typed_spawn_takes_quotes_and_flags(crew, typed):
    await crew.start(big=steps("RESULT"))
    crew.say(crew.member, crew.general, f"/subagents spawn {typed}")
    await crew.once("RESULT", crew.general)
    (prompt,) = crew.model.prompts
    assert "sort this" in prompt.said and "thinking low" not in prompt.said
    assert prompt.body["reasoning_effort"] == "low"


async def test_the_spawn_tool_returns_at_once_and_the_child_starts_clean(crew):
    gate = Gate("RESULT")
    await crew.start(main=steps(spawn("the job"), "STARTED"), coder=gate)
    crew.ask(crew.member, crew.general, "PARENT-CONTEXT")
    await crew.sees("STARTED")
    accepted = json.loads(crew.model.of("main")[1].results[0])
    assert accepted["status"] == "accepted" and accepted["runId"]
    assert re.fullmatch(r"agent:coder:subagent:[0-9a-f-]{36}", accepted["childSessionKey"])
    (child,) = await crew.calls("coder")
    assert "PARENT-CONTEXT" not in child.everything and "sessions_spawn" not in child.tools
    gate.open()
    await crew.once("RESULT", crew.general)
    assert len(crew.model.of("main")) == 2


async def test_fork_carries_the_callers_transcript(crew):
    await crew.start(main=steps(spawn("the job", context="fork"), "STARTED"), coder=lambda _: "RESULT")
    crew.ask(crew.member, crew.general, "PARENT-CONTEXT")
    await crew.sees("RESULT", crew.general)
    (child,) = crew.model.of("coder")
    assert "PARENT-CONTEXT" in child.said and "SOUL-coder" in child.system


async def test_allow_agents_binds_the_tool_the_command_and_the_mention(crew):
    crew.agents["main"]["subagents"] = {"allowAgents": ["reviewer"]}
    await crew.start(main=steps(spawn("job"), "REFUSED"))
    crew.ask(crew.member, crew.general, "go")
    await crew.sees("REFUSED")
    assert json.loads(crew.model.of("main")[1].results[0])["status"] == "forbidden"
    assert "reviewer" in (await crew.delegate("job")).text
    crew.say(crew.member, crew.dev, "@coder job")
    await crew.sees("reviewer", crew.dev)
    assert not crew.model.of("coder")


async def test_each_threaded_child_gets_a_thread_and_announces_in_the_origin(crew):
    children = [spawn("one", thread=True, label="first"), spawn("two", "reviewer", thread=True)]
    await crew.start(main=steps(children, "STARTED"), coder=steps("RESULT-A"), reviewer=steps("RESULT-B"))
    crew.ask(crew.member, crew.general, "go")
    for result, agent in (("RESULT-A", "coder"), ("RESULT-B", "reviewer")):
        announce = await crew.once(result, crew.general)
        (inside,) = [post for post in crew.shown(result) if post.channel != crew.general]
        assert agent in inside.author.lower() and inside.channel in announce.text
    assert [(t["type"], t["parent_id"]) for t in crew.guild.threads] == [(11, crew.general)] * 2


async def test_a_bound_thread_continues_the_child_without_a_mention(crew):
    await crew.start(coder=steps("FIRST", "SECOND"))
    await crew.delegate("the job", thread=True)
    thread = await crew.thread()
    await crew.sees("FIRST", thread)
    crew.say(crew.member, thread, f"<@{crew.other}> what do you think?")
    crew.say(crew.other, thread, "looks fine")
    await crew.quiet()
    assert len(crew.model.prompts) == 1
    crew.say(crew.member, thread, "now add tests")
    assert (await crew.once("SECOND")).channel == thread
    assert "the job" in crew.model.prompts[-1].said and "FIRST" in crew.model.prompts[-1].everything


async def test_long_code_arrives_whole_with_balanced_fences_and_pings_nobody(crew):
    lines = [f"print('line {n} 漢字')" for n in range(200)]
    reply = f"@everyone <@{crew.other}>\n```python\n" + "\n".join(lines) + "\n```\nTHE-END"
    await crew.start(coder=steps(reply))
    crew.say(crew.member, crew.general, "@coder go")
    await crew.sees("THE-END")
    posts = crew.shown(channel=crew.general)
    assert re.findall(r"print\(.*\)", "\n".join(post.text for post in posts)) == lines
    assert all(post.text.count("```") % 2 == 0 and crew.other not in post.pinged for post in posts)


async def test_an_agents_own_key_is_used_for_it_alone(crew):
    (crew.home / "coder/agent").mkdir()
    profiles = {"profiles": {"rig:own": {"type": "api_key", "provider": "rig", "key": "coder-key"}}}
    (crew.home / "coder/agent/auth-profiles.json").write_text(json.dumps(profiles))
    await crew.start(main=steps(spawn("job"), "STARTED"), coder=steps("RESULT"))
    crew.ask(crew.member, crew.general, "go")
    await crew.sees("RESULT")
    assert {(p.model, p.key) for p in crew.model.prompts} == {("main", "rig-key"), ("coder", "coder-key")}
