"""What keeps a call's cost down and known: its cap, the cache, and the charge that a reply reports."""

import json
from dataclasses import replace

import pytest

from tests.providers.caller import HI
from tests.providers.fake_provider import ErrorResponse, RawResponse
from tests.providers.scripted_streams import ANTHROPIC, CHAT, ScriptedAnswer
from threadcrew.core.llm.transcript import Message, ToolCall
from threadcrew.providers import attempt

GOOD = ScriptedAnswer(("Hello",))
chat_only = pytest.mark.parametrize("api", [CHAT])


def answer_with_charge(**more):
    return ScriptedAnswer(("Hello",), usage={"input": 1000, "cached": 0, "output": 100, "more": more})


async def test_every_call_has_the_cap_that_it_was_granted_within_the_window(caller, server):
    caller.configure(context_window=8000)
    caller.meter.caps = [300]
    await caller.complete(thinking="high")
    await caller.complete()
    await caller.complete(Message("user", "x" * 21_000))
    assert [seen.cap for seen in server.seen[:2]] == [300, 2000] and 256 < server.seen[2].cap < 1300
    assert "budget_tokens" not in server.seen[0].dump


async def test_a_cap_above_the_models_own_is_lowered_from_then_on(caller, server):
    server.replies = [ErrorResponse(400, "max_tokens is too large: 8192. This model supports at most 4096."), GOOD]
    await caller.complete()
    await caller.complete()
    assert [seen.cap for seen in server.seen] == [8192, 4096, 4096]


@chat_only
async def test_the_cap_goes_in_the_field_that_the_server_takes(caller, server):
    server.replies = [ErrorResponse(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."), GOOD]
    await caller.complete()
    assert server.seen[1].body["max_completion_tokens"] == server.seen[1].cap


@pytest.mark.parametrize("pieces", [("word " * 100,) * 50, ("word " * 5000,)], ids=["many", "one"])
async def test_a_stream_that_passes_its_cap_is_cut_and_charged_the_cap(caller, server, pieces, monkeypatch):
    monkeypatch.setattr(attempt, "_AFTER_CAP_SECONDS", 0.1 if len(pieces) == 1 else 1000)
    server.replies, caller.meter.caps = [ScriptedAnswer(pieces, finish="hang")], [300]
    text = (await caller.complete()).text
    await server.seen[0].hung_up.wait()
    assert 1000 < len(text) < 1200 and "spending limit" in text
    assert [usage.output_tokens for usage in caller.meter.ended] == [300]


async def test_a_call_that_passes_the_cap_is_kept_so_that_the_words_before_it_are_no_answer(caller, server):
    call = "call_1", "write", json.dumps({"content": "word " * 1000})
    server.replies = [ScriptedAnswer(("Now the report.",), (call,), signature="SIGNED", finish="hang")]
    caller.meter.caps = [300]
    reply = await caller.complete()
    assert [call.name for call in reply.calls] == ["write"] and not reply.note and "SIGNED" in reply.reasoning


async def test_an_answer_that_only_its_ration_cut_is_asked_for_again(caller, server):
    server.replies, caller.meter.caps, caller.meter.rationed = (
        [ScriptedAnswer(("Half",), finish="length"), GOOD],
        [1024],
        True,
    )
    assert (await caller.complete()).text == "Hello"
    assert [quote.unrationed for quote in caller.meter.begun] == [False, True]


@pytest.mark.parametrize("odd", [{"output": 10**30}, {"output": -5}, {"input": -1}, {"cached": -1}])
async def test_absurd_usage_is_retried_and_charged_by_estimate(caller, server, odd):
    server.replies = [ScriptedAnswer(("Odd",), usage={"input": 1000, "cached": 0, "output": 100} | odd), GOOD]
    assert (await caller.complete()).text == "Hello"
    assert 0 < caller.meter.ended[0].usd < 0.01


@chat_only
@pytest.mark.parametrize(
    "more", [{"completion_tokens": -5}, {"cost": float("nan")}, {"cost": 1e9}, {"prompt_tokens": float("inf")}]
)
async def test_so_is_any_figure_that_cannot_be_true(caller, server, more):
    server.replies = [answer_with_charge(**more), GOOD]
    await caller.complete()
    assert len(server.seen) == 2 and caller.meter.ended[0].usd < 0.01


@pytest.mark.parametrize("depth", [400, 100_000])
async def test_deeply_nested_json_is_retried(caller, server, depth):
    detail = '{"type": "x", "data": ' + "[" * depth + "]" * depth + "}"
    event = '{"choices": [{"delta": {"content": "Odd", "reasoning_details": [%s]}, "finish_reason": "stop"}]}'
    server.replies = [RawResponse([f"event: message_start\ndata: {event % detail}\n\n".encode()]), GOOD]
    assert (await caller.complete()).text == "Hello"


@pytest.mark.parametrize(
    "more",
    [
        {"cost": 0.03},
        {"cost": {"total_cost": 0.03}},
        {"cost_in_usd_ticks": 300_000_000},
        {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}},
    ],
)
async def test_a_reported_charge_is_recorded_and_prices_the_next_hold(caller, server, more):
    caller.configure(cost=None)
    server.replies = [answer_with_charge(**more)]
    await caller.complete()
    await caller.complete()
    assert caller.meter.ended[0].usd == pytest.approx(0.03)
    assert caller.meter.begun[1].usd_per_output_token == pytest.approx(100 / 1e6)


@chat_only
async def test_claude_through_a_gateway_gets_cache_marks_until_they_are_refused(caller, server):
    await caller.complete()
    caller.configure(model="anthropic/claude-sonnet-5.5")
    server.replies = [ErrorResponse(400, "cache_control: Extra inputs are not permitted"), GOOD]
    await caller.complete(*[HI, Message("assistant", "Yes")] * 3, HI)
    other, marked, plain = (["cache_control" in json.dumps(m) for m in seen.body["messages"]] for seen in server.seen)
    assert marked == [True, *[False] * 4, True, False, True] and not any(other + plain)


async def test_claudes_thinking_is_not_sent_after_what_came_before_it_has_changed(caller, server):
    caller.configure(model="claude-sonnet-5-5")
    server.replies = [ScriptedAnswer(("Yes",), signature="OLD"), ScriptedAnswer(("Yes",), signature="NEW")]
    old, summary = await caller.complete(), Message("user", "A summary")
    await caller.complete(HI, old, HI)
    new = await caller.complete(summary, old, HI)
    await caller.complete(summary, old, HI, new, HI)
    sent = [[word for word in ("OLD", "NEW") if word in seen.dump] for seen in server.seen]
    assert sent == [[], ["OLD"], [], ["NEW"]]


async def test_claudes_thinking_is_kept_up_to_an_output_that_has_shrunk(caller, server):
    caller.configure(model="claude-sonnet-5-5")
    server.replies = [ScriptedAnswer(("Yes",), signature=word) for word in ("BEFORE", "AFTER", "unused")]
    before = replace(await caller.complete(), calls=(ToolCall("c", "exec", "{}"),))
    after = await caller.complete(HI, before, whole := Message("tool", "A long output", call_id="c"))
    for output in (whole, replace(whole, text="A line")):
        await caller.complete(HI, before, output, after, HI)
    sent = [[word for word in ("BEFORE", "AFTER") if word in seen.dump] for seen in server.seen[2:]]
    assert sent == [["BEFORE", "AFTER"], ["BEFORE"]]


@pytest.mark.parametrize("api", [ANTHROPIC])
async def test_a_paused_search_goes_on_as_a_call_of_its_own(caller, server):
    caller.configure(model="claude-sonnet-5-5")
    server.replies = [
        ScriptedAnswer(("First.",), source="https://a.example", finish="pause_turn"),
        ScriptedAnswer(("Second.",)),
    ]
    found = await caller.client.search(caller.agent, "p/claude-sonnet-5-5", "news", caller.meter)
    assert found.startswith("First.\n\nSecond.") and "https://a.example" in found and len(caller.meter.ended) == 2
    assert server.seen[1].body["messages"][-1]["role"] == "assistant"


async def test_a_base_urls_query_stays_at_the_end(caller, server):
    caller.configure(provider={"base_url": f"{server.url}/?api-version=2024-10-21"})
    assert (await caller.complete()).text == "Hello" and "api-version=2024-10-21" in server.seen[0].query
