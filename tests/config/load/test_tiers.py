import pytest


def test_a_tier_is_read_with_aliases_and_only_its_own_limits(operator):
    aliases = {"anthropic/claude-haiku-4-5": {"alias": "cheap"}}
    tier = {"name": "all", "agents": ["Programmer"], "models": ["Cheap"], "model": "cheap", "tools": {"allow": []}}
    config = {"agents": {"defaults": {"models": aliases}}, "tiers": [{**tier, "limits": {"usdPerDay": 1}}]}
    (tier,) = operator.settings(config).tiers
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
def test_a_wrong_tier_is_named(operator, tiers, cause):
    assert cause in operator.error({"tiers": tiers})


def test_a_tier_behind_one_for_everyone_is_a_warning(operator):
    notes = operator.load({"tiers": [{"name": "all"}, {"name": "staff", "roles": [1]}]}).notes
    assert [note.key for note in notes if note.warn and "never applies" in note.message] == ["tiers[1]"]


def test_senders_are_read_as_openclaw_writes_them(operator):
    keys = ["id:1", "2", "channel:discord:3", "username:@Ann", "*", "e164:+15550100", "channel:slack:U1"]
    rule = {"tools": {"deny": ["Bash"]}, "toolsBySender": {key: {"deny": ["bash"]} for key in keys}}
    loaded = operator.load(operator.nested("channels.discord.guilds.1.channels.2", rule))
    channel = loaded.settings.accounts["default"].guilds["1"].channels["2"]
    assert list(channel.tools_by_sender) == ["1", "2", "3", "username:ann", "*"]
    assert channel.tools.deny == channel.tools_by_sender["*"].deny == ("exec",)
    assert "any member can take" in operator.error({"tools": {"toolsBySender": {"name:Ann": {"allow": ["exec"]}}}})


def test_a_tiers_keyless_model_is_in_reach_of_an_agent_with_keys_of_its_own(operator):
    profiles = {"own": {"provider": "anthropic", "key": "its-own-key"}}
    operator.write("home/agents/main/agent/auth-profiles.json", {"profiles": profiles})
    providers = operator.settings({"tiers": [{"name": "all", "model": "ollama/qwen3"}]}).agents["main"].providers
    assert "ollama" in providers and providers["anthropic"].api_key.get_secret_value() == "its-own-key"


@pytest.mark.parametrize("key", ["approve", "deny"])
@pytest.mark.parametrize(
    ("entry", "matches"),
    [
        *((entry, True) for entry in ("Shop__*", "shop__buy", "sh*", "*__buy", "web_*", "group:mcp")),
        *((entry, False) for entry in ("shop", "shp__*", "shop.*", "mcp__shop__buy")),
    ],
)
def test_an_entry_that_would_leave_a_servers_tools_unguarded_is_a_warning(operator, key, entry, matches):
    notes = operator.load({"mcp": {"servers": {"shop": {"command": "x"}}}, "tools": {key: [entry]}}).notes
    assert ['"shop__*"' in note.remedy for note in notes if note.warn] == ([] if matches else [True])


def test_a_role_of_a_repository_that_is_given_by_name_is_a_warning(operator):
    repo = {"url": "https://git.invalid/a/b", "roles": ["Dev"], "publish": {"token": "t", "users": ["ann"]}}
    notes = operator.load({"repos": {"app": repo}}).notes
    assert [note.key for note in notes if note.warn] == ["repos.app", "repos.app.publish"]
