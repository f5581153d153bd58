"""Files follow the work: from a child to its parent, on to the next child, and out with the final answer."""

import logging

from tests.engine.harness import spawn, tool, yield_turn


async def hand_in(harness, agent, name, content, result):
    await harness.answer(agent, tool("write", path=name, content=content), tool("attach", path=name))
    await harness.answer(agent, result)


def files_with(harness, text):
    return {file.name: file.data.decode() for file in harness.posts(text)[0].files}


async def test_a_patch_goes_from_the_coder_to_the_reviewer_and_comes_with_the_answer(harness):
    await harness.open()
    await harness.ask("have coder fix it, then reviewer check it")
    await harness.answer("main", spawn("fix"), yield_turn())
    await hand_in(harness, "coder", "fix.patch", "THE-DIFF", "FIXED")
    woken = await harness.answer("main", spawn("check", "reviewer", files=["fix.patch"]), yield_turn())
    assert "FIXED\nFiles: fix.patch" in woken.text and "or spawn it" in woken.text
    await harness.answer("reviewer", tool("read", path="fix.patch"))
    assert "THE-DIFF" in harness.results("reviewer")[0]
    await harness.answer("reviewer", "GOOD")
    await harness.answer("main", "FINAL")
    assert files_with(harness, "FINAL") == {"fix.patch": "THE-DIFF"}


async def test_namesakes_are_all_kept_but_a_copy_that_the_parent_attaches_is_not_doubled(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(), spawn(agent="reviewer"), yield_turn())
    await harness.answer("coder", tool("write", path="notes.md", content="NOTES"), tool("attach", path="notes.md"))
    await hand_in(harness, "coder", "fix.patch", "ONE", "done")
    await hand_in(harness, "reviewer", "fix.patch", "TWO", "done")
    await harness.answer("main", tool("attach", path="notes.md"))
    await harness.answer("main", "FINAL")
    assert files_with(harness, "FINAL") == {"notes.md": "NOTES", "fix.patch": "TWO", "fix-1.patch": "ONE"}


async def test_an_announced_results_files_reach_the_channels_agent_and_are_posted_once(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn())
    await harness.answer("main", "started")
    await hand_in(harness, "coder", "fix.patch", "THE-DIFF", "FIXED")
    await harness.ask("what changed?")
    await harness.answer("main", tool("read", path="fix.patch"))
    assert "THE-DIFF" in harness.results("main")[0]
    await harness.answer("main", "a sign")
    assert [post.text.splitlines()[-1] for post in harness.posts() if post.files] == ["FIXED"]


async def test_a_child_sees_its_children_by_label_and_passes_their_files_up(harness, caplog):
    caplog.set_level(logging.INFO, "threadcrew")
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.command("/subagents spawn main lead")
    await harness.answer("main", spawn(taskName="fix", label="Mend the parser"), yield_turn())
    await harness.command("/subagents steer 1 how is it going?")
    assert "#2 coder, running: fix (Mend the parser)" in (await harness.answer("main", yield_turn())).text
    await hand_in(harness, "coder", "fix.patch", "THE-DIFF", "FIXED")
    await harness.answer("main", "FINAL")
    assert files_with(harness, "FINAL") == {"fix.patch": "THE-DIFF"}
    assert "(coder, Mend the parser): done" in caplog.text
