"""Provider faults, in every wire format."""

import asyncio
import json
import re
import socket
import time
from dataclasses import replace
from email.utils import formatdate

import pytest
from pydantic import SecretStr

from tests.providers.caller import HI, READ
from tests.providers.fake_provider import HANG_UP, ErrorResponse, RawResponse
from tests.providers.scripted_streams import ANTHROPIC, CHAT, RESPONSES, ScriptedAnswer
from threadcrew.core.errors import ContextOverflow, LimitReached, Outage, RunFailed, Suspended
from threadcrew.core.llm.models import Usage
from threadcrew.core.llm.transcript import Image, Message
from threadcrew.providers import attempt, http_pool, wire_format

GOOD = ScriptedAnswer(("Hello",))


@pytest.fixture
def impatient(caller):
    caller.configure(provider={"timeout_seconds": 0.2})


async def test_passing_faults_get_five_attempts_with_growing_waits(caller, server):
    server.replies = [ErrorResponse(429), ErrorResponse(500), ErrorResponse(503), ErrorResponse(529), GOOD]
    assert (await caller.complete()).text == "Hello"
    assert len(server.seen) == 5 and caller.meter.ended[:4] == [Usage()] * 4
    assert len(caller.waits) == 4 and caller.waits == sorted(caller.waits) and caller.waits[0] > 0


@pytest.mark.parametrize(("status", "is_outage"), [(503, True), (429, True), (401, True), (400, False), (404, False)])
async def test_an_outage_is_told_from_a_requests_own_failure(caller, server, status, is_outage):
    server.replies = [ErrorResponse(status)] * 5
    with pytest.raises(RunFailed) as failed:
        await caller.complete()
    assert isinstance(failed.value, Outage) == is_outage


async def test_retry_after_is_obeyed_within_a_bound(caller, server):
    values = "20", formatdate(time.time() + 50, usegmt=True), "86400", "soon"
    server.replies = [*(ErrorResponse(429, headers={"Retry-After": value}) for value in values), GOOD]
    await caller.complete()
    seconds, date, huge, nonsense = caller.waits
    assert 20 < seconds < 21 and 20 < date < 52 and 60 < huge < 63 and nonsense <= 4


@pytest.mark.parametrize("finish", ["cut", "drop", "error"])
async def test_a_broken_stream_is_retried_and_its_start_is_counted(caller, server, finish):
    server.replies = [ScriptedAnswer(("Half an answer",), finish=finish), GOOD]
    assert (await caller.complete()).text == "Hello"
    assert len(server.seen) == 2 and caller.meter.ended[0].usd > 0


@pytest.mark.parametrize("body", [b"", b"<html>Sign in</html>", b'event: message_start\ndata: {"choices": [{"del'])
async def test_a_body_that_is_no_answer_is_retried(caller, server, body):
    server.replies = [RawResponse([body]), GOOD]
    assert (await caller.complete()).text == "Hello" and len(caller.waits) == 1


async def test_a_silent_stream_is_closed_and_retried(impatient, caller, server):
    server.replies = [ScriptedAnswer(("Half",), finish="hang"), GOOD]
    assert (await caller.complete()).text == "Hello"
    await server.seen[0].hung_up.wait()


@pytest.mark.parametrize(
    ("module", "bound", "value"),
    [
        (http_pool, "LARGEST_STREAM", 50_000),
        (wire_format, "LARGEST_ANSWER", 10),
        (attempt, "LONGEST_CALL_SECONDS", 0.2),
    ],
)
async def test_an_endless_stream_is_closed(caller, server, monkeypatch, module, bound, value):
    await caller.complete()
    monkeypatch.setattr(module, bound, value)
    server.replies = [ScriptedAnswer(("On and on and on",), finish="hang" if module is attempt else "endless")]
    with pytest.raises(RunFailed, match="did not stop"):
        await caller.complete()
    assert not caller.waits and caller.meter.ended[1].usd > 0


async def test_a_kept_connection_that_was_closed_is_replaced_without_an_attempt(caller, server, monkeypatch):
    for bound in ("_ROUND_TRIP_SECONDS", "_LINGER_SECONDS"):  # which a busy machine could pass
        monkeypatch.setattr(http_pool, bound, 60)
    server.replies = [HANG_UP, GOOD, HANG_UP, GOOD]
    await caller.complete()
    assert (len(caller.meter.begun), len(caller.waits)) == (2, 1)
    await caller.complete()
    assert (len(caller.meter.begun), len(caller.waits), len(server.seen)) == (3, 1, 4)


async def test_a_server_that_is_down_costs_nothing(caller):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        caller.configure(provider={"base_url": f"http://127.0.0.1:{closed.getsockname()[1]}/v1"})
        with pytest.raises(RunFailed, match="could not be reached"):
            await caller.complete()
    assert caller.meter.ended == [Usage()] * 5


async def test_a_header_that_cannot_be_sent_fails_at_once(caller):
    caller.agent.providers["p"].headers["X-Team"] = SecretStr("two\nlines")
    with pytest.raises(RunFailed, match="address or a key"):
        await caller.complete()
    assert not caller.waits


@pytest.mark.parametrize(("code", "attempts"), [(500, 5), (400, 1), (401, 1), (404, 1)])
async def test_the_fallback_answers_once_the_primary_has_failed(caller, server, code, attempts):
    server.replies = [*[ErrorResponse(code)] * attempts, GOOD]
    assert (await caller.complete(fallbacks=["gone/model", "p/two"])).text == "Hello"
    assert [seen.body["model"] for seen in server.seen] == ["one"] * attempts + ["two"]
    assert caller.meter.begun[-1].model == "p/two"


@pytest.mark.parametrize("slow", [ScriptedAnswer(finish="hang"), ErrorResponse(429, "Please try again in 7m32s.")])
async def test_a_fault_that_takes_minutes_to_retry_goes_straight_to_the_fallback(impatient, caller, server, slow):
    server.replies = [slow, slow, GOOD]
    assert (await caller.complete(fallbacks=["p/two", "gone/model"])).text == "Hello"
    assert [seen.body["model"] for seen in server.seen] == ["one", "two", "two"]


async def test_a_prompt_is_shortened_for_a_fallback_only_if_no_later_one_takes_it(caller, server):
    server.replies = [ErrorResponse(401), ErrorResponse(400, "prompt is too long"), GOOD]
    assert (await caller.complete(fallbacks=["p/two", "p/three"])).text == "Hello"
    server.replies = [ErrorResponse(401), ErrorResponse(400, "prompt is too long"), ErrorResponse(401)]
    with pytest.raises(ContextOverflow, match="p/two"):
        await caller.complete(fallbacks=["p/two", "p/three"])


async def test_a_redirect_is_not_followed(caller, server):
    server.replies = [ErrorResponse(307, headers={"Location": f"{server.url}/messages"}), GOOD]
    with pytest.raises(RunFailed):
        await caller.complete()
    assert len(server.seen) == 1


async def test_members_get_a_short_reason_and_the_log_gets_the_detail_without_the_key(caller, server, caplog):
    server.replies = [ErrorResponse(401, "SECRET account refuses KEY-1")]
    with pytest.raises(RunFailed) as failure:
        await caller.complete(fallbacks=["p/two"])
    assert str(failure.value) == "The model p/one did not accept the bot's API key. Its fallbacks failed too."
    assert "SECRET account" in caplog.text and "KEY-1" not in caplog.text


@pytest.mark.parametrize("escape", [str, json.dumps, lambda text: json.dumps(json.dumps(text))])
@pytest.mark.parametrize("words", ['my\n"diagnosis" is\tZEBRA, ok', "我的诊断是 ZEBRA 病", "ZEBRA"])
async def test_the_log_gets_an_errors_cause_without_what_it_quotes_of_the_prompt(caller, server, caplog, words, escape):
    server.replies = [ErrorResponse(422, f"Input should be a valid list: {escape(words)} (at messages.1)")]
    with pytest.raises(RunFailed):
        await caller.complete(Message("user", words))
    assert re.search(r"Input should be a valid list: \W+ \(at messages.1\)", caplog.text)


async def test_a_quote_that_is_cut_short_is_hidden_but_a_tools_name_is_not(caller, server, caplog):
    server.replies = [ErrorResponse(422, "No sessions_spawn here. input_value='my diagnosis is ZEB...'")]
    spawn = replace(READ, name="sessions_spawn")
    with pytest.raises(RunFailed):
        await caller.complete(Message("user", "my diagnosis is ZEBRA, so use sessions_spawn"), tools=(spawn,))
    assert "No sessions_spawn here. input_value=" in caplog.text and "ZEB" not in caplog.text


@pytest.mark.parametrize(
    "refusal",
    [
        ErrorResponse(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        ErrorResponse(400, "This model's maximum context length is 8192 tokens."),
        ErrorResponse(500, "the request exceeds the available context size"),
        ErrorResponse(413),
    ],
)
async def test_a_prompt_that_is_too_long_goes_back_to_the_caller(caller, server, refusal):
    server.replies = [refusal]
    with pytest.raises(ContextOverflow):
        await caller.complete(fallbacks=["p/two"])
    assert caller.meter.ended == [Usage()]


async def test_a_rate_limit_on_tokens_is_no_overflow(caller, server):
    server.replies = [ErrorResponse(429, "Please reduce the length of your prompts."), GOOD]
    assert (await caller.complete()).text == "Hello"


@pytest.mark.parametrize("api", [CHAT, RESPONSES])
async def test_a_refused_thinking_level_gives_way_to_the_nearest_from_then_on(caller, server):
    server.replies = [ErrorResponse(400, "Unsupported value for reasoning.effort"), GOOD]
    for _ in range(2):
        await caller.complete(thinking="xhigh")
    assert ['"xhigh"' in seen.dump for seen in server.seen] == [True, False, False]
    assert '"high"' in server.seen[2].dump


async def test_a_refused_image_is_left_out_and_named(caller, server):
    server.replies = [ErrorResponse(400, "image exceeds 5 MB maximum"), GOOD]
    assert (await caller.complete(Message("user", "Look", (Image("image/png", 1, b"pixels"),)))).text == "Hello"
    assert "image/png" not in server.seen[1].dump and "image was left out" in server.seen[1].dump


async def test_refused_reasoning_is_left_out(caller, server):
    server.replies = [
        ScriptedAnswer(("Yes",), signature="SIGNED"),
        ErrorResponse(400, "Invalid `signature` in block"),
        GOOD,
    ]
    assert (await caller.complete(HI, await caller.complete(), HI)).text == "Hello"
    assert ["SIGNED" in seen.dump for seen in server.seen] == [False, True, False]


@pytest.mark.parametrize("streaming", [True, False])
async def test_cancelling_hangs_up_and_counts_an_estimate(caller, server, api, streaming):
    server.replies = [ScriptedAnswer(("word " * 70,), finish="hang")]
    if not streaming:
        server.gate.clear()
    call = asyncio.create_task(caller.complete())
    await (caller.meter.heard.wait() if streaming else server.arrived.acquire())
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await server.seen[0].hung_up.wait()
    [usage] = caller.meter.ended
    assert usage.input_tokens == (1000 if streaming and api == ANTHROPIC else caller.meter.begun[0].prompt.input_tokens)
    assert usage.output_tokens == (100 if streaming else 0) and usage.usd > 0


async def test_the_meter_can_forbid_a_retry(caller, server):
    async def reserve_once(quote, reserve=caller.meter.reserve):
        if caller.meter.begun:
            raise LimitReached("spent")
        return await reserve(quote)

    caller.meter.reserve = reserve_once
    server.replies = [ErrorResponse(500)]
    with pytest.raises(LimitReached):
        await caller.complete(fallbacks=["p/two"])
    assert len(server.seen) == 1


@pytest.mark.parametrize("error", [Suspended, TimeoutError])
async def test_what_the_meter_raises_ends_the_call(caller, server, error):
    def refuse(_):
        raise error

    caller.meter.add_text = refuse
    server.replies = [ScriptedAnswer(("Half",), finish="hang")]
    with pytest.raises(error):
        await caller.complete(fallbacks=["p/two"])
    [seen] = server.seen
    await seen.hung_up.wait()
