"""The external agents of the tests: a scripted one, and the real Qwen Code with no network but the rig's model."""

import asyncio
import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from tests.acp.isolated_network import relay

HERE = Path(__file__).parent
KEY = "a-key-for-the-agent"


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Scripted:
    def __init__(self, folder, *quirks):
        folder.mkdir()
        self.folder = folder
        args = ["-IS", str(HERE / "scripted_agent.py"), str(folder), *quirks]
        self.launch = {"command": sys.executable, "args": args, "env": {"KEY": KEY}}

    def entries(self, key):
        path = self.folder / "journal"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [entry for entry in map(json.loads, lines) if key in entry]

    def got(self, method):
        return [entry["params"] for entry in self.entries("method") if entry["method"] == method]

    @property
    def prompts(self):
        return [params["prompt"][0]["text"] for params in self.got("session/prompt")]

    @property
    def running(self):
        """Its processes, and those that they started."""
        pids = [entry["pid"] for entry in self.entries("env")] + [entry["child"] for entry in self.entries("child")]
        return list(filter(is_alive, pids))


@contextlib.asynccontextmanager
async def qwen(home, model_url):
    """Yields the launch settings. Its model is named `qwen`."""
    if not (program := shutil.which("qwen")):
        pytest.skip("qwen is not installed")
    (home / ".qwen").mkdir(parents=True)
    settings = {
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False},
        "memory": {"enableManagedAutoMemory": False},
    }
    (home / ".qwen/settings.json").write_text(json.dumps(settings))
    port = urlsplit(model_url).port
    relays = []

    async def to_model(*client):
        relays.append(asyncio.current_task())
        await relay(client, await asyncio.open_connection("127.0.0.1", port))

    with tempfile.TemporaryDirectory() as short:  # a socket's path has about a hundred bytes
        door = f"{short}/model"
        async with await asyncio.start_unix_server(to_model, door):
            inside = [sys.executable, str(HERE / "isolated_network.py"), door, str(port), program, "--acp"]
            yield {
                "command": "unshare",
                "args": ["--map-root-user", "--net", *inside],
                "env": {"HOME": str(home), "OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": KEY, "OPENAI_MODEL": "qwen"},
            }
            await asyncio.gather(*relays)
