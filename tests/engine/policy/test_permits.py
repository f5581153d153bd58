"""The permit on every path into a run, and whenever work resumes."""

from dataclasses import replace

import pytest

from tests.engine.office import ANN, BOB, CHANNEL, MOD, OWNER, spawn, tool, yield_turn
from threadcrew.config.sections.agents import Subagents
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.tools import Tools
from threadcrew.core.incoming import Quote
from threadcrew.core.posts import Button
from threadcrew.core.status import Status

MEMBERS = Tier(name="members", agents=["main", "reviewer"], model="p/cheap", models=[], tools={"deny": ["group:fs"]})
TIERS = (Tier(name="staff", users=[ANN.id]), MEMBERS)


def without(office, withdrawn):
    rules = Subagents(allowAgents=[name for name in office.settings.agents if name != withdrawn])
    return {name: replace(agent, subagents=rules) for name, agent in office.settings.agents.items()}


async def reply_to(office, text, member):
    await office.say("go on", member, reply_to=Quote(id=office.message_with(text), text=text, ours=True))


async def test_a_sessions_owner_cannot_go_on_with_an_agent_that_was_withdrawn(office):
    await office.open()
    await office.say("@coder job")
    await office.answer("coder", "RESULT")
    await office.restart(agents=without(office, "coder"))
    await reply_to(office, "RESULT", ANN)
    assert office.shown("may not call on coder") and not office.open_calls()


@pytest.mark.parametrize("change", ["agent", "access", "tier"])
async def test_work_that_is_no_longer_allowed_ends_visibly_when_it_would_resume(office, change):
    await office.open()
    await office.say("@coder job")
    changes = {
        "agent": {"agents": without(office, "coder")},
        "access": {"accounts": {"default": Account(guilds={CHANNEL.guild: {"users": [BOB.id]}})}},
        "tier": {"tiers": (MEMBERS,)},
    }
    await office.restart(**changes[change])
    assert office.run(1).status is Status.FAILED and len(office.shown("no longer allows")) == 1
    assert len(office.desk.calls) == 1


async def test_a_session_whose_provider_was_removed_goes_on_with_its_fallback(office):
    await office.open()
    coder = office.settings.agents["coder"]
    both = replace(
        coder, model=ModelChoice(primary="q/m", fallbacks=["p/spare"]), providers={**coder.providers, "q": None}
    )
    await office.restart(agents={**office.settings.agents, "coder": both})
    await office.say("@coder job")
    await office.restart(agents={**office.settings.agents, "coder": coder})
    assert [call.model for call in office.desk.calls] == ["q/m", "p/spare"]


async def test_a_tier_binds_every_path_to_an_agent(office):
    await office.open(tiers=TIERS, subagents={"maxSpawnDepth": 2})
    await office.say("@coder job", ANN)
    await office.answer("coder", "RESULT")
    await office.say("@coder job", BOB)
    await reply_to(office, "RESULT", BOB)
    assert len(office.shown("may not use coder. Choose from: main, reviewer")) == 2
    assert "may not use coder" in await office.do("/subagents spawn coder job", BOB)
    await office.ask("go", BOB)
    call = await office.answer("main", spawn(agent="reviewer"), yield_turn())
    assert "coder" not in call.prompt.system
    await office.answer("reviewer", spawn(agent="coder"))
    assert "may not use coder" in office.results("reviewer")[0]
    assert [call.agent for call in office.desk.calls].count("coder") == 1


async def test_a_tier_without_the_channels_agent_is_told_what_it_may_use(office):
    await office.open(tiers=(Tier(name="guests", agents=["reviewer"]),))
    await office.ask("hello")
    assert office.shown("may not use main. Choose from: reviewer") and not office.desk.calls
    assert "may not use main" in await office.do("/agents")


async def test_where_no_mention_is_needed_talk_is_not_met_with_a_refusal_for_each_message(office):
    account = Account(guilds={CHANNEL.guild: {"requireMention": False}})
    await office.open(tiers=(Tier(name="guests", agents=["reviewer"]),), accounts={"default": account})
    for text in ("hello", "nice day", "bye"):
        await office.say(text)
    assert len(office.shown("may not use main")) == 1
    await office.ask("and now?")
    await office.say("@coder job")
    assert len(office.shown("may not use")) == 3 and not office.desk.calls


async def test_a_moderator_can_kill_but_not_steer_an_agent_that_their_tier_lacks(office):
    await office.open(tiers=TIERS)
    await office.say("@coder job", ANN)
    for verb in ("send", "steer"):
        assert "may not use coder. Choose from" in await office.do(f"/subagents {verb} 1 do mine", MOD)
    assert "gets your message" in await office.do("/subagents steer 1 faster", ANN)
    assert "do mine" not in office.open_calls("coder")[0].text
    await office.do("/subagents kill 1", MOD)
    assert office.run(1).status is Status.KILLED


async def test_a_model_cannot_pass_words_to_an_agent_that_its_members_tier_lacks(office):
    await office.open(tiers=TIERS)
    await office.say("@coder job", ANN)
    await office.ask("tell #1 to do mine", MOD)
    await office.answer("main", tool("sessions_send", target="1", message="do mine"))
    assert "may not use coder" in office.results("main")[0]


async def test_a_tiers_model_and_tools_hold_in_children_and_in_others_sessions(office):
    await office.open(tiers=TIERS)
    await office.do("/subagents spawn reviewer job --model p/strong", ANN)
    await office.answer("reviewer", "RESULT")
    assert "not allowed" in await office.do("/subagents spawn reviewer job --model p/strong", BOB)
    await reply_to(office, "RESULT", BOB)
    await office.answer("reviewer", tool("write", path="a", content="b"))
    assert "There is no tool 'write'" in office.results("reviewer")[0]
    await office.ask("go", BOB)
    await office.answer("main", spawn(agent="reviewer"))
    assert [call.model for call in office.desk.calls] == ["p/strong", *["p/cheap"] * 5]
    assert ["write" in call.tools for call in office.desk.calls] == [True, *[False] * 5]


async def test_a_tiers_own_budget_is_neither_used_up_by_others_nor_taken_from_them(office):
    staff = Tier(name="staff", users=[ANN.id], limits=Limits(usdPerDay=0.05))
    await office.open(tiers=(staff,), limits=Limits(usdPerDay=0.03))
    for member in (ANN, BOB, MOD, ANN):
        await office.ask("go", member)
        for call in office.open_calls():
            await office.answer(call, f"FOR-{member.name}")
    assert [len(office.shown(f"FOR-{name}")) for name in ("ann", "bob", "mod")] == [2, 1, 0]
    assert "Your tier is **staff**. $0.01 is left for you today." in await office.do("/agents", ANN)


async def test_tools_approve_puts_any_tool_behind_the_buttons(office):
    await office.open(tools=Tools(approve=["agents_*", "ask_user"]), subagents={"maxSpawnDepth": 2})
    await office.say("@coder job")
    await office.answer("coder", tool("agents_list"), tool("ask_user", question="Which?"))
    for verdict in ("deny", "once"):
        (question,) = office.store.questions.open()
        await office.do(Button("", "approve", str(question.id), verdict), OWNER)
    assert office.shown('wants to do this:\n```\nask_user {\n "question": "Which?"')
    await office.do("/subagents send 1 THIS")
    denied, answered = office.results("coder")
    assert "it was denied" in denied and answered == "THIS"


async def test_agents_shows_no_model_and_no_money_that_the_member_cannot_use(office):
    await office.open(tiers=(Tier(name="members", models=["p/main"]),))
    text = await office.do("/agents")
    assert "It may use: `p/main`. $5.00 is left" in text
    assert "-# `p/main`\n" in text and "`p/coder`, which your tier may not use" in text
    await office.do(f"/crew block <@{ANN.id}>", MOD)
    assert "has blocked you" in (text := await office.do("/agents")) and "is left" not in text
