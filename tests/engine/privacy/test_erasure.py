import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace
from unittest.mock import patch

import pytest

from tests.core.settings import CHANNEL
from tests.engine.erasure_checks import count_rows, files_with
from tests.engine.harness import ANN, BOB, MOD, OWNER, spawn, tool, yield_turn
from threadcrew.config.sections.services import Temporal, Workers
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.errors import Refusal
from threadcrew.core.llm.transcript import Message
from threadcrew.core.records import Session, TranscriptEntry
from threadcrew.core.sources import make_source
from threadcrew.engine import background_work
from threadcrew.engine.privacy import retention
from threadcrew.store import erasure

TO_ANN = f"dm:{ANN.id}"


def add_entries(store, session, text, count):
    origin = make_source("run", "earlier", ANN.id, CHANNEL)
    for _ in range(count):
        store.transcript.add(TranscriptEntry(session=session, run=None, message=Message("user", text), origin=origin))


def with_a_long_past(harness, sessions=400):
    """Several batches' worth, in many sessions and in one long one."""
    store = harness.store
    with store.transaction():
        for number in range(sessions):
            session = store.sessions.add(
                Session(key=f"agent:coder:subagent:{number}", agent="coder", place=CHANNEL, depth=1, owner=ANN.id)
            )
            add_entries(store, session.key, "ANNS-WORDS", 1 if number else 500)


@pytest.fixture
def batch_by_batch(harness):
    """Long work stands still after each batch, until a minute has passed."""
    with patch.object(background_work, "_PAUSE_SECONDS", 60):
        yield


async def to_the_last_batch(harness):
    for _ in range(30):
        await harness.pass_time(60)


async def a_finished_run(harness, member=ANN, words="ANNS-WORDS"):
    await harness.command(f"/subagents spawn coder {words}", member, replace(CHANNEL, channel=f"3{member.id}"))
    await harness.answer_slowly("coder", tool("write", path="notes", content=words), then="coder")
    await harness.answer("coder", words)


def reader(harness):
    db = sqlite3.connect(harness.home / "threadcrew.db", isolation_level=None)
    db.executescript("BEGIN; SELECT * FROM runs")
    return closing(db)


async def test_a_long_forget_kills_at_once_lets_others_in_and_says_so_only_at_its_end(harness, batch_by_batch):
    await harness.open()
    with_a_long_past(harness)
    await harness.command("/subagents spawn coder ANNS-TASK")
    await harness.command("/subagents spawn reviewer job", BOB)
    await harness.say("/crew forget")
    assert not harness.open_calls("coder") and harness.posts("not all gone yet")
    await harness.say("@coder more")
    assert harness.posts("being erased") and "Killed 1 run" in await harness.command("/subagents kill all", MOD)
    assert count_rows(harness, "sessions") > 10 and not harness.posts("Erased")
    await to_the_last_batch(harness)
    assert harness.posts("Erased") and files_with(harness, "ANNS-") == []
    await harness.say("@coder more")
    assert harness.open_calls("coder")


async def test_a_forget_goes_on_after_a_restart_and_its_end_is_told_by_dm(harness, batch_by_batch):
    await harness.open()
    with_a_long_past(harness)
    asking = asyncio.create_task(harness.command("/crew forget"))
    await harness.settle()
    await harness.pass_time(3)
    assert "not all gone yet" in await asking and count_rows(harness, "sessions")
    await harness.restart()
    await to_the_last_batch(harness)
    assert harness.posts("Erased", TO_ANN) and files_with(harness, "ANNS-") == []


async def test_a_run_that_a_forget_kills_gets_one_notice_with_its_descendants(harness):
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.command("/subagents spawn coder job")
    await harness.answer("coder", spawn(), spawn(), yield_turn())
    assert "Killed 3 runs" in await harness.command("/crew forget")
    assert len(harness.posts("was erased")) == 1


async def test_a_moderators_forget_stays_in_their_server(harness):
    await harness.open()
    elsewhere = replace(CHANNEL, channel="60", guild="6")
    await harness.say("@coder NEAR-WORDS")
    await harness.say("@reviewer THERE-WORDS", place=elsewhere)
    await harness.command(f"/crew forget <@{ANN.id}>", MOD)
    assert not files_with(harness, "NEAR-WORDS") and [call.agent for call in harness.open_calls()] == ["reviewer"]
    assert "THERE-WORDS" in await harness.command("/subagents log 1", place=elsewhere)


async def test_the_log_is_scrubbed_once_a_reader_has_gone(harness):
    await harness.open()
    await a_finished_run(harness)
    with reader(harness):
        assert "another program is reading" in await harness.command("/crew forget")
        await harness.pass_time(retention.READER_RETRY_SECONDS)
        assert files_with(harness, "ANNS-") and not harness.posts("Erased")
    await harness.pass_time(retention.READER_RETRY_SECONDS)
    assert harness.posts("Erased", TO_ANN) and files_with(harness, "ANNS-") == []


async def test_a_directory_that_cannot_be_deleted_holds_up_only_its_own_members_word(harness, monkeypatch):
    await harness.open()
    await a_finished_run(harness)
    stuck, remove = harness.store.sessions[harness.run(1, "31").session].directory, harness.crew.workdirs.remove
    for _ in range(3):
        await a_finished_run(harness)
    await a_finished_run(harness, BOB, "BOBS-WORDS")

    async def refusing(name, memo):
        if name == stuck:
            raise Refusal("It is busy.")
        await remove(name, memo)

    monkeypatch.setattr(harness.crew.workdirs, "remove", refusing)
    assert "cannot be deleted" in await harness.command("/crew forget")
    assert "Erased" in await harness.command("/crew forget", BOB)
    assert [stuck in path for path in files_with(harness, "S-WORDS")] == [True] and not harness.posts("Erased")
    monkeypatch.undo()
    await harness.pass_time(retention.DIRECTORY_RETRY_SECONDS)
    assert harness.posts("Erased", TO_ANN) and files_with(harness, "S-WORDS") == []


def with_rows_that_have_moved(harness):
    """SQLite leaves copies of these behind in its pages, which `secure_delete` does not reach."""
    store = harness.store
    with store.transaction():
        sessions = [
            store.sessions.add(
                Session(key=f"s{n}", agent="coder", place=CHANNEL, depth=1, owner=(BOB if n % 3 else ANN).id)
            )
            for n in range(300)
        ]
        for size in (7, 31, 13, 53):
            for number, session in enumerate(sessions):
                store.sessions.update(session, summary=("BOBS-" if number % 3 else "ANNS-") * (size * number % 97))


async def test_no_fragment_is_left_in_a_page(harness):
    await harness.open()
    with_rows_that_have_moved(harness)
    await harness.command("/crew forget")
    assert files_with(harness, "ANNS-") == []


async def test_expired_words_leave_the_write_ahead_log(harness):
    await harness.open(retention_days=1)
    await a_finished_run(harness)
    for _ in range(30):
        await harness.pass_time(3600)
    assert count_rows(harness, "runs") == 0 and files_with(harness, "ANNS-") == []


async def test_a_kill_works_while_a_big_database_is_rebuilt_and_erased_is_said_only_afterwards(harness, monkeypatch):
    monkeypatch.setattr(erasure, "MAX_INLINE_VACUUM_BYTES", 0)
    await harness.open()
    with_rows_that_have_moved(harness)
    await harness.say("@coder job", BOB)
    background, begun, go_on = harness.store._db.background, asyncio.Event(), asyncio.Event()

    async def slowly(script, run=background.executescript):
        begun.set()
        await go_on.wait()
        await run(script)

    monkeypatch.setattr(background, "executescript", slowly)
    await harness.say("/crew forget")
    await begun.wait()
    await harness.say("/stop", BOB)
    await harness.pass_time(2)
    assert not harness.open_calls() and harness.posts("is rebuilding") and not harness.posts("Erased")
    go_on.set()
    await harness.settle()
    for _ in range(2):
        await harness.pass_time(1)
    assert harness.posts("Erased") and files_with(harness, "ANNS-") == [] and not harness.run(1).status.live


@pytest.mark.parametrize("lull", [True, False])
async def test_a_large_database_is_rebuilt_in_a_lull_or_after_an_hour(harness, monkeypatch, lull):
    monkeypatch.setattr(retention, "LARGE_BYTES", 0)
    await harness.open()
    with_rows_that_have_moved(harness)
    await harness.say("@coder job", BOB)
    await harness.say("/crew forget")
    assert harness.posts("quiet moment") and not harness.posts("Erased")
    if lull:
        await harness.answer("coder", "RESULT")
    await harness.pass_time(retention.REPACK_RETRY_SECONDS if lull else 3600)
    assert harness.posts("Erased") and files_with(harness, "ANNS-") == []


async def test_a_slow_rebuilding_is_followed_by_a_rest_twenty_times_as_long(harness, later, monkeypatch):
    await harness.open()
    await a_finished_run(harness)
    await a_finished_run(harness, BOB, "BOBS-WORDS")
    repack = harness.store.scrubber.vacuum

    async def slowly():
        harness.clock.advance(1)
        return await repack()

    monkeypatch.setattr(harness.store.scrubber, "vacuum", slowly)
    assert "Erased" in await harness.command("/crew forget")
    assert "quiet moment" in await harness.command("/crew forget", BOB)
    await later(10)
    assert not harness.posts("Erased")
    await later(10)
    assert harness.posts("Erased") and files_with(harness, "S-WORDS") == []


@pytest.mark.parametrize("order", [(ANN, BOB), (BOB, ANN)])
async def test_a_listing_or_a_notice_of_several_runs_that_is_still_owed_goes_without_its_quotes(harness, order):
    await harness.open()
    for member in order:
        await harness.command(f"/subagents spawn coder {member.name.upper()}S-WORDS", member)
    with patch.object(harness.surface, "send", lambda *_: asyncio.Future()):
        await harness.say("/subagents list", MOD)
        await harness.command("/subagents kill all", MOD)
        harness.surface.posts.clear()
        await harness.command("/crew forget", OWNER)
        assert files_with(harness, "ANNS-")
        await harness.command("/crew forget")
        assert files_with(harness, "ANNS-") == []
    await harness.restart()
    assert (
        harness.posts("withdrawn") and f"<@{BOB.id}>" in harness.posts("2 runs")[0].text and not harness.posts("ANNS-")
    )


async def test_new_hides_a_long_conversation_at_once_and_deletes_it_in_batches(harness, batch_by_batch):
    await harness.open()
    await harness.ask("hello")
    await harness.answer("main", "hi")
    with harness.store.transaction():
        add_entries(harness.store, "agent:main:discord:channel:10", "OLD-TALK", 12_000)
    await harness.command("/new")
    await harness.ask("afresh")
    assert count_rows(harness, "transcript") > 1 and "OLD-TALK" not in harness.open_calls()[0].text
    await to_the_last_batch(harness)
    assert count_rows(harness, "transcript") == 1 and not count_rows(harness, "cleared")


async def test_files_from_before_there_were_workers_are_still_erased(harness):
    await harness.open()
    sent = await harness.say("go", mentions_bot=True, attachments=(Attachment(name="a.txt", size=9, url="ANNS-SENT"),))
    await harness.until_called("main")
    await harness.answer_slowly("main", tool("write", path="b.txt", content="ANNS-WRITTEN"), then="main")
    await harness.answer("main", "ok")
    await harness.restart(workers=Workers(temporal=Temporal()))
    await harness.delete(sent)
    assert [path.name for path in harness.home.glob("work/**/*.txt")] == ["b.txt"]
    assert "Erased" in await harness.command("/crew forget") and files_with(harness, "ANNS-") == []
