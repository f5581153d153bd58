"""Files as editors and deployments really save them."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from threadcrew.cli import config_reload
from threadcrew.cli.log_setup import log_redactor
from threadcrew.config.load.environment import merge_env_file
from threadcrew.config.load.loader import load_config

SECRETS = "DISCORD_BOT_TOKEN=the-bot-token\nANTHROPIC_API_KEY=the-first-key\n"


class Bot:
    def __init__(self, folder):
        self.folder, self.process = folder, {"THREADCREW_HOME": str(folder)}
        self.config, self.env = folder / "threadcrew.json5", folder / ".env"
        self.news = asyncio.Queue()
        self.env.write_text(SECRETS)

    @asynccontextmanager
    async def running(self):
        loaded = load_config(None, merge_env_file(self.process))
        self.first = loaded.settings
        self.reloader = config_reload.ConfigReloader(loaded, self.process, self.news.put, self.news.put_nowait)
        task = asyncio.create_task(self.reloader.watch_files())
        yield
        task.cancel()
        await asyncio.wait([task])

    async def next(self):
        """The settings that are applied, or what moderators are told."""
        return await asyncio.wait_for(self.news.get(), 20)


@pytest.fixture
def bot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(config_reload, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(config_reload, "SETTLE_SECONDS", 0.01)
    return Bot(tmp_path)


def retention_config(number):
    return json.dumps({"retentionDays": number})


def key_of(settings):
    return settings.agents["main"].providers["anthropic"].api_key.get_secret_value()


async def test_a_config_that_is_created_replaced_and_linked_elsewhere(bot):
    async with bot.running():
        bot.config.write_text(retention_config(1))
        settings = await bot.next()
        assert settings.retention_days == 1 and settings.agents["main"] is bot.first.agents["main"]
        (new := bot.folder / "new").write_text(retention_config(2))
        new.replace(bot.config)
        assert (await bot.next()).retention_days == 2
        for number in (3, 4):
            (target := bot.folder / f"v{number}").write_text(retention_config(number))
            new.symlink_to(target)
            new.replace(bot.config)
            assert (await bot.next()).retention_days == number


async def test_an_include_is_followed_from_when_it_is_named(bot):
    bot.config.write_text("{}")
    async with bot.running():
        bot.config.write_text('{ $include: "more.json5" }')
        assert "more.json5: cannot be read" in await bot.next()
        (bot.folder / "more.json5").write_text(retention_config(5))
        assert (await bot.next()).retention_days == 5 and "all of it applies" in await bot.next()
        (bot.folder / "more.json5").write_text(retention_config(60))
        assert (await bot.next()).retention_days == 60


async def test_a_file_that_is_empty_half_written_or_gone_applies_nothing(bot):
    bot.config.write_text(retention_config(1))
    async with bot.running():
        for text, cause in (("", "is empty"), ("{ retentionDays: ", "ends too early"), ("{ x: 1 }", "unknown key")):
            bot.config.write_text(text)
            assert cause in await bot.next()
        bot.config.unlink()
        assert "cannot be read" in await bot.next()


async def test_what_was_read_during_a_save_is_read_again(bot, monkeypatch):
    bot.config.write_text("{}")  # each text has another size, as two writes may share a timestamp

    def load_then_write(*arguments, **options):
        monkeypatch.setattr(config_reload, "load_config", load_config)
        loaded = load_config(*arguments, **options)
        bot.config.write_text(retention_config(30))
        return loaded

    async with bot.running():
        monkeypatch.setattr(config_reload, "load_config", load_then_write)
        bot.config.write_text(retention_config(3))
        assert (await bot.next()).retention_days == 30


async def test_keys_change_and_the_log_hides_old_and_new(bot):
    async with bot.running():
        bot.env.write_text(SECRETS.replace("first", "second"))
        assert key_of(await bot.next()) == "the-second-key"
        (folder := bot.folder / "agents/main/agent").mkdir(parents=True)
        profile = {"provider": "anthropic", "key": "the-third-key"}
        (folder / "auth-profiles.json").write_text(json.dumps({"profiles": {"own": profile}}))
        assert key_of(await bot.next()) == "the-third-key"
    assert log_redactor("the-second-key the-third-key") == "[secret] [secret]"


async def test_an_emptied_env_counts_only_when_the_operator_asks(bot):
    bot.process |= dict(line.split("=") for line in SECRETS.split())
    async with bot.running():
        bot.env.write_text("")
        assert "failed save" in await bot.next()
        await bot.reloader.reload(on_request=True)
        assert key_of(await bot.next()) == "the-first-key"


async def test_what_needs_a_restart_is_named_and_keeps_its_value(bot):
    async with bot.running():
        bot.env.write_text(SECRETS.replace("the-bot", "a-new") + "HTTPS_PROXY=http://p.invalid\n")
        discord = {"dmPolicy": "open", "accounts": {"second": {"token": "the-second-token"}}}
        bot.config.write_text(json.dumps({"metrics": {"port": 9}, "channels": {"discord": discord}}))
        settings, told = await bot.next(), await bot.next()
    (account,) = settings.accounts.values()
    assert account.token == bot.first.accounts["default"].token and account.dm_policy == "open"
    assert settings.metrics.port is None
    assert all(key in told for key in ("DISCORD_BOT_TOKEN", "HTTPS_PROXY", "metrics.port", "accounts.second"))
