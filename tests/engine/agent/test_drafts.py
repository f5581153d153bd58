import pytest

from tests.engine.office import spawn


async def test_the_cursor_of_a_draft_adds_no_column_to_a_table(office):
    await office.open()
    await office.ask("go")
    office.open_calls()[0].meter.text("| a | b |\n|---|---|\n| 1 | 2 |\n")
    await office.pass_time(1)
    (draft,) = office.shown("▍")
    assert "|" not in draft.text and draft.text.endswith("```\n\n▍")


async def test_reasoning_that_a_template_opens_stays_out_of_drafts_once_the_habit_is_known(office):
    await office.open()
    await office.ask("hi")
    await office.answer("main", "They greet me.\n</think>\n\nHello.")
    await office.ask("and now?")
    office.open_calls()[0].meter.text("Okay, SECRET, so")
    await office.pass_time(1)
    assert not office.shown("▍")
    office.open_calls()[0].meter.text(".\n</think>\n\nSecond")
    await office.pass_time(1)
    assert [post.text for post in office.shown("▍")] == ["Second ▍"]


@pytest.mark.parametrize(("first", "shown"), [("Hm.\n</think>\n\nOne.", False), ("<think>Hm.</think>One.", True)])
async def test_work_so_far_leaves_out_only_reasoning_that_a_template_opens(office, first, shown):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn(), spawn("other"))
    await office.answer("coder", first)
    office.open_calls("coder")[0].meter.text("STREAMED")
    await office.do("/subagents kill 2")
    assert ("STREAMED" in office.run(2).result) is shown


@pytest.mark.parametrize("start", ['```json\n{"name": "cron", "argu', "{'name': 'cron', 'argu"])
async def test_a_draft_holds_back_what_may_be_a_written_call(office, start):
    await office.open()
    await office.ask("go")
    office.open_calls()[0].meter.text(f"Sure.\n{start}")
    await office.pass_time(1)
    assert [post.text for post in office.shown("▍")] == ["Sure. ▍"]
