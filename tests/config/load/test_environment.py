import os

import pytest

from threadcrew.config.errors import ConfigError, MissingSetup
from threadcrew.config.load.environment import OWN_VARIABLES, find_home, read_environment


@pytest.fixture(autouse=True)
def _nothing_set(monkeypatch):
    for name in OWN_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    "line",
    [
        "DISCORD_BOT_TOKEN=abc.def",
        "\ufeffDISCORD_BOT_TOKEN=abc.def\r",
        'export DISCORD_BOT_TOKEN="abc.def" # the bot',
        "  DISCORD_BOT_TOKEN = ' abc.def '",
        "DISCORD_BOT_TOKEN=Bot abc.def",
        "DISCORD_BOT_TOKEN=“abc.def”",
        "DISCORD_BOT_TOKEN=abc.def\u00a0",
        "discord_bot_token=abc.def",
        "PART=abc\nDISCORD_BOT_TOKEN=${PART}.def",
        "DISCORD_BOT_TOKEN=abc.def\nDISCORD_BOT_TOKEN=",
    ],
)
def test_a_token_reads_the_same_however_it_was_saved(config_folder, line):
    config_folder.write(".env", f"{line}\nOPENAI_API_KEY=k\n")
    loaded = config_folder.load(env=read_environment())
    assert loaded.settings.accounts["default"].token.get_secret_value() == "abc.def"
    assert "abc.def" in loaded.secrets


def test_the_process_environment_wins_and_is_left_alone(config_folder, monkeypatch):
    config_folder.write(".env", "OPENAI_API_KEY=file\nDISCORD_BOT_TOKEN=file\nTHREADCREW_MODEL=file")
    monkeypatch.setenv("OPENAI_API_KEY", "process")
    monkeypatch.setenv("THREADCREW_MODEL", "")
    env = read_environment()
    assert (env["OPENAI_API_KEY"], env["DISCORD_BOT_TOKEN"], env["THREADCREW_MODEL"]) == ("process", "file", "file")
    assert "DISCORD_BOT_TOKEN" not in os.environ


@pytest.mark.parametrize("line", ['TOKEN="hunter22', "hunter22", "TOKEN: hunter22", "$env:TOKEN=hunter22"])
def test_a_broken_line_is_named_but_not_quoted(config_folder, line):
    config_folder.write(".env", f"A=1\n\n{line}\n")
    with pytest.raises(ConfigError, match=r"\.env:3: expected NAME=value") as caught:
        read_environment()
    assert "hunter22" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_file_in_another_encoding_is_named(config_folder, encoding):
    config_folder.write(".env", "A=1".encode(encoding))
    with pytest.raises(ConfigError, match=r"\.env:1: is not UTF-8"):
        read_environment()


def test_the_home_is_the_named_folder_else_the_checkouts_else_the_users(config_folder, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(config_folder.folder / "share"))
    assert find_home({"THREADCREW_HOME": "state"}) == config_folder.folder / "state"
    assert find_home({}).name == "threadcrew"
    assert not list(config_folder.folder.iterdir())
    monkeypatch.chdir(config_folder.write("bot/threadcrew/__init__.py", "").parent)
    assert find_home({}) == config_folder.folder / "data"


def test_everything_missing_is_named_at_once(config_folder):
    with pytest.raises(MissingSetup) as caught:
        config_folder.load(env={"DISCORD_TOKEN": "abcdefgh"})
    assert {"DISCORD_BOT_TOKEN", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"} <= set(caught.value.missing)
    assert all(name in str(caught.value) for name in caught.value.missing)
    assert "DISCORD_TOKEN is set. Did you mean DISCORD_BOT_TOKEN?" in str(caught.value)


def test_what_a_command_does_not_need_may_be_missing(config_folder):
    config = {"channels": {"discord": {"token": "${TOKEN}", "allowFrom": ["${ME}"]}}}
    assert config_folder.settings(config, {"OPENAI_API_KEY": "k"}, need_token=False).accounts["default"].token is None
    config["models"] = {"providers": {"p": {"baseUrl": "${URL}", "apiKey": "${KEY}"}}}
    config |= {"metrics": {"port": "${PORT}"}, "agents": {"defaults": {"model": "${MODEL}"}}}
    notes = config_folder.load(config, {}, need_token=False, need_model=False).notes
    assert {"${TOKEN} is not set.", "${KEY} is not set.", "${PORT} is not set."} <= {note.message for note in notes}
    assert "models.providers.p.apiKey: ${KEY} is not set" in config_folder.error(config, need_token=False)


@pytest.mark.parametrize(
    ("name", "value"),
    [("DISCORD_BOT_TOKEN", "two halves"), ("OPENAI_API_KEY", "sk-ab…"), ("OPENAI_BASE_URL", "host:1")],
)
def test_a_bad_variable_is_named_but_not_quoted(config_folder, name, value):
    message = config_folder.error(env=config_folder.env(**{name: value}))
    assert message.startswith(name) and value not in message
