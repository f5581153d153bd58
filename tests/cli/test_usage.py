import csv
import io
import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tests.core.settings import CHANNEL, DM
from tests.engine.harness import ANN, BOB, MOD, Harness
from threadcrew.core.chat.incoming import SpawnOptions
from threadcrew.engine.runs import spawn
from threadcrew.store.ledger import GROUPINGS, SpendFilter

FORMAT_1 = Path(__file__).parents[1] / "store/format_1/home.sql"


@pytest.fixture
async def harness(tmp_path):
    (tmp_path / "data").mkdir()
    harness = Harness(tmp_path / "data")
    yield harness
    await harness.close()


async def run_turn(harness, member=ANN, place=CHANNEL):
    await harness.ask("hi", member, place)
    await harness.answer("main", "hello")


async def usage_rows(command, *options):
    return json.loads((await command("usage", "--json", *options))[1])


async def assert_equals_the_ledger(command, home):
    with closing(sqlite3.connect(home / "threadcrew.db")) as db:
        ledger = db.execute("SELECT sum(usd), sum(tokens), sum(calls) FROM spend").fetchone()
    for by in GROUPINGS:
        sheet = list(csv.DictReader(io.StringIO((await command("usage", "--by", by, "--csv"))[1])))
        for found in (sheet, await usage_rows(command, "--by", by)):
            sums = [sum(float(row[column]) for row in found) for column in ("usd", "tokens", "calls")]
            assert sums == pytest.approx(ledger)
        total = (await command("usage", "--by", by))[1].splitlines()[-1].split()
        assert total == ["total", f"${ledger[0]:.4f}", f"{ledger[1]:,}", str(ledger[2])]


async def test_every_grouping_and_form_equals_the_ledger_before_and_after_an_upgrade(command, harness):
    with closing(sqlite3.connect(harness.home / "threadcrew.db")) as db:
        db.executescript(FORMAT_1.read_text())
    await assert_equals_the_ledger(command, harness.home)
    await harness.open()
    await harness.command("/subagents kill all --scope server", MOD)
    await run_turn(harness, MOD)
    await assert_equals_the_ledger(command, harness.home)
    assert {None, "p/main"} <= {row["model"] for row in await usage_rows(command, "--by", "model")}


async def test_what_chat_spent_counts_and_is_not_in_the_bots_ledger(command, harness):
    (harness.home / "terminal").mkdir()
    chat = Harness(harness.home / "terminal")
    await chat.open()
    await run_turn(chat)
    await chat.close()
    await harness.open()
    await run_turn(harness)
    assert [(row["member"], row["usd"]) for row in await usage_rows(command)] == [(ANN.id, 0.02), ("chat", 0.02)]
    assert [(row["model"], row["usd"]) for row in await usage_rows(command, "--by", "model")] == [("p/main", 0.04)]
    assert [total.usd for total in await harness.store.ledger.reports.totals("day", SpendFilter())] == [0.02]


async def test_both_ends_of_the_days_count(command, harness):
    await harness.open()
    for _ in range(3):
        await run_turn(harness)
        await harness.pass_time(86400)
    first, second, third = (row["day"] for row in await usage_rows(command, "--by", "day"))
    assert [row["day"] for row in await usage_rows(command, "--by", "day", "--since", second)] == [second, third]
    assert [row["day"] for row in await usage_rows(command, "--by", "day", "--until", second)] == [first, second]
    assert [row["usd"] for row in await usage_rows(command, "--since", second, "--until", second)] == [0.02]


async def test_names_are_the_latest_and_a_forgotten_members_goes_while_their_spend_stays(command, harness):
    await harness.open()
    await run_turn(harness, ANN, replace(CHANNEL, name="general"))
    await run_turn(harness, replace(ANN, name="anna"), replace(CHANNEL, name="lobby"))
    await run_turn(harness, BOB, DM)
    assert [row["name"] for row in await usage_rows(command, "--by", "channel")] == ["lobby", "DM"]
    assert [row["name"] for row in await usage_rows(command)] == ["anna", "bob"]
    await harness.command(f"/crew block <@{ANN.id}>", MOD)  # so that her requests are kept for a week
    await harness.command("/crew forget")
    assert [(row["name"], row["usd"]) for row in await usage_rows(command)] == [(None, 0.04), ("bob", 0.02)]


async def test_hooks_and_the_configs_jobs_share_one_row(command, harness):
    await harness.open()
    for name in ("deploys", "nightly"):
        with harness.store.transaction():
            spawn.spawn_unattended(
                harness.crew, CHANNEL, spawn.make_automation_member(name), SpawnOptions(task="job", agent="coder")
            )
        await harness.settle()
        await harness.answer("coder", "done")
    assert [(row["name"], row["usd"]) for row in await usage_rows(command)] == [("automation", 0.04)]
    assert "$0.04 *automation*" in await harness.command("/crew usage", MOD)


async def test_a_chinese_name_leaves_the_columns_in_line(command, harness):
    await harness.open()
    await run_turn(harness, replace(ANN, name="王小明"))
    await run_turn(harness, replace(BOB, name="robert"))
    _, first, second, _ = (await command("usage"))[1].splitlines()
    assert first.partition("王小明")[2] == second.partition("robert")[2]


async def test_a_name_stays_text_in_a_spreadsheet(command, harness):
    cells = {"=1+1": "'=1+1", "\t@A1": "'@A1", "007": "'007", "a;=1": "a;'=1", 'Zoë, "Z"\n\x1b': 'Zoë, "Z" \\x1b'}
    cells |= {"May 5": "'May 5", "sept2": "'sept2", "Maya": "Maya", "TRUE": "'TRUE"}
    await harness.open()
    for number, name in enumerate(cells):
        await run_turn(harness, replace(ANN, id=str(number + 10), name=name))
    sheet = csv.DictReader(io.StringIO((await command("usage", "--csv"))[1]))
    assert [row["name"] for row in sheet] == list(cells.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--since", "yesterday"], "YYYY-MM-DD"),
        (["--until", "2027-02-30"], "'2027-02-30' is not a date"),
        (["--since", "2027-02-02", "--until", "2027-02-01"], "is after"),
        (["--csv", "--json"], "Choose one"),
    ],
)
async def test_bad_options_are_named(command, options, message):
    code, output = await command("usage", *options)
    assert code == 2 and message in output


async def test_a_home_that_was_never_used_has_no_spend(command, tmp_path):
    assert await usage_rows(command) == [] and await command("usage", "--csv") == (0, "member,name,usd,tokens,calls\n")
    assert "No spend" in (await command("usage"))[1] and not (tmp_path / "data").exists()
