"""`threadcrew console` as a command, and what the other commands share with it."""

import json
import socket
import sqlite3
from contextlib import closing

from tests.console.conftest import client, harness, link, open_client  # noqa: F401
from tests.core.settings import CHANNEL, DM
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
        assert await response.text() == (await command("usage", "--csv", "--by", by))[1]
    by_server = json.loads((await command("usage", "--json", "--by", "server"))[1])
    assert {row["server"]: row["calls"] for row in by_server} == {CHANNEL.guild: 1, None: 1}


async def test_turns_are_listed_with_all_and_log_opens_them(command, harness):
    await harness.ask("QUESTION")
    await harness.answer("main", "ANSWER")
    assert "--all lists" in (await command("runs"))[1]
    (turn,) = json.loads((await command("runs", "--all", "--json"))[1])
    for target in (turn["runId"][:8], "last"):
        assert "agent: ANSWER" in (await command("log", target))[1]
