"""While the database takes no writes."""

import asyncio
import shutil
import sqlite3
from contextlib import closing, contextmanager
from unittest.mock import AsyncMock, Mock

import pytest

from tests.engine.office import BOB, MOD, spawn, yield_turn
from threadcrew.core.errors import DiskFull
from threadcrew.core.status import Status
from threadcrew.core.surface import Paced


@contextmanager
def locked(office):
    with closing(sqlite3.connect(office.home / "threadcrew.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield "Another program has locked"


@contextmanager
def unwritable(office):
    office.store._db.execute("PRAGMA query_only = ON")
    yield "cannot write to its disk"
    office.store._db.execute("PRAGMA query_only = OFF")


troubles = pytest.mark.parametrize("trouble", [locked, unwritable])


async def do_slowly(office, command, member, seconds):
    doing = asyncio.create_task(office.do(command, member))
    await office.settle()
    await office.pass_time(seconds)
    return await doing


@troubles
@pytest.mark.parametrize("command", ["/subagents kill 1", "/subagents kill all", "/crew pause", "/crew block <@1>"])
async def test_work_stops_first_and_that_is_stored_later(office, later, trouble, command):
    await office.open(subagents={"maxSpawnDepth": 2})
    await office.do("/subagents spawn coder job")
    await office.answer("coder", spawn(agent="reviewer"))
    with trouble(office) as cause:
        said = await do_slowly(office, command, MOD, 1)
        assert "Killed 2 runs" in said and cause in said and not office.open_calls()
        listed = await office.do("/subagents list")
        assert listed.count("killed") == 2 and "running" not in listed
        await later(60)
    await later(5)
    assert office.run(1).status is office.run(2).status is Status.KILLED
    assert len(office.shown("Killed by mod")) == 1 and not office.open_calls()


@troubles
async def test_typed_commands_stop_and_read_around_the_outbox(office, later, trouble):
    await office.open()
    await office.do("/subagents spawn coder job")
    with trouble(office) as cause:
        await office.say("/subagents kill 1", BOB)
        assert office.shown("Only <@1>") and office.open_calls()
        await office.say("/stop")
        assert not office.open_calls()
        await later(1)
        await office.say("/agents")
        assert "Killed 1 run" in office.shown(cause)[0].text and office.shown("You are talking to")


@troubles
async def test_a_command_that_only_shows_something_without_its_option_needs_no_write(office, trouble):
    await office.open()
    await office.do("/crew block <@2>", MOD)
    with trouble(office):
        assert "`usdPerDay` 25" in await do_slowly(office, "/crew limit", MOD, 10)
        assert "1 member blocked" in await do_slowly(office, "/crew block", MOD, 10)


async def test_a_stop_that_was_never_stored_outlasts_a_restart_that_cannot_write_either(office, later):
    await office.open()
    await office.do("/subagents spawn coder job")
    with locked(office):
        await do_slowly(office, "/crew pause", MOD, 1)
        await office.restart()
        await office.restart()
    await later(1)
    assert office.run(1).status is Status.KILLED and len(office.desk.calls) == 1
    await office.do("/crew resume", MOD)
    await office.restart()
    assert "paused" not in await office.do("/subagents spawn coder job")


async def test_a_stop_that_was_stored_just_before_a_crash_is_not_made_again(office, later):
    await office.open()
    with locked(office):
        await do_slowly(office, "/crew pause", MOD, 1)
        notes = office.store.stop_notes.read()
    await later(1)
    await office.do("/crew resume", MOD)
    office.store.stop_notes.write(notes)
    await office.crash()
    assert notes and "paused" not in await office.do("/subagents spawn coder job")


async def test_a_stopped_run_ends_in_its_killers_name_though_the_target_has_come_to_mean_another(office, later):
    await office.open()
    await office.say("@coder runaway")
    with locked(office):
        await office.say("@coder second")
        await do_slowly(office, "/subagents kill last", MOD, 1)
    await later(1)
    assert office.run(1).reason == "Killed by mod." and office.run(1).moderated


async def test_deleting_a_request_stops_its_work_with_no_write(office, later):
    await office.open()
    message = await office.say("@coder job")
    with unwritable(office):
        office.engine.message_deleted(message)
        await office.settle()
        assert not office.open_calls()
    await later(5)
    assert "deleted" in office.run(1).reason


async def test_messages_wait_out_a_lock_in_order_and_say_so(office, later):
    await office.open()
    with locked(office) as cause:
        await office.say("@coder FIRST")
        await office.say("/subagents spawn coder SECOND", BOB)
        office.engine.message_deleted(await office.say("@coder TAKEN BACK"))
        await later(3)
        assert len(office.shown(cause)) == 2 and not office.open_calls()
    await later(1)
    assert [office.run(n).task for n in (1, 2)] == ["FIRST", "SECOND"] and len(office.open_calls()) == 2


async def test_a_slash_command_waits_out_a_brief_lock_and_is_dropped_after_a_long_one(office, later):
    await office.open()
    with locked(office) as cause:
        assert cause in await do_slowly(office, "/subagents spawn coder LATE", BOB, 10)
        doing = asyncio.create_task(office.do("/subagents spawn coder job"))
        await office.settle()
    await later(1)
    assert "#1 coder" in await doing and office.run(1).task == "job" and not office.run(2)


@troubles
async def test_a_reply_that_cannot_be_stored_yet_is_not_paid_for_twice(office, later, trouble):
    await office.open()
    await office.ask("hello")
    await office.answer("main", spawn(), yield_turn())
    with trouble(office):
        await office.answer("coder", "RESULT")
        await later(2)
    await later(5)
    assert "RESULT" in office.open_calls("main")[0].text and len(office.desk.calls) == 3


async def test_a_message_that_cannot_be_stored_is_told_the_cause_once(office):
    await office.open()
    with unwritable(office) as cause:
        await office.ask("one")
        await office.ask("two")
    assert len(office.shown(cause)) == 1


async def test_that_word_waits_out_a_rate_limit(office, monkeypatch):
    await office.open()
    with unwritable(office) as cause:
        with monkeypatch.context() as patch:
            patch.setattr(office.wall, "send", AsyncMock(side_effect=Paced("busy", after=4)))
            await office.ask("hello")
        await office.pass_time(4)
        assert len(office.shown(cause)) == 1


async def test_what_still_fits_on_a_full_disk_is_answered_though_the_outbox_cannot_work(office, monkeypatch):
    await office.open()
    await office.do("/subagents spawn coder job")
    usage = shutil.disk_usage(office.home)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(office.store.posts, "update", Mock(side_effect=DiskFull))
    await office.ask("hello")
    await office.say("/agents")
    assert office.shown("disk is nearly full") and office.shown("You are talking to")


async def test_a_refusal_that_fails_to_be_stored_does_not_use_up_the_minutes_notice(office, monkeypatch):
    await office.open()
    await office.do("/crew pause", MOD)
    monkeypatch.setattr(office.store.posts, "add", Mock(side_effect=DiskFull))
    await office.ask("hello")
    assert office.shown("disk is full")


async def test_an_edit_that_falls_due_under_a_lock_is_made_once(office, later):
    await office.open()
    await office.do("/subagents spawn coder job")
    await office.answer("coder", "RESULT")
    office.wall.edit = AsyncMock()
    with locked(office):
        for _ in range(5):
            await later(1)
    await later(1)
    assert office.wall.edit.await_count == 1


async def test_nothing_gets_in_ahead_of_a_stop_that_waits_to_be_stored(office):
    await office.open()
    with unwritable(office):
        await office.do("/crew pause", MOD)
    await office.say("@coder job")
    assert not office.desk.calls
