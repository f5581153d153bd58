import pytest

JOB = {"id": "digest", "cron": "@daily", "channelId": "10", "task": "Sum up."}
MAPPING = {"match": {"path": "ci"}, "to": "channel:10", "messageTemplate": "Explain."}
OPENCLAW_HOOKS = {
    "enabled": True,
    "token": "${UNSET_HOOKS_TOKEN}",
    "path": "/hooks",
    "presets": ["gmail"],
    "mappings": [{"match": {"path": "gmail"}, "action": "wake", "transform": {"module": "x.js"}, "to": "+1555"}],
    "internal": {"enabled": True},
}


def test_a_tier_is_read_with_aliases_and_only_its_own_limits(config_folder):
    aliases = {"anthropic/claude-haiku-4-5": {"alias": "cheap"}}
    tier = {"name": "all", "agents": ["Programmer"], "models": ["Cheap"], "model": "cheap", "tools": {"allow": []}}
    config = {"agents": {"defaults": {"models": aliases}}, "tiers": [{**tier, "limits": {"usdPerDay": 1}}]}
    (tier,) = config_folder.settings(config).tiers
    assert (tier.agents, tier.models, tier.model.primary) == (("coder",), (*aliases,), *aliases)
    assert tier.tools.deny == ("*",) and tier.limits.model_fields_set == {"usd_per_day"}


@pytest.mark.parametrize(
    ("tiers", "cause"),
    [
        ([{"name": "a", "users": [1]}, {"name": "A"}], "tiers[1].name: each tier needs a name of its own"),
        ([{"name": "a", "roles": ["Maintainer"]}], 'tiers[0].roles: "Maintainer" is not an id'),
        ([{"name": "a", "agents": ["codder"]}], 'Did you mean "coder"'),
        ([{"name": "a", "tools": {"deny": ["exce"]}}], 'Did you mean "exec"'),
        ([{"name": "a", "model": "nowhere/m"}], "tiers[0].model"),
    ],
)
def test_a_wrong_tier_is_named(config_folder, tiers, cause):
    assert cause in config_folder.error({"tiers": tiers})


def test_a_tier_behind_one_for_everyone_is_a_warning(config_folder):
    notes = config_folder.load({"tiers": [{"name": "all"}, {"name": "staff", "roles": [1]}]}).notes
    assert [note.key for note in notes if note.warn and "never applies" in note.message] == ["tiers[1]"]


def test_senders_are_read_as_openclaw_writes_them(config_folder):
    keys = ["id:1", "2", "channel:discord:3", "username:@Ann", "*", "e164:+15550100", "channel:slack:U1"]
    rule = {"tools": {"deny": ["Bash"]}, "toolsBySender": {key: {"deny": ["bash"]} for key in keys}}
    loaded = config_folder.load(config_folder.nested("channels.discord.guilds.1.channels.2", rule))
    channel = loaded.settings.accounts["default"].guilds["1"].channels["2"]
    assert list(channel.tools_by_sender) == ["1", "2", "3", "username:ann", "*"]
    assert channel.tools.deny == channel.tools_by_sender["*"].deny == ("exec",)
    assert "any member can take" in config_folder.error({"tools": {"toolsBySender": {"name:Ann": {"allow": ["exec"]}}}})


def test_a_tiers_keyless_model_is_in_reach_of_an_agent_with_keys_of_its_own(config_folder):
    profiles = {"own": {"provider": "anthropic", "key": "its-own-key"}}
    config_folder.write("home/agents/main/agent/auth-profiles.json", {"profiles": profiles})
    providers = config_folder.settings({"tiers": [{"name": "all", "model": "ollama/qwen3"}]}).agents["main"].providers
    assert "ollama" in providers and providers["anthropic"].api_key.get_secret_value() == "its-own-key"


@pytest.mark.parametrize("key", ["approve", "deny"])
@pytest.mark.parametrize(
    ("entry", "matches"),
    [
        *((entry, True) for entry in ("Shop__*", "shop__buy", "sh*", "*__buy", "web_*", "group:mcp")),
        *((entry, False) for entry in ("shop", "shp__*", "shop.*", "mcp__shop__buy")),
    ],
)
def test_an_entry_that_would_leave_a_servers_tools_unguarded_is_a_warning(config_folder, key, entry, matches):
    notes = config_folder.load({"mcp": {"servers": {"shop": {"command": "x"}}}, "tools": {key: [entry]}}).notes
    assert ['"shop__*"' in note.remedy for note in notes if note.warn] == ([] if matches else [True])


def test_a_role_of_a_repository_that_is_given_by_name_is_a_warning(config_folder):
    repo = {"url": "https://git.invalid/a/b", "roles": ["Dev"], "publish": {"token": "t", "users": ["ann"]}}
    notes = config_folder.load({"repos": {"app": repo}}).notes
    assert [note.key for note in notes if note.warn] == ["repos.app", "repos.app.publish"]


@pytest.mark.parametrize("hooks", [OPENCLAW_HOOKS, {"enabled": False, "port": 8790}])
def test_hooks_without_a_port_load_and_open_nothing(config_folder, hooks):
    loaded = config_folder.load({"hooks": hooks})
    assert not loaded.settings.hooks.port and "nothing listens" in loaded.notes[0].message


def test_openclaws_spellings_work_once_there_is_a_port(config_folder):
    mapping = {"id": "ci", "match": {"source": "bot"}, "action": "agent", "channel": "discord", "secret": "hush-hush-1"}
    loaded = config_folder.load({"hooks": {"enabled": True, "port": 8790, "mappings": [MAPPING | mapping]}})
    hooks = loaded.settings.hooks
    (match,) = (each.match for each in hooks.mappings)
    assert (hooks.host, match.path, match.payload) == ("127.0.0.1", "ci", {"source": ("bot",)})
    assert "hush-hush-1" in loaded.secrets


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"timezone": "Berlim"}, "Europe/Berlin"),
        ({"schedules": [JOB | {"cron": "0 25 * * *"}]}, "bad hour"),
        ({"schedules": [JOB | {"channelId": "#general"}]}, "channel's id"),
        ({"schedules": [JOB | {"agentId": "nobody"}]}, "no agent"),
        ({"schedules": [JOB, JOB]}, "name of its own"),
        ({"hooks": {"port": 8790}}, "nothing could be called"),
        ({"hooks": {"port": 8790, "mappings": [MAPPING]}}, "anyone could call it"),
        ({"hooks": {"port": 8790, "mappings": [MAPPING | {"secret": ""}]}}, "anyone could call it"),
        ({"hooks": {"port": 8790, "token": "t", "mappings": [MAPPING | {"transform": {"module": "x"}}]}}, "Filter"),
    ],
)
def test_a_mistake_is_named(config_folder, config, cause):
    assert cause in config_folder.error(config)


def test_the_home_the_config_and_each_agents_folders_are_private(config_folder, tmp_path):
    entry = {"id": "main", "workspace": str(tmp_path / "persona"), "agentDir": str(tmp_path / "keys")}
    private = config_folder.settings({"agents": {"list": [entry]}}).private_paths
    assert {tmp_path / name for name in ("home", "conf/threadcrew.json5", "persona", "keys")} <= set(private)
