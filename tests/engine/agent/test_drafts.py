async def test_the_cursor_of_a_draft_adds_no_column_to_a_table(office):
    await office.open()
    await office.ask("go")
    office.open_calls()[0].meter.text("| a | b |\n|---|---|\n| 1 | 2 |\n")
    await office.pass_time(1)
    (draft,) = office.shown("▍")
    assert "|" not in draft.text and draft.text.endswith("```\n\n▍")
