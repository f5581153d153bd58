"""A home of format 2, whose schedules and heartbeat had columns for the clock's jumps."""

import sqlite3
from contextlib import closing

import pytest

from threadcrew.store.database import DATABASE_FILE, migration_scripts

DAY = 86400
PLACE = '{"account": "default", "channel": "10", "guild": "5"}'


def make_format_2(harness, *, doubted=0):
    now = harness.clock.time
    with closing(sqlite3.connect(harness.home / DATABASE_FILE)) as db, db:
        for script in list(migration_scripts())[:2]:
            db.executescript(script)
        db.execute("PRAGMA user_version = 2")
        db.execute("UPDATE heartbeat SET at = ?1, doubted = ?2, doubted_since = iif(?2, ?1, 0)", (now - 60, doubted))
        db.execute(
            "INSERT INTO schedules VALUES"
            " (1, '', '1', '5', ?1, '[]', 'STRETCH', '', 1, '', 'UTC', 1, ?2, ?2, ?3, 0, '', 0, NULL)",
            (PLACE, now + 100, now),
        )


async def test_a_reminder_of_format_2_fires_at_its_time(harness, later):
    make_format_2(harness)
    await harness.open()
    await later(90)
    assert not harness.posts("STRETCH")
    await later(11)
    assert len(harness.posts("STRETCH")) == 1


@pytest.mark.parametrize("doubted", [0, 400 * DAY])
async def test_a_jump_that_format_2_did_not_believe_is_still_not_trusted(harness, doubted):
    make_format_2(harness, doubted=doubted)
    await harness.open()
    assert harness.store.heartbeat.trusted_time() == pytest.approx(harness.clock.now() - doubted, abs=100)
