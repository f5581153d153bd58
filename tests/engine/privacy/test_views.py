"""What a prompt, a fork, a log and a listing show depends on who asks, and on who can read where, at that moment."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.erasure_checks import count_rows, files_with
from tests.engine.harness import ANN, BOB, MOD, spawn, tool
from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.incoming import Attachment, ChatMessage
from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.llm import compaction

STAFF = replace(CHANNEL, channel="20", name="staff")
TICKET = replace(THREAD, channel="21", kind=PlaceKind.PRIVATE_THREAD, name="ticket")
NOTES = Attachment(name="notes.txt", size=9, url="FILE-TEXT")
LEFT_OUT = "may not be shown here"


@pytest.fixture
async def chat(harness):
    """Only Ann and the moderator can read #staff and the ticket. #staff has one message, 9, with a file."""
    limits = Limits(requestsPerMinute=0, runsPerMember=0, usdPerDay=0, usdPerMemberPerDay=0)
    await harness.open(limits=limits, agents={"main": {"memory_group": "crew"}, "coder": {"memory_group": "crew"}})
    directory = harness.surface.directory
    directory.note_place(STAFF)
    directory.restrict(STAFF.channel, ANN.id, MOD.id)
    directory.invited[TICKET.channel] = [ANN.id, MOD.id]
    said = ChatMessage(id="9", author=MOD.id, author_name="mod", text="STAFF-WORDS", attachments=(NOTES,))
    harness.surface.reader.said[STAFF.channel].append(said)
    return harness


def read_staff():
    return tool("message", action="read", channelId=STAFF.channel, messageId="9")


def all_of(call):
    """Return a prompt's messages with their calls' arguments."""
    return "\n".join([call.text, *(each.arguments for message in call.prompt.messages for each in message.calls)])


async def use(chat, call, agent="main"):
    """Make the agent's open call use a tool, and return the result."""
    await chat.until_called(agent)
    await chat.answer_slowly(agent, call, then=agent)
    return chat.results(agent)[0]


async def take_turn(chat, member, place, *calls, text="go", answer="done"):
    """Play one turn, and return its last prompt."""
    await chat.ask(text, member, place)
    for call in calls:
        await use(chat, call)
    return all_of(await chat.answer("main", answer))


def let_bob_in(chat):
    chat.surface.directory.invited[TICKET.channel].append(BOB.id)


async def test_the_next_member_gets_a_turns_message_and_answer_and_none_of_its_steps(chat):
    steps = tool("write", path="a.txt", content="STEP-WORDS"), tool("read", path="a.txt")
    await take_turn(chat, ANN, CHANNEL, *steps, text="QUESTION", answer="ANSWER")
    shown = await take_turn(chat, BOB, CHANNEL)
    assert "QUESTION" in shown and "ANSWER" in shown and "STEP-WORDS" not in shown and LEFT_OUT not in shown


@pytest.mark.parametrize("place", [CHANNEL, DM], ids=["channel", "dm"])
async def test_the_same_asker_is_shown_their_steps_again(chat, place):
    await take_turn(chat, ANN, place, tool("write", path="a.txt", content="STEP-WORDS"))
    await take_turn(chat, BOB, CHANNEL)
    assert "STEP-WORDS" in await take_turn(chat, ANN, place)


async def test_what_a_turn_wrote_down_is_in_its_askers_directory_alone(chat):
    await take_turn(chat, ANN, CHANNEL, tool("write", path="a.txt", content="STEP-WORDS"))
    for member, is_found in ((BOB, False), (ANN, True)):
        await chat.ask("look", member)
        assert ("STEP-WORDS" in await use(chat, tool("read", path="a.txt"))) == is_found
        await chat.answer("main", "done")


async def test_info_names_the_worker_of_the_askers_own_directory(chat):
    await chat.ask("go")
    run = chat.store.runs[chat.open_calls("main")[0].run]
    with chat.store.transaction():
        directory = chat.store.directories.find(chat.store.sessions[run.session], ANN.id)
        chat.store.directories.update(directory, memo={"worker": "WORKER"})
    assert "WORKER" in await chat.command(f"/subagents info {run.id}")


async def test_an_old_output_is_brought_back_only_for_its_asker(chat):
    await take_turn(chat, ANN, CHANNEL, tool("write", path="a", content="STEP-WORDS " * 900), tool("read", path="a"))
    (output,) = chat.store._db.execute("SELECT max(id) - 1 FROM transcript").fetchone()
    for member, is_found in ((BOB, False), (ANN, True)):
        await take_turn(chat, member, CHANNEL, tool("write", path="b", content="b " * 5000), tool("read", path="b"))
        await take_turn(chat, member, CHANNEL)
        await chat.ask("again", member)
        assert "read_output" in chat.open_calls("main")[0].tools
        assert ("STEP-WORDS" in await use(chat, tool("read_output", id=output))) == is_found
        await chat.answer("main", "done")


async def test_a_file_that_was_posted_in_the_channel_is_there_for_the_next_member(chat):
    await chat.say("look", mentions_bot=True, attachments=(NOTES,))
    await chat.until_called("main")
    await chat.answer("main", "seen")
    await chat.ask("and I?", BOB)
    assert "FILE-TEXT" in await use(chat, tool("read", path="notes.txt"))


async def test_a_newcomer_to_a_private_thread_takes_what_was_read_elsewhere_out_of_its_prompts(chat):
    await take_turn(chat, ANN, TICKET, read_staff(), text="QUESTION", answer="ANSWER")
    assert "STAFF-WORDS" in await take_turn(chat, ANN, TICKET)
    let_bob_in(chat)
    shown = await take_turn(chat, ANN, TICKET)
    assert "STAFF-WORDS" not in shown and "FILE-TEXT" not in shown
    assert "QUESTION" in shown and "ANSWER" in shown and LEFT_OUT in shown


async def test_what_was_left_out_comes_back_when_the_audience_allows_it_again(chat):
    await take_turn(chat, ANN, TICKET, read_staff())
    let_bob_in(chat)
    await take_turn(chat, ANN, TICKET)
    chat.surface.directory.invited[TICKET.channel].remove(BOB.id)
    assert "STAFF-WORDS" in await take_turn(chat, ANN, TICKET)


async def test_a_step_that_followed_hidden_words_is_hidden_with_them(chat):
    await take_turn(chat, ANN, TICKET, read_staff(), tool("write", path="a.txt", content="RETOLD"))
    let_bob_in(chat)
    assert "RETOLD" not in await take_turn(chat, ANN, TICKET)


async def test_a_run_goes_on_without_a_channel_that_is_locked_meanwhile(chat):
    chat.surface.directory.restrict(STAFF.channel, ANN.id)
    await chat.ask("go", ANN, DM)
    assert "STAFF-WORDS" in await use(chat, read_staff())
    chat.surface.directory.restrict(STAFF.channel, MOD.id)
    await chat.answer_slowly("main", tool("agents_list"), then="main")
    assert "STAFF-WORDS" not in all_of(await chat.answer("main", "FINISHED"))
    assert chat.posts("FINISHED")


@pytest.mark.parametrize(("name", "arguments"), [("read", {"path": "notes.txt"}), ("grep", {"pattern": "FILE"})])
async def test_the_files_of_hidden_words_are_out_of_the_tools_reach(chat, name, arguments):
    await chat.ask("go", ANN, TICKET)
    await use(chat, read_staff())
    assert "FILE-TEXT" in await use(chat, tool(name, **arguments))
    await chat.answer("main", "done")
    let_bob_in(chat)
    await chat.ask("again", ANN, TICKET)
    assert "FILE-TEXT" not in await use(chat, tool(name, **arguments))
    assert not list(chat.home.rglob("notes.txt"))


async def read_own_note(chat):
    await chat.ask("again", ANN, TICKET)
    result = await use(chat, tool("read", path="a.txt"))
    await chat.answer("main", "done")
    return result


async def test_what_a_model_wrote_down_is_out_of_reach_while_the_words_that_it_had_read_are(chat):
    await take_turn(chat, ANN, TICKET, read_staff(), tool("write", path="a.txt", content="RETOLD"))
    let_bob_in(chat)
    assert LEFT_OUT in await read_own_note(chat)
    chat.surface.directory.invited[TICKET.channel].remove(BOB.id)
    assert "RETOLD" in await read_own_note(chat)


async def test_a_childs_result_says_that_its_directory_has_closed(chat):
    await chat.command("/subagents spawn coder job", ANN, TICKET)
    for call in (read_staff(), tool("write", path="a.txt", content="RETOLD")):
        await use(chat, call, "coder")
    let_bob_in(chat)
    await chat.answer_slowly("coder", tool("agents_list"), then="coder")
    await chat.answer("coder", "RESULT")
    assert chat.posts("RESULT")[0].text.count(LEFT_OUT) == 1


async def test_what_a_model_wrote_before_it_read_hidden_words_stays_in_reach(chat):
    await take_turn(chat, ANN, TICKET, tool("write", path="a.txt", content="OWN-WORDS"), read_staff())
    let_bob_in(chat)
    assert "OWN-WORDS" in await read_own_note(chat)


async def test_deleting_a_public_thread_that_was_read_leaves_the_directory_open(chat):
    directory, post = chat.surface.directory, replace(THREAD, channel="22")
    directory.note_place(post)
    chat.surface.reader.said[post.channel].append(ChatMessage(id="8", author=BOB.id, text="THREAD-WORDS"))
    steps = tool("message", action="read", channelId=post.channel), tool("write", path="a.txt", content="RETOLD")
    assert "THREAD-WORDS" in await take_turn(chat, ANN, TICKET, *steps)
    del directory.known[post.channel]
    await chat.restart()
    assert "RETOLD" in await read_own_note(chat)


@pytest.mark.parametrize(("member", "has_steps"), [(ANN, True), (BOB, False)], ids=["same", "other"])
async def test_a_fork_and_its_log_hold_only_its_own_members_steps(chat, member, has_steps):
    await take_turn(chat, ANN, CHANNEL, tool("write", path="a.txt", content="STEP-WORDS"), answer="ANSWER")
    await chat.command("/subagents spawn coder job --context fork", member)
    shown = all_of(await chat.answer("coder", "done"))
    assert "ANSWER" in shown and ("STEP-WORDS" in shown) == has_steps
    assert ("STEP-WORDS" in await chat.command("/subagents log 1 50 tools", member)) == has_steps


async def test_a_fork_is_made_for_the_audience_as_it_is_now(chat):
    await take_turn(chat, ANN, TICKET, read_staff())
    let_bob_in(chat)
    await chat.command("/subagents spawn coder job --context fork", ANN, TICKET)
    assert "STAFF-WORDS" not in all_of(await chat.answer("coder", "done"))


async def test_a_log_leaves_out_what_its_reader_can_no_longer_read(chat):
    await chat.command("/subagents spawn coder job", ANN, DM)
    await use(chat, read_staff(), "coder")
    await chat.answer("coder", "done")
    assert "STAFF-WORDS" in await chat.command("/subagents log 1 50 tools", ANN, DM)
    chat.surface.directory.restrict(STAFF.channel, MOD.id)
    log = await chat.command("/subagents log 1 50 tools", ANN, DM)
    assert "STAFF-WORDS" not in log and LEFT_OUT in log


@pytest.mark.parametrize("command", ["list", "info 1"])
async def test_a_listing_quotes_no_task_to_a_member_without_read_message_history(chat, command):
    await chat.say("@coder TASK-WORDS")
    assert "TASK-WORDS" in await chat.command(f"/subagents {command}", MOD)
    chat.surface.directory.without_history.add(MOD.id)
    assert "TASK-WORDS" not in await chat.command(f"/subagents {command}", MOD)


async def test_a_member_without_read_message_history_is_shown_only_their_own_earlier_words(chat):
    chat.surface.directory.without_history.add(BOB.id)
    await take_turn(chat, BOB, CHANNEL, text="BOBS-WORDS")
    await take_turn(chat, ANN, CHANNEL, text="ANNS-WORDS", answer="ANNS-ANSWER")
    shown = await take_turn(chat, BOB, CHANNEL)
    assert "BOBS-WORDS" in shown and "ANNS-" not in shown and LEFT_OUT in shown


async def test_a_private_memory_stays_out_of_a_guests_turn_in_a_childs_session(chat):
    await chat.command("/memory add I am interviewing at OTHERFIRM")
    await chat.command("/subagents spawn coder job --thread")
    assert "OTHERFIRM" in await use(chat, tool("memory_search", query="interviewing"), "coder")
    await chat.answer("coder", "RESULT")
    await chat.command("/subagents send 1 and then?", MOD)
    shown = all_of(await chat.answer("coder", "done"))
    assert "RESULT" in shown and "OTHERFIRM" not in shown


async def summarise(chat, monkeypatch):
    """Have Ann talk until the channel's session is compacted, and return the call that asked for the summary."""
    monkeypatch.setattr(compaction, "MAX_TURNS", 4)
    monkeypatch.setattr(compaction, "KEPT_MESSAGES", 2)
    await take_turn(chat, ANN, CHANNEL, tool("write", path="a.txt", content="STEP-WORDS"), text="OLD-WORDS")
    while True:
        await chat.ask("more")
        if not chat.open_calls("main")[0].tools:
            return chat.open_calls("main")[0]
        await chat.answer("main", "done")


async def test_a_channels_summary_is_made_of_what_the_channel_shows_and_serves_everyone(chat, monkeypatch):
    call = await summarise(chat, monkeypatch)
    assert "OLD-WORDS" in call.text and "STEP-WORDS" not in call.text
    await chat.answer(call, "THE-SUMMARY")
    await chat.answer("main", "done")
    assert "THE-SUMMARY" in await take_turn(chat, BOB, CHANNEL)


@pytest.mark.parametrize("is_written", [True, False], ids=["stored", "under way"])
async def test_a_summary_goes_with_words_that_it_covers_and_so_do_its_copies(chat, monkeypatch, is_written):
    call = await summarise(chat, monkeypatch)
    if is_written:
        await chat.answer(call, "THE-SUMMARY")
        await chat.command("/subagents spawn coder job --context fork", BOB)
        assert "THE-SUMMARY" in (await chat.answer("coder", "done")).text
    await chat.delete((await chat.store.sources.messages_in(CHANNEL.channel, 2**62, 100))[-1])
    if not is_written:
        await chat.answer(call, "THE-SUMMARY")
    await chat.answer("main", "done")
    assert "THE-SUMMARY" not in await take_turn(chat, BOB, CHANNEL)
    assert not count_rows(chat, "transcript WHERE parts LIKE '%THE-SUMMARY%'")


async def test_words_that_are_deleted_while_a_tool_fetches_them_are_not_stored(chat):
    download = chat.surface.download

    async def delete_meanwhile(attachment):
        chat.engine.handle_message_deleted("9")
        return await download(attachment)

    chat.surface.download = delete_meanwhile
    assert "STAFF-WORDS" not in await take_turn(chat, ANN, TICKET, read_staff())
    assert files_with(chat, "STAFF-WORDS") == files_with(chat, "FILE-TEXT") == []


async def test_a_delegation_stores_no_more_where_many_have_spoken(chat):
    chat.surface.reader.keeps = True

    async def count_rows_of_delegation(place, speakers):
        for number in range(speakers):
            await take_turn(chat, replace(BOB, id=f"{place.channel}{number}"), place)
        before = count_rows(chat, "sources")
        await chat.ask("go", ANN, place)
        await chat.answer("main", spawn())
        await chat.answer("main", "started")
        await chat.answer("coder", "done")
        return count_rows(chat, "sources") - before

    assert await count_rows_of_delegation(CHANNEL, 2) == await count_rows_of_delegation(THREAD, 12)
    assert not count_rows(chat, "participants")
