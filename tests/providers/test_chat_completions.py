"""The many dialects of chat completions."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.providers.caller import HI
from tests.providers.fake_provider import ErrorResponse, RawResponse
from tests.providers.scripted_streams import CHAT, ScriptedAnswer, encode
from threadcrew.core.errors import ContextOverflow
from threadcrew.core.llm.transcript import Message, ToolCall
from threadcrew.providers.http_pool import SseParser

STOP = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
A, B = '{"path": "a"}', '{"path": "b"}'


@pytest.fixture
def api():
    return CHAT


def stream(*deltas, ending=(STOP, "[DONE]")):
    return RawResponse([encode([*({"choices": [{"delta": delta}]} for delta in deltas), *ending])])


def part(arguments, name=None, **place):
    return {**place, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param([part(A, "read"), part(B, "read")], id="no index or id"),
        pytest.param([part(A[:4], "read"), part(A[4:]), part("", "read"), part(B)], id="no index or id, in pieces"),
        pytest.param([part(A, "read", index=0, id="x"), part(B, "read", index=0, id="y")], id="one index"),
        pytest.param([part(A, "read", index=0, id="x"), part(B, "read", index=0, id="x")], id="one index and id"),
        pytest.param([part("", "read", id="x"), part("", "read", id="y"), part(A, id="x"), part(B, id="y")], id="ids"),
        pytest.param([part("", "read", index=1), part(B, "read", index=2), part(A, index=1)], id="interleaved"),
        pytest.param([part(A[:4], "read", index=0), part(A[4:], "read", index=0), part(B, "read", index=1)], id="echo"),
        pytest.param([part("", "read", index=0, id="x"), part(A, index=0, id="y"), part(B, "read")], id="new ids"),
        pytest.param([part(json.loads(A), "read"), part(json.loads(B), "read")], id="objects"),
    ],
)
async def test_tool_calls_are_told_apart(caller, server, parts):
    server.replies = [stream(*({"tool_calls": [each]} for each in parts))]
    calls = (await caller.complete()).calls
    assert [(call.name, call.arguments) for call in calls] == [("read", A), ("read", B)]
    assert calls[0].id and calls[1].id and calls[0].id != calls[1].id


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_goes_back_in_the_field_that_it_came_in(caller, server, field):
    server.replies = [stream({field: "Let me "}, {field: "see."}, {"content": "Yes"})]
    await caller.complete(HI, await caller.complete(), HI)
    assert server.seen[1].body["messages"][2] == {"role": "assistant", "content": "Yes", field: "Let me see."}


async def test_a_signed_tool_call_goes_back_with_its_signature(caller, server):
    extra = {"google": {"thought_signature": "SIGNED"}}
    server.replies = [stream({"tool_calls": [part(A, "read", extra_content=extra)]})]
    await caller.complete(HI, await caller.complete())
    assert server.seen[1].body["messages"][2]["tool_calls"][0]["extra_content"] == extra


@pytest.mark.parametrize(
    ("host", "field"), [("googleapis.com", "thought_signature"), ("deepseek.com", "reasoning_content")]
)
async def test_another_models_tool_call_gets_the_reasoning_that_the_provider_insists_on(caller, server, host, field):
    transcript = HI, Message("assistant", calls=(ToolCall("x", "read", A),))
    await caller.complete(*transcript)
    caller.configure(provider={"base_url": f"{server.url}?for={host}"})
    await caller.complete(*transcript)
    assert [field in seen.dump for seen in server.seen] == [False, True]


async def test_a_server_that_refuses_stream_options_is_not_sent_them_again(caller, server):
    server.replies = [ErrorResponse(400, "Unknown parameter: stream_options"), ScriptedAnswer(("Hello",))]
    await caller.complete()
    await caller.complete()
    assert ["stream_options" in seen.body for seen in server.seen] == [True, False, False]


async def test_mistral_gets_ids_of_nine_letters_and_digits(caller, server):
    caller.configure(model="devstral-small")
    await caller.complete(HI, Message("assistant", calls=(ToolCall("toolu_01", "read", A),)))
    key = server.seen[0].items[1][1]
    assert len(key) == 9 and key.isalnum()


@pytest.mark.parametrize(("model", "key"), [("gpt-5.5", "max_completion_tokens"), ("qwen3", "max_tokens")])
async def test_the_output_limit_has_the_name_that_the_server_knows(caller, server, model, key):
    caller.configure(model=model, max_tokens=500)
    await caller.complete()
    assert {name: value for name, value in server.seen[0].body.items() if name.startswith("max_")} == {key: 500}


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
async def test_an_answer_that_is_not_streamed_is_read(caller, server, content_type):
    message = {"content": "Whole", "tool_calls": [part("", "read"), part("", "read", index=0)]}
    body = {"choices": [{"message": message}], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
    server.replies = [RawResponse([json.dumps(body, indent=2).encode()], content_type)]
    said = await caller.complete()
    assert said.text == "Whole" and len(said.calls) == 2 and caller.meter.ended[0].input_tokens == 7


@pytest.mark.parametrize(
    "reply",
    [
        pytest.param(stream({"content": "No"}, ending=[STOP]), id="no [DONE]"),
        pytest.param(stream({"content": "No"}, ending=["[DONE]"]), id="no finish reason"),
        pytest.param(stream({"content": "No"}, ending=[STOP, '{"usage": {"prom']), id="cut in the usage"),
        pytest.param(stream({"refusal": "No", "content": None}), id="refusal"),
        pytest.param(stream({"content": [{"type": "thinking"}, {"type": "text", "text": "No"}]}), id="content parts"),
        pytest.param(RawResponse(stream({"content": "No"}).pieces, "application/json"), id="wrong content type"),
    ],
)
async def test_a_whole_answer_is_taken_however_it_is_put(caller, server, reply):
    server.replies = [reply]
    assert (await caller.complete()).text == "No" and len(server.seen) == 1


async def test_reasoning_that_only_the_total_counts_is_paid_for(caller, server):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    server.replies = [stream({"content": "Yes"}, ending=[STOP | {"usage": usage}])]
    await caller.complete()
    assert caller.meter.ended[0].output_tokens == 105


@pytest.mark.parametrize("form", [b'data: {"error": %b}\n\n', b"error: %b\n\n", b'{"error": %b}'])
async def test_an_overflow_under_status_200_is_recognised(caller, server, form):
    server.replies = [RawResponse([form % b'{"code": "context_length_exceeded"}'])]
    with pytest.raises(ContextOverflow):
        await caller.complete()


@settings(max_examples=60)
@given(st.sets(st.integers(1, 70)), st.sampled_from([b"\n", b"\r\n"]))
def test_events_read_alike_wherever_the_stream_is_split(cuts, newline):
    body = ": comment\n\nevent: x\ndata: 世界\n\ndata:one\ndata: two\n\n\nid: 3\ndata: last".encode()
    body, reader = body.replace(b"\n", newline), SseParser()
    edges = [0, *sorted(cut for cut in cuts if cut < len(body)), len(body)]
    chunks = [*map(body.__getitem__, map(slice, edges, edges[1:])), b""]
    assert [event.decode() for chunk in chunks for event in reader.feed(chunk)] == ["世界", "one\ntwo", "last"]
