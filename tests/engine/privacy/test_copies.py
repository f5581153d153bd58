"""Words keep their source when they travel: into a command's request, a task, an outcome, or a quoted post."""

import asyncio
import errno
import os
import shutil
from dataclasses import replace
from unittest.mock import Mock, patch

import pytest

from tests.core.settings import CHANNEL, THREAD
from tests.engine.erasure_checks import files_with
from tests.engine.harness import ANN, BOB, MOD, OWNER, spawn, tool
from threadcrew.core.chat.incoming import Attachment, IncomingMessage
from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.files.disk import MIN_FREE_BYTES
from threadcrew.core.surface import ChannelInfo

STAFF = replace(CHANNEL, channel="20", name="staff")
ELSEWHERE = replace(CHANNEL, channel="22", name="other")
TICKET = replace(THREAD, channel="21", kind=PlaceKind.PRIVATE_THREAD, name="ticket")


@pytest.fixture
async def chat(harness):
    harness.surface.reader.keeps = True
    await harness.open(agents={"main": {"memory_group": "crew"}})
    return harness


async def read_channel(chat):
    """Have a turn of Bob's read the channel, and return what it got."""
    await chat.ask("look", BOB)
    await chat.answer("main", tool("message", action="read"))
    (result,) = chat.results("main")
    await chat.answer("main", "ok")
    return result


async def test_a_deleted_command_takes_its_attachment(chat):
    file = Attachment(name="env.txt", size=9, url="SLIP-FILE", id="1")
    slip = await chat.say("/subagents spawn coder job", attachments=(file,))
    await chat.until_called("coder")
    await chat.delete(slip)
    assert files_with(chat, "SLIP-") == []


async def test_a_forgotten_memory_leaves_the_copies_of_its_footnote(chat):
    await chat.ask("remember that")
    await chat.answer("main", tool("memory_save", text="SLIP-FACT"))
    await chat.answer("main", "noted")
    assert "SLIP-FACT" in await read_channel(chat)
    await chat.command("/memory forget 1")
    assert files_with(chat, "SLIP-") == []


async def test_a_deleted_task_leaves_the_copies_of_a_listing(chat):
    await chat.command("/subagents spawn coder SLIP-TASK")
    await chat.say("/subagents list", MOD)
    await chat.say("what is this?", BOB, mentions_bot=True, reply_to=chat.surface.reader.said[CHANNEL.channel][-1])
    assert "SLIP-TASK" in (await chat.answer("main", "ok")).text
    await chat.delete(chat.message_with("SLIP-TASK"))
    assert files_with(chat, "SLIP-") == []


async def test_a_post_is_not_read_back_while_discord_still_shows_what_was_erased(chat):
    slip = await chat.say("/subagents spawn coder SLIP-TASK")
    await chat.answer("coder", "done")
    with patch.object(chat.surface, "edit", lambda *_: asyncio.Future()):
        await chat.delete(slip)
        assert chat.posts("SLIP-TASK") and "SLIP-" not in await read_channel(chat)


async def test_an_outcome_quotes_no_task_to_a_member_without_read_message_history(chat):
    await chat.say("@coder ANNS-TASK")
    await chat.answer("coder", "done")
    chat.surface.directory.without_history.add(BOB.id)
    await chat.ask("and?", BOB)
    assert "crew:outcome" in (prompt := chat.open_calls("main")[0].text) and "ANNS-TASK" not in prompt


async def test_a_task_that_a_model_wrote_is_hidden_with_what_it_had_read(chat):
    directory = chat.surface.directory
    directory.restrict(STAFF.channel, ANN.id, MOD.id)
    directory.invited[TICKET.channel] = [ANN.id, MOD.id]
    await chat.say("STAFF-WORDS", MOD, STAFF)
    await chat.ask("look into it", ANN, TICKET)
    await chat.answer("main", tool("message", action="read", channelId=STAFF.channel))
    await chat.answer("main", spawn("check STAFF-WORDS"))
    directory.invited[TICKET.channel].append(BOB.id)
    assert "STAFF-WORDS" in (await chat.answer("coder", tool("agents_list"))).text
    assert "STAFF-WORDS" not in chat.open_calls("coder")[0].text


@pytest.mark.parametrize("is_locked", [False, True])
async def test_a_killed_run_posts_its_words_so_far_only_if_what_it_read_may_still_be_shown(chat, is_locked):
    await chat.say("STAFF-WORDS", MOD, STAFF)
    await chat.say("@coder look")
    await chat.answer("coder", tool("message", action="read", channelId=STAFF.channel))
    await chat.answer("coder", "So far: STAFF-WORDS", tool("agents_list"))
    if is_locked:
        chat.surface.directory.restrict(STAFF.channel, MOD.id)
    await chat.command("/subagents kill 1")
    assert chat.posts("Tools called") and bool(chat.posts("STAFF-WORDS")) != is_locked


async def test_a_guest_keeps_their_files_when_the_owner_of_the_session_is_forgotten(chat):
    async def work(name, result):
        await chat.until_called("coder")
        await chat.answer_slowly("coder", tool("write", path=f"{name}.txt", content=f"{name}-WRITTEN"), then="coder")
        await chat.answer("coder", result)

    async def follow_up(result, *files):
        post = next(each for each in chat.surface.reader.said[CHANNEL.channel] if result in each.text)
        await chat.say("go on", BOB, reply_to=post, attachments=files)

    file = Attachment(name="a.txt", size=9, url="ANNS-SENT", id="1")
    await chat.say("/subagents spawn coder job", attachments=(file,))
    await work("ANNS", "FIRST")
    await follow_up("FIRST", replace(file, name="b.txt", url="BOBS-SENT"))
    await work("BOBS", "SECOND")
    assert "Erased" in await chat.command("/crew forget") and files_with(chat, "ANNS-") == []
    await follow_up("SECOND")
    await chat.until_called("coder")
    await chat.answer_slowly("coder", tool("read", path="BOBS.txt"), tool("read", path="b.txt"), then="coder")
    written, sent = chat.results("coder")
    assert "BOBS-WRITTEN" in written and "BOBS-SENT" in sent
    await chat.command("/crew forget", BOB)
    assert files_with(chat, "BOBS-") == []


async def reply_to_result(chat, member):
    result = next(each for each in reversed(chat.surface.reader.said[CHANNEL.channel]) if "RESULT" in each.text)
    await chat.say("go on", member, reply_to=result)
    await chat.until_called("coder")


async def run_commands(chat, *steps):
    """Have the first member start a child, and have each member's run in its session carry out a command."""
    for number, (member, command) in enumerate(steps):
        await (reply_to_result(chat, member) if number else chat.command("/subagents spawn coder job", member))
        await chat.answer("coder", tool("exec", command=command))
        await chat.command(chat.posts(command)[-1].buttons[0][0], OWNER)
        await chat.until_called("coder")
        await chat.answer("coder", "RESULT")


def list_working_files(chat):
    return sorted(path.name for path in chat.home.glob("work/*/files/**/*.txt"))


async def test_a_guest_keeps_what_their_commands_made_when_the_owner_is_forgotten(chat):
    await run_commands(chat, (ANN, "touch ann.txt old.txt"), (MOD, "mkdir d; touch d/mod.txt; mv old.txt moved.txt"))
    await chat.command("/crew forget")
    await reply_to_result(chat, MOD)
    assert list_working_files(chat) == ["mod.txt"]


@pytest.mark.parametrize("is_waiting", [False, True], ids=["running", "waiting"])
async def test_the_owners_files_go_and_a_guests_stay_while_the_guests_run_is_live(chat, is_waiting):
    await run_commands(chat, (ANN, "echo ANNS-FILE > ann.txt"))
    await reply_to_result(chat, MOD)
    await chat.answer_slowly("coder", tool("write", path="mod.txt", content="MODS-FILE"), then="coder")
    if is_waiting:
        await chat.answer("coder", tool("ask_user", question="Sure?"))
    assert "Erased" in await chat.command("/crew forget") and files_with(chat, "ANNS-") == []
    if is_waiting:
        await chat.command("/subagents send last yes", MOD)
    await chat.until_called("coder")
    prompt = chat.open_calls("coder")[0].text
    assert prompt.count("erased just now") == 1 and "Saved as mod.txt" in prompt
    await chat.answer_slowly("coder", tool("read", path="ann.txt"), then="coder")
    assert "ANNS-" not in chat.open_calls("coder")[0].text and list_working_files(chat) == ["mod.txt"]


async def test_a_guest_keeps_any_number_of_files_and_the_prompt_names_only_some(chat):
    await run_commands(chat, (ANN, "touch ann.txt"), (MOD, "seq -f %g.txt 120 | xargs touch"))
    await chat.command("/crew forget")
    await reply_to_result(chat, MOD)
    assert list_working_files(chat) == sorted(f"{number}.txt" for number in range(1, 121))
    assert chat.open_calls("coder")[0].text.count("Saved as") == 50


async def test_a_guest_keeps_their_files_when_the_owner_is_forgotten_again(chat):
    await run_commands(chat, (ANN, "touch ann.txt"), (MOD, "touch mod.txt"))
    for _ in range(2):
        await chat.command("/crew forget")
        await reply_to_result(chat, MOD)
        await chat.answer("coder", "RESULT")
    assert list_working_files(chat) == ["mod.txt"]


async def forget_on_a_full_disk(chat):
    usage = shutil.disk_usage(chat.home)._replace(free=MIN_FREE_BYTES)
    with patch.object(shutil, "disk_usage", lambda _: usage):
        assert "Erased" in await chat.command("/crew forget")


async def test_a_guest_keeps_their_files_on_a_full_disk(chat):
    await run_commands(chat, (ANN, "echo 1 > ann.txt"), (MOD, "echo 2 > small.txt; seq 50000 > big.txt"))
    contents = {path.name: path.read_bytes() for path in chat.home.glob("work/*/files/[sb]*.txt")}
    await forget_on_a_full_disk(chat)
    await reply_to_result(chat, MOD)
    assert {path.name: path.read_bytes() for path in chat.home.glob("work/*/files/*.txt")} == contents
    assert len(contents) == 2 and not chat.posts("could not be kept")


@pytest.fixture
def without_links(monkeypatch):
    """As when the directories are on a worker, or on another disk than the database."""
    monkeypatch.setattr(os, "link", Mock(side_effect=OSError(errno.EXDEV, "Invalid cross-device link")))


async def test_a_guests_file_that_cannot_be_linked_is_copied(chat, without_links):
    await run_commands(chat, (ANN, "touch ann.txt"), (MOD, "echo 2 > mod.txt"))
    await chat.command("/crew forget")
    await reply_to_result(chat, MOD)
    assert list_working_files(chat) == ["mod.txt"] and not chat.posts("could not be kept")


async def test_a_guest_is_told_of_the_files_that_there_is_no_room_to_copy(chat, without_links):
    await run_commands(chat, (ANN, "echo 1 > ann.txt"), (MOD, "echo 2 | tee a.txt b.txt c.txt"), (MOD, "rm c.txt"))
    await forget_on_a_full_disk(chat)
    assert [post.ping for post in chat.posts("2 files of yours could not be kept")] == [MOD.id]
    assert list_working_files(chat) == []


async def forget_while_the_agent_is_gone(chat):
    agents = chat.settings.agents
    await chat.reconfigure(agents={name: agent for name, agent in agents.items() if name != "coder"})
    assert "Erased" in await chat.command("/crew forget")
    await chat.reconfigure(agents=agents)


async def test_a_guest_keeps_their_files_when_the_agent_has_left_the_config(chat):
    await run_commands(chat, (ANN, "touch ann.txt"), (MOD, "touch mod.txt"))
    await forget_while_the_agent_is_gone(chat)
    await reply_to_result(chat, MOD)
    assert list_working_files(chat) == ["mod.txt"] and not chat.posts("could not be kept")


async def test_a_guest_is_told_of_the_files_that_only_a_removed_agent_could_copy(chat, without_links):
    await run_commands(chat, (ANN, "touch ann.txt"), (MOD, "touch mod.txt"))
    await forget_while_the_agent_is_gone(chat)
    assert [post.ping for post in chat.posts("1 file of yours could not be kept")] == [MOD.id]


async def test_a_guest_keeps_their_files_when_the_agent_has_been_given_a_cwd(chat, tmp_path_factory):
    await run_commands(chat, (ANN, "touch ann.txt"), (MOD, "echo MODS-FILE > mod.txt"))
    agents = chat.settings.agents
    await chat.reconfigure(agents=agents | {"coder": replace(agents["coder"], cwd=tmp_path_factory.mktemp("cwd"))})
    assert "Erased" in await chat.command("/crew forget")
    await reply_to_result(chat, MOD)
    assert [path.read_text() for path in chat.home.glob("work/*/attachments/*.txt")] == ["MODS-FILE\n"]


async def test_a_guest_is_told_of_a_file_that_is_too_big_to_keep(chat):
    await run_commands(chat, (ANN, "touch ann.txt"), (MOD, "truncate -s 11M big.txt; touch small.txt"))
    await chat.command("/crew forget")
    assert [post.ping for post in chat.posts("1 file of yours could not be kept")] == [MOD.id]


async def test_a_forgotten_guests_files_go_unless_another_member_has_changed_them(chat):
    await run_commands(
        chat, (ANN, "touch ann.txt"), (MOD, "echo 1 | tee ann.txt mod.txt both.txt"), (ANN, "echo 2 >> both.txt")
    )
    assert "Erased" in await chat.command("/crew forget", MOD)
    assert list_working_files(chat) == ["ann.txt", "both.txt"]


@pytest.mark.parametrize("act", ["delete", "forget"])
async def test_a_file_that_was_handed_to_a_child_goes_with_its_source(chat, act):
    file = Attachment(name="env.txt", size=9, url="SLIP-FILE", id="1")
    slip = await chat.say("pass it on", mentions_bot=True, attachments=(file,))
    await chat.until_called("main")
    await chat.answer_slowly("main", spawn(files=["env.txt"]), then="coder")
    assert "Saved as env.txt" in chat.open_calls("coder")[0].text
    await (chat.delete(slip) if act == "delete" else chat.command("/crew forget"))
    assert files_with(chat, "SLIP-") == []


async def test_a_log_shows_no_call_that_saved_a_memory_which_its_reader_may_not_see(harness):
    await harness.open(agents={"coder": {"memory_group": "crew"}})
    await harness.say("@coder remember that")
    await harness.answer("coder", tool("memory_save", text="ANNS-FACT"))
    assert "ANNS-FACT" in await harness.command("/subagents log 1 50 tools")
    assert "memory_save" in (log := await harness.command("/subagents log 1 50 tools", MOD)) and "ANNS-FACT" not in log


async def open_post(chat, *, asks=False):
    """Have Ann open a forum post, and return it."""
    post = replace(THREAD, channel="900", kind=PlaceKind.FORUM_POST, name="SLIP-TITLE")
    post = replace(post, author=ANN.id, opened_at=chat.clock.now())
    chat.surface.directory.note_place(post)
    await chat.engine.handle_message(IncomingMessage(id="900", place=post, member=ANN, text="why?", mentions_bot=asks))
    await chat.settle()
    return post


@pytest.mark.parametrize("asks", [True, False], ids=["a request", "no request"])
@pytest.mark.parametrize("member", [ANN, BOB], ids=["its author", "another"])
async def test_the_title_of_a_post_goes_when_its_author_is_forgotten(chat, member, asks):
    post = await open_post(chat, asks=asks)
    await chat.ask("me too", BOB, post)
    while chat.open_calls():
        assert "SLIP-TITLE" in (await chat.answer("main", "ok")).text
    assert "Erased" in await chat.command("/crew forget", member, post)
    assert bool(files_with(chat, "SLIP-")) == (member is BOB)


@pytest.mark.parametrize("command", ["/crew forget", "/crew optout"])
async def test_the_title_of_a_forgotten_or_opted_out_author_reaches_no_later_prompt(chat, command):
    post = await open_post(chat)
    message = await chat.ask("me too", BOB, post)
    await chat.answer("main", "ok")
    await chat.command(command, ANN)
    await chat.restart()
    chat.model.calls.clear()
    await chat.ask("and now?", BOB, post)
    await chat.answer("main", "ok")
    await chat.command("/subagents spawn coder job", BOB, post)
    await chat.answer("coder", "ok")
    chat.surface.reader.described[post.parent] = ChannelInfo(forum=True)
    await chat.ask(f"see <#900> and {chat.surface.directory.link(post, message)}", BOB, STAFF)
    await chat.answer("main", *(tool("message", action="read", channelId=each) for each in ("900", post.parent)))
    assert ["me too" in result for result in chat.results("main")] == [True, False]
    assert not any("SLIP-" in call.text for call in chat.model.calls)
    assert command == "/crew optout" or files_with(chat, "SLIP-") == []


async def test_an_opted_out_author_who_asks_in_their_post_shows_its_title(chat):
    await chat.command("/crew optout", ANN)
    await open_post(chat, asks=True)
    assert "SLIP-TITLE" in (await chat.answer("main", "ok")).text


async def name_in_request(chat, post):
    await chat.ask(f"BOBS-WORDS <#{post.channel}>", BOB, STAFF)


async def name_in_history(chat, post):
    await chat.say(f"BOBS-WORDS <#{post.channel}>", BOB, STAFF)
    await chat.ask("and?", MOD, STAFF)


async def name_in_page(chat, post, *, alone=False):
    message = await chat.say(f"BOBS-WORDS <#{post.channel}>", BOB, ELSEWHERE)
    await chat.ask("look", MOD, STAFF)
    which = {"messageId": message} if alone else {}
    await chat.answer("main", tool("message", action="read", channelId=ELSEWHERE.channel, **which))


async def name_in_one_message(chat, post):
    await name_in_page(chat, post, alone=True)


async def name_in_forums_list(chat, post):
    chat.surface.reader.described[post.parent] = ChannelInfo(forum=True)
    await chat.ask("BOBS-WORDS", BOB, STAFF)
    await chat.answer("main", tool("message", action="read", channelId=post.parent))


@pytest.mark.parametrize(
    ("name", "act"),
    [
        (name_in_request, "forget"),
        (name_in_history, "forget"),
        (name_in_history, "delete it"),
        (name_in_history, "delete its forum"),
        (name_in_page, "delete it"),
        (name_in_one_message, "delete it"),
        (name_in_forums_list, "delete it"),
    ],
)
async def test_a_title_that_was_read_elsewhere_goes_with_its_post_or_its_author(chat, name, act):
    await name(chat, post := await open_post(chat))
    assert "SLIP-TITLE" in (await chat.answer("main", "ok")).text
    if act == "forget":
        await chat.command("/crew forget")
    else:
        chat.engine.handle_channel_deleted(post.guild, post.channel if act == "delete it" else post.parent)
        await chat.settle()
    assert files_with(chat, "SLIP-") == [] and files_with(chat, "BOBS-WORDS")
