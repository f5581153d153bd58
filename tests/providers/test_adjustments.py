"""Requests are fitted to the rules of particular providers."""

import json

import pytest

from tests.providers.caller import HI, READ
from tests.providers.fake_provider import ErrorResponse
from tests.providers.scripted_streams import CHAT, ScriptedAnswer
from threadcrew.core.errors import ContextOverflow, ProviderRejected
from threadcrew.core.llm.models import ToolSpec
from threadcrew.core.llm.transcript import Message, ToolCall

GOOD = ScriptedAnswer(("Hello",))
PAGE = ToolSpec("wiki__page", "", {"oneOf": [{"properties": {"id": {"type": "integer", "maximum": 2**63}}}]})
in_chat = pytest.mark.parametrize("api", [CHAT])


def tools_in(seen):
    return [tool.get("function", tool)["name"] for tool in seen.body["tools"]]


def exchange(key, reasoning=""):
    said = Message("assistant", "", calls=(ToolCall(key, "read", "{}"),), reasoning=reasoning)
    return HI, said, Message("tool", "contents", call_id=key)


def too_large(requested):
    return ErrorResponse(
        413, f"Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested {requested}"
    )


async def test_every_format_sends_portable_schemas(caller, server):
    await caller.complete(tools=(READ, PAGE))
    assert tools_in(server.seen[0]) == ["read", "wiki__page"] and "oneOf" not in server.seen[0].dump


@in_chat
@pytest.mark.parametrize(
    "words",
    [
        "tools.1.custom.input_schema: JSON schema is invalid",
        "Invalid schema for function 'wiki__page': 'signature' is not valid",
        "GenerateContentRequest.tools[0].function_declarations[1].parameters.properties[id]: missing field",
    ],
)
async def test_a_refused_tool_is_named_and_left_out_from_then_on(caller, server, words):
    server.replies = [ErrorResponse(400, words), GOOD]
    for _ in range(2):
        await caller.complete(tools=(READ, PAGE))
    assert [tools_in(seen) for seen in server.seen[1:]] == [["read"], ["read"]]
    (warning,) = caller.meter.warnings
    assert "wiki__page" in warning


@in_chat
async def test_past_a_providers_most_tools_those_of_mcp_servers_give_way(caller, server):
    server.replies = [ErrorResponse(400, "'tools' : maximum number of items is 128"), GOOD]
    await caller.complete(tools=(*(ToolSpec(f"wiki__{n}", "", READ.parameters) for n in range(129)), READ))
    assert len(sent := tools_in(server.seen[1])) == 128 and "read" in sent
    assert "wiki__127, wiki__128." in caller.meter.warnings[0]


@in_chat
async def test_the_cap_is_lowered_to_fit_a_minutes_tokens_and_stays_so(caller, server):
    server.replies = [too_large(3000 + 8192), GOOD]
    for _ in range(2):
        await caller.complete()
    first, second, third = (seen.cap for seen in server.seen)
    assert first == 8192 and 1024 <= second <= 5000 and third < 8000


@in_chat
async def test_a_prompt_that_fills_the_minute_by_itself_is_too_long(caller, server):
    server.replies = [too_large(7500 + 8192)]
    with pytest.raises(ContextOverflow):
        await caller.complete()
    assert len(server.seen) == 1


@in_chat
@pytest.mark.parametrize("model", ["devstral-small-2", "an-alias"])
async def test_mistral_gets_a_word_between_a_result_and_the_user(caller, server, model):
    caller.configure(model=model)
    server.replies = [ErrorResponse(400, "Unexpected role 'user' after role 'tool'")] * (model == "an-alias") + [GOOD]
    await caller.complete(*exchange("call_1"), Message("user", "More"))
    assert server.seen[-1].items[-2:] == [("assistant", "OK"), ("user", "More")]


@in_chat
async def test_a_refusal_that_mistrals_rules_do_not_cure_ends_the_call(caller, server):
    server.replies = [ErrorResponse(400, "Unexpected role 'user' after role 'tool'")]
    with pytest.raises(ProviderRejected):
        await caller.complete(*exchange("call_1"), Message("user", "More"))
    assert len(server.seen) == 2


@in_chat
async def test_a_signature_goes_back_under_the_id_of_its_call(caller, server):
    key = "tool_sessions_history_" + "x" * 20
    details = [{"type": "reasoning.encrypted", "data": "c2ln", "id": key}]
    await caller.complete(*exchange(key, json.dumps({"p/one": {"message": {"reasoning_details": details}}})))
    said = server.seen[0].body["messages"][2]
    assert said["reasoning_details"][0]["id"] == said["tool_calls"][0]["id"]


@in_chat
@pytest.mark.parametrize(
    ("refusal", "warned"), [(ErrorResponse(400, "computer says no"), True), (ErrorResponse(401), False)]
)
async def test_a_fallback_after_a_refusal_in_unknown_words_is_a_warning(caller, server, refusal, warned):
    server.replies = [refusal, GOOD]
    await caller.complete(fallbacks=("p/two",))
    assert ["p/one" in each and "p/two" in each for each in caller.meter.warnings] == [True] * warned


@in_chat
async def test_a_budget_holds_back_groks_reasoning_which_no_cap_covers(caller, server):
    caller.configure(model="grok-4.3")
    await caller.complete()
    (quote,) = caller.meter.begun
    assert quote.prompt.output_tokens == 32_000 and quote.prompt.usd > 0.32
