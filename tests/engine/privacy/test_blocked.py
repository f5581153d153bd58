"""A blocked member has no way to put words before the agents, or into the bot's posts."""

from dataclasses import replace

import pytest

from tests.core.settings import THREAD
from tests.engine.erasure_checks import files_with
from tests.engine.harness import ANN, BOB, MOD, spawn, yield_turn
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


@pytest.mark.parametrize("forks", [False, True], ids=["the channel's agent", "a fork"])
async def test_earlier_requests_stay_out_of_prompts_while_their_member_is_blocked(harness, forks):
    async def read_next_prompt():
        await harness.ask("and now?", BOB)
        if forks:
            await harness.answer("main", spawn(agent="main", context="fork"), yield_turn())
        prompt = (await harness.answer("main", "ok")).text
        for call in harness.open_calls():
            await harness.answer(call, "ok")
        return prompt

    await harness.open()
    for member, text in ((ANN, "ABUSE"), (BOB, "KIND-WORDS")):
        await harness.ask(text, member)
        await harness.answer("main", f"ANSWER-TO-{member.name}")
    await harness.command(f"/crew block {ANN.mention}", MOD)
    prompt = await read_next_prompt()
    assert "ABUSE" not in prompt and "KIND-WORDS" in prompt and f"ANSWER-TO-{ANN.name}" in prompt
    await harness.command(f"/crew unblock {ANN.mention}", MOD)
    assert "ABUSE" in await read_next_prompt()


async def test_a_blocked_members_child_keeps_its_task_when_a_moderator_goes_on_with_it(harness):
    await harness.open()
    await harness.say("@coder THE-TASK")
    await harness.command(f"/crew block {ANN.mention}", MOD)
    await harness.command("/subagents retry 1", MOD)
    assert "THE-TASK" in (await harness.answer("coder", "ok")).text


async def test_a_blocked_members_task_and_title_stay_out_of_a_threads_prompts(harness):
    thread = replace(THREAD, name="THE-TITLE", author=ANN.id)
    await harness.open()
    await harness.say("@coder THE-TASK", ANN, thread)
    await harness.answer("coder", "THE-RESULT")
    await harness.ask("hello", BOB, thread)
    prompt = (await harness.answer("main", "ok")).text
    assert "THE-TASK" in prompt and "THE-TITLE" in prompt
    await harness.command(f"/crew block {ANN.mention}", MOD)
    await harness.ask("and now?", BOB, thread)
    prompt = (await harness.answer("main", "ok")).text
    assert "THE-TASK" not in prompt and "THE-TITLE" not in prompt and "THE-RESULT" in prompt
