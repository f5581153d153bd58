"""A blocked member has no way to put new words before the agents, or into the bot's posts."""

import pytest

from tests.engine.erasure_checks import files_with
from tests.engine.harness import ANN, BOB, MOD
from threadcrew.core.chat.incoming import ChatMessage


@pytest.mark.parametrize("heard", [True, False], ids=["heard", "during a downtime"])
@pytest.mark.parametrize("text", ["{}", "@coder {}", "/subagents spawn coder {} --thread"])
async def test_a_blocked_members_edit_counts_as_a_deletion(harness, text, heard):
    harness.surface.reader.keeps = True
    await harness.open()
    message = await harness.say(text.format("OLD-WORDS"))
    for call in harness.open_calls():
        await harness.answer(call, "done")
    await harness.ask("hello", BOB)
    assert "OLD-WORDS" in (await harness.answer("main", "ok")).text
    await harness.command(f"/crew block {ANN.mention}", MOD)
    await harness.pass_time(3)
    await harness.edit(message, text.format("ABUSE"), heard=heard)
    if not heard:
        await harness.restart()
    await harness.ask("and now?", BOB)
    prompt = (await harness.answer("main", "ok")).text
    await harness.pass_time(3)
    shown = str([prompt, *harness.surface.posts.values(), *harness.surface.thread_names.values()])
    assert "ABUSE" not in shown and "OLD-WORDS" not in shown and files_with(harness, "ABUSE") == []
    assert "OLD-WORDS" in await harness.command("/subagents log", MOD)


async def test_a_reply_does_not_bring_a_blocked_members_message(harness):
    await harness.open()
    await harness.command(f"/crew block {ANN.mention}", MOD)
    await harness.say("is that so?", BOB, mentions_bot=True, reply_to=ChatMessage(id="77", author=ANN.id, text="ABUSE"))
    prompt = (await harness.answer("main", "ok")).text
    assert "is that so?" in prompt and "ABUSE" not in prompt
