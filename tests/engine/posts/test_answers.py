"""What of a model's reply reaches the channel."""

import pytest

from tests.engine.harness import tool


async def list_posts_after(harness, *replies):
    await harness.open()
    await harness.ask("go")
    for parts in replies:
        await harness.answer("main", *parts)
    return [post.text for post in harness.posts()]


@pytest.mark.parametrize(
    "reply",
    [
        "<think>PRIVATE</think>ANSWER",
        "<thinking>PRIVATE</thinking>ANSWER",
        "PRIVATE</think>ANSWER",
        "ANSWER\n\nNO_REPLY",
        "NO_REPLY ANSWER",
        "[[reply_to_current]] <final>ANSWER</final>",
        "<tool_result>PRIVATE</tool_result>\nANSWER",
        "<|channel|>analysis<|message|>PRIVATE<|end|><|start|>assistant<|channel|>final<|message|>ANSWER",
    ],
)
async def test_a_models_inner_text_stays_out_of_the_channel(harness, reply):
    assert await list_posts_after(harness, ["PRIVATE plan", tool("agents_list")], [reply]) == ["ANSWER"]


@pytest.mark.parametrize("reply", ["", "<think>only this</think>"])
async def test_an_empty_answer_gets_a_notice(harness, reply):
    (notice,) = await list_posts_after(harness, [reply])
    assert "empty answer" in notice


async def test_a_chosen_silence_posts_nothing(harness):
    assert await list_posts_after(harness, ["NO_REPLY"]) == []
