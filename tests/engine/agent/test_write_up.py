"""A run that nears a limit is told so, and gets one last call to write up its work."""

import pytest

from tests.engine.harness import BOB, MOD, spawn, tool, yield_turn
from tests.engine.policy.test_budget import BillingModel, write
from threadcrew.config.sections.limits import Limits
from threadcrew.core.errors import RunFailed
from threadcrew.core.llm.models import CostQuote, Usage
from threadcrew.core.llm.transcript import estimate_tokens
from threadcrew.core.status import Status


async def work_until_last_call(harness, agent="coder"):
    while not (call := harness.open_calls(agent)[0]).prompt.text_only:
        await harness.answer(call, tool(f"step{len(harness.model.calls)}"))
    return call


def is_warned(call):
    return "little left" in call.prompt.messages[-1].text


def list_buttons(post):
    return [button for row in post.buttons for button in row]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("stepsPerRun", 12),
        ("callsPerRequest", 12),
        ("tokensPerRequest", 20_000),
        ("usdPerRequest", 0.4),
        ("usdPerMemberPerDay", 0.4),
        ("usdPerDay", 0.4),
    ],
)
@pytest.mark.parametrize(("agent", "text"), [("coder", "@coder job"), ("main", "job")])
async def test_a_run_is_warned_and_then_writes_up_inside_the_limit(harness, name, value, agent, text):
    await harness.open(limits=Limits(**{name: value}))
    await harness.ask(text)
    last = await harness.answer(await work_until_last_call(harness, agent), "FINDINGS", tool("ignored"))
    first, second, *_, before, _ = calls = harness.model.calls
    assert is_warned(before) and not is_warned(second) and last.prompt.tools == first.prompt.tools
    used = len(calls) * (0.02 if name.startswith("usd") else 1100 if name.startswith("tokens") else 1)
    assert value * 0.675 <= used <= value  # a member may spend nine tenths of a server's day
    (post,) = harness.posts("FINDINGS")
    assert "limit reached" in post.text and "Tools called" not in post.text
    assert [button.label for button in list_buttons(post)] == ["Continue"] and not harness.store.runs.live()


@pytest.mark.parametrize("limits", [Limits(stepsPerRun=1), Limits(callsPerRequest=1), Limits(usdPerRequest=0.021)])
async def test_where_only_one_call_fits_it_is_an_ordinary_one(harness, limits):
    await harness.open(limits=limits)
    await harness.say("@coder job")
    assert not (await harness.answer("coder", "RESULT")).prompt.text_only and harness.run(1).status is Status.DONE


async def test_a_run_that_is_nearly_out_of_time_writes_up(harness):
    await harness.open(limits=Limits(maxRunSeconds=600))
    await harness.say("@coder job")
    await harness.pass_time(500)
    await harness.answer("coder", tool("step"))
    assert is_warned(harness.open_calls()[0])
    await harness.pass_time(41)
    assert (await harness.answer("coder", "FINDINGS")).prompt.text_only
    assert (harness.run(1).status, harness.run(1).result) == (Status.TIMED_OUT, "FINDINGS")


@pytest.mark.parametrize("steps", [0, 1])
async def test_neither_a_first_call_nor_an_arriving_answer_gives_way_to_a_write_up(harness, steps):
    await harness.open(limits=Limits(maxRunSeconds=600))
    await harness.say("@coder job")
    if steps:
        await harness.answer("coder", tool("step"))
        harness.open_calls()[0].meter.add_text("RES")
    await harness.pass_time(590)
    await harness.answer("coder", "RESULT")
    assert harness.run(1).status is Status.DONE


async def test_a_write_up_does_not_outlast_the_time_limit(harness):
    await harness.open(limits=Limits(maxRunSeconds=600))
    await harness.say("@coder job")
    await harness.answer("coder", tool("step"))
    for seconds in (541, 60):
        await harness.pass_time(seconds)
    assert harness.run(1).status is Status.TIMED_OUT and not harness.open_calls()


@pytest.mark.parametrize("command", ["/subagents kill 1", "/crew pause"])
async def test_a_kill_or_a_pause_allows_no_write_up(harness, command):
    await harness.open(limits=Limits(stepsPerRun=4))
    await harness.say("@coder job")
    await work_until_last_call(harness)
    await harness.command(command, MOD)
    assert harness.run(1).status is Status.KILLED and len(harness.model.calls) == 4 and not harness.open_calls()


async def test_a_write_up_that_fails_leaves_the_limit_as_the_reason(harness):
    await harness.open(limits=Limits(stepsPerRun=4))
    await harness.say("@coder job")
    await harness.answer(await work_until_last_call(harness), RunFailed("Down."))
    assert harness.run(1).status is Status.LIMIT_REACHED and harness.posts("Tools called")


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("limits", [Limits(), Limits(callsPerRequest=16), Limits(tokensPerRequest=300_000)])
async def test_children_leave_their_parent_enough_to_sum_up(harness, limits, restarts):
    BillingModel(harness)
    await harness.open(limits=limits)
    await harness.ask("go")
    await harness.answer("main", *(spawn(f"job {number}") for number in range(3)), yield_turn())
    if restarts:
        await harness.restart()
    while calls := harness.open_calls("coder"):
        write(calls[0], 1500)
        await harness.answer(calls[0], "PART" if calls[0].prompt.text_only else tool(f"t{len(harness.model.calls)}"))
    assert (await harness.answer("main", "SUMMARY")).text.count("PART") == 3
    assert harness.posts("SUMMARY") and not harness.store.runs.live()
    labels = [button.label for post in harness.posts() for button in list_buttons(post)]
    assert sum(label.startswith("Continue") for label in labels) >= 3


async def test_a_transcript_that_the_rest_cannot_pay_for_is_cut_to_fit(harness):
    complete = harness.model.complete

    async def complete_if_affordable(agent, model, prompt, meter):
        if prompt.text_only and (tokens := estimate_tokens(prompt.messages)) > 3000:
            await meter.reserve(CostQuote(model.primary, Usage(tokens, 0, 100), Usage))
        return await complete(agent, model, prompt, meter)

    harness.model.complete = complete_if_affordable
    await harness.open(limits=Limits(stepsPerRun=4))
    await harness.say("@coder THE-TASK")
    for step in range(3):
        await harness.answer("coder", f"{'word ' * 3000} NOTE{step}", tool(f"step{step}"))
    last = await harness.answer("coder", "FINDINGS")
    assert "THE-TASK" in last.text and "NOTE2" in last.text and "FINDINGS" in harness.run(1).result


@pytest.mark.parametrize("steps", [2, 4])
async def test_continue_shows_the_last_results_again(harness, steps):
    await harness.open(limits=Limits(stepsPerRun=steps))
    await harness.say("@coder job")
    for step in range(min(steps, 3)):
        await harness.answer("coder", tool("write", path="a", content=f"ROW{step} " * 2000), tool("read", path="a"))
    for call in harness.open_calls():
        await harness.answer(call, "FINDINGS")
    await harness.command(list_buttons(harness.posts("used up")[0])[0])
    results = [message.text for message in harness.open_calls()[0].prompt.messages if message.role == "tool"]
    assert f"ROW{step}" in results[-1]


@pytest.mark.parametrize(("cached", "counted"), [(0, 10_100), (9000, 2000)])
async def test_tokens_from_a_cache_count_a_tenth(harness, cached, counted):
    await harness.open()
    await harness.say("@coder job")
    harness.open_calls()[0].meter.settle(Usage(10_000, 100, 0.01, cached))
    run = harness.run(1)
    assert harness.store.requests[run.request].tokens == counted and run.usage.input_tokens == 10_000


async def test_continue_gets_the_outcomes_that_an_orchestrator_had_not_read(harness):
    await harness.open(limits=Limits(stepsPerRun=2), subagents={"maxSpawnDepth": 2})
    await harness.say("@coder job")
    await harness.answer("coder", spawn(agent="reviewer"))
    await harness.answer("reviewer", "UNREAD")
    await harness.answer("coder", tool("step"))
    await harness.command(list_buttons(harness.posts("used up")[0])[0])
    assert "UNREAD" in harness.open_calls("coder")[0].text


async def test_a_notice_for_several_runs_has_no_stray_markup(harness):
    await harness.open(limits=Limits(callsPerRequest=2))
    await harness.ask("go")
    await harness.answer("main", spawn(), yield_turn())
    await harness.answer("coder", tool("step"))
    assert harness.posts("-# so far: Tools called")


async def test_a_write_up_is_part_of_the_conversation_until_its_post_is_deleted(harness):
    await harness.open(limits=Limits(stepsPerRun=4))
    await harness.ask("job")
    await harness.answer(await work_until_last_call(harness, "main"), "FINDINGS")
    await harness.ask("what did you find?", BOB)
    assert "FINDINGS" in (await harness.answer("main", "a lot")).text
    await harness.delete(harness.message_with("FINDINGS"))
    await harness.ask("again")
    assert "FINDINGS" not in harness.open_calls()[0].text
