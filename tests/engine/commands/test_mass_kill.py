import asyncio
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.office import BOB, MOD, spawn, yield_turn
from threadcrew.core.status import Status
from threadcrew.engine import backlog
from threadcrew.engine.commands import dispatch
from threadcrew.engine.runs import killing


@pytest.mark.parametrize("how", ["do", "say"])
async def test_a_mass_kill_stops_the_work_before_it_is_stored_and_loses_nothing(office, monkeypatch, how):
    monkeypatch.setattr(killing, "MASS_KILL_RUNS", 2)
    await office.open(max_concurrent_runs=2)
    await office.say("@reviewer job", BOB, replace(CHANNEL, channel="60", guild="6"))
    for _ in range(3):
        await office.say("@coder job")
    office.open_calls("coder")[0].meter.text("HALF AN ANSWER and")
    asking = asyncio.create_task(getattr(office, how)("/subagents kill all", MOD))
    await office.settle()
    assert not office.open_calls("coder") and office.run(1).status is Status.RUNNING
    await office.answer("reviewer", "BYSTANDERS-RESULT")
    for _ in range(3):
        await office.pass_time(dispatch.MassKill.retry_seconds)
    assert how == "say" or await asking == "⏹️ Killed 3 runs."
    await office.pass_time(3)
    assert {office.run(number).status for number in (1, 2, 3)} == {Status.KILLED} and len(office.desk.calls) == 2
    assert office.shown("HALF AN ANSWER") and office.shown("BYSTANDERS-RESULT") and not office.shown("cannot write")
    assert len(office.shown("3 runs** · killed")) == 1 and office.run(3).moderated


@pytest.mark.parametrize("crashes", [False, True])
async def test_it_is_stored_in_slices_that_no_crash_undoes(office, monkeypatch, crashes):
    monkeypatch.setattr(killing, "MASS_KILL_RUNS", 2)
    monkeypatch.setattr(backlog, "_AT_A_TIME", 2)
    await office.open(subagents={"maxSpawnDepth": 2})
    for _ in range(3):
        await office.say("@coder job")
        await office.answer("coder", spawn(agent="reviewer"), yield_turn())
    await office.say("/subagents kill all", MOD)
    with monkeypatch.context() as patch:
        if crashes:
            patch.setattr(office.crew.backlog, "_wait", lambda trouble, _: office.store.bar(trouble))
        await office.pass_time(dispatch.MassKill.retry_seconds)
    if crashes:
        assert len(office.store.runs.live()) == 4
        await office.crash()
    await office.pass_time(1)
    assert not office.store.runs.live() and not office.open_calls() and len(office.desk.calls) == 6
    assert len(office.shown(f"{4 if crashes else 6} runs** · killed <@1>\nKilled by mod.")) == 1
