import re

from tests.engine.harness import MOD, spawn, tool, yield_turn

# Tables that stay small, and indexes that hold only what is unfinished.
BOUNDED = re.compile(r"SCAN (heartbeat|holds|trash|CONSTANT|\w+ USING (COVERING )?INDEX (live_|owed_|open_))")


async def test_no_statement_of_everyday_work_scans_history(harness):
    await harness.open()
    connection, statements = harness.store._db._connection, set()
    connection.set_trace_callback(statements.add)
    await harness.ask("go")
    await harness.answer(
        "main", spawn(taskName="a", label="b", thread=True), spawn(), tool("sessions_list"), yield_turn()
    )
    await harness.answer("coder", "RESULT")
    for command in (
        "list",
        "list server",
        "info a",
        "log b",
        "info abcd",
        "steer 2 x",
        "kill last",
        "kill all --scope server",
        "retry 2",
    ):
        await harness.command(f"/subagents {command}", MOD)
    await harness.command("/stop")
    connection.set_trace_callback(None)
    plans = {(step, sql) for sql in statements for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {sql}")}
    assert len(plans) > 50 and not [plan for plan in plans if plan[0].startswith("SCAN") and not BOUNDED.match(plan[0])]


async def test_deleting_a_row_finds_its_sources_without_reading_the_tables_others(harness):
    await harness.open()
    execute = harness.store._db.execute
    triggers = execute("SELECT tbl_name, sql FROM sqlite_schema WHERE type = 'trigger' AND name LIKE '%_unindexed'")
    for table, sql in (found := triggers.fetchall()):
        condition = re.search(r"DELETE FROM sources (WHERE [^;]+);", sql)[1]
        plan = execute(f"EXPLAIN QUERY PLAN SELECT (SELECT 1 FROM sources {condition}) FROM {table} AS old")
        assert any("(holder=? AND row=?)" in step for *_, step in plan), table
    assert len(found) > 10


async def test_an_erasure_finds_a_members_next_session_without_sorting_them_all(harness):
    await harness.open()
    connection, statements = harness.store._db._connection, []
    connection.set_trace_callback(statements.append)
    harness.store.sessions.next_owned(MOD.id, None, "")
    connection.set_trace_callback(None)
    steps = [step for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {statements[0]}")]
    assert "sessions_by_owner" in steps[0] and not any("TEMP B-TREE" in step for step in steps)


async def test_renaming_a_thread_reads_only_its_own_rows(harness):
    await harness.open()
    connection, statements = harness.store._db._connection, []
    connection.set_trace_callback(statements.append)
    harness.store.eraser.rename_thread("11", "")
    connection.set_trace_callback(None)
    steps = [step for sql in statements for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {sql}")]
    assert steps and all(step.startswith("SEARCH") for step in steps)


async def test_a_channels_newest_stored_messages_are_listed_without_sorting_all_its_sources(harness):
    await harness.open()
    db, statements = harness.store._db, []
    await db.background.set_trace_callback(statements.append)
    await harness.store.sources.messages_in("10", 2**62, 5)
    await db.background.set_trace_callback(None)
    steps = [step for *_, step in db.execute(f"EXPLAIN QUERY PLAN {statements[0]}")]
    assert "source_messages" in steps[0] and not any("ORDER BY" in step for step in steps)


async def test_a_turns_log_does_not_walk_through_its_session(harness):
    await harness.open()
    await harness.ask("go")
    turn = harness.store.runs[(await harness.answer("main", "ok")).run]
    connection, statements = harness.store._db._connection, []
    connection.set_trace_callback(statements.append)
    assert len(harness.store.transcript.latest_of_turn(turn, 10)) == 2
    connection.set_trace_callback(None)
    steps = [step for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {statements[-1]}")]
    assert "(rowid=?)" in steps[0] and any("sources_by_id" in step for step in steps)
