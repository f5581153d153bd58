from pathlib import Path

import pytest

from threadcrew.config.errors import MissingSetup
from threadcrew.config.load.loader import built_in_settings
from threadcrew.config.sections.models import Provider
from threadcrew.config.settings import DocumentRoot

TOKEN = {"DISCORD_BOT_TOKEN": "t"}
PROVIDERS = {
    "one": {"baseUrl": "http://one/v1", "apiKey": "shared", "models": [{"id": "big"}, {"id": "both"}, {"id": "org/m"}]},
    "two": {"baseUrl": "http://two/v1/", "api": "anthropic-messages", "models": [{"id": "both"}]},
}


def config_with_agents(*agents, **defaults):
    return {"models": {"providers": PROVIDERS}, "agents": {"defaults": defaults, "list": agents}}


def test_without_agents_the_built_in_crew_applies(config_folder):
    for settings in (
        config_folder.settings(),
        built_in_settings(config_folder.home, {"p": Provider(base_url="http://p")}, "p/m"),
    ):
        assert list(settings.agents) == ["main", "coder", "researcher", "reviewer"] and settings.default_agent == "main"
        assert settings.agents["main"].subagents.allow_agents == ("coder", "researcher", "reviewer")
        assert (
            settings.agents["coder"].aliases == ("programmer",) and not settings.agents["coder"].subagents.allow_agents
        )
        assert settings.agents["coder"].workspace == config_folder.home / "agents/coder/workspace"


def test_a_workspace_that_is_not_there_earns_a_warning(config_folder):
    (note,) = config_folder.load(config_with_agents({"id": "a", "workspace": "wrokspace"})).notes
    assert note.warn and "wrokspace is not a folder" in note.message


def test_a_name_is_one_line(config_folder):
    assert (
        config_folder.settings(config_with_agents({"id": "a", "name": " Help\u00a0\nDesk"})).agents["a"].name
        == "Help Desk"
    )


def test_the_built_in_crew_obeys_the_defaults(config_folder):
    main = config_folder.settings(config_with_agents(model="big", subagents={"allowAgents": ["programmer"]})).agents[
        "main"
    ]
    assert main.model.primary == "one/big" and main.subagents.allow_agents == ("coder",)


def test_agents_inherit_each_default_that_they_leave_out(config_folder):
    own = {"id": "Own", "default": True, "subagents": {"thinking": "off"}, "sandbox": {"network": True}, "cwd": "~/w"}
    shared = {"thinking": "high", "maxSpawnDepth": 3, "maxConcurrent": 2, "allowAgents": ["OWN"], "model": "big"}
    settings = config_folder.settings(
        config_with_agents({"id": "a"}, own, subagents=shared, sandbox={"mode": "off"}, workspace="ws")
    )
    first, second = settings.agents["a"], settings.agents["own"]
    assert (first.subagents.thinking, second.subagents.thinking, second.subagents.max_spawn_depth) == (
        "high",
        "none",
        3,
    )
    assert second.subagents.allow_agents == ("own",) and second.subagents.model.primary == "one/big"
    assert (second.sandbox.mode, second.sandbox.network, first.sandbox.network) == ("off", True, False)
    assert (settings.default_agent, settings.max_concurrent_runs, second.cwd) == ("own", 2, Path.home() / "w")
    assert (second.workspace, first.workspace) == (
        config_folder.folder / "conf/ws",
        config_folder.home / "agents/a/workspace",
    )
    assert first.persona is None


@pytest.mark.parametrize("name", ["..", "a/b", "a:b", "a b", "", "-a", "x" * 65])
def test_an_id_must_be_safe_in_a_path_and_a_session_key(config_folder, name):
    assert "an agent's id takes" in config_folder.error(config_with_agents({"id": name}))
    assert "an agent's id takes" in config_folder.error({"agents": {"entries": {name: {}}}})


@pytest.mark.parametrize(
    ("agents", "message"),
    [
        ([{"id": "a"}, {"id": "A"}], 'the id "a" is taken'),
        ([{"name": "a"}], "agents.list[0].id: is required"),
        ([{"id": "a"}, {"id": "b", "aliases": ["A"]}], "already means the agent a"),
        ([{"id": "coder", "subagents": {"allowAgents": ["codr"]}}], 'Did you mean "coder"?'),
        ([{"id": "a", "runtime": {"type": "acp"}}], "runtime.acp: is required"),
        ([{"id": "a", "model": "both"}], "Write one of: one/both, two/both"),
        ([{"id": "a", "model": "one/bgi"}], 'Did you mean "one/big"?'),
        ([{"id": "a", "model": "antropic/x"}], 'Did you mean "anthropic"?'),
        ([{"id": "a", "model": {"primary": "big", "fallbacks": ["antropic/x"]}}], "model.fallbacks[0]"),
    ],
)
def test_a_wrong_agent_is_an_error_with_the_choices(config_folder, agents, message):
    assert message in config_folder.error(config_with_agents(*agents))


@pytest.mark.parametrize(
    ("written", "full"),
    [("big", "one/big"), ("org/m", "one/org/m"), ("Fast", "two/both"), ("anthropic/any", "anthropic/any")],
)
def test_model_names_come_out_in_full(config_folder, written, full):
    config = config_with_agents(
        {"id": "a", "model": {"primary": written, "fallbacks": [written]}}, models={"two/both": {"alias": "fast"}}
    )
    model = config_folder.settings(config).agents["a"].model
    assert (model.primary, model.fallbacks) == (full, (full,))


def test_a_fallback_out_of_reach_is_left_out_with_a_warning(config_folder):
    loaded = config_folder.load(
        config_with_agents(model={"primary": "big", "fallbacks": ["google/gemini", "openai/gpt", "one/both"]})
    )
    assert loaded.settings.agents["main"].model.fallbacks == ("one/both",)
    assert len([note for note in loaded.notes if note.warn]) == 2


@pytest.mark.parametrize(
    ("env", "full"),
    [
        ({"OPENAI_BASE_URL": "http://h/v1", "THREADCREW_MODEL": "anthropic/m"}, "openai/anthropic/m"),
        ({"OPENROUTER_API_KEY": "k", "THREADCREW_MODEL": "anthropic/m"}, "openrouter/anthropic/m"),
        ({"ANTHROPIC_API_KEY": "k", "THREADCREW_MODEL": "anthropic/m"}, "anthropic/m"),
        ({"ANTHROPIC_API_KEY": "k", "OPENAI_API_KEY": "k", "THREADCREW_MODEL": "gpt-x"}, "openai/gpt-x"),
    ],
)
def test_the_environment_chooses_the_model(config_folder, env, full):
    assert config_folder.settings(env=TOKEN | env).agents["main"].model.primary == full


def test_a_server_of_ones_own_speaks_chat_completions_and_needs_a_model_but_no_key(config_folder):
    env = TOKEN | {"OPENAI_BASE_URL": "http://h/v1/"}
    provider = config_folder.settings(env=env | {"THREADCREW_MODEL": "m"}).agents["main"].providers["openai"]
    assert (provider.base_url, provider.api, provider.api_key) == ("http://h/v1", "openai-completions", None)
    assert [spec.id for spec in provider.models] == ["m"]
    with pytest.raises(MissingSetup) as caught:
        config_folder.load(env=env)
    assert caught.value.missing == ("THREADCREW_MODEL",)


def test_a_model_whose_provider_has_no_key_asks_for_that_key(config_folder):
    with pytest.raises(MissingSetup) as caught:
        config_folder.load(config_with_agents(model="openrouter/a/b"))
    assert caught.value.missing == ("OPENROUTER_API_KEY",)


def test_an_agents_own_keys_and_models_reach_no_other_agent(config_folder):
    profiles = {"first": {"provider": "one", "key": "own"}, "second": {"provider": "one", "key": "spare"}}
    config_folder.write("home/agents/a/agent/auth-profiles.json", {"version": 1, "profiles": profiles})
    config_folder.write("home/agents/a/agent/models.json", {"providers": {"one": {"models": [{"id": "private"}]}}})
    agents = config_folder.settings(config_with_agents({"id": "a", "model": "private"}, {"id": "b"})).agents
    assert [agent.providers["one"].api_key.get_secret_value() for agent in agents.values()] == ["own", "shared"]
    assert agents["a"].model.primary == "one/private" and agents["a"].providers["two"].base_url == "http://two"
    assert "agents.list[1].model" in config_folder.error(
        config_with_agents({"id": "a"}, {"id": "b", "model": "private"})
    )


@pytest.mark.parametrize(
    ("agents", "held"),
    [
        ([{"id": "a", "workspace": "."}], "the config"),
        ([{"id": "a", "cwd": "../home"}], "the bot's home"),
        ([{"id": "a", "workspace": "w"}, {"id": "b", "workspace": "w/b"}], "the workspace of b"),
    ],
)
def test_a_folder_that_would_show_secrets_or_another_agent_earns_a_warning(config_folder, agents, held):
    config_folder.write("conf/w/b/SOUL.md", "")
    (note,) = config_folder.load(config_with_agents(*agents)).notes
    assert note.warn and held in note.message


def test_the_built_in_crew_is_one_group_and_other_agents_are_apart(config_folder):
    assert {agent.memory_group for agent in config_folder.settings().agents.values()} == {"crew"}
    entries = {"a": {}, "b": {"memory": {"group": "Team"}}, "c": {"memory": {"enabled": False}}}
    agents = config_folder.settings({"agents": {"entries": entries}}).agents
    assert [agent.memory_group for agent in agents.values()] == ["a", "team", None]
    defaults = {"memory": {"group": "all", "enabled": False}}
    entries = {"a": {}, "b": {"memory": {"enabled": True}}}
    agents = config_folder.settings({"agents": {"defaults": defaults, "entries": entries}}).agents
    assert [agent.memory_group for agent in agents.values()] == [None, "all"]


def test_openclaws_forms_name_documents(config_folder):
    notes = config_folder.write("home/agents/a/workspace/notes/x.md", "x").parent
    search = {"provider": "openai", "extraPaths": ["docs", {"path": "/srv/shared", "pattern": "runbooks/**/*.md"}]}
    entries = {
        "a": {"memory": {"search": {"extraPaths": ["notes"]}}},
        "b": {"memorySearch": {"extraPaths": ["/srv/older"]}},
        "c": {"memory": {"search": {"enabled": False}}},
    }
    loaded = config_folder.load({"memory": {"search": search}, "agents": {"entries": entries}})
    a, b, c = loaded.settings.agents.values()
    shared = (
        DocumentRoot(config_folder.folder / "conf/docs"),
        DocumentRoot(notes / "/srv/shared", "runbooks/**/*.md"),
    )
    assert (a.documents, b.documents) == (
        (*shared, DocumentRoot(notes)),
        (*shared, DocumentRoot(notes / "/srv/older")),
    )
    assert (c.documents, c.memory_group) == ((), None)
    assert "memory.search.provider" in [note.key for note in loaded.notes]
    assert 'Did you mean "extraPaths"' in config_folder.error({"memory": {"search": {"extraPath": []}}})
