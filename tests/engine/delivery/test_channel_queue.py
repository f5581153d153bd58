"""Whose post goes when, and what a wait or a refusal may hold up."""

import asyncio
from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, MOD
from threadcrew.core.chat.people import Member
from threadcrew.core.chat.posts import Post
from threadcrew.core.sources import BOT
from threadcrew.core.surface import ContentBlocked, RateLimited, TryAgain
from threadcrew.engine.delivery import channel_queue

LONG = "\n\n".join(f"PAGE-{number} " + "word " * 350 for number in range(4))
ELSEWHERE = replace(CHANNEL, channel="900", guild="901")


def intercept(harness, method, trouble):
    """Await `trouble(envelope)` before each such call; it may raise."""
    proceed = getattr(harness.surface, method)

    async def call(envelope, *more):
        await trouble(envelope)
        return await proceed(envelope, *more)

    setattr(harness.surface, method, call)


def failing(harness, method, error, text="", times=10_000):
    hits = []

    async def trouble(envelope):
        if text in envelope.post.text and len(hits) < times:
            hits.append(envelope.id)
            raise error

    intercept(harness, method, trouble)
    return hits


def rate_limit(harness):
    """Five new messages in five seconds for each channel, as Discord's headers announce it."""
    windows = {}

    async def trouble(envelope):
        now = harness.clock.now()
        ends, used = window if (window := windows.get(envelope.channel)) and window[0] > now else (now + 5, 0)
        if used == 5:
            raise RateLimited("rate limited", after=ends - now)
        windows[envelope.channel] = ends, used + 1

    intercept(harness, "send", trouble)


async def answered(harness, text, member=ANN, place=CHANNEL):
    await harness.ask("go", member, place)
    await harness.answer("main", text)


async def seconds(harness, count):
    for _ in range(count):
        await harness.pass_time(1)


def first_words(harness, channel=CHANNEL.channel):
    return [post.text.split()[0] for post in harness.posts(channel=channel)]


async def test_members_take_turns_and_each_keeps_their_order(harness):
    await harness.open()
    rate_limit(harness)
    for _ in range(5):
        await answered(harness, LONG)
    await answered(harness, LONG.replace("PAGE", "BOB"), BOB)
    await answered(harness, "PONG", MOD)
    await seconds(harness, 5)
    assert first_words(harness)[5:] == ["BOB-0", "PONG", "PAGE-1", "BOB-1", "PAGE-2"]
    await seconds(harness, 15)
    assert [word for word in first_words(harness) if "PAGE" in word] == [f"PAGE-{n}" for n in range(4)] * 5


async def test_a_crowds_notices_share_one_turn(harness):
    await harness.open()
    rate_limit(harness)
    for number in range(20):
        await harness.say("/help", Member(id=str(100 + number), name="guest"))
    await answered(harness, "PONG", BOB)
    await seconds(harness, 5)
    assert first_words(harness)[5] == "PONG"
    await seconds(harness, 20)
    assert len(harness.posts()) >= 21 and not harness.store.posts.pending()


@pytest.mark.parametrize("trouble", [TryAgain("limited", after=45), TryAgain("503"), None])
async def test_a_post_that_waits_or_hangs_holds_back_only_its_members_later_ones(harness, trouble):
    await harness.open()
    released = asyncio.Event()

    async def stuck(envelope):
        if "STUCK" in envelope.post.text and not released.is_set():
            if trouble:
                raise trouble
            await released.wait()

    intercept(harness, "send", stuck)
    for text, member in (("STUCK", ANN), ("LATER", ANN), ("OTHER", BOB)):
        await answered(harness, text, member)
    await seconds(harness, 1)
    assert first_words(harness) == ["OTHER"]
    released.set()
    await harness.pass_time(45)
    assert first_words(harness) == ["OTHER", "STUCK", "LATER"]


async def test_a_card_that_cannot_be_edited_holds_back_no_other(harness):
    await harness.open()
    for task in ("OLD", "NEW"):
        await harness.command(f"/subagents spawn coder {task}")
    failing(harness, "edit", TryAgain("30046", after=600), "OLD")
    for _ in range(2):
        await harness.answer("coder", "RESULT")
    await seconds(harness, 1)
    assert ["done" in harness.posts(task)[0].text for task in ("OLD", "NEW")] == [False, True]


@pytest.mark.parametrize(
    ("trouble", "patience"), [(TryAgain("limited", after=240), 0), (TryAgain("limited", after=3), 10), (None, 10)]
)
async def test_a_result_waits_ten_seconds_at_most_for_its_thread(harness, trouble, patience):
    await harness.open()
    if trouble:
        failing(harness, "open_thread", trouble)
    else:
        intercept(harness, "open_thread", lambda _: asyncio.Future())
    await harness.command("/subagents spawn coder job --thread")
    await harness.answer("coder", "RESULT")
    assert bool(harness.posts("RESULT")) == (patience == 0)
    await seconds(harness, patience)
    assert len(harness.posts("RESULT", CHANNEL.channel)) == len(harness.posts("without a thread")) == 1


async def test_a_short_wait_costs_no_thread_and_nor_does_a_busy_channel(harness):
    await harness.open(subagents={"maxChildrenPerAgent": 20})
    rate_limit(harness)
    failing(harness, "open_thread", TryAgain("limited", after=8), times=1)
    for number in range(20):
        await harness.say("/subagents spawn coder job --thread", Member(id=str(100 + number), name="guest"))
    await seconds(harness, 25)
    assert not harness.posts("without a thread") and not harness.store.posts.pending()


async def test_an_answer_does_not_wait_for_the_edit_of_its_draft(harness):
    await harness.open()
    await harness.ask("go")
    harness.open_calls("main")[0].meter.add_text("HALF")
    await seconds(harness, 3)
    assert harness.posts("HALF")
    failing(harness, "edit", TryAgain("limited", after=45))
    await harness.answer("main", "WHOLE")
    assert first_words(harness) == ["WHOLE"]


async def test_after_a_days_downtime_a_post_is_retried_and_given_up_only_if_it_keeps_failing(harness):
    await harness.open()
    failing(harness, "send", TryAgain("503", after=1), "PASSING", times=20)
    failing(harness, "send", TryAgain("limited", after=1), "DOOMED")
    for text in ("PASSING", "DOOMED", "NEXT"):
        await answered(harness, text)
    await harness.close()
    harness.clock.advance(25 * 3600)
    await harness.restart()
    await seconds(harness, 25)
    assert first_words(harness) == ["PASSING"]
    await harness.pass_time(24 * 3600)
    assert first_words(harness) == ["PASSING", "NEXT"]


async def test_words_that_a_filter_refuses_leave_a_notice_with_the_way_to_read_them(harness):
    await harness.open()
    failing(harness, "send", ContentBlocked("blocked by AutoMod"), "RUDE")
    await harness.say("@coder job")
    await harness.answer("coder", "RUDE")
    (notice,) = harness.posts("blocked by AutoMod", CHANNEL.channel)
    assert notice.ping == ANN.id and "RUDE" in await harness.command(notice.buttons[-1][0])

    await answered(harness, "RUDE TOO")
    assert "RUDE TOO" in await harness.command(harness.posts("blocked by AutoMod")[-1].buttons[-1][0])

    failing(harness, "send", ContentBlocked("everything is blocked"))
    await answered(harness, "ANYTHING")
    assert not harness.store.posts.pending()


async def test_a_block_drops_the_members_backlog_in_that_server_with_one_notice(harness):
    await harness.open()
    rate_limit(harness)
    failing(harness, "open_thread", TryAgain("limited", after=9))
    for place in (CHANNEL, ELSEWHERE):
        for _ in range(3):
            await answered(harness, LONG, place=place)
    await harness.command("/subagents spawn coder job --thread")
    await harness.answer("coder", "RESULT")
    await answered(harness, "PONG", BOB)
    await harness.command(f"/crew block <@{ANN.id}>", MOD)
    await seconds(harness, 20)
    assert [len(harness.posts("PAGE", place.channel)) for place in (CHANNEL, ELSEWHERE)] == [5, 12]
    assert len(harness.posts("dropped")) == 1 and harness.posts("PONG") and not harness.posts("RESULT")
    assert not harness.store.posts.pending()


async def test_posts_for_many_channels_go_one_in_each_round_of_the_event_loop(harness, monkeypatch):
    monkeypatch.setattr(channel_queue, "QUEUES_AT_ONCE", 0)
    await harness.open()
    rounds = []

    async def trouble(envelope):
        rounds.append(len(sent_before))
        asyncio.get_running_loop().call_soon(sent_before.append, envelope)

    sent_before = []
    intercept(harness, "send", trouble)
    with harness.store.transaction():
        for number in range(5):
            harness.crew.outbox.post(CHANNEL, Post("NOTICE"), sources=BOT, channel=str(number))
    await harness.pass_time(0)
    assert rounds == [0, 1, 2, 3, 4]


async def test_no_post_is_tried_while_writes_are_queued(harness, monkeypatch):
    await harness.open()
    monkeypatch.setattr(channel_queue, "try_delivery", attempts := AsyncMock(wraps=channel_queue.try_delivery))
    with harness.store.transaction():
        harness.crew.outbox.post(CHANNEL, Post("NOTICE"), sources=BOT)
    harness.crew.write_queue.submit(lambda: None, "wait", delay=1)
    for _ in range(12):
        await harness.pass_time(0.1)
    assert harness.posts("NOTICE") and attempts.call_count == 1
