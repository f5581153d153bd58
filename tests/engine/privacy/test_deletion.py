import asyncio
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from unittest.mock import AsyncMock, patch

import pytest

from tests.core.settings import CHANNEL, THREAD
from tests.engine.agent.test_context_window import is_summary
from tests.engine.erasure_checks import count_rows, files_with
from tests.engine.harness import ANN, BOB, MOD, tool
from tests.engine.policy.test_budget import BillingModel
from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.incoming import Attachment, FoundMessage
from threadcrew.core.errors import ContextOverflow, Outage
from threadcrew.core.surface import MessageHits
from threadcrew.engine import background_work
from threadcrew.engine.privacy import deletion, retention

DAY = 86400


def attachment(name, content):
    return Attachment(name=name, size=len(content), url=content, id=name)


def list_shown(harness):
    return str([*harness.surface.posts.values(), *harness.surface.thread_names.values()])


async def turn(harness, text="and now?", member=BOB, answer="ok"):
    await harness.ask(text, member)
    await harness.until_called("main")
    return (await harness.answer("main", answer)).text


@pytest.fixture
async def chat(harness):
    """A running engine whose channel has a history."""
    harness.surface.reader.keeps = True
    await harness.open(agents={"main": {"memory_group": "crew"}})
    return harness


def unsent(harness):
    return patch.object(harness.surface, "send", lambda *_: asyncio.Future())


async def test_a_deleted_message_goes_with_its_file_and_its_neighbours_stay(chat):
    await chat.say("NEIGHBOUR")
    slip = await chat.say("SLIP-WORDS", attachments=(attachment("env.txt", "SLIP-FILE"),))
    assert "SLIP-FILE" in await turn(chat)
    with patch.object(chat.store.scrubber, "vacuum") as vacuum:
        await chat.delete(slip)
    prompt = await turn(chat)
    assert "NEIGHBOUR" in prompt and "SLIP-" not in prompt and files_with(chat, "SLIP-") == [] and not vacuum.called


async def test_deleting_a_message_that_was_never_read_writes_nothing(chat):
    message = await chat.say("chatter")
    before = chat.store._db._connection.total_changes
    await chat.delete(message)
    assert chat.store._db._connection.total_changes == before


@pytest.mark.parametrize("thread", ["", " --thread"])
@pytest.mark.parametrize("ended", [False, True])
async def test_cards_notices_and_thread_names_stop_quoting_a_deleted_request(chat, thread, ended):
    slip = await chat.say(f"/subagents spawn coder SLIP-WORDS{thread}")
    await chat.pass_time(3)
    await chat.say("/subagents list", BOB)
    if ended:
        await chat.answer("coder", "THE-RESULT")
    assert "SLIP-WORDS" in list_shown(chat)
    await chat.delete(slip)
    await chat.pass_time(3)
    assert "SLIP-" not in list_shown(chat) and files_with(chat, "SLIP-") == []
    assert bool(chat.posts("THE-RESULT")) == ended and bool(chat.surface.thread_names) == bool(thread)


async def test_a_result_too_long_for_a_message_carries_no_quote_in_its_file(chat):
    slip = await chat.say("/subagents spawn coder SLIP-WORDS")
    await chat.answer("coder", "long " * 4000)
    await chat.delete(slip)
    await chat.pass_time(3)
    assert "SLIP-" not in list_shown(chat) and files_with(chat, "SLIP-") == [] and chat.posts("long long")


async def test_a_purge_of_a_request_and_its_result_posts_nothing_anew(chat):
    slip = await chat.say("/subagents spawn coder SLIP-TASK")
    await chat.answer("coder", "SLIP-RESULT")
    await chat.delete(slip, chat.message_with("SLIP-RESULT"))
    await chat.pass_time(10)
    assert not chat.posts(f"<@{ANN.id}>") and files_with(chat, "SLIP-") == []


async def test_a_result_that_cannot_be_edited_is_not_posted_again(chat):
    slip = await chat.say("/subagents spawn coder SLIP-TASK")
    await chat.answer("coder", "THE-RESULT")
    await chat.delete(chat.message_with("THE-RESULT"), heard=False)
    await chat.delete(slip)
    assert not chat.posts("THE-RESULT")


async def test_a_deleted_answer_leaves_the_prompt_and_its_question_stays(chat):
    await turn(chat, "THE-QUESTION", answer="SLIP-ANSWER")
    await chat.delete(chat.message_with("SLIP-ANSWER"))
    prompt = await turn(chat)
    assert "THE-QUESTION" in prompt and "SLIP-" not in prompt and files_with(chat, "SLIP-") == []


async def test_deleting_the_card_of_a_slash_command_erases_its_task(chat):
    await chat.command("/subagents spawn coder SLIP-TASK")
    await chat.delete(chat.message_with("SLIP-TASK"))
    await chat.pass_time(3)
    assert "SLIP-" not in list_shown(chat) and files_with(chat, "SLIP-") == []


async def test_a_draft_that_the_bot_deletes_erases_nothing(chat):
    await chat.ask("first", BOB)
    await chat.ask("second")
    await chat.pass_time(4)
    notice = chat.message_with("waits for")
    await chat.answer("main", "ok")
    await chat.answer("main", "THE-ANSWER")
    assert notice not in chat.surface.posts
    await chat.delete(notice)
    assert "THE-ANSWER" in await turn(chat)


async def test_an_edit_replaces_the_text_and_drops_only_the_attachment_that_it_removed(chat):
    kept = attachment("a.txt", "KEPT-FILE")
    message = await chat.say("SLIP-WORDS", attachments=(kept, attachment("b.txt", "SLIP-FILE")))
    await turn(chat)
    await chat.edit(message, "NEW-WORDS", attachments=(kept,))
    prompt = await turn(chat)
    assert "NEW-WORDS" in prompt and "SLIP-" not in prompt and files_with(chat, "SLIP-") == []
    assert any(path.endswith("a.txt") for path in files_with(chat, "KEPT-FILE"))


async def test_an_edit_steers_its_run_and_changes_its_card(chat):
    message = await chat.say("@coder SLIP-WORDS")
    await chat.pass_time(3)
    await chat.edit(message, "@coder NEW-WORDS")
    await chat.pass_time(3)
    prompt = chat.open_calls("coder")[0].text
    assert "now reads as below" in prompt and "NEW-WORDS" in prompt and chat.posts("NEW-WORDS")
    assert "SLIP-" not in prompt + list_shown(chat) and files_with(chat, "SLIP-") == []


@pytest.mark.parametrize("option", ["label", "name"])
async def test_an_edit_takes_a_label_or_name_only_if_it_no_longer_says_it(chat, option):
    message = await chat.say(f"/subagents spawn coder job --{option} slip_words --thread")
    await chat.edit(message, f"/subagents spawn coder chore --{option} slip_words --thread")
    assert getattr(chat.run(1), option) == "slip_words"
    await chat.edit(message, "/subagents spawn coder chore --thread")
    await chat.pass_time(3)
    assert "slip" not in list_shown(chat) and files_with(chat, "slip_words") == []


async def test_a_memory_and_a_schedule_outlive_the_message_that_asked_for_them(chat):
    message = await chat.ask("remember and remind")
    calls = tool("memory_save", text="THE-FACT"), tool("cron", task="THE-CHORE", inSeconds=600, remind=True)
    await chat.answer("main", *calls)
    await chat.answer("main", "ok")
    await chat.delete(message)
    assert "THE-FACT" in await chat.command("/memory list") and "THE-CHORE" in await chat.command("/schedule list")


@pytest.mark.parametrize("answered", [False, True])
async def test_a_forgotten_memory_leaves_its_footnote_and_the_answer_stays(chat, answered):
    await chat.ask("remember that")
    await chat.answer("main", tool("memory_save", text="SLIP-FACT"))
    if answered:
        await chat.answer("main", "THE-ANSWER")
        await chat.pass_time(retention.ROUND_SECONDS)
        assert chat.posts("SLIP-FACT")
    await chat.command("/memory forget 1")
    if not answered:
        await chat.answer("main", "THE-ANSWER")
    assert chat.posts("THE-ANSWER") and not chat.posts("SLIP-") and files_with(chat, "SLIP-") == []


async def test_a_deleted_channel_takes_its_threads_words_and_names(chat):
    await chat.ask("OTHER-WORDS", place=replace(CHANNEL, channel="77"))
    await chat.answer("main", "ok")
    for place in (CHANNEL, replace(THREAD, name="SLIP-TITLE")):
        await chat.ask("SLIP-WORDS", place=place)
        await chat.answer("main", "SLIP-ANSWER")
    chat.engine.handle_channel_deleted(CHANNEL.guild, CHANNEL.channel)
    await chat.settle()
    assert files_with(chat, "SLIP-") == [] and files_with(chat, "OTHER-WORDS")


@pytest.mark.parametrize("how", ["linked", "read", "searched"])
async def test_a_deleted_channel_takes_what_was_read_from_a_thread_that_asked_nothing(chat, how):
    elsewhere = replace(CHANNEL, channel="77")
    message = await chat.say("SLIP-WORDS", BOB, THREAD)
    await chat.ask(chat.surface.directory.link(THREAD, message) if how == "linked" else "look", place=elsewhere)
    if how == "read":
        await chat.answer("main", tool("message", action="read", channelId=THREAD.channel))
    elif how == "searched":
        hits = MessageHits([(THREAD, chat.surface.reader.said[THREAD.channel][0])], None, False)
        chat.surface.reader.search = AsyncMock(return_value=hits)
        await chat.answer("main", tool("message", action="search", query="words"))
    assert "SLIP-WORDS" in (await chat.answer("main", "ok")).text
    await chat.restart()
    chat.engine.handle_channel_deleted(CHANNEL.guild, CHANNEL.channel)
    await chat.settle()
    assert files_with(chat, "SLIP-") == []


async def test_a_deletion_during_downtime_is_noticed_when_the_place_is_next_read(chat):
    slip = await chat.say("SLIP-WORDS")
    await turn(chat, "THE-QUESTION", answer="SLIP-ANSWER")
    await chat.delete(slip, chat.message_with("SLIP-ANSWER"), heard=False)
    await chat.restart()
    prompt = await turn(chat)
    assert "THE-QUESTION" in prompt and "SLIP-" not in prompt and files_with(chat, "SLIP-") == []


@pytest.mark.parametrize("restarts", [1, 2])
async def test_an_edit_during_downtime_is_noticed_when_the_place_is_next_read(chat, restarts):
    slip = await chat.say("SLIP-WORDS", attachments=(attachment("env.txt", "SLIP-FILE"),))
    await turn(chat)
    await chat.edit(slip, "BETTER-WORDS", heard=False)
    for _ in range(restarts):
        await chat.pass_time(3600)
        await chat.restart()
    prompt = await turn(chat)
    assert "BETTER-WORDS" in prompt and "SLIP-" not in prompt and files_with(chat, "SLIP-") == []


@pytest.mark.parametrize("when", ["before it was read", "afterwards"])
async def test_an_edit_that_was_not_missed_erases_nothing_after_a_gap(chat, when):
    message = await chat.say("first")
    if when == "afterwards":
        await turn(chat)
    await chat.edit(message, "second")
    await turn(chat)
    await chat.restart()
    await turn(chat)
    assert chat.store.sources.revision == 0


async def test_a_request_that_was_deleted_during_downtime_is_not_resumed(chat):
    messages = [await chat.ask("turn"), await chat.say("@coder child")]
    await chat.delete(*messages, heard=False)
    await chat.crash()
    assert not chat.open_calls() and not chat.store.runs.live()


async def test_a_purge_during_downtime_is_erased_with_other_work_between_its_messages(chat):
    slips = [await chat.say(f"SLIP-{number}") for number in range(3)]
    await turn(chat)
    await chat.delete(*slips, heard=False)
    check = asyncio.create_task(deletion.check_messages(chat.crew, CHANNEL.account, CHANNEL.channel, slips))
    await asyncio.sleep(0)
    assert [deletion.holds_message(chat.crew, slip) for slip in slips] == [False, True, True]
    await check
    assert "SLIP-" not in await turn(chat)


async def test_the_check_goes_on_past_the_messages_that_it_lists_at_once(chat):
    slip = await chat.say("SLIP-WORDS")
    for _ in range(2):
        await turn(chat)
    await chat.delete(slip, heard=False)
    await chat.restart()
    with patch.object(deletion, "_LISTED_AT_ONCE", 2):
        assert "SLIP-" not in await turn(chat)


async def test_only_messages_from_before_a_gap_are_looked_for(chat, monkeypatch):
    looked_for = []

    async def check_messages(account, channel, messages):
        looked_for.extend(messages)
        return dict.fromkeys(messages, FoundMessage())

    monkeypatch.setattr(chat.surface, "check_messages", check_messages)
    before = await chat.ask("first")
    await chat.answer("main", "ok")
    assert looked_for == []
    await chat.restart()
    after = await chat.ask("second")
    assert before in looked_for and after not in looked_for


async def test_a_deletion_waits_for_a_locked_database(chat):
    slip = await chat.ask("SLIP-WORDS")
    await chat.answer("main", "ok")
    with closing(sqlite3.connect(chat.home / "threadcrew.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        await chat.delete(slip)
        assert chat.crew.write_queue
    await chat.pass_time(5)
    assert files_with(chat, "SLIP-") == []


async def test_a_deletion_too_large_for_one_transaction_goes_on_after_a_crash(chat):
    slip = await chat.ask("SLIP-WORDS")
    await chat.answer("main", "ok")
    with patch.object(background_work, "_BATCH_STEPS", 1), patch.object(background_work, "_PAUSE_SECONDS", 60):
        chat.engine.handle_message_deleted(slip)
        assert count_rows(chat, "deletions") == 1
    await chat.crash()
    assert files_with(chat, "SLIP-") == [] and not count_rows(chat, "deletions")


@pytest.mark.parametrize("act", [f"/crew block <@{ANN.id}>", "/subagents kill 1"])
async def test_moderators_alone_can_read_deleted_words_for_a_week(chat, act):
    slip = await chat.say("@coder SLIP-WORDS")
    await chat.command(act, MOD)
    await chat.delete(slip)
    await chat.pass_time(3)
    assert "SLIP-WORDS" in await chat.command("/subagents log 1", MOD)
    elsewhere = [await chat.command(each) for each in ("/subagents log 1", "/subagents list", "/crew export")]
    assert "SLIP-" not in str([elsewhere, list_shown(chat), await turn(chat)])
    for _ in range(8):
        await chat.pass_time(DAY)
    assert "SLIP-" not in await chat.command("/subagents log 1", MOD) and files_with(chat, "SLIP-") == []


async def test_a_run_that_its_own_member_killed_leaves_no_evidence(chat):
    slip = await chat.say("@coder SLIP-WORDS")
    await chat.command("/subagents kill 1")
    await chat.delete(slip)
    assert files_with(chat, "SLIP-") == []


async def test_an_owed_notice_of_several_runs_goes_without_the_deleted_task(chat):
    slip = await chat.say("@coder SLIP-WORDS", MOD)
    await chat.say("@coder OTHER-WORDS", MOD)
    with unsent(chat):
        await chat.command("/subagents kill all", MOD)
        await chat.delete(slip)
        assert files_with(chat, "SLIP-") == []
    await chat.restart()
    assert "OTHER-WORDS" in chat.posts("2 runs")[0].text and not chat.posts("SLIP-")


@pytest.mark.parametrize("when", ["open", "answered", "ended"])
async def test_a_deleted_question_goes_from_its_call_and_other_questions_stay(chat, when):
    await chat.ask("@coder job")
    await chat.answer("coder", tool("ask_user", question="KEPT-QUESTION"))
    await chat.command(replace(chat.posts("KEPT-")[0].buttons[0][0], text="yes"))
    await chat.answer("coder", tool("ask_user", question="SLIP-QUESTION", choices=["SLIP-CHOICE", "FINE"]))
    fine = chat.posts("SLIP-")[0].buttons[0][1]
    if when != "open":
        await chat.command(fine)
    if when == "ended":
        await chat.answer("coder", "done")
    await chat.delete(chat.message_with("SLIP-"))
    if when == "open":
        await chat.pass_time(1800)
    if when == "answered":
        await chat.answer("coder", tool("sessions_list"))
    if when != "ended":
        prompt = str((await chat.answer("coder", "done")).prompt.messages)
        assert "KEPT-QUESTION" in prompt and "SLIP-" not in prompt and ("FINE" in prompt) == (when == "answered")
    await chat.pass_time(3)
    assert files_with(chat, "SLIP-") == [] and not chat.store.runs.live()


async def test_a_channels_stored_messages_are_not_listed_on_the_event_loop(chat):
    message = await chat.ask("SLIP-WORDS")
    await chat.answer("main", "ok")
    await chat.delete(message, heard=False)
    await chat.restart()
    chat.store._db._connection.set_trace_callback((statements := []).append)
    await chat.ask("again")
    assert "SLIP-" not in (await chat.answer("main", "ok")).text
    assert not [each for each in statements if "SELECT DISTINCT id" in each or "SELECT DISTINCT message" in each]


@pytest.mark.parametrize("how", ["deleted", "forgotten"])
async def test_a_call_that_waited_for_budget_is_sent_without_what_was_erased_meanwhile(harness, how):
    BillingModel(harness)
    harness.surface.reader.keeps = True
    await harness.open(limits=Limits(usdPerDay=0.1))
    await harness.say("@reviewer first", MOD, replace(CHANNEL, channel="31"))
    message = await harness.say("my key is ZEBRA", BOB)
    await harness.ask("hello")
    assert files_with(harness, "ZEBRA") and not harness.open_calls("main")
    await (harness.delete(message) if how == "deleted" else harness.command("/crew forget", BOB))
    await harness.answer("reviewer", "done")
    (call,) = harness.open_calls("main")
    assert "hello" in call.text and "ZEBRA" not in call.text


@pytest.mark.parametrize("heard", [True, False], ids=["heard", "during a downtime"])
@pytest.mark.parametrize("form", ["/subagents spawn coder {} --thread --name fix", "@coder {}"])
async def test_an_edited_request_gives_its_run_only_the_new_task(chat, form, heard):
    message = await chat.say(form.format("SLIP-TASK"))
    name = chat.run(1).name
    await chat.answer("coder", "done")
    await chat.pass_time(3)
    await chat.edit(message, form.format("BETTER-TASK"), heard=heard)
    await chat.restart()
    await turn(chat)
    assert (chat.run(1).task, chat.run(1).name) == ("BETTER-TASK", name)
    log = await chat.command("/subagents log 1")
    assert "BETTER-TASK" in log and form.format("BETTER-TASK") not in log + list_shown(chat)


async def test_an_edited_command_steers_its_run_with_the_task_alone(chat):
    message = await chat.say("/subagents spawn coder SLIP-TASK --thread")
    await chat.edit(message, "/subagents spawn coder BETTER-TASK --thread")
    await chat.pass_time(3)
    (call,) = chat.open_calls("coder")
    assert "now reads" in call.text and "/subagents" not in call.text
    assert list(chat.surface.thread_names.values()) == ["#1 coder: BETTER-TASK"]


@pytest.mark.parametrize("retried", ["the summary", "the answer after it"])
@pytest.mark.parametrize("where", ["a message", "the thread's opening"])
async def test_a_retry_is_sent_without_what_was_erased_since_the_first_attempt(chat, retried, where):
    complete = chat.model.complete

    async def complete_with_retries(*arguments):
        """Reserve anew for each attempt, as the real client does for a retry or a fallback."""
        while True:
            with suppress(Outage):
                return await complete(*arguments)

    chat.model.complete = complete_with_retries
    is_opening = where == "the thread's opening"
    opening = await chat.say("SLIP-WORDS" if is_opening else "hello", ANN, THREAD)
    message = await chat.say("hello" if is_opening else "SLIP-WORDS", ANN, THREAD)
    for text in ("one", "two", "three"):
        await chat.ask(f"{text} " * 30, BOB, THREAD)
        await chat.answer("main", "ok")
    await chat.ask("and now? " * 500, BOB, THREAD)
    await chat.answer("main", ContextOverflow("Too long."))
    if retried != "the summary":
        await chat.answer("main", "NOTES" if is_opening else "SLIP-NOTES")
    (first,) = chat.open_calls()
    assert "SLIP-" in first.text and is_summary(first) == (retried == "the summary")
    await chat.delete(opening if is_opening else message)
    await chat.answer(first, Outage("Busy."))
    (second,) = chat.open_calls()
    assert "SLIP-" not in second.text
