"""While the database takes no writes."""

import asyncio
import shutil
import sqlite3
from contextlib import closing, contextmanager
from unittest.mock import AsyncMock, Mock

import pytest

from tests.engine.harness import BOB, MOD, spawn, yield_turn
from threadcrew.core.errors import DiskFull
from threadcrew.core.status import Status
from threadcrew.core.surface import RateLimited


@contextmanager
def locked(harness):
    with closing(sqlite3.connect(harness.home / "threadcrew.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield "Another program has locked"


@contextmanager
def unwritable(harness):
    harness.store._db.execute("PRAGMA query_only = ON")
    yield "cannot write to its disk"
    harness.store._db.execute("PRAGMA query_only = OFF")


troubles = pytest.mark.parametrize("trouble", [locked, unwritable])


async def do_slowly(harness, command, member, seconds):
    doing = asyncio.create_task(harness.command(command, member))
    await harness.settle()
    await harness.pass_time(seconds)
    return await doing


@troubles
@pytest.mark.parametrize("command", ["/subagents kill 1", "/subagents kill all", "/crew pause", "/crew block <@1>"])
async def test_work_stops_first_and_that_is_stored_later(harness, later, trouble, command):
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.command("/subagents spawn coder job")
    await harness.answer("coder", spawn(agent="reviewer"))
    with trouble(harness) as cause:
        said = await do_slowly(harness, command, MOD, 1)
        assert "Killed 2 runs" in said and cause in said and not harness.open_calls()
        listed = await harness.command("/subagents list")
        assert listed.count("killed") == 2 and "running" not in listed
        await later(60)
    await later(5)
    assert harness.run(1).status is harness.run(2).status is Status.KILLED
    assert len(harness.posts("Killed by mod")) == 1 and not harness.open_calls()


@troubles
async def test_typed_commands_stop_and_read_around_the_outbox(harness, later, trouble):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    with trouble(harness) as cause:
        await harness.say("/subagents kill 1", BOB)
        assert harness.posts("Only <@1>") and harness.open_calls()
        await harness.say("/stop")
        assert not harness.open_calls()
        await later(1)
        await harness.say("/agents")
        assert "Killed 1 run" in harness.posts(cause)[0].text and harness.posts("You are talking to")


@troubles
async def test_a_command_that_only_shows_something_without_its_option_needs_no_write(harness, trouble):
    await harness.open()
    await harness.command("/crew block <@2>", MOD)
    with trouble(harness):
        assert "`usdPerDay` 25" in await do_slowly(harness, "/crew limit", MOD, 10)
        assert "1 member blocked" in await do_slowly(harness, "/crew block", MOD, 10)


async def test_a_stop_that_was_never_stored_outlasts_a_restart_that_cannot_write_either(harness, later):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    with locked(harness):
        await do_slowly(harness, "/crew pause", MOD, 1)
        await harness.restart()
        await harness.restart()
    await later(1)
    assert harness.run(1).status is Status.KILLED and len(harness.model.calls) == 1
    await harness.command("/crew resume", MOD)
    await harness.restart()
    assert "paused" not in await harness.command("/subagents spawn coder job")


async def test_a_stop_that_was_stored_just_before_a_crash_is_not_made_again(harness, later):
    await harness.open()
    with locked(harness):
        await do_slowly(harness, "/crew pause", MOD, 1)
        notes = harness.store.stop_journal.read()
    await later(1)
    await harness.command("/crew resume", MOD)
    harness.store.stop_journal.write(notes)
    await harness.crash()
    assert notes and "paused" not in await harness.command("/subagents spawn coder job")


async def test_a_stopped_run_ends_in_its_killers_name_though_the_target_has_come_to_mean_another(harness, later):
    await harness.open()
    await harness.say("@coder runaway")
    with locked(harness):
        await harness.say("@coder second")
        await do_slowly(harness, "/subagents kill last", MOD, 1)
    await later(1)
    assert harness.run(1).reason == "Killed by mod." and harness.run(1).killed_by_moderator


async def test_deleting_a_request_stops_its_work_with_no_write(harness, later):
    await harness.open()
    message = await harness.say("@coder job")
    with unwritable(harness):
        harness.engine.handle_message_deleted(message)
        await harness.settle()
        assert not harness.open_calls()
    await later(5)
    assert "deleted" in harness.run(1).reason


async def test_messages_wait_out_a_lock_in_order_and_say_so(harness, later):
    await harness.open()
    with locked(harness) as cause:
        await harness.say("@coder FIRST")
        await harness.say("/subagents spawn coder SECOND", BOB)
        harness.engine.handle_message_deleted(await harness.say("@coder TAKEN BACK"))
        await later(3)
        assert len(harness.posts(cause)) == 2 and not harness.open_calls()
    await later(1)
    assert [harness.run(n).task for n in (1, 2)] == ["FIRST", "SECOND"] and len(harness.open_calls()) == 2


async def test_a_slash_command_waits_out_a_brief_lock_and_is_dropped_after_a_long_one(harness, later):
    await harness.open()
    with locked(harness) as cause:
        assert cause in await do_slowly(harness, "/subagents spawn coder LATE", BOB, 10)
        doing = asyncio.create_task(harness.command("/subagents spawn coder job"))
        await harness.settle()
    await later(1)
    assert "#1 coder" in await doing and harness.run(1).task == "job" and not harness.run(2)


@troubles
async def test_a_reply_that_cannot_be_stored_yet_is_not_paid_for_twice(harness, later, trouble):
    await harness.open()
    await harness.ask("hello")
    await harness.answer("main", spawn(), yield_turn())
    with trouble(harness):
        await harness.answer("coder", "RESULT")
        await later(2)
    await later(5)
    assert "RESULT" in harness.open_calls("main")[0].text and len(harness.model.calls) == 3


async def test_a_message_that_cannot_be_stored_is_told_the_cause_once(harness):
    await harness.open()
    with unwritable(harness) as cause:
        await harness.ask("one")
        await harness.ask("two")
    assert len(harness.posts(cause)) == 1


async def test_that_word_waits_out_a_rate_limit(harness, monkeypatch):
    await harness.open()
    with unwritable(harness) as cause:
        with monkeypatch.context() as patch:
            patch.setattr(harness.surface, "send", AsyncMock(side_effect=RateLimited("busy", after=4)))
            await harness.ask("hello")
        await harness.pass_time(4)
        assert len(harness.posts(cause)) == 1


async def test_what_still_fits_on_a_full_disk_is_answered_though_the_outbox_cannot_work(harness, monkeypatch):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    usage = shutil.disk_usage(harness.home)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(harness.store.posts, "update", Mock(side_effect=DiskFull))
    await harness.ask("hello")
    await harness.say("/agents")
    assert harness.posts("disk is nearly full") and harness.posts("You are talking to")


async def test_a_refusal_that_fails_to_be_stored_does_not_use_up_the_minutes_notice(harness, monkeypatch):
    await harness.open()
    await harness.command("/crew pause", MOD)
    monkeypatch.setattr(harness.store.posts, "add", Mock(side_effect=DiskFull))
    await harness.ask("hello")
    assert harness.posts("disk is full")


async def test_an_edit_that_falls_due_under_a_lock_is_made_once(harness, later):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    await harness.answer("coder", "RESULT")
    harness.surface.edit = AsyncMock()
    with locked(harness):
        for _ in range(5):
            await later(1)
    await later(1)
    assert harness.surface.edit.await_count == 1


async def test_nothing_gets_in_ahead_of_a_stop_that_waits_to_be_stored(harness):
    await harness.open()
    with unwritable(harness):
        await harness.command("/crew pause", MOD)
    await harness.say("@coder job")
    assert not harness.model.calls


@pytest.mark.parametrize(
    ("trouble", "if_failed", "is_stored"),
    [
        (locked, "wait", True),
        (unwritable, "wait", True),
        (locked, "refuse", True),
        (unwritable, "refuse", False),
        (locked, "drop", False),
        (unwritable, "drop", False),
    ],
)
async def test_the_caller_chooses_what_becomes_of_a_failed_write(harness, later, trouble, if_failed, is_stored):
    def write():
        with harness.store.transaction():
            harness.store.read_markers.mark_seen("event")

    await harness.open()
    with trouble(harness):
        pending = harness.crew.write_queue.submit(write, if_failed)
    await later(5)
    assert harness.store.read_markers.has_seen("event") == (pending.state == "stored") == is_stored
