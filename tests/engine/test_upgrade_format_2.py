"""A home that version 0.1 left in mid-work, with its features' data, opens whole. See `store/format_2/make.py`."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tests.core.settings import CHANNEL, DM
from tests.engine.erasure_checks import files_with
from tests.engine.harness import ANN, BOB, MOD, tool
from threadcrew.config.sections.discord import Account
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.llm import compaction
from threadcrew.features.helpdesk.tables import Tickets
from threadcrew.features.pull_requests.tables import Publications

DUMP = Path(__file__).parents[1] / "store/format_2/home.sql"
CARL = Member(id="6", name="carl")
HELP_POST = Place(account="default", channel="900", kind=PlaceKind.FORUM_POST, name="Help", guild="5", parent="40")
HOUR, DAY = 3600, 86400


def room(number):
    return replace(CHANNEL, channel=str(number))


@pytest.fixture
async def upgraded(harness):
    with closing(sqlite3.connect(harness.home / "threadcrew.db")) as db:
        db.executescript(DUMP.read_text())
        for path, content in db.execute("SELECT * FROM work_files"):
            (harness.home / path).parent.mkdir(parents=True)
            (harness.home / path).write_text(content)
        harness.clock.time = db.execute("SELECT at FROM heartbeat").fetchone()[0] + 60
    for place in (HELP_POST, *map(room, range(20, 26))):
        harness.surface.directory.note_place(place)
    channels = {"*": {}, "40": {"helpdesk": {"escalateTo": "77"}, "requireMention": False}}
    await harness.open(
        accounts={"default": Account(dmPolicy="open", guilds={"5": {"channels": channels}})},
        agents={name: {"memory_group": "crew"} for name in ("main", "coder")},
    )
    return harness


async def read_file(harness, member, place, path):
    """Have a turn read a file, and return its next prompt."""
    await harness.ask("and now?", member, place)
    await harness.answer(harness.open_calls()[-1], tool("read", path=path))
    return (await harness.answer(harness.open_calls()[-1], "ok")).text


async def answer_bobs_question(harness):
    await harness.command("/subagents send 1 yes", BOB, room(23))
    return harness.open_calls("coder")[-1].text


async def find_turn(harness):
    """Wait for the next call in the channel where Ann's turn was running and Bob's queued."""
    async with asyncio.timeout(30):
        while not (calls := [each for each in harness.open_calls() if harness.store.runs[each.run].channel == "24"]):
            await harness.settle()
    return calls[0]


async def begin_bobs_turn(harness):
    await harness.answer(await find_turn(harness), "ok")
    return harness.open_calls("main")[-1].text


async def test_every_row_is_still_there_and_can_be_read(upgraded):
    store, execute = upgraded.store, upgraded.store._db.execute
    assert execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert not execute("PRAGMA foreign_key_check").fetchall()
    tables = {name: getattr(store, name) for name in ("requests", "runs", "transcript", "posts", "questions", "calls")}
    with closing(sqlite3.connect(upgraded.home / "threadcrew.db.v2.bak")) as old:
        for name, table in (tables | {"tickets": store[Tickets], "publications": store[Publications]}).items():
            keys = [key for (key,) in old.execute(f"SELECT id FROM {name}")]
            assert keys and all(map(table.get, keys)), name
    assert store[Publications][1].url.endswith("/pull/1")
    assert "Europe/Berlin" in await upgraded.command("/schedule timezone")


async def test_work_under_way_goes_on(upgraded):
    assert len(upgraded.posts("UNSENT-RESULT", "25")) == 1
    assert "CARLS-QUOTED\n</crew:replied_to>\n\n[" in (prompt := await begin_bobs_turn(upgraded))
    assert "ANNS-RUNNING" in prompt and "BOBS-QUEUED" in prompt
    prompt = await answer_bobs_question(upgraded)
    assert all(words in prompt for words in ("BOBS-WAITING", "CARLS-CHAT", "CARLS-STEER"))


@pytest.mark.parametrize(
    ("member", "place", "path", "expected"),
    [
        (BOB, room(20), "bob.txt", ["CARLS-CHAT", "BOBS-ANSWER", "BOBS-FILE", "BOBS-MEMORY", "CARLS-MEMORY"]),
        (ANN, DM, "dm.txt", ["ANNS-DM", "DM-ANSWER", "ANNS-FILE"]),
        (ANN, HELP_POST, "none.txt", ["ANNS-TICKET", "HELP-ANSWER", "SERVER-MEMORY"]),
    ],
    ids=["channel", "dm", "help desk"],
)
async def test_a_conversation_goes_on_with_its_files_and_memories(upgraded, member, place, path, expected):
    prompt = await read_file(upgraded, member, place, path)
    assert [words for words in expected if words not in prompt] == []


async def test_an_old_turns_steps_are_its_askers_alone(upgraded):
    await upgraded.ask("and now?", MOD, room(20))
    prompt = str(upgraded.open_calls()[-1].prompt)
    assert "BOBS-ANSWER" in prompt and "BOBS-FILE" not in prompt and "BOBS-MEMORY" not in prompt


async def test_a_summary_covers_the_old_conversation(upgraded, monkeypatch):
    monkeypatch.setattr(compaction, "MAX_TURNS", 1)
    monkeypatch.setattr(compaction, "KEPT_MESSAGES", 1)
    await upgraded.ask("and now?", BOB, room(20))
    call = upgraded.open_calls()[-1]
    assert not call.tools and "BOBS-ANSWER" in call.text and "BOBS-FILE" not in call.text


async def test_a_reminder_fires_at_its_time(upgraded):
    await upgraded.pass_time(HOUR - 100)
    assert not upgraded.posts("ANNS-REMINDER")
    await upgraded.pass_time(100)
    assert len(upgraded.posts("ANNS-REMINDER")) == 1


async def test_a_blocked_members_erasure_still_waits_out_its_week(upgraded):
    for _ in range(6):
        await upgraded.pass_time(DAY)
    assert "./threadcrew.db" in files_with(upgraded, "TROLLS-")
    await upgraded.pass_time(DAY)
    assert files_with(upgraded, "TROLLS-") == []


async def test_a_contributor_takes_the_old_text_and_nobodys_run_memory_schedule_or_file(upgraded):
    assert f"{CARL.mention}. Spend and" in await upgraded.command("/crew forget", CARL)
    assert files_with(upgraded, "CARLS-") == []
    assert "BOBS-QUEUED" in await begin_bobs_turn(upgraded)
    assert "BOBS-WAITING" in await answer_bobs_question(upgraded)
    assert upgraded.run(1, "20").result == "BOBS-RESULT"
    assert "BOBS-SCHEDULE" in await upgraded.command("/schedule list", BOB)
    prompt = await read_file(upgraded, BOB, room(20), "bob.txt")
    assert "BOBS-FILE" in prompt and "BOBS-MEMORY" in prompt
    assert "DM-ANSWER" in await read_file(upgraded, ANN, DM, "dm.txt")


async def test_a_new_file_in_a_directory_that_askers_still_share_goes_with_its_author(upgraded):
    await upgraded.answer(await find_turn(upgraded), tool("write", path="ann.txt", content="ANNS-NEW"))
    await upgraded.answer(await find_turn(upgraded), "ok")
    await upgraded.answer(await find_turn(upgraded), tool("write", path="bob.txt", content="BOBS-NEW"))
    await upgraded.answer(await find_turn(upgraded), "ok")
    assert len({path.parent for path in upgraded.home.glob("work/*/files/*.txt") if "-NEW" in path.read_text()}) == 1
    assert "Erased" in await upgraded.command("/crew forget", ANN)
    assert files_with(upgraded, "ANNS-NEW") == []
    assert "BOBS-NEW" in [path.read_text() for path in upgraded.home.glob("work/*/files/bob.txt")]


async def test_forgetting_takes_all_that_was_the_members_own(upgraded):
    await upgraded.command("/crew forget", ANN)
    assert files_with(upgraded, "ANNS-") == files_with(upgraded, "DM-ANSWER") == files_with(upgraded, "FIXED") == []


@pytest.mark.parametrize(
    ("words", "number"), [("", None), ("its earlier patch", 1), ("the patch of run #12", 12), ("an earlier patch", 0)]
)
async def test_a_patch_still_says_which_one_it_replaces(harness, words, number):
    with closing(sqlite3.connect(harness.home / "threadcrew.db")) as db:
        db.executescript(f"{DUMP.read_text()}; UPDATE patches SET replaces = '{words}'")
    await harness.open()
    assert harness.store.patches[1].replaced_number == number


async def test_an_old_turns_log_is_found_by_its_id(upgraded):
    query = (
        "SELECT run, count(*) FROM transcript JOIN runs ON runs.id = run WHERE kind = 'turn' AND ended_at GROUP BY run"
    )
    turn, count = upgraded.store._db.execute(query).fetchone()
    assert len(upgraded.store.transcript.latest_of_turn(upgraded.store.runs[turn], 100)) == count
