import json

import pytest

from threadcrew.cli.config_file import load_config
from threadcrew.config.errors import ConfigError

MINIMAL_ENV = {"DISCORD_BOT_TOKEN": "the-bot-token", "ANTHROPIC_API_KEY": "the-anthropic-key"}


class ConfigFolder:
    """Writes config files in a folder of their own, and loads them."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def load(self, config=None, env=MINIMAL_ENV, **needs):
        path = None if config is None else self.write("conf/threadcrew.json5", config)
        return load_config(path, {"THREADCREW_HOME": str(self.home)} | env, **needs)

    def settings(self, config=None, env=MINIMAL_ENV, **needs):
        return self.load(config, env, **needs).settings

    def error(self, config=None, env=MINIMAL_ENV, **needs):
        """Load a config that must fail, and return the message."""
        with pytest.raises(ConfigError) as caught:
            self.load(config, env, **needs)
        return str(caught.value)

    @staticmethod
    def env(**more):
        return MINIMAL_ENV | more

    @staticmethod
    def nested(path, value):
        """Return a config that has `value` at a dotted path."""
        for key in reversed(path.split(".")):
            value = {key: value}
        return value


@pytest.fixture
def config_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ConfigFolder(tmp_path)
