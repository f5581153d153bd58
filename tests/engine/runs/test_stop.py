import asyncio
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, MOD, spawn, yield_turn
from threadcrew.core.status import Status
from threadcrew.engine import write_queue
from threadcrew.engine.runs import stop
from threadcrew.features import import_all_features


@pytest.mark.parametrize("how", ["command", "say"])
async def test_a_mass_kill_stops_the_work_before_it_is_stored_and_loses_nothing(harness, monkeypatch, how):
    monkeypatch.setattr(stop, "RUNS_AT_ONCE", 2)
    await harness.open(max_concurrent_runs=2)
    await harness.say("@reviewer job", BOB, replace(CHANNEL, channel="60", guild="6"))
    for _ in range(3):
        await harness.say("@coder job")
    harness.open_calls("coder")[0].meter.add_text("HALF AN ANSWER and")
    asking = asyncio.create_task(getattr(harness, how)("/subagents kill all", MOD))
    await harness.settle()
    assert not harness.open_calls("coder") and harness.run(1).status is Status.RUNNING
    await harness.answer("reviewer", "BYSTANDERS-RESULT")
    for _ in range(3):
        await harness.pass_time(0.1)
    assert how == "say" or await asking == "⏹️ Killed 3 runs."
    await harness.pass_time(3)
    assert {harness.run(number).status for number in (1, 2, 3)} == {Status.KILLED} and len(harness.model.calls) == 2
    assert harness.posts("HALF AN ANSWER") and harness.posts("BYSTANDERS-RESULT") and not harness.posts("cannot write")
    assert len(harness.posts("3 runs** · killed")) == 1 and harness.run(3).killed_by_moderator


@pytest.mark.parametrize("crashes", [False, True])
async def test_it_is_stored_in_batches_that_no_crash_undoes(harness, monkeypatch, crashes):
    monkeypatch.setattr(stop, "RUNS_AT_ONCE", 2)
    monkeypatch.setattr(write_queue, "_BATCH_WRITES", 1)
    await harness.open(subagents={"maxSpawnDepth": 2})
    for _ in range(3):
        await harness.say("@coder job")
        await harness.answer("coder", spawn(agent="reviewer"), yield_turn())
    await harness.say("/subagents kill all", MOD)
    with monkeypatch.context() as patch:
        if crashes:
            patch.setattr(harness.crew.write_queue, "_retry_later", lambda error, _: harness.store.refuse_writes(error))
        await harness.pass_time(0.02)
    if crashes:
        assert len(harness.store.runs.live()) == 4
        await harness.crash()
    await harness.pass_time(1)
    assert not harness.store.runs.live() and not harness.open_calls() and len(harness.model.calls) == 6
    assert len(harness.posts(f"{4 if crashes else 6} runs** · killed <@1>\nKilled by mod.")) == 1


async def test_a_channel_gets_its_notice_with_its_last_batch_so_that_a_crash_loses_none(harness, monkeypatch):
    monkeypatch.setattr(stop, "RUNS_AT_ONCE", 2)
    monkeypatch.setattr(write_queue, "_BATCH_WRITES", 1)
    await harness.open()
    for number in range(3):
        await harness.say("@coder job", ANN, replace(CHANNEL, channel=str(60 + number)))
    await harness.say("/subagents kill all --scope server", MOD)
    with monkeypatch.context() as patch:
        patch.setattr(harness.crew.write_queue, "_retry_later", lambda error, _: harness.store.refuse_writes(error))
        await harness.pass_time(0.02)
    assert len(harness.store.runs.live()) == 2
    await harness.crash()
    await harness.pass_time(1)
    assert len(harness.posts("Killed by mod.")) == 3


STOPS = {
    "kill": lambda harness, _: harness.command("/subagents kill 1", MOD),
    "kill all": lambda harness, _: harness.command("/subagents kill all", MOD),
    "kill member": lambda harness, _: harness.command(f"/subagents kill --member <@{ANN.id}>", MOD),
    "stop": lambda harness, _: harness.say("/stop"),
    "pause": lambda harness, _: harness.command("/crew pause", MOD),
    "block": lambda harness, _: harness.command(f"/crew block <@{ANN.id}>", MOD),
    "forget": lambda harness, _: harness.command("/crew forget"),
    "delete": lambda harness, message: harness.engine.handle_message_deleted(message) or harness.settle(),
}


@pytest.mark.parametrize("how", STOPS)
async def test_every_feature_hears_once_of_a_stop_and_of_which_runs_it_covers(harness, how):
    await harness.open()
    heard = []

    def listen(feature):
        def hook(crew, covers, reason):
            heard.append((feature.name, covers(own), covers(other), crew.store._db.in_transaction))
            return feature.stop(crew, covers, reason) if feature.stop else ""

        return replace(feature, stop=hook)

    harness.crew.features = tuple(map(listen, import_all_features()))
    message = await harness.say("@coder job")
    await harness.say("@reviewer job", BOB, replace(CHANNEL, channel="60", guild="6"))
    own, other = harness.store.runs.live()
    await STOPS[how](harness, message)
    assert heard == [(feature.name, True, False, True) for feature in import_all_features()]
    assert [call.agent for call in harness.open_calls()] == ["reviewer"]


async def test_a_run_is_halted_before_anything_is_stored_and_ends_though_a_feature_breaks(harness, caplog):
    await harness.open()
    await harness.say("@coder job")
    task, was_cancelled = harness.crew.scheduler.find_active(harness.run(1)).task, []

    def hook(*_):
        was_cancelled.append(bool(task.cancelling()))
        raise RuntimeError

    harness.crew.features = (replace(import_all_features()[0], stop=hook),)
    await harness.command("/subagents kill 1", MOD)
    assert was_cancelled == [True] and harness.run(1).reason == "Killed by mod." and not harness.open_calls()
    caplog.clear()


async def test_deleting_a_request_stops_the_run_that_continues_it_and_no_other(harness):
    await harness.open()
    asked = await harness.say("@coder @reviewer job")
    await harness.command("/subagents kill all", MOD)
    await harness.command("/subagents retry 1", MOD)
    await harness.say("@reviewer another job")
    await harness.delete(asked)
    assert harness.run(3).status is Status.KILLED and [call.agent for call in harness.open_calls()] == ["reviewer"]


async def test_deleting_a_typed_retry_leaves_the_task_that_it_continued(harness):
    await harness.open()
    await harness.command("/subagents spawn coder THE-TASK")
    await harness.command("/stop")
    await harness.delete(await harness.say("/subagents retry 1", MOD))
    assert harness.run(2).status is Status.KILLED and harness.run(1).task == "THE-TASK"
