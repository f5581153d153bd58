import asyncio
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.office import BOB, MOD
from threadcrew.core.status import Status
from threadcrew.engine.commands import dispatch


@pytest.mark.parametrize("how", ["do", "say"])
async def test_a_mass_kill_stops_the_work_before_it_is_stored_and_loses_nothing(office, monkeypatch, how):
    monkeypatch.setattr(dispatch, "MASS_KILL_RUNS", 2)
    await office.open(max_concurrent_runs=2)
    await office.say("@reviewer job", BOB, replace(CHANNEL, channel="60", guild="6"))
    for _ in range(3):
        await office.say("@coder job")
    office.open_calls("coder")[0].meter.text("HALF AN ANSWER and")
    killing = asyncio.create_task(getattr(office, how)("/subagents kill all", MOD))
    await office.settle()
    assert not office.open_calls("coder") and office.run(1).status is Status.RUNNING
    await office.answer("reviewer", "BYSTANDERS-RESULT")
    for _ in range(3):
        await office.pass_time(dispatch.MassKill.retry_seconds)
    assert how == "say" or await killing == "⏹️ Killed 3 runs."
    await office.pass_time(3)
    assert {office.run(number).status for number in (1, 2, 3)} == {Status.KILLED} and len(office.desk.calls) == 2
    assert office.shown("HALF AN ANSWER") and office.shown("BYSTANDERS-RESULT") and not office.shown("cannot write")
