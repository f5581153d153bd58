"""A child's thread shows what it says while it works, and that it has heard a member."""

import asyncio
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.erasure_checks import files_with
from tests.engine.harness import BOB, spawn, tool, yield_turn
from threadcrew.core.chat.people import PlaceKind


async def open_thread(harness, **settings):
    await harness.open(**settings)
    await harness.command("/subagents spawn coder job --thread")
    thread = harness.store.sessions[harness.run(1).session].thread
    return replace(CHANNEL, channel=thread, parent=CHANNEL.channel, kind=PlaceKind.THREAD)


async def remark(harness, text):
    await harness.answer("coder", text, tool("read", path=str(len(harness.model.calls))))
    await harness.pass_time(2)


def list_texts(harness, thread):
    return [post.text for post in harness.posts(channel=thread.channel)]


async def test_remarks_share_a_message_and_the_result_has_its_own(harness):
    thread = await open_thread(harness)
    for text in ("Let me look.", "", "<think>HIDDEN</think>Now the tests."):
        await remark(harness, text)
    await harness.answer("coder", "RESULT")
    assert list_texts(harness, thread) == ["Let me look.\n\nNow the tests.", "RESULT"]


async def test_a_full_message_of_remarks_is_followed_by_another(harness):
    thread = await open_thread(harness)
    for letter in "abc":
        await remark(harness, letter * 800)
    assert list_texts(harness, thread) == [f"{'a' * 800}\n\n{'b' * 800}", "c" * 800]


async def test_a_remark_made_before_the_thread_opens_shows_in_it(harness):
    opened = asyncio.Event()

    async def open_late(envelope, opening):
        await opened.wait()
        return envelope.message

    harness.surface.open_thread = open_late
    await open_thread(harness)
    await remark(harness, "EARLY")
    opened.set()
    await harness.settle()
    assert harness.posts("EARLY", harness.store.sessions[harness.run(1).session].thread)


async def test_a_remark_is_not_repeated_by_a_yield_or_a_question(harness):
    await open_thread(harness, subagents={"maxSpawnDepth": 2})
    await harness.answer(
        "coder", "The parser has two FAULTS, which are both in the lexer.", spawn(agent="reviewer"), yield_turn()
    )
    await harness.answer("reviewer", "fine")
    await harness.answer(
        "coder", "There are two OPTIONS, and either of them would do.", tool("ask_user", question="Which?")
    )
    await harness.pass_time(2)
    assert len(harness.posts("FAULTS")) == len(harness.posts("OPTIONS")) == len(harness.posts("Which?")) == 1


async def test_a_message_to_a_busy_child_is_acknowledged_and_later_remarks_come_below(harness):
    thread = await open_thread(harness)
    await remark(harness, "BEFORE")
    said = await harness.say("cap it", place=thread)
    assert harness.posts("gets your message")[0].reply_to == said
    await remark(harness, "AFTER")
    assert list_texts(harness, thread)[::2] == ["BEFORE", "AFTER"]


async def test_a_reply_comes_below_the_message_though_a_draft_stood_above_it(harness):
    thread = await open_thread(harness)
    harness.open_calls("coder")[0].meter.add_text("DRAFT")
    await harness.pass_time(2)
    assert harness.posts("DRAFT")
    await harness.say("cap it", place=thread)
    await remark(harness, "REPLY")
    assert list_texts(harness, thread)[1:] == ["REPLY"]


async def test_another_members_message_to_a_busy_child_shows_as_queued_at_once(harness):
    thread = await open_thread(harness)
    await harness.ask("me too", BOB, thread)
    assert harness.posts("queued", thread.channel)


@pytest.mark.parametrize("is_live", [True, False])
async def test_a_deleted_remark_is_erased_and_the_result_stays(harness, is_live):
    await open_thread(harness)
    await remark(harness, "SLIP-REMARK")
    if not is_live:
        await harness.answer("coder", "RESULT " * 30)
    await harness.delete(harness.message_with("SLIP-REMARK"))
    if is_live:
        await remark(harness, "")
        assert "SLIP-" not in (await harness.answer("coder", "RESULT " * 30)).text
    await harness.pass_time(3)
    assert files_with(harness, "SLIP-") == []
    assert "RESULT" in harness.run(1).result and harness.posts("RESULT", CHANNEL.channel)


async def test_a_remark_that_is_deleted_while_its_call_runs_is_not_stored(harness):
    await open_thread(harness)
    found = asyncio.Future()
    harness.surface.reader.fetch_before = lambda *_: found
    await harness.answer("coder", "SLIP-REMARK", tool("message", action="read"))
    await harness.delete(harness.message_with("SLIP-REMARK"))
    assert not harness.open_calls()
    found.set_result([])
    await harness.settle()
    assert "SLIP-" not in harness.open_calls("coder")[0].text and files_with(harness, "SLIP-") == []


async def test_a_deleted_thread_takes_the_remarks_and_the_result_that_it_showed(harness):
    thread = await open_thread(harness)
    await remark(harness, "SLIP-REMARK")
    await harness.answer("coder", "SLIP-RESULT " * 30)
    harness.engine.handle_thread_lost(thread.channel, "deleted")
    await harness.pass_time(3)
    assert files_with(harness, "SLIP-") == [] and not harness.posts("SLIP-", CHANNEL.channel)
