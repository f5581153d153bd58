"""An answer never stands alone when its call was written as text, or was refused."""

import json

import pytest

from tests.engine.harness import spawn, tool, yield_turn
from threadcrew.config.sections.tools import Tools
from threadcrew.engine.agent.false_claims import NOTHING_RUN
from threadcrew.features.schedules.tables import Schedules

CALL = {"name": "cron", "arguments": {"task": "tea", "at": "in 5 minutes", "remind": True}}
JSON, CLAIM = json.dumps(CALL), "Your reminder is set."
WRITTEN = [
    f"{CLAIM}\n<tool_call>\n{JSON}\n</tool_call>",
    f"{CLAIM}\n[TOOL_CALLS][{JSON}]",
    f"{JSON}\n{CLAIM}",
    f"<function=cron><parameter=task>tea</parameter></function>{CLAIM}",
    f'<minimax:tool_call><invoke name="cron"></invoke></minimax:tool_call>{CLAIM}',
    f"{CLAIM}\n```json\n{json.dumps(CALL, indent=2)}\n```",
    f"{CALL}\n\n{CLAIM}",
    f"</think>\n{JSON}\n\n</think>\n{CLAIM}",
    f"<|channel|>commentary to=functions.cron<|message|>{{}}<|channel|>final<|message|>{CLAIM}",
]
GOOD, BAD = {"task": "tea", "at": "in 5 minutes"}, {"task": "tea", "at": "soon"}


async def replies(harness, *steps, **settings):
    await harness.open(**settings)
    await harness.ask("go")
    for step in steps:
        await harness.answer("main", *(step if isinstance(step, list) else [step]))
    return [post.text for post in harness.posts()]


@pytest.mark.parametrize("reply", WRITTEN)
async def test_a_written_call_is_not_run_or_posted_and_the_model_is_asked_again(harness, reply):
    assert await replies(harness, reply) == [] and not harness.store[Schedules].of_member("1")
    assert "was not run" in (await harness.answer("main", "I could not.")).prompt.messages[-1].text
    assert [post.text for post in harness.posts()] == ["I could not."]


@pytest.mark.parametrize("reply", WRITTEN)
async def test_the_second_time_the_rest_is_posted_with_a_line(harness, reply):
    assert await replies(harness, reply, reply) == [f"{CLAIM}\n{NOTHING_RUN}"] and not harness.open_calls()


async def test_a_restart_gives_no_third_try(harness):
    await replies(harness, JSON)
    await harness.crash()
    await harness.answer("main", JSON)
    assert [post.text for post in harness.posts()] == [NOTHING_RUN]


async def test_the_next_request_has_a_second_try_of_its_own(harness):
    await replies(harness, JSON, JSON)
    await harness.ask("again")
    await harness.answer("main", JSON)
    assert harness.open_calls("main")


@pytest.mark.parametrize(
    "answer",
    [
        f"For example:\n{JSON}",
        f"A call looks so:\n```json\n{JSON}\n```",
        f"```json\n{JSON}\n```\nThat is how I would set one.",
        f"In Python it is like this:\n{CALL}",
        '```json\n{"name": "get_weather", "arguments": {}}\n```',
        '```json\n{"name": "send_mail", "arguments": {"message": "Hi", "then": "read"}}\n```',
        "Hermes wraps a call in <tool_call> tags.",
    ],
)
async def test_an_example_stays(harness, answer):
    assert await replies(harness, answer) == [answer]


@pytest.mark.parametrize(
    "hidden",
    [
        f"<think>{JSON}</think>",
        f"<tool_call>{JSON}</tool_call>\n</think>\n",
        "<|channel|>analysis<|message|>Hm.<|channel|>final<|message|>",
    ],
)
async def test_reasoning_makes_no_call(harness, hidden):
    assert await replies(harness, f"{hidden}Hello.") == ["Hello."]


@pytest.mark.parametrize(("made", "told"), [(tool("cron", **GOOD), False), (tool("agents_list"), True)])
async def test_beside_real_calls_only_one_that_was_not_made_counts(harness, made, told):
    await replies(harness, [WRITTEN[0], made])
    assert ("was not run" in harness.open_calls("main")[0].text) is told


@pytest.mark.parametrize(
    ("steps", "line"),
    [
        ([tool("cron", **BAD)], "A schedule was not made. soon is not clear enough as a time."),
        ([tool("cron", **BAD), tool("cron", action="list")], "A schedule was not made."),
        ([tool("cron", **GOOD), tool("cron", **BAD)], "A schedule was not made."),
        ([tool("cron", action="remove", id="9")], "A schedule was not removed."),
        ([spawn(agent="nobody")], "A run was not started. There is no agent nobody."),
        ([[spawn(agent="nobody"), spawn()]], "A run was not started."),
        ([[spawn(agent="nobody"), spawn(agent="none")], spawn()], "A run was not started."),
    ],
)
async def test_a_refusal_that_was_not_made_good_shows_under_the_answer(harness, steps, line):
    assert any(text.startswith(f"Done.\n-# ⚠️ {line}") for text in await replies(harness, *steps, "Done."))


@pytest.mark.parametrize(
    "steps",
    [
        [tool("cron", **BAD), tool("cron", **BAD), tool("cron", **GOOD)],
        [[tool("cron", **BAD), tool("cron", **BAD)], tool("cron", **GOOD)],
        [spawn(agent="nobody"), spawn()],
        [yield_turn()],
    ],
)
async def test_a_refusal_that_was_made_good_or_promised_nothing_does_not_show(harness, steps):
    assert "Done." in await replies(harness, *steps, "Done.")


async def test_a_call_of_a_denied_tool_shows_too(harness):
    (text,) = await replies(harness, tool("cron", **GOOD), "Done.", tools=Tools(deny=["cron"]))
    assert "A schedule was not made" in text


async def test_a_refusal_does_not_show_under_the_next_answer(harness):
    await replies(harness, tool("cron", **BAD), "Done.")
    await harness.ask("again")
    await harness.answer("main", tool("agents_list"))
    await harness.answer("main", "Second.")
    assert harness.posts("Second.")[0].text == "Second."
