"""The machine's clock is set back or forward, while the bot runs or between two starts."""

import asyncio
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.office import ANN, BOB, MOD, tool
from tests.engine.traces import count
from threadcrew.config.sections.limits import Limits
from threadcrew.core.status import Status
from threadcrew.core.surface import TryAgain

HOUR, DAY, YEAR = 3600, 86400, 365 * 86400
OTHER = replace(CHANNEL, channel="20")


async def jump(office, seconds):
    office.clock.error += seconds
    await office.say("small talk, which wakes the engine", BOB)
    assert abs(office.clock.drift()) < 1


async def start_again(office, *, clock_off_by=0, after=0):
    await office.close()
    office.clock.advance(after)
    office.clock.error = clock_off_by
    await office.restart()


async def a_finished_run(office, place=CHANNEL):
    await office.say("@coder job", place=place)
    await office.answer("coder", "RESULT")


@pytest.mark.parametrize("seconds", [-HOUR, HOUR, -10 * YEAR, 10 * YEAR])
async def test_a_jump_changes_no_duration(office, later, seconds):
    await office.open()
    await office.do("/subagents spawn coder job --timeout 100")
    await office.say("@reviewer ask")
    await office.answer("reviewer", tool("ask_user", question="Which?"))
    await later(30)
    await jump(office, seconds)
    await office.answer("coder", tool("agents_list"))
    assert "30s of" in await office.do("/subagents info 1") and office.run(2).status is Status.WAITING
    await office.restart()
    await later(60)
    assert (office.run(1).status, office.run(2).status) == (Status.RUNNING, Status.WAITING)
    await later(11)
    await later(3)
    assert office.shown("timed out after") and not office.shown("**#1 coder** · running")
    await later(30 * 60)
    assert office.shown("Expired")


async def test_a_run_that_begins_across_a_jump_forward_has_all_its_time(office):
    await office.open()
    office.clock.error = 2 * HOUR
    await office.do("/subagents spawn coder job --timeout 100")
    await jump(office, 2 * HOUR)
    await office.answer("coder", "RESULT")
    assert office.run(1).status is Status.DONE and office.run(1).elapsed < 1


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize("seconds", [300, HOUR])
async def test_a_jump_back_holds_up_no_answer(office, monkeypatch, running, seconds):
    await office.open()
    discord_is_back, send = asyncio.Event(), office.wall.send

    async def slow(*arguments):
        await discord_is_back.wait()
        return await send(*arguments)

    monkeypatch.setattr(office.wall, "send", slow)
    for number in range(3):
        await office.ask("hello")
        await office.answer("main", f"ANSWER {number}")
    await (jump(office, -seconds) if running else start_again(office, clock_off_by=-seconds))
    discord_is_back.set()
    await office.pass_time(3)
    assert len(office.shown("ANSWER")) == 3


@pytest.mark.parametrize("seconds", [-HOUR, HOUR])
async def test_a_jump_does_not_change_the_wait_that_discord_asked_for(office, later, monkeypatch, seconds):
    async def limited(*_):
        raise TryAgain("rate limited", after=20)

    await office.open()
    await office.ask("hello")
    with monkeypatch.context() as patch:
        patch.setattr(office.wall, "send", limited)
        await office.answer("main", "ANSWER")
    await jump(office, seconds)
    await office.say("/help", BOB)
    assert not office.shown("ANSWER")
    await later(21)
    assert office.shown("ANSWER")


async def test_a_jump_neither_lifts_nor_prolongs_a_rate_limit(office, later):
    await office.open(limits=Limits(requestsPerMinute=1))
    await office.do("/subagents spawn coder job")
    await jump(office, HOUR)
    assert "requestsPerMinute" in await office.do("/subagents spawn coder job")
    await jump(office, -2 * HOUR)
    await later(61)
    assert "requestsPerMinute" not in await office.do("/subagents spawn coder job")


@pytest.mark.parametrize("error", [10 * YEAR, -50 * YEAR])
async def test_a_start_in_a_wrong_year_erases_nothing(office, later, error):
    await office.open()
    await office.ask("EARLIER")
    await office.answer("main", "ok")
    await a_finished_run(office, OTHER)
    for _ in range(3):
        await start_again(office, clock_off_by=error)
        await office.ask("in the wrong year")
        await office.answer("main", "ok")
        await later(HOUR)
    await start_again(office)
    await later(2 * DAY)
    await office.ask("now")
    assert "EARLIER" in office.open_calls()[0].text and office.run(1, "20")
    await office.answer("main", "ok")
    for _ in range(2):
        await later(31 * DAY)
    assert count(office, "sessions") == count(office, "runs") == 0


@pytest.mark.parametrize("error", [YEAR, -YEAR])
async def test_a_start_in_a_wrong_year_loses_no_work(office, later, error):
    await office.open()
    await office.do("/subagents spawn coder job --timeout 100")
    await office.say("@reviewer ask")
    await office.answer("reviewer", tool("ask_user", question="Which?"))
    for off_by in (error, 0):
        await start_again(office, clock_off_by=off_by)
        await later(10)
        assert (office.run(1).status, office.run(2).status) == (Status.RUNNING, Status.WAITING)


@pytest.mark.parametrize("is_evidence", [False, True])
async def test_a_jump_to_a_wrong_year_erases_nothing(office, later, is_evidence):
    await office.open()
    await a_finished_run(office)
    if is_evidence:
        await office.do("/crew block <@1>", MOD)
        await office.do("/crew forget")
    office.clock.error = YEAR
    await later(HOUR)
    await later(HOUR)
    await jump(office, -YEAR)
    await later(2 * DAY)
    assert office.run(1)


async def test_a_forget_in_a_wrong_year_holds_for_no_longer_than_one_in_the_right_year(office, later):
    office.wall.reader.keeps = True
    await office.open()
    await a_finished_run(office)
    await office.do("/crew block <@1>", MOD)
    await jump(office, YEAR)
    for member in (ANN, BOB):
        await office.do("/crew forget", member)
    await jump(office, -YEAR)
    await later(HOUR)
    await office.say("NEW-TALK", BOB)
    await office.ask("what was said?", MOD)
    assert "NEW-TALK" in (await office.answer("main", "ok")).text and office.run(1)
    await later(8 * DAY)
    assert not office.run(1)


async def test_a_long_absence_is_believed_after_a_day(office, later):
    await office.open()
    await a_finished_run(office)
    await start_again(office, after=90 * DAY)
    assert office.run(1)
    await later(DAY)
    assert office.run(1) is None


async def test_retention_keeps_up_with_a_bot_that_runs_for_a_moment_each_week(office):
    await office.open()
    await a_finished_run(office)
    kept = []
    for _ in range(6):
        await start_again(office, after=7 * DAY)
        kept.append(bool(office.run(1)))
    assert kept == [True] * 5 + [False]


async def test_retention_takes_an_unread_note_from_a_session_that_is_still_in_use(office, later):
    await office.open(retention_days=2)
    await a_finished_run(office)
    for _ in range(3):
        await later(20 * HOUR)
        await office.say("@reviewer job", ANN)
        await office.answer("reviewer", "NEWER")
    await office.ask("now")
    assert "NEWER" in office.open_calls()[0].text and "RESULT" not in office.open_calls()[0].text
