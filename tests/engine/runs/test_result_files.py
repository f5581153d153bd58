"""Files follow the work: from a child to its parent, on to the next child, and out with the final answer."""

import logging

from tests.engine.office import spawn, tool, yield_turn


async def hand_in(office, agent, name, content, result):
    await office.answer(agent, tool("write", path=name, content=content), tool("attach", path=name))
    await office.answer(agent, result)


def files_with(office, text):
    return {file.name: file.data.decode() for file in office.shown(text)[0].files}


async def test_a_patch_goes_from_the_coder_to_the_reviewer_and_comes_with_the_answer(office):
    await office.open()
    await office.ask("have coder fix it, then reviewer check it")
    await office.answer("main", spawn("fix"), yield_turn())
    await hand_in(office, "coder", "fix.patch", "THE-DIFF", "FIXED")
    woken = await office.answer("main", spawn("check", "reviewer", files=["fix.patch"]), yield_turn())
    assert "FIXED\nFiles: fix.patch" in woken.text and "or spawn it" in woken.text
    await office.answer("reviewer", tool("read", path="fix.patch"))
    assert "THE-DIFF" in office.results("reviewer")[0]
    await office.answer("reviewer", "GOOD")
    await office.answer("main", "FINAL")
    assert files_with(office, "FINAL") == {"fix.patch": "THE-DIFF"}


async def test_namesakes_are_all_kept_but_a_copy_that_the_parent_attaches_is_not_doubled(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn(), spawn(agent="reviewer"), yield_turn())
    await office.answer("coder", tool("write", path="notes.md", content="NOTES"), tool("attach", path="notes.md"))
    await hand_in(office, "coder", "fix.patch", "ONE", "done")
    await hand_in(office, "reviewer", "fix.patch", "TWO", "done")
    await office.answer("main", tool("attach", path="notes.md"))
    await office.answer("main", "FINAL")
    assert files_with(office, "FINAL") == {"notes.md": "NOTES", "fix.patch": "TWO", "fix-1.patch": "ONE"}


async def test_an_announced_results_files_reach_the_channels_agent_and_are_posted_once(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn())
    await office.answer("main", "started")
    await hand_in(office, "coder", "fix.patch", "THE-DIFF", "FIXED")
    await office.ask("what changed?")
    await office.answer("main", tool("read", path="fix.patch"))
    assert "THE-DIFF" in office.results("main")[0]
    await office.answer("main", "a sign")
    assert [post.text.splitlines()[-1] for post in office.shown() if post.files] == ["FIXED"]


async def test_a_child_sees_its_children_by_label_and_passes_their_files_up(office, caplog):
    caplog.set_level(logging.INFO)
    await office.open(subagents={"maxSpawnDepth": 2})
    await office.do("/subagents spawn main lead")
    await office.answer("main", spawn(taskName="fix", label="Mend the parser"), yield_turn())
    await office.do("/subagents steer 1 how is it going?")
    assert "#2 coder, running: fix (Mend the parser)" in (await office.answer("main", yield_turn())).text
    await hand_in(office, "coder", "fix.patch", "THE-DIFF", "FIXED")
    await office.answer("main", "FINAL")
    assert files_with(office, "FINAL") == {"fix.patch": "THE-DIFF"}
    assert "(coder, Mend the parser): done" in caplog.text
