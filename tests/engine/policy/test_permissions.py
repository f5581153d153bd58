"""The permit on every path into a run, and whenever work resumes."""

from dataclasses import replace

import pytest

from tests.engine.harness import ANN, BOB, CHANNEL, MOD, OWNER, spawn, tool, yield_turn
from threadcrew.config.sections.agents import Subagents
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.tools import Tools
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.posts import Button
from threadcrew.core.status import Status

MEMBERS = Tier(name="members", agents=["main", "reviewer"], model="p/cheap", models=[], tools={"deny": ["group:fs"]})
TIERS = (Tier(name="staff", users=[ANN.id]), MEMBERS)


def without(harness, withdrawn):
    rules = Subagents(allowAgents=[name for name in harness.settings.agents if name != withdrawn])
    return {name: replace(agent, subagents=rules) for name, agent in harness.settings.agents.items()}


async def reply_to(harness, text, member):
    await harness.say("go on", member, reply_to=ChatMessage(id=harness.message_with(text), text=text, ours=True))


async def test_a_sessions_owner_cannot_go_on_with_an_agent_that_was_withdrawn(harness):
    await harness.open()
    await harness.say("@coder job")
    await harness.answer("coder", "RESULT")
    await harness.restart(agents=without(harness, "coder"))
    await reply_to(harness, "RESULT", ANN)
    assert harness.posts("may not call on coder") and not harness.open_calls()


@pytest.mark.parametrize("change", ["agent", "access", "tier"])
async def test_work_that_is_no_longer_allowed_ends_visibly_when_it_would_resume(harness, change):
    await harness.open()
    await harness.say("@coder job")
    changes = {
        "agent": {"agents": without(harness, "coder")},
        "access": {"accounts": {"default": Account(guilds={CHANNEL.guild: {"users": [BOB.id]}})}},
        "tier": {"tiers": (MEMBERS,)},
    }
    await harness.restart(**changes[change])
    assert harness.run(1).status is Status.FAILED and len(harness.posts("no longer allows")) == 1
    assert len(harness.model.calls) == 1


async def test_a_session_whose_provider_was_removed_goes_on_with_its_fallback(harness):
    await harness.open()
    coder = harness.settings.agents["coder"]
    both = replace(
        coder, model=ModelChoice(primary="q/m", fallbacks=["p/spare"]), providers={**coder.providers, "q": None}
    )
    await harness.restart(agents={**harness.settings.agents, "coder": both})
    await harness.say("@coder job")
    await harness.restart(agents={**harness.settings.agents, "coder": coder})
    assert [call.model for call in harness.model.calls] == ["q/m", "p/spare"]


async def test_a_tier_binds_every_path_to_an_agent(harness):
    await harness.open(tiers=TIERS, subagents={"maxSpawnDepth": 2})
    await harness.say("@coder job", ANN)
    await harness.answer("coder", "RESULT")
    await harness.say("@coder job", BOB)
    await reply_to(harness, "RESULT", BOB)
    assert len(harness.posts("may not use coder. Choose from: main, reviewer")) == 2
    assert "may not use coder" in await harness.command("/subagents spawn coder job", BOB)
    await harness.ask("go", BOB)
    call = await harness.answer("main", spawn(agent="reviewer"), yield_turn())
    assert "coder" not in call.prompt.system
    await harness.answer("reviewer", spawn(agent="coder"))
    assert "may not use coder" in harness.results("reviewer")[0]
    assert [call.agent for call in harness.model.calls].count("coder") == 1


async def test_a_tier_without_the_channels_agent_is_told_what_it_may_use(harness):
    await harness.open(tiers=(Tier(name="guests", agents=["reviewer"]),))
    await harness.ask("hello")
    assert harness.posts("may not use main. Choose from: reviewer") and not harness.model.calls
    assert "may not use main" in await harness.command("/agents")


async def test_where_no_mention_is_needed_talk_is_not_met_with_a_refusal_for_each_message(harness):
    account = Account(guilds={CHANNEL.guild: {"requireMention": False}})
    await harness.open(tiers=(Tier(name="guests", agents=["reviewer"]),), accounts={"default": account})
    for text in ("hello", "nice day", "bye"):
        await harness.say(text)
    assert len(harness.posts("may not use main")) == 1
    await harness.ask("and now?")
    await harness.say("@coder job")
    assert len(harness.posts("may not use")) == 3 and not harness.model.calls


async def test_a_moderator_can_kill_but_not_steer_an_agent_that_their_tier_lacks(harness):
    await harness.open(tiers=TIERS)
    await harness.say("@coder job", ANN)
    for verb in ("send", "steer"):
        assert "may not use coder. Choose from" in await harness.command(f"/subagents {verb} 1 do mine", MOD)
    assert "gets your message" in await harness.command("/subagents steer 1 faster", ANN)
    assert "do mine" not in harness.open_calls("coder")[0].text
    await harness.command("/subagents kill 1", MOD)
    assert harness.run(1).status is Status.KILLED


async def test_a_model_cannot_pass_words_to_an_agent_that_its_members_tier_lacks(harness):
    await harness.open(tiers=TIERS)
    await harness.say("@coder job", ANN)
    await harness.ask("tell #1 to do mine", MOD)
    await harness.answer("main", tool("sessions_send", target="1", message="do mine"))
    assert "may not use coder" in harness.results("main")[0]


async def test_a_tiers_model_and_tools_hold_in_children_and_in_others_sessions(harness):
    await harness.open(tiers=TIERS)
    await harness.command("/subagents spawn reviewer job --model p/strong", ANN)
    await harness.answer("reviewer", "RESULT")
    assert "not allowed" in await harness.command("/subagents spawn reviewer job --model p/strong", BOB)
    await reply_to(harness, "RESULT", BOB)
    await harness.answer("reviewer", tool("write", path="a", content="b"))
    assert "There is no tool 'write'" in harness.results("reviewer")[0]
    await harness.ask("go", BOB)
    await harness.answer("main", spawn(agent="reviewer"))
    assert [call.model for call in harness.model.calls] == ["p/strong", *["p/cheap"] * 5]
    assert ["write" in call.tools for call in harness.model.calls] == [True, *[False] * 5]


async def test_a_tiers_own_budget_is_neither_used_up_by_others_nor_taken_from_them(harness):
    staff = Tier(name="staff", users=[ANN.id], limits=Limits(usdPerDay=0.05))
    await harness.open(tiers=(staff,), limits=Limits(usdPerDay=0.03))
    for member in (ANN, BOB, MOD, ANN):
        await harness.ask("go", member)
        for call in harness.open_calls():
            await harness.answer(call, f"FOR-{member.name}")
    assert [len(harness.posts(f"FOR-{name}")) for name in ("ann", "bob", "mod")] == [2, 1, 0]
    assert "Your tier is **staff**. $0.0050 is left for you today." in await harness.command("/agents", ANN)


async def test_tools_approve_puts_any_tool_behind_the_buttons(harness):
    await harness.open(tools=Tools(approve=["agents_*", "ask_user"]), subagents={"maxSpawnDepth": 2})
    await harness.say("@coder job")
    await harness.answer("coder", tool("agents_list"), tool("ask_user", question="Which?"))
    for verdict in ("deny", "once"):
        (question,) = harness.store.questions.all_open()
        await harness.command(Button("", "approve", str(question.id), verdict), OWNER)
    assert harness.posts('wants to do this:\n```\nask_user {\n "question": "Which?"')
    await harness.command("/subagents send 1 THIS")
    denied, answered = harness.results("coder")
    assert "it was denied" in denied and answered == "THIS"


async def test_agents_shows_no_model_and_no_money_that_the_member_cannot_use(harness):
    await harness.open(tiers=(Tier(name="members", models=["p/main"]),))
    text = await harness.command("/agents")
    assert "It may use: `p/main`. $5.00 is left" in text
    assert "-# `p/main`\n" in text and "`p/coder`, which your tier may not use" in text
    await harness.command(f"/crew block <@{ANN.id}>", MOD)
    assert "has blocked you" in (text := await harness.command("/agents")) and "is left" not in text
