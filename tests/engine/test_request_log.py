"""What is recorded of commands and refused messages."""

from dataclasses import replace

from tests.engine.harness import ANN, BOB, MOD
from threadcrew.store import request_log


def list_rows(harness, columns="member, command, times, cause != ''"):
    return harness.store._db.execute(f"SELECT {columns} FROM request_log ORDER BY id").fetchall()


async def test_a_message_that_starts_a_run_is_not_logged(harness):
    await harness.open()
    await harness.ask("hi")
    await harness.answer("main", "hello")
    assert list_rows(harness) == []


async def test_typed_and_slash_commands_are_logged_whether_carried_out_or_refused(harness):
    await harness.open()
    for use in (harness.say, harness.command):
        for text in ("/help", "/new", "/crew pause", "/subagents kill 7"):
            await use(text)
    expected = [("help", 2, 0), ("new", 2, 0), ("crew pause", 2, 1), ("subagents kill", 2, 1)]
    assert list_rows(harness, "command, times, cause != ''") == expected


async def test_a_refusal_keeps_nothing_that_a_member_wrote(harness):
    await harness.open()
    for text in ("/subagents log PRIVATE", "/subagents spawn PRIVATE task", "/subagents PRIVATE"):
        await harness.say(text)
    assert harness.posts("PRIVATE") and len(list_rows(harness)) == 3
    assert "private" not in str(list_rows(harness, "*")).lower()


async def test_a_raid_leaves_only_the_newest_rows(harness, monkeypatch):
    monkeypatch.setattr(request_log, "MAX_ROWS", 3)
    await harness.open()
    await harness.command("/crew pause", MOD)
    for raider in range(900, 910):
        for _ in range(2):
            await harness.ask("spam", replace(ANN, id=str(raider)))
    assert list_rows(harness) == [(str(raider), "", 2, 1) for raider in (907, 908, 909)]


async def test_rows_go_with_a_forgotten_member_and_with_retention(harness):
    await harness.open(retention_days=1)
    for member in (ANN, BOB):
        await harness.command("/help", member)
    await harness.command("/crew forget", ANN)
    assert list_rows(harness) == [(BOB.id, "help", 1, 0)]
    await harness.pass_time(3600)
    await harness.pass_time(2 * 86400)
    assert list_rows(harness) == []
