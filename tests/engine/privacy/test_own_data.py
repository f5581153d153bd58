import asyncio
import gzip
import json
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.erasure_checks import files_with
from tests.engine.harness import ANN, BOB, MOD, tool
from threadcrew.config.sections.discord import Account, GuildRule
from threadcrew.core.chat.incoming import Attachment, ChatMessage
from threadcrew.core.surface import TryAgain
from threadcrew.engine.commands import own_data


@pytest.fixture
async def chat(harness):
    harness.surface.reader.keeps = True
    await harness.open(agents={"main": {"memory_group": "crew"}})
    return harness


async def turn(harness, text, member, *calls, answer="ok", **fields):
    """Have a whole turn, and return its last prompt."""
    await harness.say(text, member, mentions_bot=True, **fields)
    await harness.until_called("main")
    if calls:
        await harness.answer_slowly("main", *calls, then="main")
    return (await harness.answer("main", answer)).text


async def use_everything(harness, member):
    """Leave a marker that starts with the member's name in each kind of data."""
    mark = f"{member.name.upper()}S"
    await harness.say(f"{mark}-CHAT", member)
    calls = (
        tool("memory_save", text=f"{mark}-MEMORY", scope="channel"),
        tool("cron", task=f"{mark}-SCHEDULE", inSeconds=600, remind=True),
        tool("write", path=f"{mark}-NOTES", content=f"{mark}-CONTENT"),
    )
    files = (Attachment(name=f"{mark}-UPLOAD.txt", size=5, url="hello"),)
    await turn(harness, f"{mark}-REQUEST", member, *calls, answer=f"{mark}-ANSWER", attachments=files)
    await harness.command(f"/subagents spawn coder {mark}-TASK --thread", member)
    await harness.answer("coder", f"{mark}-RESULT")


KINDS = ("CHAT", "MEMORY", "SCHEDULE", "NOTES", "UPLOAD", "REQUEST", "ANSWER", "TASK", "RESULT")


async def test_a_forget_takes_all_that_is_the_members_and_nothing_of_anothers(chat):
    for member in (ANN, BOB):
        await use_everything(chat, member)
    await chat.say("@reviewer go on", BOB)
    reply = await chat.command("/crew forget")
    await chat.pass_time(3)
    assert "Erased" in reply and "another member" in reply and files_with(chat, "ANNS-") == []
    assert chat.open_calls("reviewer") and all(files_with(chat, f"BOBS-{kind}") for kind in (*KINDS, "CONTENT"))
    assert "ANNS-TASK" not in str([chat.surface.posts, chat.surface.thread_names])


async def test_a_guests_run_goes_on_when_the_owner_of_its_session_is_forgotten(chat):
    await chat.command("/subagents spawn coder ANNS-TASK --thread")
    thread = replace(THREAD, channel=chat.store.sessions[chat.run(1).session].thread)
    await chat.ask("BOBS-TASK", BOB, thread)
    await chat.command("/crew forget")
    await chat.pass_time(3)
    prompt = (await chat.answer("coder", "BOBS-RESULT")).text
    assert "BOBS-TASK" in prompt and chat.posts("BOBS-RESULT") and files_with(chat, "ANNS-") == []


async def test_after_a_forget_only_the_members_messages_and_answers_are_not_read_again(chat):
    await turn(chat, "ANNS-REQUEST", ANN, answer="ANNS-ANSWER")
    await turn(chat, "BOBS-REQUEST", BOB, answer="BOBS-ANSWER")
    said = chat.surface.reader.said[CHANNEL.channel]
    said[:] = [replace(message, sent_at=chat.clock.now()) for message in said]
    await chat.command("/crew forget")
    await chat.ask("what was said?", BOB)
    await chat.answer("main", tool("message", action="read"))
    (read,) = chat.results("main")
    assert "BOBS-REQUEST" in read and "BOBS-ANSWER" in read and "ANNS-" not in read


async def test_a_reminder_that_is_still_owed_goes_with_its_owner(chat):
    await chat.command('/schedule add "in 1 minute" ANNS-CHORE --remind')
    with patch.object(chat.surface, "send", lambda *_: asyncio.Future()):
        await chat.pass_time(61)
        await chat.command("/crew forget")
        assert files_with(chat, "ANNS-") == []
    await chat.restart()
    assert not chat.posts("ANNS-")


async def test_an_export_holds_all_that_is_the_members_and_nothing_of_anothers(chat):
    for member in (ANN, BOB):
        await use_everything(chat, member)
    await chat.command("/schedule timezone Asia/Tokyo")
    exported = (await chat.command("/crew export")).partition("\n")[2]
    assert json.loads(exported)["member"] == ANN.id and "Asia/Tokyo" in exported and "BOBS-" not in exported
    assert [kind for kind in KINDS if f"ANNS-{kind}" not in exported] == []


async def test_a_lurkers_export_holds_their_words_in_other_members_turns(chat):
    await chat.say("ANNS-CHAT")
    await turn(chat, "BOBS-REQUEST", BOB)
    exported = await chat.command("/crew export")
    assert "ANNS-CHAT" in exported and "BOBS-" not in exported


async def test_an_export_holds_a_members_file_but_not_what_anothers_tool_found_beside_it(chat):
    await chat.say("my log", attachments=(Attachment(name="a.txt", size=9, url="ANNS-FILE", id="1"),))
    await chat.ask("look", BOB)
    await chat.until_called("main")
    await chat.answer_slowly("main", tool("write", path="b.txt", content="BOBS-FILE"), then="main")
    await chat.answer_slowly("main", tool("grep", pattern="FILE"), then="main")
    assert "BOBS-FILE" in chat.results("main")[0]
    exported = await chat.command("/crew export")
    assert "ANNS-FILE" in exported and "BOBS-" not in exported


async def test_an_export_holds_nothing_that_was_added_to_the_members_words_for_a_closed_channel(chat):
    staff = replace(CHANNEL, channel="77", name="STAFF-NAME")
    chat.surface.directory.restrict(staff.channel, MOD.id)
    await chat.say("ANNS-CHAT <#77>")
    notice = ChatMessage(id="5", text="STAFF-NOTICE", ours=True, mentioned=(ANN.id,))
    chat.surface.reader.add(staff.channel, notice)
    calls = (tool("message", action="read", channelId=each.channel) for each in (CHANNEL, staff))
    prompt = await turn(chat, "look", MOD, *calls, place=staff)
    assert prompt.count("STAFF-NAME") > 2 and "STAFF-NOTICE" in prompt
    await chat.ask("first", MOD, staff)
    await chat.say("this waits in the inbox", MOD, staff, mentions_bot=True, reply_to=notice)
    exported = await chat.command("/crew export")
    assert "ANNS-CHAT" in exported and "STAFF-" not in exported


async def test_an_export_holds_no_task_of_anothers_that_the_member_has_continued(chat):
    await chat.command("/subagents spawn coder BOBS-TASK", BOB)
    await chat.command("/subagents kill 1", MOD)
    assert "goes on" in await chat.command("/subagents retry 1", MOD)
    assert "BOBS-" not in await chat.command("/crew export", MOD)


async def test_a_typed_export_goes_by_dm_and_is_not_stored(chat):
    await chat.say("/crew export")
    assert [where for where, post in chat.surface.posts.values() if post.files] == [f"dm:{ANN.id}"]
    assert files_with(chat, "exported_at") == []


async def test_an_opt_out_keeps_messages_from_prompts_unless_they_address_the_bot(chat):
    await chat.say("ANNS-EARLIER")
    await turn(chat, "ADDRESSED", ANN)
    await chat.command("/crew optout")
    await chat.say("ANNS-LATER")
    reply_to = chat.surface.reader.said[CHANNEL.channel][-1]
    prompt = await turn(chat, "what?", BOB, tool("message", action="read"), reply_to=reply_to)
    assert prompt.count("ADDRESSED") == 2 and "ANNS-" not in prompt and files_with(chat, "ANNS-") == []
    await chat.command("/crew optout --off")
    assert "ANNS-LATER" in await turn(chat, "and now?", BOB, tool("message", action="read"))


async def test_an_opt_out_outlasts_a_forget_and_holds_where_no_mention_is_needed(harness):
    guilds = {CHANNEL.guild: GuildRule(requireMention=False)}
    await harness.open(accounts={"default": Account(guilds=guilds, dmPolicy="open")})
    await harness.command("/crew optout")
    await harness.command("/crew forget")
    await harness.say("to the others")
    assert not harness.open_calls()
    await harness.say("to the bot", place=DM)
    await harness.say("hello", BOB)
    assert len(harness.open_calls()) == 2


@pytest.mark.parametrize("closed", [True, False])
async def test_a_memory_is_offered_only_where_every_closed_place_that_its_turn_read_is(chat, closed):
    staff, directory = replace(CHANNEL, channel="77"), chat.surface.directory
    directory.known[staff.channel] = staff
    for channel in (CHANNEL, staff) if closed else ():
        directory.restrict(channel.channel, ANN.id)
    await chat.say("the case", ANN, staff)
    await chat.ask("note what staff said")
    await chat.answer("main", tool("message", action="read", channelId=staff.channel))
    await chat.answer("main", tool("memory_save", text="THE-FACT", scope="channel"))
    await chat.answer("main", "ok")
    await chat.command("/new")
    assert "THE-FACT" in await turn(chat, "and?", ANN)
    directory.only.pop(CHANNEL.channel, None)
    directory.restrict(staff.channel, ANN.id)
    seen = await turn(chat, "and?", BOB), await chat.command("/memory list", BOB)
    assert ["THE-FACT" in text for text in seen] == [not closed] * 2


async def test_a_large_export_is_compressed(chat, monkeypatch):
    monkeypatch.setattr(own_data, "_MAX_PLAIN_BYTES", 100)
    await turn(chat, "ANNS-REQUEST", ANN)
    await chat.say("/crew export")
    ((file,),) = (post.files for post in chat.posts() if post.files)
    assert file.name.endswith(".json.gz") and "ANNS-REQUEST" in str(json.loads(gzip.decompress(file.data)))


@pytest.mark.parametrize("has_arrived", [False, True])
async def test_a_private_reply_that_a_crash_loses_is_reported_at_the_next_start(chat, has_arrived):
    with nullcontext() if has_arrived else patch.object(chat.surface, "send", lambda *_: asyncio.Future()):
        await chat.say("/crew export")
    await chat.crash()
    await chat.restart()
    assert len(chat.posts("could not be sent by DM", CHANNEL.channel)) == (not has_arrived)


async def test_a_private_reply_that_an_outage_loses_is_reported_afterwards(chat):
    with patch.object(chat.surface, "send", side_effect=TryAgain("Discord is down")):
        await chat.say("/crew export")
    await chat.restart()
    await chat.pass_time(60)
    assert len(chat.posts("could not be sent by DM", CHANNEL.channel)) == 1
