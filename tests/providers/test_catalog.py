"""Names, prices and traits. Nothing here makes a call."""

import subprocess
import sys

import pytest

from tests.providers.caller import agent_with
from threadcrew.config.sections.models import Cost, ModelSpec, Provider
from threadcrew.core.errors import Refusal
from threadcrew.providers.catalog import ModelOverrides, find_endpoint
from threadcrew.providers.prices import TokenCounts


def provider(url, *models, **fields):
    specs = [ModelSpec(id=model) if isinstance(model, str) else model for model in models]
    return Provider(base_url=url, models=specs, **fields)


FREE = ModelSpec(id="gpt-4o", cost=Cost(), context_window=8000, max_tokens=8000, input=["text"])
AGENT = agent_with(
    "local/Own",
    local=provider("http://127.0.0.1:1/v1", "Qwen/Big", "twin", FREE, api_key="k"),
    other=provider("http://127.0.0.1:2/v1", "twin"),
    anthropic=provider("https://api.anthropic.com", api_key="k", api="anthropic-messages"),
    openai=provider("https://api.openai.com/v1"),
)


@pytest.mark.parametrize(
    ("allowed", "name", "full"),
    [
        (None, "own", "local/Own"),
        (None, " LOCAL/qwen/big ", "local/Qwen/Big"),
        (None, "qwen/big", "local/Qwen/Big"),
        (None, "other/twin", "other/twin"),
        (None, "Claude-Sonnet-4-5", "anthropic/claude-sonnet-4-5"),
        (None, "anthropic/claude-haiku-4-5-20251001", "anthropic/claude-haiku-4-5-20251001"),
        (["other/*"], "twin", "other/twin"),
        (["other/*"], "other/Unlisted", "other/Unlisted"),
        (["other/Unlisted"], "unlisted", "other/Unlisted"),
        (["Claude-haiku-*"], "claude-haiku-4-5", "anthropic/claude-haiku-4-5"),
    ],
)
def test_an_allowed_name_resolves(allowed, name, full):
    assert ModelOverrides(allowed).resolve(AGENT, name) == full


@pytest.mark.parametrize(
    ("allowed", "name", "hint"),
    [
        (None, "twin", "`local/twin`, `other/twin`"),
        (None, "nonsense", "`local/Own`"),
        (None, "", "`local/Own`"),
        pytest.param(None, "x" * 10_000, "`local/Own`", id="huge"),
        (None, "claude-sonet-4-6", "`anthropic/claude-sonnet-4-6`"),
        (None, "openai/gpt-5", "Choose from"),  # no key
        (None, "local/gpt-5", "Choose from"),  # nothing says that this server has it
        (["local/twin"], "own", "Choose from: `local/twin`."),
        (["anthropic/*haiku*"], "anthropic/claude-opus-4-5", "haiku"),
        (["other/*"], "other/@everyone look", "Choose from"),
        (["*"], "nowhere/model", "Choose from"),
        ([], "own", "no other model"),
    ],
)
def test_any_other_is_refused_with_the_choices(allowed, name, hint):
    with pytest.raises(Refusal) as refusal:
        ModelOverrides(allowed).resolve(AGENT, name)
    assert hint in str(refusal.value) and len(str(refusal.value)) < 500


def test_every_choice_resolves_and_the_configured_come_first():
    overrides = ModelOverrides(None)
    choices = overrides.choices(AGENT)
    assert choices[0] == "local/Own" and "anthropic/claude-sonnet-4-5" in choices
    assert [overrides.resolve(AGENT, name) for name in choices] == list(choices)


def test_the_price_list_prices_cache_reads_and_writes():
    usage = find_endpoint(AGENT, "anthropic/claude-haiku-4-5").price_tokens(TokenCounts(10_000, 1000, 6000, 3000))
    assert usage.usd == pytest.approx((1000 * 1 + 6000 * 0.1 + 3000 * 1.25 + 1000 * 5) / 1e6)


def test_a_model_with_no_known_price_at_a_public_address_counts_high_until_it_has_a_cost():
    agent = agent_with("far/new", far=provider("https://models.example.com/v1", FREE))
    endpoint, tokens = find_endpoint(agent, "far/new"), TokenCounts(1000, 1000)
    assert endpoint.traits.priced and endpoint.price_tokens(tokens).usd == pytest.approx(0.09)
    most, per_token = endpoint.estimate_max_cost(TokenCounts(1000))
    assert (most.usd, per_token) == pytest.approx((0.015, 75e-6))
    assert find_endpoint(agent, "far/gpt-4o").price_tokens(tokens).usd == 0


def test_a_configured_cost_comes_first_even_when_it_is_zero():
    endpoint = find_endpoint(AGENT, "local/gpt-4o")
    assert endpoint.traits.priced and endpoint.price_tokens(TokenCounts(1000, 1000)).usd == 0


@pytest.mark.parametrize("model", ["gpt-oss-20b", "llama-3.3-70b", "deepseek-chat", "gemma-3-27b", "gpt-999"])
def test_an_open_model_at_a_local_address_is_unpriced(model):
    endpoint = find_endpoint(AGENT, f"other/{model}")
    assert not endpoint.traits.priced and endpoint.price_tokens(TokenCounts(1000, 1000)).usd == 0


@pytest.mark.parametrize("model", ["gpt-4o", "openai/GPT-4o"])
def test_a_closed_model_at_an_unknown_address_has_its_makers_price_and_the_log_says_so(model, caplog):
    assert find_endpoint(AGENT, f"other/{model}").price_tokens(TokenCounts(1000, 1000)).usd == pytest.approx(0.0125)
    assert "openai's price for gpt-4o" in caplog.text


@pytest.mark.parametrize(
    ("model", "traits"),
    [
        ("local/gpt-4o", (8000, 4000, False, False)),
        ("local/Own", (128_000, 8192, False, False)),
        ("local/qwen3-vl-8b", (128_000, 8192, True, False)),
        ("openai/gpt-4", (8192, 2048, False, False)),
        ("anthropic/claude-sonnet-4-6", (1_000_000, 32_000, True, True)),
    ],
)
def test_traits_come_from_the_config_then_the_price_list_then_the_name(model, traits):
    found = find_endpoint(AGENT, model).traits
    assert (found.context_window, found.max_output, found.takes_images, found.searches) == traits


PRELOAD_SCRIPT = """
import asyncio, sys
from tests.providers.caller import *

async def main():
    client = ModelClient()
    for api, sdks in (("openai-completions", True), ("openai-responses", False), ("openai-responses", True)):
        provider = Provider(base_url="https://example.org", api=api, models=[ModelSpec(id="gpt-5", cost=Cost())])
        agent = agent_with("p/gpt-5", p=provider)
        await client.preload([agent], sdks=sdks)
        client.traits(agent, "p/gpt-5")
        print([name for name in ("anthropic", "genai_prices", "openai", "pydantic_ai") if name in sys.modules])
    await client.close()

asyncio.run(main())
"""


def test_preloading_loads_only_what_the_models_need(pytestconfig):
    output = subprocess.check_output([sys.executable, "-c", PRELOAD_SCRIPT], cwd=pytestconfig.rootpath, text=True)
    chat, reloaded, responses = output.splitlines()
    assert chat == reloaded == "[]" and "'openai'" in responses and "anthropic" not in responses


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "unheard-of"])
def test_a_guessed_price_is_logged_once_for_all_agents(caplog, model):
    gateway = provider("https://gateway.example.com/v1")
    for own in ("one", "two"):
        assert find_endpoint(agent_with(f"guessed/{own}", guessed=gateway), f"guessed/{model}").traits.priced
    assert len(caplog.records) == 1
