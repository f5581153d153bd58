"""Work that was cut short, or never began, is not shown as done."""

from tests.engine.harness import MOD
from threadcrew.core.errors import RunFailed


async def test_a_run_whose_first_call_fails_is_shown_as_failed(harness, later):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    await harness.answer("coder", RunFailed("The model refused."))
    await later(10)
    assert harness.posts("failed") and not (harness.posts("done") or harness.posts("running"))


async def test_a_run_that_is_cut_off_in_its_answer_is_shown_as_timed_out(harness, later):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    harness.open_calls()[0].meter.add_text("halfway, continuing")
    await harness.command("/crew limit maxRunSeconds 1", MOD)
    await later(2)
    await later(10)  # for the edit of the board
    (notice,) = harness.posts("halfway")
    assert "timed out" in notice.text and not (harness.posts("done") or harness.posts("running"))
