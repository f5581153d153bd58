"""A home that the first release left in mid-work opens whole and goes on. See `store/format_1/make.py`."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tests.core.settings import CHANNEL
from tests.engine.erasure_checks import count_rows, files_with
from tests.engine.harness import ANN, MOD, OWNER
from threadcrew.core.agent.loop import UNKNOWN_OUTCOME
from threadcrew.core.chat.people import Member
from threadcrew.core.status import Status

DUMP = Path(__file__).parents[1] / "store/format_1/home.sql"
COPY = "threadcrew.db.v1.bak"


def room(number):
    return replace(CHANNEL, channel=str(number))


def call_of(harness, run):
    return next(call for call in harness.open_calls() if call.run == run.id)


async def until_at_the_model(harness, run):
    while not any(call.run == run.id for call in harness.open_calls()):
        harness.model.called.clear()
        await harness.model.called.wait()
    return call_of(harness, run)


@pytest.fixture
async def upgraded(harness):
    with closing(sqlite3.connect(harness.home / "threadcrew.db")) as db:
        db.executescript(DUMP.read_text())
        (last_up,) = db.execute("SELECT at FROM heartbeat").fetchone()
    harness.clock.time = last_up + 60
    await harness.open(subagents={"maxSpawnDepth": 2})
    return harness


async def test_nothing_is_lost_and_every_row_can_be_read(upgraded):
    store, execute = upgraded.store, upgraded.store._db.execute
    assert (
        execute("PRAGMA integrity_check").fetchall() == [("ok",)] and not execute("PRAGMA foreign_key_check").fetchall()
    )
    with closing(sqlite3.connect(upgraded.home / COPY)) as old:
        for table, key in (
            ("requests", "id"),
            ("runs", "id"),
            ("sessions", "key"),
            ("transcript", "id"),
            ("posts", "id"),
        ):
            keys = [each for (each,) in old.execute(f"SELECT {key} FROM {table}")]
            assert keys and all(getattr(store, table).get(each) for each in keys)
        assert (
            old.execute("SELECT total(usd) FROM spend").fetchone() <= execute("SELECT total(usd) FROM spend").fetchone()
        )
    assert "`usdPerDay` 3" in await upgraded.command("/crew limit", MOD)
    assert "blocked" in await upgraded.command("/subagents spawn coder job", Member(id="9", name="troll"))
    await upgraded.ask("and then?", place=room(20))
    assert "CARLS-WORDS" in upgraded.open_calls()[-1].text and "looked" in upgraded.open_calls()[-1].text


async def test_an_older_question_gets_its_calls_position(upgraded):
    assert [(each.key, each.position) for each in upgraded.engine.open_questions()] == [("1.0", 0), ("1.1", 1)]


async def test_unsent_posts_go_out_with_their_files(upgraded):
    (result,) = upgraded.posts("UNSENT-RESULT", "27")
    assert {file.name: file.data for file in result.files} == {"small.txt": b"SMALL", "big.txt": b"x" * 100_000}
    assert upgraded.posts("**Recent**", "27")


async def test_a_call_in_flight_is_repeated_only_if_that_is_safe(upgraded):
    call = await until_at_the_model(upgraded, upgraded.run(1, "25"))
    finished, in_flight, not_begun = (message.text for message in call.prompt.messages if message.role == "tool")
    assert "p/reviewer" in finished and UNKNOWN_OUTCOME in in_flight and "after.txt" in not_begun

    child = upgraded.run(1, "26")
    assert child.id in call_of(upgraded, upgraded.store.runs[child.parent]).text and upgraded.run(2, "26") is None


async def test_a_waiting_parent_gets_both_outcomes(upgraded):
    second = upgraded.run(2, "24")
    assert "SECOND-TASK" in (await upgraded.answer(call_of(upgraded, second), "SECOND-RESULT")).text
    woken = await upgraded.answer(call_of(upgraded, upgraded.store.runs[second.parent]), "BOTH")
    assert "FIRST-RESULT" in woken.text and "SECOND-RESULT" in woken.text and len(upgraded.posts("BOTH", "24")) == 1


@pytest.mark.parametrize(
    ("channel", "label", "member", "result"), [(22, "blue", ANN, "blue"), (23, "Approve", OWNER, "APPROVED-OUTPUT")]
)
async def test_the_buttons_of_an_open_question_still_work(upgraded, channel, label, member, result):
    run = upgraded.run(1, str(channel))
    assert run.status is Status.WAITING
    question = upgraded.store.posts[upgraded.store.questions.open_for(run.id).post]
    upgraded.surface.posts[question.message] = (question.channel, question.post)
    await upgraded.command(
        next(button for button in question.post.buttons[0] if button.label == label), member, room(channel)
    )
    assert result in (await until_at_the_model(upgraded, run)).prompt.messages[-1].text


async def test_forgetting_reaches_words_whose_way_was_not_recorded_and_the_copy(upgraded):
    assert f"./{COPY}" in files_with(upgraded, "CARLS-")
    await upgraded.command("/crew forget", Member(id="6", name="carl"))
    assert not count_rows(upgraded, "transcript WHERE message LIKE '%CARLS-%'")
    assert f"./{COPY}" not in files_with(upgraded, "CARLS-") and count_rows(upgraded, "runs WHERE channel = '24'") == 3


async def test_retention_takes_the_copy(upgraded):
    await upgraded.pass_time((upgraded.home / COPY).stat().st_mtime + 29 * 86400 - upgraded.clock.now())
    assert (upgraded.home / COPY).exists()
    await upgraded.pass_time(2 * 86400)
    assert not (upgraded.home / COPY).exists()


async def test_a_block_holds_and_is_listed_without_its_maker_and_time(upgraded):
    assert "<@9> · by whom and when was not recorded" in await upgraded.command("/crew blocked", MOD)
    assert "blocked you" in await upgraded.command("/subagents spawn coder job", Member(id="9", name="nine"))
