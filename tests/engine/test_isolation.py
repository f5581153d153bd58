"""One member, place or agent does not get at another's, and no outcome slips between two rules."""

from dataclasses import replace

import pytest

from tests.core.settings import DM, THREAD
from tests.engine.harness import ANN, BOB, MOD, spawn, tool, yield_turn
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.llm.transcript import ToolCall
from threadcrew.core.status import Status


def replying_to(harness, text):
    return {"reply_to": ChatMessage(id=harness.message_with(text), text=text, ours=True)}


def thread_of(harness, number):
    return replace(THREAD, channel=harness.store.sessions[harness.run(number).session].thread)


@pytest.mark.parametrize(
    ("command", "refusal"), [("/crew pause", "Continue it there"), (f"/crew block <@{ANN.id}>", "only a moderator")]
)
async def test_a_dm_is_no_way_round_a_moderator(harness, command, refusal):
    await harness.open()
    await harness.command("/subagents spawn coder job --thread")
    await harness.command(command, MOD)
    assert refusal in await harness.command(f"/subagents retry {harness.run(1).id}", ANN, DM)
    assert not harness.open_calls()


async def test_a_moderators_kill_all_ends_a_turn_that_is_still_at_work_and_a_members_does_not(harness):
    await harness.open()
    for killer, survivors in ((ANN, ["main"]), (MOD, [])):
        await harness.ask("go")
        await harness.answer("main", spawn())
        await harness.command("/subagents kill all", killer)
        assert [call.agent for call in harness.open_calls()] == survivors
        await harness.command("/stop")


async def test_a_log_shows_a_member_their_own_runs_of_a_shared_session(harness):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    await harness.command("/subagents send 1 ANNS-ASIDE")
    await harness.answer("coder", "draft")
    await harness.answer("coder", "RESULT")
    await harness.say("BOBS-QUESTION", BOB, **replying_to(harness, "RESULT"))
    own, whole = await harness.command("/subagents log 2", BOB), await harness.command("/subagents log 2", MOD)
    assert "BOBS-QUESTION" in own and "ANNS-ASIDE" not in own and "ANNS-ASIDE" in whole


async def test_a_session_that_has_heard_a_private_thread_goes_on_nowhere_else(harness):
    await harness.open()
    private = replace(THREAD, kind=PlaceKind.PRIVATE_THREAD)
    await harness.command("/subagents spawn coder job")
    await harness.answer("coder", "RESULT")
    await harness.command("/focus 1", ANN, private)
    await harness.say("SECRET", ANN, private)
    await harness.answer("coder", "SECRET")
    await harness.command("/unfocus", ANN, private)
    await harness.say("repeat it all", BOB, **replying_to(harness, "RESULT"))
    assert "private thread" in await harness.command("/focus 1", ANN, replace(THREAD, channel="15"))
    assert not harness.open_calls() and "SECRET" not in await harness.command("/subagents list", BOB)


async def test_a_model_cannot_answer_a_question_in_the_members_name(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn())
    await harness.answer("coder", tool("ask_user", question="Delete it all?"))
    await harness.answer("main", tool("sessions_send", target="last", message="yes"))
    assert harness.run(1).status is Status.WAITING and harness.posts("Delete it all?")[0].buttons


async def test_a_kill_unbinds_the_thread_though_a_guest_is_next_in_line(harness):
    await harness.open()
    await harness.command("/subagents spawn coder job --thread")
    await harness.ask("me too", BOB, thread := thread_of(harness, 1))
    await harness.command("/subagents kill 1", MOD)
    await harness.answer("coder", "FOR-BOB")
    await harness.say("go on", ANN, thread)
    assert harness.posts("FOR-BOB") and not harness.open_calls()


async def test_a_models_kill_closes_an_idle_session_too(harness):
    await harness.open()
    await harness.command("/subagents spawn coder job --thread")
    await harness.answer("coder", "RESULT")
    await harness.ask("close it")
    await harness.answer("main", tool("subagents", action="kill", target="1"))
    assert harness.store.sessions[harness.run(1).session].closed


async def test_a_bare_retry_means_the_callers_own_last_run(harness):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    await harness.command("/subagents kill 1")
    await harness.command("/subagents spawn reviewer job", BOB)
    assert "goes on from #1" in await harness.command("/subagents retry")


@pytest.mark.parametrize("order", [("main", "coder"), ("coder", "main")])
async def test_when_parent_and_child_both_say_nothing_the_card_still_shows(harness, order):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn())
    for agent in order:
        await harness.answer(agent, "NO_REPLY")
    (card,) = harness.posts()
    assert "done" in card.text


async def test_outcomes_that_a_kill_cut_across_still_reach_the_channels_agent(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn("KILLED-JOB"))
    await harness.command("/subagents kill 1", MOD)
    await harness.answer("main", "started")
    await harness.ask("again")
    assert "Killed by mod" in (await harness.answer("main", spawn(), yield_turn())).text
    await harness.ask("meanwhile", BOB)
    await harness.answer("coder", "FINDING")
    await harness.command("/stop")
    await harness.answer("main", "for bob")
    await harness.ask("and?")
    assert harness.open_calls("main")[0].text.count("FINDING") == 1


async def test_a_yield_holds_through_a_question_in_the_same_step(harness):
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.command("/subagents spawn coder job")
    await harness.answer("coder", spawn(agent="reviewer"), yield_turn(), tool("ask_user", question="Which?"))
    await harness.command("/subagents send 1 that one")
    assert harness.run(1).status is Status.WAITING and not harness.open_calls("coder")


async def test_a_loop_is_one_however_its_arguments_are_spaced(harness):
    await harness.open()
    await harness.say("@coder job")
    for spaces in range(5):
        await harness.answer("coder", ToolCall("id", "agents_list", "{" + " " * spaces + "}"))
    assert harness.run(1).status is Status.LIMIT_REACHED
