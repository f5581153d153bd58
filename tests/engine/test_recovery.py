"""What a crash does to a run that is under way."""

from tests.engine.harness import tool
from threadcrew.core.status import Status


async def crash_during_calls(harness, times):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    for _ in range(times):
        await harness.crash()


async def test_a_fourth_resume_fails_the_run_with_a_notice(harness):
    await crash_during_calls(harness, 4)
    assert len(harness.posts("not resumed again")) == 1 and harness.run(1).status is Status.FAILED
    assert len(harness.model.calls) == 4


async def test_each_call_that_a_crash_cuts_is_charged(harness):
    await crash_during_calls(harness, 4)
    assert harness.store._db.execute("SELECT calls, usd > 0 FROM spend").fetchall() == [(4, 1)]


async def test_a_finished_tool_call_is_not_repeated(harness, tmp_path_factory):
    work = tmp_path_factory.mktemp("work")
    await harness.open(agents={"coder": {"cwd": work}})
    await harness.command("/subagents spawn coder job")
    await harness.answer_slowly("coder", tool("write", path="note.txt", content="x"), then="coder")
    results = harness.results("coder")
    (work / "note.txt").unlink()
    await harness.crash()
    assert harness.results("coder") == results and not (work / "note.txt").exists()
