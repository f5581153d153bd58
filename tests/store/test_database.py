import asyncio
import fcntl
import os
import sqlite3
from contextlib import closing

import pytest

from threadcrew.core.errors import WriteFailed
from threadcrew.store import database
from threadcrew.store.database import DATABASE_FILE, StoreError, open_database


async def test_a_failed_transaction_leaves_nothing_and_has_no_effect(tmp_path):
    effects = []

    def write(db, key, *, fail):
        with db.transaction():
            with db.transaction():
                db.execute("INSERT INTO seen VALUES (?, 0)", (key,))
                db.after_commit(lambda: effects.append(key))
            assert key not in effects
            if fail:
                raise KeyError

    async with open_database(tmp_path) as db:
        with pytest.raises(KeyError):
            write(db, "undone", fail=True)
        write(db, "kept", fail=False)
        assert db.execute("SELECT key FROM seen").fetchall() == [("kept",)] and effects == ["kept"]


async def test_a_full_database_stays_whole_and_gives_up_its_reserve(tmp_path):
    async with open_database(tmp_path) as db:
        db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(WriteFailed), db.transaction():
            db.execute("INSERT INTO seen VALUES (?, 0)", ("x" * 100_000,))
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)] and not (tmp_path / "reserve").exists()


async def test_a_migration_backs_up_first_and_a_failed_one_changes_nothing(tmp_path, monkeypatch):
    async with open_database(tmp_path) as db:
        db.execute("INSERT INTO seen VALUES ('old', 0)")
    released = database.migration_scripts()
    monkeypatch.setattr(database, "migration_scripts", lambda: [*released, "DELETE FROM seen; nonsense"])
    with pytest.raises(StoreError, match="nonsense"):
        await open_database(tmp_path).__aenter__()
    monkeypatch.setattr(database, "migration_scripts", lambda: [*released, "UPDATE seen SET key = 'new'"])
    async with open_database(tmp_path) as db:
        assert db.execute("SELECT key FROM seen").fetchall() == [("new",)]
    with closing(sqlite3.connect(tmp_path / f"{DATABASE_FILE}.v{len(released)}.bak")) as backup:
        assert backup.execute("SELECT key FROM seen").fetchall() == [("old",)]
    monkeypatch.undo()
    with pytest.raises(StoreError, match="newer threadcrew"):
        await open_database(tmp_path).__aenter__()


async def test_a_second_process_and_a_file_that_is_no_database_are_refused(tmp_path):
    async with open_database(tmp_path):
        with pytest.raises(StoreError, match="already running"):
            await open_database(tmp_path).__aenter__()
    (tmp_path / DATABASE_FILE).write_text("not a database, but long enough to look at " * 10)
    with pytest.raises(StoreError, match="not a database"):
        await open_database(tmp_path).__aenter__()


def test_a_start_outwaits_a_reader_that_is_testing_the_lock(tmp_path, monkeypatch):
    with (tmp_path / "lock").open("a") as probe:
        fcntl.flock(probe, fcntl.LOCK_SH)
        monkeypatch.setattr("time.sleep", lambda seconds: probe.close())
        with database.lock_home(tmp_path):
            assert database.is_home_locked(tmp_path)


@pytest.mark.parametrize("failure", [KeyError, WriteFailed])
async def test_an_effect_that_fails_skips_no_other(tmp_path, caplog, failure):
    def fail():
        raise failure

    effects = []
    async with open_database(tmp_path) as db:
        with db.transaction():
            db.after_commit(fail)
            db.after_commit(lambda: effects.append("sent"))
    assert effects == ["sent"] and failure.__name__ in caplog.text


@pytest.mark.parametrize("only_trace", ["lock", "reserve", f"{DATABASE_FILE}-wal", "work/a/notes"])
async def test_an_empty_database_is_a_fresh_start_only_in_a_fresh_home(tmp_path, only_trace):
    (tmp_path / DATABASE_FILE).touch()
    async with open_database(tmp_path):
        pass
    (tmp_path / only_trace).parent.mkdir(parents=True, exist_ok=True)
    for name in {"lock", "reserve"} - {only_trace}:
        (tmp_path / name).unlink()
    if not (tmp_path / only_trace).exists():
        (tmp_path / only_trace).write_text("left")
    (tmp_path / DATABASE_FILE).write_bytes(b"")
    with pytest.raises(StoreError, match="is empty, but this home has been used"):
        await open_database(tmp_path).__aenter__()
    assert (tmp_path / only_trace).exists()
    (tmp_path / DATABASE_FILE).unlink()
    async with open_database(tmp_path) as db:
        assert db.execute("SELECT count(*) FROM runs").fetchone() == (0,)


async def test_a_few_writes_are_synced_in_the_log_and_many_are_copied_out_of_it(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_SYNC_SECONDS", 0)
    loop, events = asyncio.get_running_loop(), asyncio.Queue()
    monkeypatch.setattr(os, "fsync", lambda file: loop.call_soon_threadsafe(events.put_nowait, file.name))
    async with open_database(tmp_path) as db:
        monkeypatch.setattr(db, "checkpoint", events.put)
        for rows, expected in (
            (1, f"{tmp_path / DATABASE_FILE}-wal"),
            (500, "PASSIVE"),
            (1, f"{tmp_path / DATABASE_FILE}-wal"),
        ):
            with db.transaction():
                for _ in range(rows):
                    db.execute("INSERT INTO seen VALUES (hex(randomblob(16)), 0)")
            assert await events.get() == expected


async def test_checkpoints_do_not_get_in_each_others_way(tmp_path):
    async with open_database(tmp_path) as db:
        for number in range(20):
            db.execute("INSERT INTO seen VALUES (?, 0)", (f"{number}" * 100_000,))
            assert all(await asyncio.gather(db.checkpoint("TRUNCATE"), db.checkpoint("PASSIVE")))
