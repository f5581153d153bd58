import asyncio
import os

import discord
import pytest
from click.testing import CliRunner

from tests.rig.stage import REAL_SETTINGS
from threadcrew.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command in this process, which is quicker than a new one, with `data` as its home."""
    for name in [name for name in os.environ if name.upper().startswith(REAL_SETTINGS)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("THREADCREW_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(discord.http.Route, "BASE", discord.http.Route.BASE)
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)

    async def invoke(*arguments):
        # In a thread: a command has an event loop of its own, and the rig needs this one.
        result = await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)
        return result.exit_code, result.output

    yield invoke
    os.umask(umask)
