import pytest

from tests.engine.harness import spawn


async def test_the_cursor_of_a_draft_adds_no_column_to_a_table(harness):
    await harness.open()
    await harness.ask("go")
    harness.open_calls()[0].meter.add_text("| a | b |\n|---|---|\n| 1 | 2 |\n")
    await harness.pass_time(1)
    (draft,) = harness.posts("▍")
    assert "|" not in draft.text and draft.text.endswith("```\n\n▍")


async def test_reasoning_that_a_template_opens_stays_out_of_drafts_once_the_habit_is_known(harness):
    await harness.open()
    await harness.ask("hi")
    await harness.answer("main", "They greet me.\n</think>\n\nHello.")
    await harness.ask("and now?")
    harness.open_calls()[0].meter.add_text("Okay, SECRET, so")
    await harness.pass_time(1)
    assert not harness.posts("▍")
    harness.open_calls()[0].meter.add_text(".\n</think>\n\nSecond")
    await harness.pass_time(1)
    assert [post.text for post in harness.posts("▍")] == ["Second ▍"]


@pytest.mark.parametrize(("first", "shown"), [("Hm.\n</think>\n\nOne.", False), ("<think>Hm.</think>One.", True)])
async def test_work_so_far_leaves_out_only_reasoning_that_a_template_opens(harness, first, shown):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(), spawn("other"))
    await harness.answer("coder", first)
    harness.open_calls("coder")[0].meter.add_text("STREAMED")
    await harness.command("/subagents kill 2")
    assert ("STREAMED" in harness.run(2).result) is shown


@pytest.mark.parametrize("start", ['```json\n{"name": "cron", "argu', "{'name': 'cron', 'argu"])
async def test_a_draft_holds_back_what_may_be_a_written_call(harness, start):
    await harness.open()
    await harness.ask("go")
    harness.open_calls()[0].meter.add_text(f"Sure.\n{start}")
    await harness.pass_time(1)
    assert [post.text for post in harness.posts("▍")] == ["Sure. ▍"]
