import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace
from unittest.mock import patch

import pytest

from tests.core.settings import CHANNEL
from tests.engine.office import ANN, BOB, MOD, OWNER, spawn, tool, yield_turn
from tests.engine.traces import count, files_with
from threadcrew.core.errors import Refusal
from threadcrew.core.records import Session
from threadcrew.core.transcript import Message
from threadcrew.engine import housekeeping, slices
from threadcrew.store import scrubbing

TO_ANN = f"dm:{ANN.id}"


def with_a_long_past(office, sessions=400):
    """Several slices' worth, in many sessions and in one long one."""
    store = office.store
    with store.transaction():
        for number in range(sessions):
            session = store.sessions.add(
                Session(key=f"agent:coder:subagent:{number}", agent="coder", place=CHANNEL, depth=1)
            )
            store.sessions.add_participants(session.key, [ANN.id])
            store.transcript.append(session.key, None, [Message("user", "ANNS-WORDS")] * (1 if number else 500))


@pytest.fixture
def slice_by_slice(office):
    """Long work stands still after each slice, until a minute has passed."""
    with patch.object(slices, "_PAUSE_SECONDS", 60):
        yield


async def to_the_last_slice(office):
    for _ in range(30):
        await office.pass_time(60)


async def a_finished_run(office, member=ANN, words="ANNS-WORDS"):
    await office.do(f"/subagents spawn coder {words}", member, replace(CHANNEL, channel=f"3{member.id}"))
    await office.answer_slowly("coder", tool("write", path="notes", content=words), then="coder")
    await office.answer("coder", words)


def reader(office):
    db = sqlite3.connect(office.home / "threadcrew.db", isolation_level=None)
    db.executescript("BEGIN; SELECT * FROM runs")
    return closing(db)


async def test_a_long_forget_kills_at_once_lets_others_in_and_says_so_only_at_its_end(office, slice_by_slice):
    await office.open()
    with_a_long_past(office)
    await office.do("/subagents spawn coder ANNS-TASK")
    await office.do("/subagents spawn reviewer job", BOB)
    await office.say("/crew forget")
    assert not office.open_calls("coder") and office.shown("not all gone yet")
    await office.say("@coder more")
    assert office.shown("being erased") and "Killed 1 run" in await office.do("/subagents kill all", MOD)
    assert count(office, "sessions") > 10 and not office.shown("Erased")
    await to_the_last_slice(office)
    assert office.shown("Erased 402 sessions") and files_with(office, "ANNS-") == []
    await office.say("@coder more")
    assert office.open_calls("coder")


async def test_a_forget_goes_on_after_a_restart_and_its_end_is_told_by_dm(office, slice_by_slice):
    await office.open()
    with_a_long_past(office)
    asking = asyncio.create_task(office.do("/crew forget"))
    await office.settle()
    await office.pass_time(3)
    assert "not all gone yet" in await asking and count(office, "sessions")
    await office.restart()
    await to_the_last_slice(office)
    assert office.shown("Erased 400 sessions", TO_ANN) and files_with(office, "ANNS-") == []


async def test_a_turn_that_begins_in_a_half_erased_session_ends_with_a_notice(office, slice_by_slice):
    await office.open()
    await office.ask("ANNS-WORDS")
    await office.answer("main", "ok")
    with office.store.transaction():
        office.store.transcript.append("agent:main:discord:channel:10", None, [Message("user", "talk")] * 16_000)
    await office.say("/crew forget")
    await office.ask("hello", BOB)
    assert office.open_calls()
    await to_the_last_slice(office)
    assert not office.open_calls() and office.shown(f"<@{BOB.id}>\nKilled because") and office.shown("Erased")


async def test_a_run_that_a_forget_kills_gets_one_notice_with_its_descendants(office):
    await office.open(subagents={"maxSpawnDepth": 2})
    await office.do("/subagents spawn coder job")
    await office.answer("coder", spawn(), spawn(), yield_turn())
    assert "Killed 3 runs" in await office.do("/crew forget")
    assert len(office.shown("was erased")) == 1


async def test_a_moderators_forget_stays_in_their_server(office):
    await office.open()
    elsewhere = replace(CHANNEL, channel="60", guild="6")
    await office.say("@coder NEAR-WORDS")
    await office.say("@reviewer THERE-WORDS", place=elsewhere)
    await office.do(f"/crew forget <@{ANN.id}>", MOD)
    assert not files_with(office, "NEAR-WORDS") and [call.agent for call in office.open_calls()] == ["reviewer"]
    assert "THERE-WORDS" in await office.do("/subagents log 1", place=elsewhere)


async def test_the_log_is_scrubbed_once_a_reader_has_gone(office):
    await office.open()
    await a_finished_run(office)
    with reader(office):
        assert "another program is reading" in await office.do("/crew forget")
        await office.pass_time(housekeeping.READER_RETRY_SECONDS)
        assert files_with(office, "ANNS-") and not office.shown("Erased")
    await office.pass_time(housekeeping.READER_RETRY_SECONDS)
    assert office.shown("Erased", TO_ANN) and files_with(office, "ANNS-") == []


async def test_a_directory_that_cannot_be_deleted_holds_up_only_its_own_members_word(office, monkeypatch):
    await office.open()
    await a_finished_run(office)
    stuck, remove = office.store.sessions[office.run(1, "31").session].directory, office.crew.workdirs.remove
    for _ in range(3):
        await a_finished_run(office)
    await a_finished_run(office, BOB, "BOBS-WORDS")

    async def refusing(name, memo):
        if name == stuck:
            raise Refusal("It is busy.")
        await remove(name, memo)

    monkeypatch.setattr(office.crew.workdirs, "remove", refusing)
    assert "cannot be deleted" in await office.do("/crew forget")
    assert "Erased" in await office.do("/crew forget", BOB)
    assert [stuck in path for path in files_with(office, "S-WORDS")] == [True] and not office.shown("Erased")
    monkeypatch.undo()
    await office.pass_time(housekeeping.DIRECTORY_RETRY_SECONDS)
    assert office.shown("Erased 5 sessions", TO_ANN) and files_with(office, "S-WORDS") == []


def with_rows_that_have_moved(office):
    """SQLite leaves copies of these behind in its pages, which `secure_delete` does not reach."""
    store = office.store
    with store.transaction():
        sessions = [store.sessions.add(Session(key=f"s{n}", agent="coder", place=CHANNEL, depth=1)) for n in range(300)]
        for number, session in enumerate(sessions):
            store.sessions.add_participants(session.key, [BOB.id if number % 3 else ANN.id])
        for size in (7, 31, 13, 53):
            for number, session in enumerate(sessions):
                store.sessions.update(session, summary=("BOBS-" if number % 3 else "ANNS-") * (size * number % 97))


async def test_no_fragment_is_left_in_a_page(office):
    await office.open()
    with_rows_that_have_moved(office)
    await office.do("/crew forget")
    assert files_with(office, "ANNS-") == []


async def test_a_kill_works_while_a_big_database_is_rebuilt_and_erased_is_said_only_afterwards(office, monkeypatch):
    monkeypatch.setattr(scrubbing, "MAX_INLINE_BYTES", 0)
    await office.open()
    with_rows_that_have_moved(office)
    await office.say("@coder job", BOB)
    background, begun, go_on = office.store._db.background, asyncio.Event(), asyncio.Event()

    async def slowly(script, run=background.executescript):
        begun.set()
        await go_on.wait()
        await run(script)

    monkeypatch.setattr(background, "executescript", slowly)
    await office.say("/crew forget")
    await begun.wait()
    await office.say("/stop", BOB)
    await office.pass_time(2)
    assert not office.open_calls() and office.shown("is rebuilding") and not office.shown("Erased")
    go_on.set()
    await office.settle()
    for _ in range(2):
        await office.pass_time(1)
    assert office.shown("Erased") and files_with(office, "ANNS-") == [] and not office.run(1).status.live


@pytest.mark.parametrize("lull", [True, False])
async def test_a_large_database_is_rebuilt_in_a_lull_or_after_an_hour(office, monkeypatch, lull):
    monkeypatch.setattr(housekeeping, "LARGE_BYTES", 0)
    await office.open()
    with_rows_that_have_moved(office)
    await office.say("@coder job", BOB)
    await office.say("/crew forget")
    assert office.shown("quiet moment") and not office.shown("Erased")
    if lull:
        await office.answer("coder", "RESULT")
    await office.pass_time(housekeeping.REPACK_RETRY_SECONDS if lull else 3600)
    assert office.shown("Erased") and files_with(office, "ANNS-") == []


async def test_a_slow_rebuilding_is_followed_by_a_rest_twenty_times_as_long(office, later, monkeypatch):
    await office.open()
    await a_finished_run(office)
    await a_finished_run(office, BOB, "BOBS-WORDS")
    repack = office.store.scrubbing.repack

    async def slowly():
        office.clock.advance(1)
        return await repack()

    monkeypatch.setattr(office.store.scrubbing, "repack", slowly)
    assert "Erased" in await office.do("/crew forget")
    assert "quiet moment" in await office.do("/crew forget", BOB)
    await later(10)
    assert not office.shown("Erased")
    await later(10)
    assert office.shown("Erased") and files_with(office, "S-WORDS") == []


async def test_an_answer_that_is_erased_before_it_is_posted_leaves_a_notice(office):
    await office.open()
    await office.ask("ANNS-WORDS")
    await office.answer("main", "ok")
    await office.ask("and?", BOB)
    with patch.object(office.wall, "send", lambda *_: asyncio.Future()):
        await office.answer("main", "she said ANNS-WORDS")
        await office.do("/crew forget")
        assert files_with(office, "ANNS-") == []
    await office.restart()
    assert office.shown(f"<@{BOB.id}>\nIts result was erased") and not office.shown("ANNS-")


@pytest.mark.parametrize("order", [(ANN, BOB), (BOB, ANN)])
async def test_a_listing_or_a_notice_of_several_runs_that_is_still_owed_goes_without_its_quotes(office, order):
    await office.open()
    for member in order:
        await office.do(f"/subagents spawn coder {member.name.upper()}S-WORDS", member)
    with patch.object(office.wall, "send", lambda *_: asyncio.Future()):
        await office.say("/subagents list", MOD)
        await office.do("/subagents kill all", MOD)
        office.wall.posts.clear()
        await office.do("/crew forget", OWNER)
        assert len(office.store.posts.owed_with_quotes(None)) == 2
        await office.do("/crew forget")
        assert files_with(office, "ANNS-") == []
    await office.restart()
    assert office.shown("withdrawn") and f"<@{BOB.id}>" in office.shown("2 runs")[0].text and not office.shown("ANNS-")


async def test_a_feature_erases_its_own_data(office, later):
    class Notes:
        def __init__(self):
            self.rows = [(member.id, office.clock.now()) for member in (ANN, BOB) for _ in range(120)]

        def forget(self, member, guild, batch):
            return self._delete([row for row in self.rows if row[0] == member][:batch])

        def expire(self, cutoff, batch):
            return self._delete([row for row in self.rows if row[1] < cutoff][:batch])

        def _delete(self, rows):
            self.rows = [row for row in self.rows if row not in rows]
            return len(rows)

    await office.open(retention_days=1)
    office.crew.keepers.append(notes := Notes())
    await office.do("/crew forget")
    assert [member for member, _ in notes.rows] == [BOB.id] * 120
    await later(2 * 86400)
    assert notes.rows == []


async def test_new_hides_a_long_conversation_at_once_and_deletes_it_in_slices(office, slice_by_slice):
    await office.open()
    await office.ask("hello")
    await office.answer("main", "hi")
    with office.store.transaction():
        office.store.transcript.append("agent:main:discord:channel:10", None, [Message("user", "OLD-TALK")] * 12_000)
    await office.do("/new")
    await office.ask("afresh")
    assert count(office, "transcript") > 1 and "OLD-TALK" not in office.open_calls()[0].text
    await to_the_last_slice(office)
    assert count(office, "transcript") == 1 and not count(office, "cleared")
