"""Whose post goes when, and what a wait or a refusal may hold up."""

import asyncio
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.office import ANN, BOB, MOD
from threadcrew.core.people import Member
from threadcrew.core.surface import Paced, TryAgain, Undeliverable, WordsRefused

LONG = "\n\n".join(f"PAGE-{number} " + "word " * 350 for number in range(4))
ELSEWHERE = replace(CHANNEL, channel="900", guild="901")


def intercept(office, method, trouble):
    """Await `trouble(envelope)` before each such call; it may raise."""
    proceed = getattr(office.wall, method)

    async def call(envelope, *more):
        await trouble(envelope)
        return await proceed(envelope, *more)

    setattr(office.wall, method, call)


def failing(office, method, error, text="", times=10_000):
    hits = []

    async def trouble(envelope):
        if text in envelope.post.text and len(hits) < times:
            hits.append(envelope.id)
            raise error

    intercept(office, method, trouble)
    return hits


def rate_limit(office):
    """Five new messages in five seconds for each channel, as Discord's headers announce it."""
    windows = {}

    async def trouble(envelope):
        now = office.clock.now()
        ends, used = window if (window := windows.get(envelope.channel)) and window[0] > now else (now + 5, 0)
        if used == 5:
            raise Paced("rate limited", after=ends - now)
        windows[envelope.channel] = ends, used + 1

    intercept(office, "send", trouble)


async def answered(office, text, member=ANN, place=CHANNEL):
    await office.ask("go", member, place)
    await office.answer("main", text)


async def seconds(office, count):
    for _ in range(count):
        await office.pass_time(1)


def first_words(office, channel=CHANNEL.channel):
    return [post.text.split()[0] for post in office.shown(channel=channel)]


async def test_members_take_turns_and_each_keeps_their_order(office):
    await office.open()
    rate_limit(office)
    for _ in range(5):
        await answered(office, LONG)
    await answered(office, LONG.replace("PAGE", "BOB"), BOB)
    await answered(office, "PONG", MOD)
    await seconds(office, 5)
    assert first_words(office)[5:] == ["BOB-0", "PONG", "PAGE-1", "BOB-1", "PAGE-2"]
    await seconds(office, 15)
    assert [word for word in first_words(office) if "PAGE" in word] == [f"PAGE-{n}" for n in range(4)] * 5


async def test_a_crowds_notices_share_one_turn(office):
    await office.open()
    rate_limit(office)
    for number in range(20):
        await office.say("/help", Member(id=str(100 + number), name="guest"))
    await answered(office, "PONG", BOB)
    await seconds(office, 5)
    assert first_words(office)[5] == "PONG"
    await seconds(office, 20)
    assert len(office.shown()) >= 21 and not office.store.posts.owed()


@pytest.mark.parametrize("trouble", [TryAgain("limited", after=45), TryAgain("503"), None])
async def test_a_post_that_waits_or_hangs_holds_back_only_its_members_later_ones(office, trouble):
    await office.open()
    released = asyncio.Event()

    async def stuck(envelope):
        if "STUCK" in envelope.post.text and not released.is_set():
            if trouble:
                raise trouble
            await released.wait()

    intercept(office, "send", stuck)
    for text, member in (("STUCK", ANN), ("LATER", ANN), ("OTHER", BOB)):
        await answered(office, text, member)
    await seconds(office, 1)
    assert first_words(office) == ["OTHER"]
    released.set()
    await office.pass_time(45)
    assert first_words(office) == ["OTHER", "STUCK", "LATER"]


async def test_a_card_that_cannot_be_edited_holds_back_no_other(office):
    await office.open()
    for task in ("OLD", "NEW"):
        await office.do(f"/subagents spawn coder {task}")
    failing(office, "edit", TryAgain("30046", after=600), "OLD")
    for _ in range(2):
        await office.answer("coder", "RESULT")
    await seconds(office, 1)
    assert ["done" in office.shown(task)[0].text for task in ("OLD", "NEW")] == [False, True]


@pytest.mark.parametrize(
    ("trouble", "patience"), [(TryAgain("limited", after=240), 0), (TryAgain("limited", after=3), 10), (None, 10)]
)
async def test_a_result_waits_ten_seconds_at_most_for_its_thread(office, trouble, patience):
    await office.open()
    if trouble:
        failing(office, "open_thread", trouble)
    else:
        intercept(office, "open_thread", lambda _: asyncio.Future())
    await office.do("/subagents spawn coder job --thread")
    await office.answer("coder", "RESULT")
    assert bool(office.shown("RESULT")) == (patience == 0)
    await seconds(office, patience)
    assert len(office.shown("RESULT", CHANNEL.channel)) == len(office.shown("without a thread")) == 1


async def test_a_short_wait_costs_no_thread_and_nor_does_a_busy_channel(office):
    await office.open(subagents={"maxChildrenPerAgent": 20})
    rate_limit(office)
    failing(office, "open_thread", TryAgain("limited", after=8), times=1)
    for number in range(20):
        await office.say("/subagents spawn coder job --thread", Member(id=str(100 + number), name="guest"))
    await seconds(office, 25)
    assert not office.shown("without a thread") and not office.store.posts.owed()


async def test_an_answer_does_not_wait_for_the_edit_of_its_draft(office):
    await office.open()
    await office.ask("go")
    office.open_calls("main")[0].meter.text("HALF")
    await seconds(office, 3)
    assert office.shown("HALF")
    failing(office, "edit", TryAgain("limited", after=45))
    await office.answer("main", "WHOLE")
    assert first_words(office) == ["WHOLE"]


async def test_after_a_days_downtime_a_post_is_retried_and_given_up_only_if_it_keeps_failing(office):
    await office.open()
    failing(office, "send", TryAgain("limited", after=1), "PASSING", times=3)
    failing(office, "send", TryAgain("limited", after=1), "DOOMED")
    for text in ("PASSING", "DOOMED", "NEXT"):
        await answered(office, text)
    await office.close()
    office.clock.advance(25 * 3600)
    await office.restart()
    await seconds(office, 12)
    assert first_words(office) == ["PASSING", "NEXT"]


async def test_words_that_a_filter_refuses_leave_a_notice_with_the_way_to_read_them(office):
    await office.open()
    failing(office, "send", WordsRefused("blocked by AutoMod"), "RUDE")
    await office.say("@coder job")
    await office.answer("coder", "RUDE")
    (notice,) = office.shown("blocked by AutoMod", CHANNEL.channel)
    assert notice.ping == ANN.id and "RUDE" in await office.do(notice.buttons[-1][0])

    await answered(office, "RUDE TOO")
    assert "RUDE TOO" in await office.do(office.shown("blocked by AutoMod")[-1].buttons[-1][0])

    failing(office, "send", WordsRefused("everything is blocked"))
    await answered(office, "ANYTHING")
    assert not office.store.posts.owed()


async def test_a_block_drops_the_members_backlog_in_that_server_with_one_notice(office):
    await office.open()
    rate_limit(office)
    failing(office, "open_thread", TryAgain("limited", after=9))
    for place in (CHANNEL, ELSEWHERE):
        for _ in range(3):
            await answered(office, LONG, place=place)
    await office.do("/subagents spawn coder job --thread")
    await office.answer("coder", "RESULT")
    await answered(office, "PONG", BOB)
    await office.do(f"/crew block <@{ANN.id}>", MOD)
    await seconds(office, 20)
    assert [len(office.shown("PAGE", place.channel)) for place in (CHANNEL, ELSEWHERE)] == [5, 12]
    assert len(office.shown("dropped")) == 1 and office.shown("PONG") and not office.shown("RESULT")
    assert not office.store.posts.owed()


async def test_a_notice_outside_any_session_keeps_no_member_once_it_is_out(office):
    await office.open()
    failing(office, "send", Undeliverable("no"), times=1)
    for _ in range(2):
        await office.say("/help")
    assert office.shown() and not office.store.posts._all("WHERE member != ''")
