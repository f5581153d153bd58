"""Every wire format behaves alike."""

import asyncio
import base64
import json
from dataclasses import replace

import pytest

from tests.providers.caller import HI
from tests.providers.scripted_streams import ANTHROPIC, CHAT, RESPONSES, ScriptedAnswer
from threadcrew.config.sections.models import Cost
from threadcrew.core.errors import RunFailed
from threadcrew.core.llm.models import Usage
from threadcrew.core.llm.transcript import Image, Message, ToolCall

CALL = ("call_1", "read", '{"path": "a.txt"}')
RESULT = Message("tool", "contents", call_id="call_1")
PICTURE = Image("image/png", 1, b"some pixels")


async def test_text_is_streamed_and_metered(caller, server):
    server.replies = [
        ScriptedAnswer(("<think>x</think>Hel", "lo 世界"), usage={"input": 1000, "cached": 600, "output": 100})
    ]
    assert await caller.complete() == Message("assistant", "<think>x</think>Hello 世界")
    assert caller.meter.texts == ["<think>x</think>Hel", "lo 世界"]
    [(model, estimate)] = [(quote.model, quote.prompt) for quote in caller.meter.begun]
    assert model == "p/one" and estimate.input_tokens > 10 and estimate.usd > 0
    assert caller.meter.ended == [Usage(1000, 100, pytest.approx((400 * 2 + 600 * 0.2 + 100 * 10) / 1e6), 600)]
    [seen] = server.seen
    assert seen.items == [("user", "Hi")] and seen.body["stream"] and seen.body["model"] == "one"
    assert "Be brief." in seen.dump and "Reads a file." in seen.dump


async def test_tool_calls_go_out_and_their_results_come_back(caller, server):
    server.replies = [ScriptedAnswer(("Looking.",), calls=(CALL, ("call_2", "read", ""))), ScriptedAnswer(("Done",))]
    said = await caller.complete()
    assert said.calls == (ToolCall(*CALL), ToolCall("call_2", "read", "{}"))
    await caller.complete(HI, said, RESULT, Message("tool", "other", call_id="call_2"))
    assert server.seen[1].items[1:] == [
        ("assistant", "Looking."),
        ("call", "call_1", {"path": "a.txt"}),
        ("call", "call_2", {}),
        ("result", "call_1", "contents"),
        ("result", "call_2", "other"),
    ]


async def test_a_call_for_text_only_keeps_its_tools_and_forbids_their_use(caller, server, api):
    server.replies = [ScriptedAnswer(("Done",))] * 3
    await caller.complete()
    await caller.complete(text_only=True)
    await caller.complete(text_only=True, tools=())
    usual, last, without_tools = (seen.body for seen in server.seen)
    assert last["tool_choice"] == ({"type": "none"} if api == ANTHROPIC else "none") != usual.get("tool_choice")
    assert last["tools"] == usual["tools"] and "tool_choice" not in without_tools


async def test_reused_and_missing_call_ids_become_unique(caller, server):
    server.replies = [ScriptedAnswer(calls=(CALL, CALL, ("", "read", '{"path": ')))]
    calls = (await caller.complete()).calls
    assert len({call.id for call in calls} - {""}) == 3
    assert [call.arguments for call in calls] == [CALL[2], CALL[2], '{"path":']


async def test_reasoning_returns_to_its_own_model_alone(caller, server):
    server.replies = [ScriptedAnswer(("Looking.",), calls=(CALL,), signature="SIGNED")]
    said = await caller.complete(thinking="low")
    assert said.text == "".join(caller.meter.texts) == "Looking."
    await caller.complete(HI, said, RESULT, thinking="low")
    await caller.complete(HI, replace(said, text="Changed since."), RESULT, thinking="low")
    await caller.complete(HI, said, RESULT, model="p/two")
    _, same, changed, other = server.seen
    assert "SIGNED" in same.dump and "PRIVATE" in same.dump and same.items == other.items
    assert "SIGNED" in changed.dump and changed.items[1] == ("assistant", "Changed since.")
    assert "SIGNED" not in other.dump and "PRIVATE" not in other.dump


async def test_reasoning_from_another_format_is_dropped(caller, server, api):
    foreign = [{"thought": "PRIVATE"}] if api == CHAT else {"message": {"reasoning": "PRIVATE"}}
    await caller.complete(HI, Message("assistant", "Yes", reasoning=json.dumps({"p/one": foreign})), HI)
    assert "PRIVATE" not in server.seen[0].dump and server.seen[0].items[1] == ("assistant", "Yes")


async def test_the_thinking_level_is_sent_only_to_a_model_that_takes_one(caller, server, api):
    def level(body):
        return body.get("reasoning_effort") or body.get("reasoning", {}).get("effort") or body.get("thinking")

    await caller.complete(thinking="high")
    await caller.complete()
    caller.configure(reasoning=False)
    await caller.complete(thinking="high")
    high, unset, unable = (level(seen.body) for seen in server.seen)
    assert high["type"] in ("enabled", "adaptive") if api == ANTHROPIC else high == "high"
    assert unset is None and unable is None


async def test_images_reach_a_model_that_takes_them_and_are_named_to_others(caller, server):
    asked = Message("assistant", calls=(ToolCall(*CALL),))
    transcript = Message("user", images=(PICTURE,)), asked, replace(RESULT, images=(PICTURE,))
    await caller.complete(*transcript)
    caller.configure(input=["text"])
    await caller.complete(*transcript)
    sighted, blind = (seen.dump for seen in server.seen)
    pixels = base64.b64encode(PICTURE.data).decode()
    assert sighted.count(pixels) == 2
    assert pixels not in blind and blind.count("image was left out") == 2


@pytest.mark.parametrize("with_tools", [True, False])
async def test_an_untidy_transcript_is_accepted_and_loses_nothing(caller, server, with_tools):
    calls = (ToolCall("a b" * 30, "read", '{"path": BROKEN'), ToolCall("x", "no such tool", "[1]"))
    transcript = [
        Message("assistant", "FIRST"),
        Message("tool", "ORPHAN", call_id="gone"),
        Message("user", "HALF \ud83d"),
        Message("user", ""),
        Message("assistant", " "),
        Message("assistant", calls=calls),
        Message("user", "STEER"),
        Message("tool", "LATE", call_id="x"),
        Message("assistant", calls=(ToolCall("x", "read", '{"path": "\\ud800"}'),)),
        Message("tool", "", call_id="x"),
        Message("assistant", "LAST"),
    ]
    assert (await caller.complete(*transcript, **({} if with_tools else {"tools": ()}))).text == "Hello"
    assert all(word in server.seen[0].dump for word in ("FIRST", "ORPHAN", "HALF", "BROKEN", "STEER", "LATE", "LAST"))


async def test_split_and_lone_surrogates_can_be_stored(caller, server):
    server.replies = [ScriptedAnswer(("a\ud83d", "\ude00b\udc00"), calls=(("c", "read", '{"path": "\ud800"}'),))]
    said = await caller.complete()
    assert said.text == "a😀b\ufffd" and said.calls[0].arguments == '{"path": "\ufffd"}'
    assert "".join(caller.meter.texts).encode().startswith(b"a")


async def test_a_very_long_line_arrives_whole(caller, server):
    server.replies = [ScriptedAnswer(("x" * 500_000,))]
    assert (await caller.complete()).text == "x" * 500_000


async def test_missing_usage_is_estimated(caller, server):
    server.replies = [ScriptedAnswer(("word " * 70,), usage=None)]
    await caller.complete()
    [usage] = caller.meter.ended
    assert usage.input_tokens == caller.meter.begun[0].prompt.input_tokens and usage.output_tokens == 100


async def test_an_answer_that_ran_out_of_room_says_so(caller, server):
    server.replies = [
        ScriptedAnswer(("The start",), finish="length"),
        ScriptedAnswer(signature="SIGNED", finish="length"),
    ]
    reply = await caller.complete()
    assert reply.text == f"The start\n\n{reply.note}" and reply.note == "[Cut off at the model's output limit.]"
    with pytest.raises(RunFailed, match="output limit"):
        await caller.complete()
    server.replies = [ScriptedAnswer(("<think>", "On and on"), finish="length")]
    with pytest.raises(RunFailed, match="output limit"):
        await caller.complete()
    assert caller.meter.ended[1].output_tokens == 100


async def test_a_filtered_answer_is_paid_for_and_not_retried(caller, server):
    server.replies = [ScriptedAnswer(("Step one",), finish="filter")]
    with pytest.raises(RunFailed, match="declined"):
        await caller.complete()
    assert [usage.input_tokens for usage in caller.meter.ended] == [1000]


async def test_each_agent_sends_its_own_key_and_nothing_from_the_environment(caller, server, api, monkeypatch):
    for maker in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"{maker}_{name}", "AMBIENT")
        monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "X-Extra: AMBIENT")
        monkeypatch.setenv(f"{maker}_BASE_URL", f"{server.url}/ambient")
    await caller.complete()
    caller.configure(key="KEY-2", provider={"headers": {"X-Team": "blue"}})
    await caller.complete()
    caller.configure(key=None)
    await caller.complete()
    header, prefix = ("x-api-key", "") if api == ANTHROPIC else ("authorization", "Bearer ")
    assert [seen.headers.get(header) for seen in server.seen] == [f"{prefix}KEY-1", f"{prefix}KEY-2", None]
    assert [seen.headers.get("x-team") for seen in server.seen] == [None, "blue", None]
    assert not any("AMBIENT" in str(seen.headers) for seen in server.seen)


async def test_calls_share_a_connection_and_send_the_same_prefix(caller, server, monkeypatch):
    monkeypatch.setattr("threadcrew.providers.http_pool._LINGER_SECONDS", 60)  # which a busy machine could pass
    for _ in range(3):
        await caller.complete()
    assert len({(seen.port, seen.dump) for seen in server.seen}) == 1


async def test_connections_have_no_cap(caller, server):
    server.gate.clear()
    calls = asyncio.gather(*(caller.complete() for _ in range(110)))
    for _ in range(110):
        await server.arrived.acquire()
    server.gate.set()
    assert {said.text for said in await calls} == {"Hello"}


@pytest.mark.parametrize("api", [ANTHROPIC])
async def test_anthropic_is_told_to_cache_the_system_prompt_the_tools_and_the_conversation(caller, server):
    await caller.complete(HI, Message("assistant", calls=(ToolCall(*CALL),)), RESULT)
    [seen] = server.seen
    marked = seen.body["system"][-1], seen.body["tools"][-1], seen.body["messages"][-1]["content"][-1]
    assert [block["cache_control"]["type"] for block in marked] == ["ephemeral"] * 3
    assert seen.dump.count("cache_control") == 3 and "anthropic-version" in seen.headers


@pytest.mark.parametrize("api", [ANTHROPIC])
@pytest.mark.parametrize("level", ["minimal", "high", "xhigh"])
async def test_a_thinking_budget_fits_under_the_output_limit(caller, server, level):
    caller.configure(model="claude-haiku-4-5", max_tokens=8000)
    await caller.complete(thinking=level)
    body = server.seen[0].body
    assert 1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"] == 8000


@pytest.mark.parametrize("api", [RESPONSES])
async def test_openai_is_told_to_store_nothing(caller, server):
    await caller.complete()
    assert server.seen[0].body["store"] is False and "reasoning.encrypted_content" in server.seen[0].body["include"]


@pytest.mark.parametrize(("api", "model"), [(ANTHROPIC, "claude-sonnet-5-5"), (RESPONSES, "gpt-6.1-sol")])
async def test_a_search_gives_findings_with_sources_and_counts_its_fee(caller, server, model):
    caller.configure(model=model, cost=Cost(input=1, output=1))
    server.replies = [ScriptedAnswer(("It is raining.",), source="https://example.org/rain")]
    found = await caller.client.search(caller.agent, f"p/{model}", "weather", caller.meter)
    assert found == "It is raining.\n\nSources:\n- Page: https://example.org/rain"
    [seen] = server.seen
    assert seen.items == [("user", "weather")] and seen.body["tools"][0]["type"].startswith("web_search")
    assert caller.meter.ended == [Usage(1000, 100, pytest.approx(0.0011 + 0.01))]


@pytest.mark.parametrize("api", [CHAT])
async def test_chat_completions_have_no_search(caller, server):
    with pytest.raises(RunFailed, match="no web search"):
        await caller.client.search(caller.agent, "p/one", "weather", caller.meter)
    assert not server.seen
