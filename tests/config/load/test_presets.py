"""Providers that need only their key."""

import pytest

from threadcrew.config.errors import MissingSetup
from threadcrew.config.load.presets import PREFERRED_PROVIDERS, PRESETS
from threadcrew.providers.catalog import ModelOverrides, find_endpoint

TOKEN = {"DISCORD_BOT_TOKEN": "t"}
STRAY_KEYS = {preset.variable: "stray" for name, preset in PRESETS.items() if name not in PREFERRED_PROVIDERS}


@pytest.mark.parametrize("name", [name for name, preset in PRESETS.items() if preset.needs_key])
def test_one_key_gives_a_priced_default_model(config_folder, name):
    preset = PRESETS[name]
    main = config_folder.settings(env=TOKEN | {preset.variable: "k"}).agents["main"]
    assert main.model.primary == f"{name}/{preset.default_model}" and list(main.providers) == [name]
    assert find_endpoint(main, main.model.primary).listing.direct


@pytest.mark.parametrize(
    ("env", "config"),
    [
        ({"OPENROUTER_API_KEY": "k"}, "{}"),
        ({"OPENROUTER_API_KEY": "k", "THREADCREW_MODEL": "google/gemini-2.5-flash"}, "{}"),
        ({"OPENAI_BASE_URL": "http://h/v1", "THREADCREW_MODEL": "groq/llama"}, "{}"),
        ({"OPENAI_API_KEY": "k"}, '{agents: {defaults: {model: "gpt-5"}}}'),
        (
            {},
            '{models: {providers: {own: {baseUrl: "http://h", models: [{id: "deepseek/r1"}]}}},'
            ' agents: {defaults: {model: "deepseek/r1"}}}',
        ),
    ],
)
def test_stray_keys_change_no_model(config_folder, env, config):
    alone, beside = (config_folder.settings(config, TOKEN | env | more).agents["main"] for more in ({}, STRAY_KEYS))
    assert beside.model == alone.model


def test_a_server_without_a_model_is_not_replaced_by_a_stray_key(config_folder):
    with pytest.raises(MissingSetup, match="THREADCREW_MODEL"):
        config_folder.settings(env=TOKEN | STRAY_KEYS | {"OPENAI_BASE_URL": "http://h/v1"})


def test_a_stray_key_leaves_a_bare_override_unambiguous(config_folder):
    main = config_folder.settings(env=TOKEN | STRAY_KEYS | {"ANTHROPIC_API_KEY": "k"}).agents["main"]
    assert ModelOverrides(None).resolve(main, "claude-sonnet-4-5") == "anthropic/claude-sonnet-4-5"


def test_a_named_preset_asks_for_its_key(config_folder):
    with pytest.raises(MissingSetup, match="XAI_API_KEY"):
        config_folder.settings(env=TOKEN | {"ANTHROPIC_API_KEY": "k", "THREADCREW_MODEL": "xai/grok-4.3"})


def test_ollama_needs_no_key_and_warns_of_its_window_until_that_is_set(config_folder):
    env = TOKEN | {"THREADCREW_MODEL": "ollama/qwen3:8b"}
    loaded = config_folder.load("{}", env)
    assert "11434" in loaded.settings.agents["main"].providers["ollama"].base_url
    assert [note.warn for note in loaded.notes if "OLLAMA_CONTEXT_LENGTH" in note.remedy] == [True]
    sized = '{models: {providers: {ollama: {models: [{id: "qwen3:8b", contextWindow: 32768}]}}}}'
    assert not config_folder.load(sized, env).notes


def test_a_tiers_ollama_model_gets_the_warning_too(config_folder):
    loaded = config_folder.load(
        '{tiers: [{name: "all", model: "ollama/qwen3:8b"}]}', TOKEN | {"ANTHROPIC_API_KEY": "k"}
    )
    assert [note.key for note in loaded.notes if "OLLAMA_CONTEXT_LENGTH" in note.remedy] == ["ollama/qwen3:8b"]
