"""What a refusal is taken to mean."""

import pytest

from tests.providers.caller import HI
from tests.providers.fake_provider import ErrorResponse
from tests.providers.scripted_streams import ScriptedAnswer
from threadcrew.core.errors import ProviderRejected, RunFailed
from threadcrew.core.llm.transcript import Message
from threadcrew.providers.chat_completions import ChatReplyParser
from threadcrew.providers.faults import FaultKind, ProviderFault, classify_http_error, classify_stream_error
from threadcrew.providers.wire_format import ModelAnswer


@pytest.mark.parametrize(
    ("status", "words", "kind"),
    [
        (400, "API key expired. Please renew the API key.", FaultKind.KEY),
        (403, "Incorrect API key provided", FaultKind.KEY),
        (403, "Your team has used all available credits", FaultKind.CREDIT),
        (429, '{"code": "insufficient_quota"}', FaultKind.CREDIT),
        (429, 'You exceeded your current quota. "retryDelay": "9s"', FaultKind.BUSY),
        (429, "Rate limit reached. Upgrade at example.com/billing", FaultKind.BUSY),
        (400, "Unknown model: tiny", FaultKind.MISSING),
        (400, "The model `tiny` has been decommissioned", FaultKind.MISSING),
        (404, "No endpoints found that support tool use.", FaultKind.NO_TOOLS),
        (400, "tiny:1b does not support tools", FaultKind.NO_TOOLS),
        (400, "`tool calling` is not supported with this model", FaultKind.NO_TOOLS),
        (500, "error parsing tool call: raw='{'", FaultKind.BAD_CALL),
        (400, '{"code": "tool_use_failed"}', FaultKind.BAD_CALL),
        (503, "upstream model not found in the pool, invalid api key cache", FaultKind.DOWN),
        (403, "Sorry, your account balance is insufficient", FaultKind.CREDIT),
        (401, "Insufficient balance", FaultKind.CREDIT),
        (500, "insufficient balance (1008)", FaultKind.CREDIT),
        (429, "Your spending limit resets in 5 days", FaultKind.CREDIT),
        (400, "Budget has been exceeded!", FaultKind.CREDIT),
        (403, "用户额度不足", FaultKind.CREDIT),
        (403, "The security token included in the request is invalid", FaultKind.KEY),
        (400, "Wrong API Key", FaultKind.KEY),
        (403, "Your API key has been revoked", FaultKind.KEY),
        (400, "model 'tiny' not found", FaultKind.MISSING),
        (403, "Project a does not have access to model tiny", FaultKind.MISSING),
        (410, "The model tiny has been retired", FaultKind.MISSING),
        (400, "Unsupported model parameter: temperature", FaultKind.REJECTED),
        (400, "'stop' for this model is not supported", FaultKind.REJECTED),
        (422, "`inputs` must have less than 4096 tokens", FaultKind.TOO_LONG),
        (400, "prompt token count of 9000 exceeds the limit of 8000", FaultKind.TOO_LONG),
        (429, "Request too large on tokens per min: Limit 30000, Requested 50000", FaultKind.TOO_LONG),
        (429, "Too many input tokens, please wait", FaultKind.BUSY),
        (400, "ThrottlingException: Too many tokens", FaultKind.BUSY),
        (400, "Unrecognized request argument supplied: tools", FaultKind.NO_TOOLS),
        (400, "tiny does not support parameters: ['tools']", FaultKind.NO_TOOLS),
        (400, "Unsupported parameter: 'tools[0].strict'", FaultKind.REJECTED),
        (424, "Model produced invalid sequence as part of ToolUse", FaultKind.BAD_CALL),
        (400, "Content Exists Risk", FaultKind.DECLINED),
        (400, "temperature is out of range", FaultKind.REJECTED),
    ],
)
def test_the_words_name_the_cause(status, words, kind):
    assert classify_http_error(status, words, "").kind is kind


def test_an_error_inside_a_stream_has_a_cause_too():
    kinds = [
        classify_stream_error({"code": code}).kind for code in ("insufficient_quota", "rate_limit_exceeded", "other")
    ]
    assert kinds == [FaultKind.CREDIT, FaultKind.BUSY, FaultKind.DOWN]


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("model 'tiny' not found", FaultKind.MISSING),
        ("The model is not available, try again", FaultKind.DOWN),
        ({"type": "authentication_error"}, FaultKind.KEY),
        ({"message": "No", "http_status_code": 402}, FaultKind.CREDIT),
    ],
)
def test_with_no_status_its_words_decide(error, kind):
    assert classify_stream_error(error).kind is kind


def test_an_error_may_come_in_a_field_of_the_providers_own():
    with pytest.raises(ProviderFault) as fault:
        ChatReplyParser(ModelAnswer()).feed(
            b'{"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}'
        )
    assert fault.value.kind is FaultKind.CREDIT


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ('{"retryDelay": "34s"}', 34),
        ("Please try again in 1m2.5s. Need more?", 62.5),
        ("Please try again in 250ms.", 0.25),
        ("Please retry after 20 seconds. 5 of 5 used.", 20),
        ("{'retry_after': 7}", 7),
        ("Please wait 20 seconds before retrying", 20),
        ('{"retry_after_ms": 1500}', 1.5),
        ("Your quota will reset after 1 minute 30 seconds", 90),
        ("Retry after 2026-12-26T10:00:00Z", 0),
        ("Try again in a while", 0),
    ],
)
def test_a_delay_is_read_from_the_body(words, seconds):
    assert classify_http_error(429, words, "").retry_after == seconds


async def test_a_delay_in_the_body_is_waited_for(caller, server):
    server.replies = [ErrorResponse(429, "Please try again in 12s."), ScriptedAnswer(("Hello",))]
    await caller.complete()
    assert 12 < caller.waits[0] < 13


async def test_an_unknown_finish_reason_is_no_success(caller, server):
    server.replies = [ScriptedAnswer(("Half",), finish="odd"), ScriptedAnswer(("Hello",))]
    assert (await caller.complete()).text == "Hello"


@pytest.mark.parametrize(("words", "unexplained"), [("输入太长", True), ("does not support tools", False)])
async def test_only_an_unexplained_refusal_may_be_an_overflow(caller, server, words, unexplained):
    server.replies = [ErrorResponse(400, words)]
    with pytest.raises(RunFailed) as failure:
        await caller.complete()
    assert isinstance(failure.value, ProviderRejected) == unexplained and len(server.seen) == 1


@pytest.mark.parametrize("is_up", [True, False])
async def test_so_may_a_server_error_if_a_short_prompt_passes(caller, server, is_up):
    server.replies = [*[ErrorResponse(500, "输入太长")] * 5, ScriptedAnswer(("OK",)) if is_up else ErrorResponse(500)]
    with pytest.raises(RunFailed) as failure:
        await caller.complete(HI, Message("assistant", "long " * 1000), HI)
    assert isinstance(failure.value, ProviderRejected) == is_up and "long" not in server.seen[5].dump
