"""The machine's clock is set back or forward, while the bot runs or between two starts."""

import asyncio
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.erasure_checks import count_rows
from tests.engine.harness import ANN, BOB, MOD, tool
from threadcrew.config.sections.limits import Limits
from threadcrew.core.status import Status
from threadcrew.core.surface import TryAgain

HOUR, DAY, YEAR = 3600, 86400, 365 * 86400
OTHER = replace(CHANNEL, channel="20")


async def jump(harness, seconds):
    harness.clock.error += seconds
    await harness.say("small talk, which wakes the engine", BOB)


async def start_again(harness, *, clock_off_by=0, after=0):
    await harness.close()
    harness.clock.advance(after)
    harness.clock.error = clock_off_by
    await harness.restart()


async def a_finished_run(harness, place=CHANNEL):
    await harness.say("@coder job", place=place)
    await harness.answer("coder", "RESULT")


@pytest.mark.parametrize("seconds", [-HOUR, HOUR, -10 * YEAR, 10 * YEAR])
async def test_a_jump_changes_no_duration(harness, later, seconds):
    await harness.open()
    await harness.command("/subagents spawn coder job --timeout 100")
    await harness.say("@reviewer ask")
    await harness.answer("reviewer", tool("ask_user", question="Which?"))
    await later(30)
    await jump(harness, seconds)
    await harness.answer("coder", tool("agents_list"))
    assert "30s of" in await harness.command("/subagents info 1") and harness.run(2).status is Status.WAITING
    await later(60)
    assert (harness.run(1).status, harness.run(2).status) == (Status.RUNNING, Status.WAITING)
    await later(11)
    await later(3)
    assert harness.posts("timed out after") and not harness.posts("**#1 coder** · running")
    await later(30 * 60)
    assert harness.posts("Expired")


@pytest.mark.parametrize("seconds", [-HOUR, HOUR])
async def test_a_run_keeps_its_time_across_a_jump_and_a_restart(harness, later, seconds):
    await harness.open()
    await harness.command("/subagents spawn coder job --timeout 100")
    await later(30)
    await jump(harness, seconds)
    await harness.restart()
    assert "30s of" in await harness.command("/subagents info 1")


async def test_a_start_with_the_clock_set_back_prolongs_no_question(harness, later):
    await harness.open()
    await harness.say("@reviewer ask")
    await harness.answer("reviewer", tool("ask_user", question="Which?"))
    await start_again(harness, clock_off_by=-5 * DAY)
    await later(31 * 60)
    await later(3)
    assert harness.posts("Expired")


async def test_a_jump_forward_does_not_end_the_retries_of_a_post(harness, later, monkeypatch):
    async def down(*_):
        raise TryAgain("down")

    await harness.open()
    await harness.ask("hello")
    with monkeypatch.context() as patch:
        patch.setattr(harness.surface, "send", down)
        await harness.answer("main", "ANSWER")
        await jump(harness, 3 * DAY)
        for _ in range(12):
            await later(31)
    await later(31)
    assert harness.posts("ANSWER", CHANNEL.channel)


async def test_a_run_that_begins_across_a_jump_forward_has_all_its_time(harness):
    await harness.open()
    harness.clock.error = 2 * HOUR
    await harness.command("/subagents spawn coder job --timeout 100")
    await jump(harness, 2 * HOUR)
    await harness.answer("coder", "RESULT")
    assert harness.run(1).status is Status.DONE and harness.run(1).usage.seconds < 1


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize("seconds", [300, HOUR])
async def test_a_jump_back_holds_up_no_answer(harness, monkeypatch, running, seconds):
    await harness.open()
    discord_is_back, send = asyncio.Event(), harness.surface.send

    async def slow(*arguments):
        await discord_is_back.wait()
        return await send(*arguments)

    monkeypatch.setattr(harness.surface, "send", slow)
    for number in range(3):
        await harness.ask("hello")
        await harness.answer("main", f"ANSWER {number}")
    await (jump(harness, -seconds) if running else start_again(harness, clock_off_by=-seconds))
    discord_is_back.set()
    await harness.pass_time(3)
    assert len(harness.posts("ANSWER")) == 3


@pytest.mark.parametrize("seconds", [-HOUR, HOUR])
async def test_a_jump_does_not_change_the_wait_that_discord_asked_for(harness, later, monkeypatch, seconds):
    async def limited(*_):
        raise TryAgain("rate limited", after=20)

    await harness.open()
    await harness.ask("hello")
    with monkeypatch.context() as patch:
        patch.setattr(harness.surface, "send", limited)
        await harness.answer("main", "ANSWER")
    await jump(harness, seconds)
    await harness.say("/help", BOB)
    assert not harness.posts("ANSWER")
    await later(21)
    assert harness.posts("ANSWER")


async def test_a_jump_neither_lifts_nor_prolongs_a_rate_limit(harness, later):
    await harness.open(limits=Limits(requestsPerMinute=1))
    await harness.command("/subagents spawn coder job")
    await jump(harness, HOUR)
    assert "1 request a minute" in await harness.command("/subagents spawn coder job")
    await jump(harness, -2 * HOUR)
    await later(61)
    assert "1 request a minute" not in await harness.command("/subagents spawn coder job")


@pytest.mark.parametrize("error", [10 * YEAR, -50 * YEAR])
async def test_a_start_in_a_wrong_year_erases_nothing(harness, later, error):
    await harness.open()
    await harness.ask("EARLIER")
    await harness.answer("main", "ok")
    await a_finished_run(harness, OTHER)
    for _ in range(3):
        await start_again(harness, clock_off_by=error)
        await harness.ask("in the wrong year")
        await harness.answer("main", "ok")
        await later(HOUR)
    await start_again(harness)
    await later(2 * DAY)
    await harness.ask("now")
    assert "EARLIER" in harness.open_calls()[0].text and harness.run(1, "20")
    await harness.answer("main", "ok")
    for _ in range(2):
        await later(31 * DAY)
    assert count_rows(harness, "sessions") == count_rows(harness, "runs") == 0


@pytest.mark.parametrize("error", [YEAR, -YEAR])
async def test_a_start_in_a_wrong_year_loses_no_work(harness, later, error):
    await harness.open()
    await harness.command("/subagents spawn coder job --timeout 100")
    await harness.say("@reviewer ask")
    await harness.answer("reviewer", tool("ask_user", question="Which?"))
    for off_by in (error, 0):
        await start_again(harness, clock_off_by=off_by)
        await later(10)
        assert (harness.run(1).status, harness.run(2).status) == (Status.RUNNING, Status.WAITING)


@pytest.mark.parametrize("error", [YEAR, -YEAR])
@pytest.mark.parametrize("is_evidence", [False, True])
async def test_a_jump_to_a_wrong_year_erases_nothing(harness, later, is_evidence, error):
    await harness.open()
    await a_finished_run(harness)
    if is_evidence:
        await harness.command("/crew block <@1>", MOD)
        await harness.command("/crew forget")
    harness.clock.error = error
    await later(HOUR)
    await later(HOUR)
    await jump(harness, -error)
    await later(2 * DAY)
    assert harness.run(1)


async def test_a_forget_in_a_wrong_year_holds_for_no_longer_than_one_in_the_right_year(harness, later):
    harness.surface.reader.keeps = True
    await harness.open()
    await a_finished_run(harness)
    await harness.command("/crew block <@1>", MOD)
    await jump(harness, YEAR)
    for member in (ANN, BOB):
        await harness.command("/crew forget", member)
    await jump(harness, -YEAR)
    await later(HOUR)
    await harness.say("NEW-TALK", BOB)
    await harness.ask("what was said?", MOD)
    assert "NEW-TALK" in (await harness.answer("main", "ok")).text and harness.run(1)
    await later(8 * DAY)
    assert not harness.run(1)


async def test_a_long_absence_is_believed_after_a_day(harness, later):
    await harness.open()
    await a_finished_run(harness)
    await start_again(harness, after=90 * DAY)
    assert harness.run(1)
    await later(DAY)
    assert harness.run(1) is None


async def test_retention_keeps_up_with_a_bot_that_runs_for_a_moment_each_week(harness):
    await harness.open()
    await a_finished_run(harness)
    kept = []
    for _ in range(6):
        await start_again(harness, after=7 * DAY)
        kept.append(bool(harness.run(1)))
    assert kept == [True] * 5 + [False]


async def test_a_blocked_members_week_ends_in_a_bot_that_runs_now_and_then(harness):
    await harness.open()
    await a_finished_run(harness)
    await harness.command("/crew block <@1>", MOD)
    await harness.command("/crew forget")
    kept = []
    for _ in range(4):
        await start_again(harness, after=3 * DAY)
        kept.append(bool(harness.run(1)))
    assert kept == [True] * 3 + [False]


async def test_a_wrong_year_does_not_bring_a_short_retention_forward(harness, later):
    await harness.open(retention_days=1)
    await a_finished_run(harness)
    await start_again(harness, clock_off_by=YEAR)
    for _ in range(20):
        await later(HOUR)
    assert harness.run(1)


async def test_retention_takes_an_unread_note_from_a_session_that_is_still_in_use(harness, later):
    await harness.open(retention_days=2)
    await a_finished_run(harness)
    for _ in range(3):
        await later(20 * HOUR)
        await harness.say("@reviewer job", ANN)
        await harness.answer("reviewer", "NEWER")
    await harness.ask("now")
    assert "NEWER" in harness.open_calls()[0].text and "RESULT" not in harness.open_calls()[0].text
