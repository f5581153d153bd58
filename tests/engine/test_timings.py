"""Each call's time and cost is stored, and so is a count of the outcomes. Both go with their runs."""

from tests.engine.harness import BOB, USAGE, spawn, tool


def query(harness, sql):
    return harness.store._db.execute(sql).fetchall()


async def test_each_model_and_tool_call_is_stored_with_its_time_and_cost(harness):
    await harness.open()
    await harness.say("@coder job")
    await harness.pass_time(7)
    await harness.answer("coder", tool("read", path="missing.txt"))
    await harness.answer("coder", "RESULT")
    assert query(harness, "SELECT kind, round(seconds), failed, usd FROM timings") == [
        ("model", 7, False, USAGE.usd),
        ("tool", 0, True, 0),
        ("model", 0, False, USAGE.usd),
    ]


async def test_timings_and_counts_go_with_a_forgotten_members_runs(harness):
    await harness.open()
    await harness.ask("hi", BOB)
    await harness.answer("main", "hello")
    await harness.ask("delegate")
    await harness.answer("main", spawn())
    await harness.answer("main", "started")
    await harness.answer("coder", "RESULT")
    counted = "SELECT sum(runs) FROM daily_outcomes"
    stored = "SELECT count(*) FROM runs WHERE parent IS NULL AND ended_at IS NOT NULL"
    assert query(harness, counted) == query(harness, stored) != [(0,)]
    await harness.command("/crew forget")
    await harness.settle()
    assert query(harness, counted) == query(harness, "SELECT count(*) FROM timings") == [(1,)]
