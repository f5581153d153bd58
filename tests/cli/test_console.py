"""`threadcrew console` as a command, and what the other commands share with it."""

import json
import socket
import sqlite3
from codecs import BOM_UTF8
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

from tests.console.conftest import client, harness, link, open_client  # noqa: F401
from tests.core.settings import CHANNEL, DM
from threadcrew.cli.web_console.server import Console
from threadcrew.store.ledger import GROUPINGS

# ruff: noqa: F811


async def test_a_missing_or_newer_home_and_a_port_in_use_get_one_line_each(command, tmp_path):
    async def refusal(port=0):
        code, output = await command("console", "--port", str(port))
        assert code == 1 and output.count("\n") == 1
        return output

    assert "There is no home" in await refusal()
    (tmp_path / "data").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in await refusal(taken.getsockname()[1])
    with closing(sqlite3.connect(tmp_path / "data/threadcrew.db")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "newer threadcrew" in await refusal()


async def test_the_spend_download_is_the_csv_of_usage(command, harness, client):
    for place in (CHANNEL, DM):
        await harness.ask("hi", place=place)
        await harness.answer("main", "hello")
    for by in GROUPINGS:
        response = await client.get("spend.csv", params={"by": by})
        assert await response.read() == BOM_UTF8 + (await command("usage", "--csv", "--by", by))[1].encode()
    by_server = json.loads((await command("usage", "--json", "--by", "server"))[1])
    assert {row["server"]: row["calls"] for row in by_server} == {CHANNEL.guild: 1, None: 1}


async def test_turns_are_listed_with_all_and_log_opens_them(command, harness):
    await harness.ask("QUESTION")
    await harness.answer("main", "ANSWER")
    assert "--all lists" in (await command("runs"))[1]
    (turn,) = json.loads((await command("runs", "--all", "--json"))[1])
    for target in (turn["runId"][:8], "last"):
        assert "agent: ANSWER" in (await command("log", target))[1]


async def test_tables_name_the_zone_of_their_times(command, harness):
    await harness.ask("QUESTION")
    await harness.answer("main", "ANSWER")
    assert "CREATED (LOCAL)" in (await command("runs", "--all"))[1]
    assert "SINCE (UTC)" in (await command("report"))[1]


async def test_after_a_crash_nothing_is_said_to_run(command, harness, client, open_client, tmp_path, monkeypatch):
    async def read_pages(client):
        return [await (await client.get(path)).text() for path in ("./", "requests", "requests/1")]

    await harness.ask("QUESTION")
    assert all(">Running</span>" in page and "is stopped" not in page for page in await read_pages(client))
    assert "is stopped" not in (await command("runs", "--all"))[1]
    (crashed := tmp_path / "crashed").mkdir()
    with closing(sqlite3.connect(harness.home / "threadcrew.db")) as db:
        db.execute("VACUUM INTO ?", (str(crashed / "threadcrew.db"),))
    async with Console(replace(harness.settings, home=crashed), socket.create_server(("127.0.0.1", 0))) as link:
        await (client := await open_client(link)).get(link)
        pages = await read_pages(client)
        assert pages[1:] == (await read_pages(client))[1:]
    assert "The bot is stopped" in pages[0]
    assert all(">Interrupted</span>" in page and ">Running</span>" not in page for page in pages)
    monkeypatch.setenv("THREADCREW_HOME", str(crashed))
    monkeypatch.setattr("threadcrew.cli.run_history.time", Mock(monotonic=lambda: harness.clock.monotonic() + 60))
    assert "The bot is stopped" in (await command("runs", "--all"))[1]
    assert json.loads((await command("runs", "--all", "--json"))[1])[0]["runSeconds"] == 0
