import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from threadcrew.config.errors import ConfigError
from threadcrew.config.load.loader import load_config

PATHS = """
agents agents.list agents.entries.a agents.entries.a.runtime agents.entries.a.tools.exec agents.defaults.model
agents.defaults.workspace agents.defaults.modelPolicy.allow agents.defaults.subagents.thinking models.providers.p
models.providers.openai.apiKey models.providers.openai.api channels channels.defaults.groupPolicy channels.discord.dm
channels.discord.dmPolicy channels.discord.guilds.1.channels.2 channels.discord.accounts.a bindings env env.vars acp
tools.deny tools.exec.security tools.web tools.web.search.provider mcp.servers.a session.sendPolicy.rules commands
session.threadBindings.idleHours limits limits.usdPerDay workers.temporal.tls $include"""
WORDS = st.sampled_from(["", "a", "${A}", "\0", "deny", "acp", "type", "id", "enabled", "match", "source", "/", "~x"])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("agents.defaults.subagents.maxSpawnDepht", 2, 'unknown key. Did you mean "maxSpawnDepth"?'),
        ("limits.usd_per_day", 2, 'unknown key. Did you mean "usdPerDay"?'),
        ("Agents", {}, 'unknown key. Did you mean "agents"?'),
        ("agents.workspace", "x", 'unknown key. Did you mean "defaults.workspace"?'),
        ("channels.discrod", {}, 'unknown key. Did you mean "discord"?'),
        ("channels.discord.dmPolicy", "allowlst", 'Did you mean "allowlist"?'),
        ("channels.discord.allowBots", "mention", 'Did you mean "mentions"?'),
        ("channels.discord.allowFrom", "1", "expected a list"),
        ("channels.discord.guilds.1.channels.2", None, "expected an object"),
        ("moderation.logChannel", 1.2e18, "all its digits"),
        ("limits.usdPerDay", -1, "greater than or equal to 0"),
        ("limits.usdPerDay", float("nan"), "finite"),
        ("limits.usdPerDay", False, "expected a number"),
        ("agents.defaults.subagents.thinking", "hihg", 'Did you mean "high"?'),
        ("models.providers.p.baseUrl", "localhost:1", "starts with http"),
        ("tools.deny", ["exce"], 'Did you mean "exec"?'),
        ("mcp.servers.a", {}, "either a command or a url"),
    ],
)
def test_a_mistake_is_named_with_its_file_key_and_correction(config_folder, path, value, cause):
    message = config_folder.error(config_folder.nested(path, value))
    assert f"threadcrew.json5: {path}: " in message and cause in message


def test_several_mistakes_are_reported_together(config_folder):
    assert len(config_folder.error({"limts": {}, "retentionDays": "long", "repos": {"a": {}}}).splitlines()) == 3


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(path=st.sampled_from(PATHS.split()), value=JUNK)
def test_any_value_anywhere_loads_or_is_an_error_that_names_a_file(config_folder, path, value):
    try:
        outcome = config_folder.settings(config_folder.nested(path, value)).default_agent
    except ConfigError as error:
        outcome = str(error) if "threadcrew.json5" in str(error) else None
    assert outcome


@pytest.mark.parametrize(
    "text",
    [
        "{channels: {discord: {token: hunter22hunter22}}}",
        "{channels: {discord: {tokn: 'hunter22hunter22'}}}",
        "{channels: {discord: {token: ['hunter22hunter22']}}}",
        "{channels: {discord: {dmPolicy: 'hunter22hunter22'}}}",
        "{agents: {defaults: {model: 'nobody/x', subagents: {model: '${MY_KEY}'}}}}",
        "{models: {providers: {p: {baseUrl: 'http://me:hunter22hunter22@host:port'}}}}",
    ],
)
def test_no_error_holds_a_secret(config_folder, text):
    assert "hunter22" not in config_folder.error(text, {"MY_KEY": "hunter22hunter22"})


def test_no_note_holds_a_secret(config_folder):
    (note,) = config_folder.load({"moderation": {"roles": ["${DISCORD_BOT_TOKEN}"]}}).notes
    assert note.message.startswith('"[secret]" is not an id')


def test_every_secret_that_was_read_is_listed(config_folder):
    config_folder.write(
        "home/agents/main/agent/auth-profiles.json", {"profiles": {"a": {"provider": "p", "key": "own-key"}}}
    )
    provider = {"baseUrl": "http://me:url-password@h", "apiKey": "inline-key", "headers": {"A": "Bearer ${HEADER}"}}
    config = {"models": {"providers": {"p": provider}}, "repos": {"r": {"url": "https://h", "token": "repo-token"}}}
    secrets = config_folder.load(config, config_folder.env(HEADER="header-key")).secrets
    assert {
        "own-key",
        "url-password",
        "inline-key",
        "header-key",
        "repo-token",
        *config_folder.env().values(),
    } <= secrets


def test_variables_are_filled_in_wherever_they_are_used(config_folder):
    repo = {"url": "${HOST:-https://h}/r", "token": {"source": "env", "id": "GIT"}, "setup": "echo $${HOME} ${f}"}
    config = {"repos": {"r": repo}, "metrics": {"port": "${PORT}"}, "channels": {"discord": {"guilds": {"${G}": {}}}}}
    config["channels"]["telegram"] = {"botToken": "${NEVER_NEEDED}"}
    read = config_folder.settings(config, config_folder.env(GIT="git", PORT="9000", G="12"))
    repo = read.repos["r"]
    assert (repo.url, repo.token.get_secret_value(), repo.setup) == ("https://h/r", "git", "echo ${HOME} ${f}")
    assert read.metrics.port == 9000 and list(read.accounts["default"].guilds) == ["12"]


def test_a_file_saved_on_windows_reads_like_a_clean_one(config_folder):
    text = "\ufeff{\r\n// 名前\r\nagents: {list: [{id: '助手', name: '小助手'}]}\r\n}"
    assert config_folder.settings(text).agents["助手"].name == "小助手"
    assert "threadcrew.json5:2: is not UTF-8" in config_folder.error(text[1:].encode("gbk"))


def test_the_homes_config_is_the_default_and_a_named_one_must_exist(config_folder):
    config_folder.write("home/threadcrew.json5", {"retentionDays": 3})
    assert config_folder.settings().retention_days == 3
    with pytest.raises(ConfigError, match=r"absent\.json5: cannot be read: No such file"):
        load_config(config_folder.folder / "absent.json5", config_folder.env())


def test_includes_merge_in_order_under_the_keys_beside_them(config_folder):
    config_folder.write("conf/parts/a.json5", {"$include": "b.json5", "limits": {"usdPerDay": 1, "queuedRuns": 1}})
    config_folder.write(
        "conf/parts/b.json5", {"limits": {"usdPerDay": 9, "queuedTurns": 9}, "agents": {"list": [{"id": "b"}]}}
    )
    config = {"$include": ["parts/a.json5"], "limits": {"queuedRuns": 2}, "agents": {"list": [{"id": "c"}]}}
    read = config_folder.settings(config)
    assert (read.limits.usd_per_day, read.limits.queued_runs, read.limits.queued_turns) == (1, 2, 9)
    assert list(read.agents) == ["b", "c"]


def test_a_mistake_in_an_included_file_names_that_file(config_folder):
    config_folder.write("conf/limits.json5", "{\n\nusdPerDya: 1}")
    assert "limits.json5: limits.usdPerDya" in config_folder.error({"limits": {"$include": "limits.json5"}})
    assert "includes itself" in config_folder.error({"$include": "threadcrew.json5"})


def test_includes_go_ten_deep_and_no_further(config_folder):
    for level in range(1, 11):
        config_folder.write(f"conf/{level}", {"$include": str(level + 1)})
    config_folder.write("conf/11", {"retentionDays": 4})
    assert config_folder.settings({"$include": "2"}).retention_days == 4
    assert "nested over 10 deep" in config_folder.error({"$include": "1"})


def test_includes_cannot_multiply_past_the_limits(config_folder):
    config_folder.write("conf/big", "{}" + " " * 600_000)
    assert "over the limit of 1 MB" in config_folder.error({"$include": ["big", "big"]})
    config_folder.write("conf/small", "{}")
    assert "over 1000 includes" in config_folder.error({"$include": ["small"] * 1001})


def test_a_config_of_one_megabyte_loads_and_a_larger_one_is_refused(config_folder):
    channels = {str(10**17 + n): {"users": [n]} for n in range(200)}
    text = json.dumps(config_folder.nested("channels.discord.guilds.1.channels", channels)).ljust(1_000_000)
    assert len(config_folder.settings(text).accounts["default"].guilds["1"].channels) == 200
    assert "over the limit of 1 MB" in config_folder.error(text + " ")
