"""Seeing and stopping a run with slash commands, autocomplete and buttons."""

from tests.rig import Gate, Tool, steps


async def test_list_info_log_and_autocomplete_show_the_run(crew):
    await crew.start(coder=steps(Tool("read", {"path": "notes.txt"}), "RESULT"))
    await crew.delegate("the job", name="sorter")
    await crew.sees("RESULT")
    listing = await crew.command(crew.member, crew.general, "subagents list")
    assert "sorter" in listing.text and "done" in listing.text.lower() and listing.posts[0].ephemeral
    assert "agent:coder:subagent:" in (await crew.command(crew.member, crew.general, "subagents info", target="1")).text
    log = await crew.command(crew.member, crew.general, "subagents log", target="last", tools=True)
    assert "RESULT" in log.text and "notes.txt" in log.text
    assert (await crew.slash(crew.member, crew.general, "subagents info", focused="target", target="sor")).choices
    choices = (await crew.slash(crew.member, crew.general, "subagents spawn", focused="agent", agent="co")).choices
    assert "coder" in [choice["value"] for choice in choices]


async def test_the_kill_button_checks_who_presses_it(crew):
    await crew.start(coder=Gate("LATE"))
    await crew.delegate("job", thread=True)
    (call,), card = await crew.calls("coder"), await crew.button("Kill")
    refusal = await crew.click(crew.other, card, "Kill")
    await crew.quiet()
    assert call.open and refusal.posts[0].ephemeral
    await crew.click(crew.moderator, card, "Kill")
    await crew.until(lambda: call.aborted_at and "killed" in card.text.lower())
