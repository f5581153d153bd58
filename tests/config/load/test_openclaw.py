import pytest

from threadcrew.config.load.openclaw_keys import NOT_MISSED, UNSUPPORTED_KEYS
from threadcrew.config.load.validation import section_keys

OPENCLAW_CONFIG = """{
  meta: { lastTouchedVersion: "2026.9.6" },
  env: { vars: { OPENROUTER_API_KEY: "from-the-file", DISCORD_BOT_TOKEN: "outranked" } },
  gateway: { auth: { token: "${NEVER_SET}" } },
  session: { dmScope: "per-peer", threadBindings: { idleHours: 6 } },
  commands: { native: "auto", allowFrom: { telegram: ["1"] } },
  acp: { enabled: true, defaultAgent: "codex", allowedAgents: ["codex"] },
  models: { mode: "merge", providers: {
    home: { api: "ollama", baseUrl: "http://box:11434" },
    google: { api: "google-generative-ai", baseUrl: "https://g" },
  } },
  agents: {
    defaults: {
      model: "openrouter/a/b", thinkingDefault: "max", heartbeat: { every: "1h" },
      models: { "home/small": { alias: "small" } }, modelPolicy: { allow: ["small", "openrouter/*"] },
    },
    entries: {
      main: { identity: { name: "Claw", emoji: "🦞" }, tools: { exec: { security: "deny" }, deny: ["browser"] } },
      codex: { model: "gpt-x", runtime: { type: "acp" } },
    },
  },
  tools: { deny: ["bash", "group:plugins"], web: { fetch: { enabled: false }, search: { provider: "perplexity" } } },
  mcp: { servers: { off: { enabled: false }, on: { enabled: true, command: "x", transport: "stdio" } } },
  channels: {
    defaults: { groupPolicy: "disabled" },
    telegram: { botToken: "${NEVER_SET}" },
    discord: {
      dm: { policy: "pairing", allowFrom: ["user:1"] }, allowBots: "mentions",
      guilds: { "my-server": { slug: "my-server", channels: { general: { allow: true }, private: { allow: false } } } },
    },
  },
}"""


def test_openclaws_spellings_mean_the_same_here(config_folder):
    settings = config_folder.settings(OPENCLAW_CONFIG)
    main, account = settings.agents["main"], settings.accounts["default"]
    assert (main.name, main.thinking, main.tools.deny) == ("Claw", "xhigh", ("browser", "exec"))
    assert main.providers["openrouter"].api_key.get_secret_value() == "from-the-file"
    assert main.providers["home"].base_url == "http://box:11434/v1" and "google" not in main.providers
    assert settings.agents["codex"].acp.agent == "codex" and list(settings.mcp.servers) == ["on"]
    assert settings.tools.deny == ("exec", "group:mcp", "web_fetch") and settings.tools.web.search.provider is None
    assert settings.limits.models == ("home/small", "openrouter/*")
    assert (account.dm_policy, account.allow_from, account.group_policy) == ("allowlist", ("1",), "disabled")
    assert account.token.get_secret_value() == "the-bot-token" and account.thread_bindings.idle_hours == 6
    assert [rule.enabled for rule in account.guilds["my-server"].channels.values()] == [True, False]


@pytest.mark.parametrize(("own", "zone"), [({}, "Asia/Taipei"), ({"timezone": "Europe/Paris"}, "Europe/Paris")])
def test_user_timezone_sets_the_zone_unless_timezone_does(config_folder, own, zone):
    assert config_folder.settings({"agents": {"defaults": {"userTimezone": "Asia/Taipei"}}, **own}).timezone == zone


def test_ignored_keys_and_differences_are_listed_but_few_are_warnings(config_folder):
    notes = {note.key: note for note in config_folder.load(OPENCLAW_CONFIG).notes}
    assert {"gateway", "channels.telegram", "agents.defaults.heartbeat", "workspace", "limits"} <= notes.keys()
    assert "agents.defaults.subagents.maxSpawnDepth" in notes and all(note.remedy for note in notes.values())
    assert {key for key, note in notes.items() if note.warn} == {"models.providers.google", "tools.web.search"}


@pytest.mark.parametrize(
    ("path", "minor", "missed"),
    [
        ("models.mode", "merge", "replace"),
        ("commands.native", "auto", False),
        ("session.dmScope", "per-channel-peer", "main"),
        ("skills", {"install": {"nodeManager": "npm"}}, {"load": {"extraDirs": ["a"]}}),
        ("plugins.entries", {"discord": {"enabled": True}}, {"voice-call": {"enabled": True}}),
    ],
)
def test_an_ignored_key_is_minor_only_with_a_value_that_nobody_would_miss(config_folder, path, minor, missed):
    for value in (minor, missed):
        remedies = [note.remedy for note in config_folder.load(config_folder.nested(path, value)).notes]
        assert (NOT_MISSED in remedies) is (value is minor)


@pytest.mark.parametrize(
    ("path", "read"),
    [
        ("agents.defaults.memorySearch", {"enabled": False}),
        ("agents.entries.a.tools.exec", {"security": "deny"}),
        ("channels.defaults", {"groupPolicy": "disabled"}),
        ("channels.discord.dm", {"policy": "disabled"}),
        ("session.threadBindings", {"idleHours": 6}),
        ("tools.web.fetch", {"enabled": False}),
    ],
)
def test_a_key_that_is_read_is_not_called_ignored(config_folder, path, read):
    for value, ignored in ((read, []), (read | {"other": 1}, [f"{path}.other"])):
        notes = config_folder.load(config_folder.nested(path, value)).notes
        assert [note.key for note in notes if "is ignored" in note.message] == ignored


def test_a_default_that_the_file_overrides_is_no_difference(config_folder):
    config = {"gateway": {}, "agents": {"defaults": {"subagents": {"maxSpawnDepth": 2}}}}
    assert "agents.defaults.subagents.maxSpawnDepth" not in {note.key for note in config_folder.load(config).notes}
    assert not config_folder.load({"limits": {"usdPerDay": 1}}).notes


@pytest.mark.parametrize(
    ("path", "harmless", "restricting"),
    [
        ("tools.byProvider", {}, {"openai": {"deny": ["exec"]}}),
        ("channels.discord.contextVisibility", "all", "allowlist"),
        ("channels.discord.actions", {"messages": True, "moderation": False}, {"messages": False}),
        ("channels.discord.actions.search", True, False),
        ("channels.discord.actions.threads", True, False),
        ("tools.exec.security", "full", "allowlist"),
        ("agents.entries.a.tools.exec.ask", "off", "always"),
        ("tools.sandbox.tools", {"alsoAllow": ["exec"]}, {"deny": ["exec"]}),
        ("tools.sessions.visibility", "tree", "self"),
        ("agents.defaults.sandbox.workspaceAccess", "ro", "none"),
        ("agents.entries.a.modelPolicy.allow", [], ["openai/*"]),
        ("commands.allowFrom", {"discord": ["*"], "*": ["1"]}, {"*": ["1"]}),
        ("session.sendPolicy.rules", [{"action": "deny", "match": {"channel": "irc"}}], [{"action": "deny"}]),
        ("proxy", {"enabled": False}, {"proxyUrl": "http://p"}),
    ],
)
def test_a_restriction_that_cannot_be_honoured_is_an_error(config_folder, path, harmless, restricting):
    assert config_folder.load(config_folder.nested(path, harmless)).notes
    assert "restricts access" in config_folder.error(config_folder.nested(path, restricting))


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("enabled: true, defaultAgent", "enabled: false, defaultAgent", "acp: is switched off"),
        ('allowedAgents: ["codex"]', 'allowedAgents: ["claude"]', "acp.allowedAgents"),
        ('"pairing"', '"open"', "which allowFrom contradicts"),
        ("openrouter/a/b", "google/gemini", "needs google-generative-ai"),
        (
            '"${NEVER_SET}" },\n    discord: {',
            '"" }, discord: { token: { source: "exec", id: "x" },',
            "environment only",
        ),
    ],
)
def test_what_would_silently_mean_something_else_is_an_error(config_folder, before, after, message):
    assert message in config_folder.error(OPENCLAW_CONFIG.replace(before, after))


def test_a_sign_in_is_skipped_with_a_warning(config_folder):
    profiles = {"a": {"type": "oauth", "provider": "anthropic", "access": "x"}}
    profiles["b"] = {"type": "api_key", "provider": "openai", "keyRef": {"source": "env", "id": "MINE"}}
    config_folder.write("home/agents/main/agent/auth-profiles.json", {"profiles": profiles})
    loaded = config_folder.load(env=config_folder.env(MINE="mine"))
    assert loaded.settings.agents["main"].providers["openai"].api_key.get_secret_value() == "mine"
    assert [note.message for note in loaded.notes if note.warn] == ["Only API keys are used, not sign-ins."]


def test_no_key_is_both_ours_and_foreign():
    assert not [
        (section_type, key)
        for section_type, unsupported in UNSUPPORTED_KEYS.items()
        for key in unsupported
        if key in section_keys(section_type)
    ]
