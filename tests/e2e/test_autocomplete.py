"""Autocomplete, as it travels through Discord."""


async def test_autocomplete_offers_choices_for_the_focused_option(crew):
    await crew.start()
    choices = (await crew.slash(crew.member, crew.general, "subagents spawn", focused="agent", agent="co")).choices
    assert [choice["value"] for choice in choices] == ["coder"]
