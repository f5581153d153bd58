import json
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import BOB, spawn, tool, yield_turn
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.errors import RunFailed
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
async def test_bad_input_gets_the_valid_choices_and_starts_nothing(harness, rest, hint):
    await harness.open()
    await harness.say(f"/subagents spawn {rest}")
    (refusal,) = harness.posts()
    assert hint in refusal.text and not harness.model.calls and harness.run(1) is None


async def test_each_agent_in_a_message_gets_the_task_and_numbers_are_per_channel(harness):
    await harness.open()
    await harness.say("@coder @reviewer look at this")
    await harness.say("@coder elsewhere", place=replace(CHANNEL, channel="20"))
    assert [(call.agent, "look at this" in call.text) for call in harness.open_calls()[:2]] == [
        ("coder", True),
        ("reviewer", True),
    ]
    assert (harness.run(2).agent, harness.run(1, "20").task) == ("reviewer", "elsewhere")


async def test_only_the_asker_waits_for_an_at_agent_run(harness):
    await harness.open()
    await harness.say("@coder job")
    await harness.ask("ANN-NEXT")
    await harness.ask("BOB-NEXT", BOB)
    assert "ANN-NEXT" not in (await harness.answer("main", "for bob")).text and not harness.open_calls("main")
    await harness.answer("coder", "RESULT")
    (turn,) = harness.open_calls("main")
    assert turn.text.index("RESULT") < turn.text.index("ANN-NEXT")


async def test_a_name_is_unique_only_among_active_runs(harness):
    await harness.open()
    await harness.command("/subagents spawn coder one --name sorter")
    assert "already named" in await harness.command("/subagents spawn coder two --name Sorter", BOB)
    await harness.answer("coder", "done")
    await harness.command("/subagents spawn coder three --name sorter")
    assert "three" in await harness.command("/subagents info sorter")


async def test_a_child_that_ends_during_its_parents_turn_is_held_until_the_turn_ends(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn())
    await harness.answer("coder", "RESULT")
    assert not harness.posts("RESULT")
    await harness.answer("main", "STARTED")
    assert [post.text.split("\n")[-1] for post in harness.posts()] == ["STARTED", "RESULT"]


async def test_text_beside_a_yield_is_posted_and_the_results_stay_within_reach(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", "ON-IT", spawn(), yield_turn())
    await harness.ask("meanwhile", BOB)
    await harness.answer("main", "FOR-BOB")
    await harness.answer("coder", "RESULT")
    await harness.answer("main", "It has started.")
    assert [post.text for post in harness.posts()] == ["ON-IT", "FOR-BOB", "It has started."]
    ((button,),) = harness.posts("has started")[0].buttons
    assert button.label == "Results" and "RESULT" in await harness.command(button, BOB)


@pytest.mark.parametrize("ending", ["", "<think>hm</think>", "NO_REPLY", RunFailed("It broke.")])
async def test_a_woken_parent_without_an_answer_loses_no_result(harness, ending):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(), yield_turn())
    await harness.answer("coder", "RESULT")
    await harness.answer("main", ending)
    assert len(harness.posts("RESULT")) == 1


async def test_an_orchestrator_that_fails_passes_on_what_its_children_found(harness):
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.command("/subagents spawn coder orchestrate")
    await harness.answer("coder", spawn(agent="reviewer"), spawn(agent="reviewer"))
    await harness.answer("reviewer", "PART")
    await harness.answer("coder", RunFailed("It broke."))
    (notice,) = harness.posts("PART")
    assert "It broke." in notice.text and harness.run(3).status is Status.KILLED and not harness.open_calls()


async def test_an_orchestrator_that_stops_early_waits_and_its_clock_stands_still(harness, later):
    await harness.open(subagents={"maxSpawnDepth": 3})
    await harness.command("/subagents spawn coder orchestrate --timeout 60")
    await harness.answer("coder", spawn(agent="reviewer"))
    await harness.answer("coder", "started")
    await later(300)
    assert harness.run(1).status is Status.WAITING and "sessions_spawn" in harness.open_calls("reviewer")[0].tools
    await harness.answer("reviewer", "PART")
    assert "PART" in (await harness.answer("coder", "WHOLE")).text
    assert harness.run(1).status is Status.DONE and not harness.posts("PART")


async def test_a_yield_with_nothing_to_wait_for_is_an_error_and_the_turn_goes_on(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", yield_turn(), spawn(runtime="acp"), spawn(sandbox="require"), spawn(thred=True))
    assert [json.loads(result)["status"] for result in harness.results("main")] == [
        "error",
        "error",
        "forbidden",
        "error",
    ]


async def test_a_skipped_announce_closes_the_card_and_an_empty_answer_gets_a_notice(harness):
    await harness.open()
    await harness.say("@coder job")
    await harness.answer("coder", "ANNOUNCE_SKIP")
    (card,) = harness.posts()
    assert "done" in card.text and card.ping is None
    await harness.ask("hello")
    await harness.answer("main", "<think>only this</think>")
    assert "empty answer" in harness.posts()[-1].text


async def test_cleanup_delete_archives_the_thread_once_the_result_is_delivered(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(thread=True, cleanup="delete"), yield_turn())
    await harness.answer("coder", "RESULT")
    assert not harness.surface.archived
    await harness.answer("main", "SUMMARY")
    session = harness.store.sessions[harness.run(1).session]
    assert harness.surface.archived == [session.thread] and "takes no more" in await harness.command(
        "/subagents send 1 more"
    )


async def test_a_reply_to_a_result_starts_a_new_run_with_that_transcript(harness):
    await harness.open()
    await harness.say("@coder FIRST-TASK")
    await harness.answer("coder", "RESULT")
    await harness.say(
        "and now?", BOB, reply_to=ChatMessage(id=harness.message_with("RESULT"), text="RESULT", ours=True)
    )
    assert "FIRST-TASK" in (await harness.answer("coder", "SECOND")).text
    assert harness.posts("SECOND")[0].ping == BOB.id and harness.run(2).request != harness.run(1).request


async def test_the_queue_shows_positions_and_members_take_turns(harness):
    await harness.open(max_concurrent_runs=1)
    for task in ("a1", "a2", "a3"):
        await harness.command(f"/subagents spawn coder {task}")
    assert "queued, position 1" in await harness.command("/subagents spawn coder b1", BOB)
    order = [(await harness.answer("coder", "ok")).text[:2] for _ in range(4)]
    assert order == ["a1", "b1", "a2", "a3"]


async def test_files_go_to_a_child_and_come_back_to_its_waiting_parent(harness):
    await harness.open()
    await harness.ask("go")
    write = tool("write", path="src/a.txt", content="MINE")
    await harness.answer_slowly("main", write, spawn(files=["src/a.txt"]), yield_turn(), then="coder")
    await harness.answer_slowly(
        "coder",
        tool("edit", path="src/a.txt", oldText="MINE", newText="FIXED"),
        tool("attach", path="src/a.txt"),
        then="coder",
    )
    await harness.answer_slowly("coder", "done", then="main")
    assert "Saved as a.txt" in harness.open_calls("main")[0].text
    await harness.answer_slowly("main", tool("read", path="a.txt"), tool("read", path="src/a.txt"), then="main")
    assert ["FIXED" in result for result in harness.results("main")] == [True, False]
