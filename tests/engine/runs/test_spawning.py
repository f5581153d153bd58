import json
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.office import BOB, spawn, tool, yield_turn
from threadcrew.core.errors import RunFailed
from threadcrew.core.incoming import Quote
from threadcrew.core.status import Status


@pytest.mark.parametrize(
    ("rest", "hint"),
    [
        ("nobody job", "main, coder, reviewer"),
        ('coder ""', "empty"),
        ("coder job --thinking max", "none, minimal, low, medium, high, xhigh"),
        ("coder job --context all", "`isolated` or `fork`"),
        ("coder job --name 12", "not a number"),
        ("coder job --fast", "`--thread`"),
    ],
)
async def test_bad_input_gets_the_valid_choices_and_starts_nothing(office, rest, hint):
    await office.open()
    await office.say(f"/subagents spawn {rest}")
    (refusal,) = office.shown()
    assert hint in refusal.text and not office.desk.calls and office.run(1) is None


async def test_each_agent_in_a_message_gets_the_task_and_numbers_are_per_channel(office):
    await office.open()
    await office.say("@coder @reviewer look at this")
    await office.say("@coder elsewhere", place=replace(CHANNEL, channel="20"))
    assert [(call.agent, "look at this" in call.text) for call in office.open_calls()[:2]] == [
        ("coder", True),
        ("reviewer", True),
    ]
    assert (office.run(2).agent, office.run(1, "20").task) == ("reviewer", "elsewhere")


async def test_only_the_asker_waits_for_an_at_agent_run(office):
    await office.open()
    await office.say("@coder job")
    await office.ask("ANN-NEXT")
    await office.ask("BOB-NEXT", BOB)
    assert "ANN-NEXT" not in (await office.answer("main", "for bob")).text and not office.open_calls("main")
    await office.answer("coder", "RESULT")
    (turn,) = office.open_calls("main")
    assert turn.text.index("RESULT") < turn.text.index("ANN-NEXT")


async def test_a_name_is_unique_only_among_active_runs(office):
    await office.open()
    await office.do("/subagents spawn coder one --name sorter")
    assert "already named" in await office.do("/subagents spawn coder two --name Sorter", BOB)
    await office.answer("coder", "done")
    await office.do("/subagents spawn coder three --name sorter")
    assert "three" in await office.do("/subagents info sorter")


async def test_a_child_that_ends_during_its_parents_turn_is_held_until_the_turn_ends(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn())
    await office.answer("coder", "RESULT")
    assert not office.shown("RESULT")
    await office.answer("main", "STARTED")
    assert [post.text.split("\n")[-1] for post in office.shown()] == ["STARTED", "RESULT"]


async def test_text_beside_a_yield_is_posted_and_the_results_stay_within_reach(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", "ON-IT", spawn(), yield_turn())
    await office.ask("meanwhile", BOB)
    await office.answer("main", "FOR-BOB")
    await office.answer("coder", "RESULT")
    await office.answer("main", "It has started.")
    assert [post.text for post in office.shown()] == ["ON-IT", "FOR-BOB", "It has started."]
    ((button,),) = office.shown("has started")[0].buttons
    assert button.label == "Results" and "RESULT" in await office.do(button, BOB)


@pytest.mark.parametrize("ending", ["", "<think>hm</think>", "NO_REPLY", RunFailed("It broke.")])
async def test_a_woken_parent_without_an_answer_loses_no_result(office, ending):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn(), yield_turn())
    await office.answer("coder", "RESULT")
    await office.answer("main", ending)
    assert len(office.shown("RESULT")) == 1


async def test_an_orchestrator_that_fails_passes_on_what_its_children_found(office):
    await office.open(subagents={"maxSpawnDepth": 2})
    await office.do("/subagents spawn coder orchestrate")
    await office.answer("coder", spawn(agent="reviewer"), spawn(agent="reviewer"))
    await office.answer("reviewer", "PART")
    await office.answer("coder", RunFailed("It broke."))
    (notice,) = office.shown("PART")
    assert "It broke." in notice.text and office.run(3).status is Status.KILLED and not office.open_calls()


async def test_an_orchestrator_that_stops_early_waits_and_its_clock_stands_still(office, later):
    await office.open(subagents={"maxSpawnDepth": 3})
    await office.do("/subagents spawn coder orchestrate --timeout 60")
    await office.answer("coder", spawn(agent="reviewer"))
    await office.answer("coder", "started")
    await later(300)
    assert office.run(1).status is Status.WAITING and "sessions_spawn" in office.open_calls("reviewer")[0].tools
    await office.answer("reviewer", "PART")
    assert "PART" in (await office.answer("coder", "WHOLE")).text
    assert office.run(1).status is Status.DONE and not office.shown("PART")


async def test_a_yield_with_nothing_to_wait_for_is_an_error_and_the_turn_goes_on(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", yield_turn(), spawn(runtime="acp"), spawn(sandbox="require"), spawn(thred=True))
    assert [json.loads(result)["status"] for result in office.results("main")] == [
        "error",
        "error",
        "forbidden",
        "error",
    ]


async def test_a_skipped_announce_closes_the_card_and_an_empty_answer_gets_a_notice(office):
    await office.open()
    await office.say("@coder job")
    await office.answer("coder", "ANNOUNCE_SKIP")
    (card,) = office.shown()
    assert "done" in card.text and card.ping is None
    await office.ask("hello")
    await office.answer("main", "<think>only this</think>")
    assert "empty answer" in office.shown()[-1].text


async def test_cleanup_delete_archives_the_thread_once_the_result_is_delivered(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn(thread=True, cleanup="delete"), yield_turn())
    await office.answer("coder", "RESULT")
    assert not office.wall.archived
    await office.answer("main", "SUMMARY")
    session = office.store.sessions[office.run(1).session]
    assert office.wall.archived == [session.thread] and "takes no more" in await office.do("/subagents send 1 more")


async def test_a_reply_to_a_result_starts_a_new_run_with_that_transcript(office):
    await office.open()
    await office.say("@coder FIRST-TASK")
    await office.answer("coder", "RESULT")
    await office.say("and now?", BOB, reply_to=Quote(id=office.message_with("RESULT"), text="RESULT", ours=True))
    assert "FIRST-TASK" in (await office.answer("coder", "SECOND")).text
    assert office.shown("SECOND")[0].ping == BOB.id and office.run(2).request != office.run(1).request


async def test_the_queue_shows_positions_and_members_take_turns(office):
    await office.open(max_concurrent_runs=1)
    for task in ("a1", "a2", "a3"):
        await office.do(f"/subagents spawn coder {task}")
    assert "queued, position 1" in await office.do("/subagents spawn coder b1", BOB)
    order = [(await office.answer("coder", "ok")).text[:2] for _ in range(4)]
    assert order == ["a1", "b1", "a2", "a3"]


async def test_files_go_to_a_child_and_come_back_to_its_waiting_parent(office):
    await office.open()
    await office.ask("go")
    write = tool("write", path="src/a.txt", content="MINE")
    await office.answer_slowly("main", write, spawn(files=["src/a.txt"]), yield_turn(), then="coder")
    await office.answer_slowly(
        "coder",
        tool("edit", path="src/a.txt", oldText="MINE", newText="FIXED"),
        tool("attach", path="src/a.txt"),
        then="coder",
    )
    await office.answer_slowly("coder", "done", then="main")
    assert "Saved as a.txt" in office.open_calls("main")[0].text
    await office.answer_slowly("main", tool("read", path="a.txt"), tool("read", path="src/a.txt"), then="main")
    assert ["FIXED" in result for result in office.results("main")] == [True, False]
