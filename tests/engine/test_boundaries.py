"""One member, place or agent does not get at another's, and no outcome slips between two rules."""

from dataclasses import replace

import pytest

from tests.core.settings import DM, THREAD
from tests.engine.office import ANN, BOB, MOD, spawn, tool, yield_turn
from threadcrew.core.incoming import Quote
from threadcrew.core.people import PlaceKind
from threadcrew.core.status import Status
from threadcrew.core.transcript import ToolCall


def replying_to(office, text):
    return {"reply_to": Quote(id=office.message_with(text), text=text, ours=True)}


def thread_of(office, number):
    return replace(THREAD, channel=office.store.sessions[office.run(number).session].thread)


@pytest.mark.parametrize("command", ["/crew pause", f"/crew block <@{ANN.id}>"])
async def test_a_dm_is_no_way_round_a_moderator(office, command):
    await office.open()
    await office.do("/subagents spawn coder job --thread")
    await office.do(command, MOD)
    assert "Continue it there" in await office.do(f"/subagents retry {office.run(1).id}", ANN, DM)
    assert not office.open_calls()


async def test_a_moderators_kill_all_ends_a_turn_that_is_still_at_work_and_a_members_does_not(office):
    await office.open()
    for killer, survivors in ((ANN, ["main"]), (MOD, [])):
        await office.ask("go")
        await office.answer("main", spawn())
        await office.do("/subagents kill all", killer)
        assert [call.agent for call in office.open_calls()] == survivors
        await office.do("/stop")


async def test_a_log_shows_a_member_their_own_runs_of_a_shared_session(office):
    await office.open()
    await office.do("/subagents spawn coder job")
    await office.do("/subagents send 1 ANNS-ASIDE")
    await office.answer("coder", "draft")
    await office.answer("coder", "RESULT")
    await office.say("BOBS-QUESTION", BOB, **replying_to(office, "RESULT"))
    own, whole = await office.do("/subagents log 2", BOB), await office.do("/subagents log 2", MOD)
    assert "BOBS-QUESTION" in own and "ANNS-ASIDE" not in own and "ANNS-ASIDE" in whole


async def test_a_session_that_has_heard_a_private_thread_goes_on_nowhere_else(office):
    await office.open()
    private = replace(THREAD, kind=PlaceKind.PRIVATE_THREAD)
    await office.do("/subagents spawn coder job")
    await office.answer("coder", "RESULT")
    await office.do("/focus 1", ANN, private)
    await office.say("SECRET", ANN, private)
    await office.answer("coder", "SECRET")
    await office.do("/unfocus", ANN, private)
    await office.say("repeat it all", BOB, **replying_to(office, "RESULT"))
    assert "private thread" in await office.do("/focus 1", ANN, replace(THREAD, channel="15"))
    assert not office.open_calls() and "SECRET" not in await office.do("/subagents list", BOB)


async def test_a_model_cannot_answer_a_question_in_the_members_name(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn())
    await office.answer("coder", tool("ask_user", question="Delete it all?"))
    await office.answer("main", tool("sessions_send", target="last", message="yes"))
    assert office.run(1).status is Status.WAITING and office.shown("Delete it all?")[0].buttons


async def test_a_kill_unbinds_the_thread_though_a_guest_is_next_in_line(office):
    await office.open()
    await office.do("/subagents spawn coder job --thread")
    await office.ask("me too", BOB, thread := thread_of(office, 1))
    await office.do("/subagents kill 1", MOD)
    await office.answer("coder", "FOR-BOB")
    await office.say("go on", ANN, thread)
    assert office.shown("FOR-BOB") and not office.open_calls()


async def test_a_models_kill_closes_an_idle_session_too(office):
    await office.open()
    await office.do("/subagents spawn coder job --thread")
    await office.answer("coder", "RESULT")
    await office.ask("close it")
    await office.answer("main", tool("subagents", action="kill", target="1"))
    assert office.store.sessions[office.run(1).session].closed


async def test_a_bare_retry_means_the_callers_own_last_run(office):
    await office.open()
    await office.do("/subagents spawn coder job")
    await office.do("/subagents kill 1")
    await office.do("/subagents spawn reviewer job", BOB)
    assert "goes on from #1" in await office.do("/subagents retry")


@pytest.mark.parametrize("order", [("main", "coder"), ("coder", "main")])
async def test_when_parent_and_child_both_say_nothing_the_card_still_shows(office, order):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn())
    for agent in order:
        await office.answer(agent, "NO_REPLY")
    (card,) = office.shown()
    assert "done" in card.text


async def test_outcomes_that_a_kill_cut_across_still_reach_the_channels_agent(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn("KILLED-JOB"))
    await office.do("/subagents kill 1", MOD)
    await office.answer("main", "started")
    await office.ask("again")
    assert "Killed by mod" in (await office.answer("main", spawn(), yield_turn())).text
    await office.ask("meanwhile", BOB)
    await office.answer("coder", "FINDING")
    await office.do("/stop")
    await office.answer("main", "for bob")
    await office.ask("and?")
    assert office.open_calls("main")[0].text.count("FINDING") == 1


async def test_forgetting_one_member_tells_others_what_it_ended_for_them(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn())
    await office.do("/subagents send 1 aside", MOD)
    await office.answer("coder", "draft")
    await office.answer("coder", "FINDING")
    await office.do("/crew forget", MOD)
    assert office.shown("result was erased") and not office.shown("FINDING")
    await office.answer("main", spawn(), yield_turn())
    await office.ask("hello", BOB)
    await office.do("/crew forget", BOB)
    assert office.shown("**#2 coder** · killed") and not office.open_calls()


async def test_a_yield_holds_through_a_question_in_the_same_step(office):
    await office.open(subagents={"maxSpawnDepth": 2})
    await office.do("/subagents spawn coder job")
    await office.answer("coder", spawn(agent="reviewer"), yield_turn(), tool("ask_user", question="Which?"))
    await office.do("/subagents send 1 that one")
    assert office.run(1).status is Status.WAITING and not office.open_calls("coder")


async def test_a_loop_is_one_however_its_arguments_are_spaced(office):
    await office.open()
    await office.say("@coder job")
    for spaces in range(5):
        await office.answer("coder", ToolCall("id", "agents_list", "{" + " " * spaces + "}"))
    assert office.run(1).status is Status.LIMIT_REACHED
