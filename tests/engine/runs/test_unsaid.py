"""An answer that a model writes beside a tool call reaches the member once."""

import pytest

from tests.engine.office import spawn, tool, yield_turn

ANSWER = "Renew the certificate first, then reload the proxy; the order matters."


def times_shown(office, channel=None):
    return sum(post.text.count(ANSWER) for post in office.shown(ANSWER, channel))


@pytest.mark.parametrize("last", ["Noted.", "NO_REPLY", "", ANSWER])
@pytest.mark.parametrize("agent", ["main", "coder"])
async def test_it_outlasts_more_steps_and_a_restart(office, agent, last):
    await office.open()
    await (office.ask("how?") if agent == "main" else office.say("@coder how?"))
    await office.answer(agent, ANSWER, tool("agents_list"))
    await office.answer(agent, "Let me look.", tool("sessions_list"))
    await office.restart()
    await office.answer(agent, last)
    assert times_shown(office) == 1 and not office.shown("Let me look")


@pytest.mark.parametrize("last", ["Fixed.", ANSWER, f"{ANSWER}\n\nFixed."])
async def test_a_turn_says_it_before_it_waits_and_not_again(office, last):
    await office.open()
    await office.ask("how?")
    await office.answer("main", ANSWER, spawn())
    await office.answer("main", yield_turn())
    assert times_shown(office) == 1
    await office.answer("coder", "Fixed.")
    await office.answer("main", last)
    assert times_shown(office) == 1 and len(office.shown("Fixed.")) == 1


async def test_a_childs_parent_gets_it(office):
    await office.open()
    await office.ask("how?")
    await office.answer("main", spawn(), yield_turn())
    await office.answer("coder", ANSWER, tool("agents_list"))
    await office.answer("coder", "Noted.")
    assert ANSWER in office.open_calls("main")[0].text


async def test_a_child_without_a_thread_keeps_it_through_a_wait(office):
    await office.open(subagents={"maxSpawnDepth": 2})
    await office.do("/subagents spawn coder how?")
    await office.answer("coder", ANSWER, spawn(agent="reviewer"), yield_turn())
    await office.answer("reviewer", "Fine.")
    await office.answer("coder", "Done.")
    assert times_shown(office) == 1


async def test_a_thread_gets_it_and_its_next_run_does_not_repeat_it(office):
    await office.open()
    await office.do("/subagents spawn coder how? --thread")
    await office.answer("coder", ANSWER, tool("agents_list"))
    await office.answer("coder", "NO_REPLY")
    await office.do("/subagents send 1 more")
    await office.answer("coder", "Done.")
    assert times_shown(office, office.store.sessions[office.run(1).session].thread) == 1


async def test_it_comes_with_a_question_that_refers_to_it(office):
    await office.open()
    await office.say("@coder how?")
    await office.answer("coder", ANSWER, tool("ask_user", question="Shall I?", choices=["Yes"]))
    (question,) = office.shown(f"{ANSWER}\n\nShall I?")
    await office.do(question.buttons[0][0])
    await office.answer("coder", "Done.")
    assert times_shown(office) == 1 and office.shown("Done.")
