import pytest


def discord(**keys):
    return {"channels": {"discord": keys}}


def tokens(settings):
    return {name: account.token.get_secret_value() for name, account in settings.accounts.items()}


def test_accounts_inherit_everything_but_the_token(config_folder):
    accounts = {
        "Work": {"token": "w", "historyLimit": 1, "threadBindings": {"idleHours": 2}},
        "old": {"enabled": False},
    }
    shared = {"guilds": {"1": {}}, "historyLimit": 5, "threadBindings": {"maxAgeHours": 9}}
    settings = config_folder.settings(discord(accounts=accounts, **shared))
    assert tokens(settings) == {"default": "the-bot-token", "work": "w"}
    work = settings.accounts["work"]
    assert (work.history_limit, settings.accounts["default"].history_limit, list(work.guilds)) == (1, 5, ["1"])
    assert (work.thread_bindings.idle_hours, work.thread_bindings.max_age_hours) == (2, 9)


def test_a_token_that_an_account_uses_starts_no_second_bot(config_folder):
    settings = config_folder.settings(discord(accounts={"work": {"token": "${DISCORD_BOT_TOKEN}"}}))
    assert tokens(settings) == {"work": "the-bot-token"} and settings.default_account == "work"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"accounts": {"a": {"token": "t"}, "b": {"token": "t"}}}, "the same token"),
        ({"accounts": {"a": {}}}, "accounts.a.token: is required"),
        ({"accounts": {"work": {"token": "t"}}, "defaultAccount": "wrok"}, 'Did you mean "work"?'),
        ({"enabled": False}, "no account is enabled"),
    ],
)
def test_accounts_that_cannot_run_are_an_error(config_folder, keys, message):
    assert message in config_folder.error(discord(**keys))


def test_ids_keep_their_digits_and_lose_their_wrappers(config_folder):
    text = "{channels: {discord: {guilds: {'1234567890123456789': {users: [1234567890123456789, 'user:2',"
    text += " 'discord:3', '<@!4>', '*'], roles: ['<@&5>'], channels: {'<#6>': {}, 'Dev Chat': {}}}}}}}"
    guild = config_folder.settings(text).accounts["default"].guilds["1234567890123456789"]
    assert guild.users == ("1234567890123456789", "2", "3", "4", "*") and guild.roles == ("5",)
    assert list(guild.channels) == ["6", "Dev Chat"]


def test_a_name_in_an_allowlist_warns_and_keeps_the_list_closed(config_folder):
    loaded = config_folder.load(discord(guilds={"1": {"users": ["alice"]}}))
    assert loaded.settings.accounts["default"].guilds["1"].users == ("alice",)
    (note,) = loaded.notes
    assert note.warn and note.key == "channels.discord.guilds.1.users" and "alice" in note.message


def test_bindings_name_agents_by_id_and_skip_other_services(config_folder):
    here = {"agentId": "Programmer", "match": {"channel": "discord", "peer": {"kind": "dm", "id": 7}}}
    loaded = config_folder.load({"bindings": [{"agentId": "gone", "match": {"channel": "slack", "teamId": "T"}}, here]})
    (binding,) = loaded.settings.bindings
    assert (binding.agent_id, binding.match.peer.kind, binding.match.peer.id) == ("coder", "direct", "7")
    assert "bindings[0]" in {note.key for note in loaded.notes}


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ({"agentId": "codr", "match": {}}, 'bindings[0].agentId: there is no agent "codr". Did you mean "coder"?'),
        ({"agentId": "coder", "match": {"accountId": "work"}}, 'there is no account "work"'),
        ({"agentId": "coder", "match": {"channel": "discrod"}}, 'Did you mean "discord"?'),
        ({"agentId": "coder", "match": {}, "type": "acp"}, "the agent coder needs runtime"),
    ],
)
def test_a_binding_that_leads_nowhere_is_an_error(config_folder, binding, message):
    assert message in config_folder.error({"bindings": [binding]})


@pytest.mark.parametrize("token", ["own", "${DISCORD_BOT_TOKEN}"])
def test_a_default_account_without_a_token_is_no_bot_beside_named_ones(config_folder, token):
    accounts = {"default": {"historyLimit": 3}, "lead": {"token": token}}
    env = config_folder.env() if "$" in token else {"ANTHROPIC_API_KEY": "the-anthropic-key"}
    loaded = config_folder.load(discord(accounts=accounts, defaultAccount="default"), env)
    assert list(loaded.settings.accounts) == [loaded.settings.default_account] == ["lead"]
    assert [note.key for note in loaded.notes if note.warn] == ["channels.discord.accounts.default"]


def test_a_default_account_still_takes_the_shared_token_and_asks_for_it_when_alone(config_folder):
    accounts = {"default": {"historyLimit": 3}, "lead": {"token": "own"}}
    assert tokens(config_folder.settings(discord(accounts=accounts))) == {"default": "the-bot-token", "lead": "own"}
    accounts["lead"]["enabled"] = False
    assert "DISCORD_BOT_TOKEN" in config_folder.error(discord(accounts=accounts), {"ANTHROPIC_API_KEY": "the-key"})


@pytest.mark.parametrize(
    ("channels", "warned", "owners"),
    [
        ({"discord": {}}, [], True),
        ({"discord": {"groupPolicy": "allowlist"}}, ["channels.discord.groupPolicy"], True),
        ({"defaults": {"groupPolicy": "allowlist"}}, ["channels.discord.groupPolicy"], True),
        (
            {"discord": {"accounts": {"default": {"groupPolicy": "allowlist", "guilds": {}}}}},
            ["channels.discord.accounts.default.groupPolicy"],
            True,
        ),
        ({"discord": {"groupPolicy": "allowlist", "accounts": {"default": {"guilds": {"1": {}}}}}}, [], False),
        ({"discord": {"groupPolicy": "open", "guilds": {}}}, [], False),
        ({"discord": {"groupPolicy": "disabled"}}, [], False),
    ],
)
def test_the_owners_servers_are_spoken_of_only_where_they_are_what_is_served(config_folder, channels, warned, owners):
    notes = config_folder.load({"channels": channels, "gateway": {"port": 1}}).notes
    assert [note.key for note in notes if note.warn] == warned
    assert any(note.key == "channels.discord.guilds" for note in notes) == owners


def test_an_acp_binding_leads_to_an_external_agent(config_folder):
    agents = [{"id": "main"}, {"id": "coder", "runtime": {"type": "acp", "acp": {"agent": "codex"}}}]
    binding = {"type": "acp", "agentId": "coder", "match": {"peer": {"kind": "channel", "id": "10"}}}
    (loaded,) = config_folder.settings({"agents": {"list": agents}, "bindings": [binding]}).bindings
    assert (loaded.agent_id, loaded.match.peer.id) == ("coder", "10")
