"""Each post arrives once, in order and in the right place, whatever Discord does to it."""

import re

import pytest

from tests.rig import PRIVATE_THREAD, Fault, Gate, Stream, Tool, carrying, spawn, steps

CURSOR = "▍"
FOR_GOOD = 10_000


def echo(prompt):
    return "RE-" + re.findall(r"\b[A-Z]{4,}\b", prompt.fresh)[-1]


def pages(count):
    return "\n\n".join(f"PAGE-{number} " + "word " * 350 for number in range(count))


def opening_a_thread(call):
    return call.method == "POST" and call.path.endswith("/threads")


async def test_no_kind_of_failure_loses_or_doubles_a_message_a_webhook_post_or_a_thread(crew):
    kinds = ("refuse", "unavailable", "rate_limit", "lose_reply", "drop")
    crew.subagents["maxChildrenPerAgent"] = 10
    origins = {}
    for kind in kinds:
        word, forum = kind.replace("_", "").upper(), crew.guild.add_forum(f"{kind}-forum")
        channel = crew.guild.add_channel(kind)
        origins |= {channel: word, crew.guild.add_thread(forum, "question", crew.member): f"{word}FORUM"}
        for path in ("/channels", "/webhooks"):
            crew.rest.faults.append(Fault(carrying(f"RE-{word}", path), kind, times=2))
        for parent in (channel, forum):
            crew.rest.faults.append(Fault(lambda call, at=parent: opening_a_thread(call) and at in call.path, kind))
    crew.rest.faults.append(Fault(lambda call: call.method == "POST" and call.path.endswith("/webhooks"), "lose_reply"))
    await crew.start(coder=echo)
    for origin, word in origins.items():
        await crew.delegate(word, channel=origin, thread=True)
    await crew.quiet()
    opened = [thread["id"] for thread in crew.guild.threads if thread["owner_id"] == crew.bot]
    assert [len(crew.shown("RE-", place)) for place in (*origins, *opened)] == [1] * 20
    assert all(fault.hits for fault in crew.rest.faults) and len(crew.state.webhooks) == 10


async def test_a_restart_that_outlasts_the_nonce_doubles_nothing(crew):
    question = crew.guild.add_thread(crew.forum, "question", crew.member)
    hung = [
        Fault(lambda call: opening_a_thread(call) and crew.forum in call.path, "hang"),
        Fault(lambda call: opening_a_thread(call) and crew.dev in call.path, "hang"),
        Fault(carrying("PAGE-1"), "hang"),
    ]
    crew.rest.faults += hung
    await crew.start(main=steps(pages(2) + " <:own:123456789012345678>"), coder=echo)
    crew.ask(crew.member, crew.general, "go")
    await crew.delegate("POST", channel=question, thread=True)
    await crew.delegate("THREAD", channel=crew.dev, thread=True)
    await crew.until(lambda: all(fault.hits for fault in hung))
    await crew.crash()
    crew.rest.nonces.clear()
    last = crew.shown("PAGE-1")[0].data
    last["content"] = last["content"].replace("<:own:123456789012345678>", ":own:")  # as Discord stores it
    for _ in range(150):
        crew.say(crew.other, crew.general, "chatter")
    (post,) = (thread for thread in crew.guild.threads[1:] if thread["parent_id"] == crew.forum)
    crew.update_thread(post["id"], archived=True)
    await crew.start()
    await crew.once("RE-POST", question)
    assert len(crew.guild.threads) == 3
    assert [len(crew.shown(text)) for text in ("PAGE-0", "PAGE-1", "RE-POST", "RE-THREAD")] == [1, 1, 2, 2]


async def test_a_post_is_not_mistaken_for_its_twin_or_for_a_notice_of_discords(crew):
    await crew.start(main=steps("SAME"), coder=steps("FIRST", "👍"))
    crew.ask(crew.member, crew.general, "one")
    await crew.once("SAME")
    crew.rest.faults.append(Fault(carrying("SAME"), "refuse"))
    crew.ask(crew.member, crew.general, "two")
    await crew.delegate("job", channel=crew.dev, thread=True)
    thread = await crew.thread()
    await crew.once("FIRST", thread)
    crew.say(crew.bot, thread, "", type=1)  # "crew added member to the thread"
    crew.rest.faults.append(Fault(carrying("👍"), "refuse"))
    crew.say(crew.member, thread, "thanks")
    await crew.once("👍", thread)
    assert len(crew.shown("SAME")) == 2


async def test_a_members_order_holds_and_whatever_is_stuck_delays_nothing_else(crew):
    crew.rest.faults += [
        stuck := Fault(carrying("PAGE-1"), "unavailable", times=FOR_GOOD),
        no_thread := Fault(opening_a_thread, "rate_limit", retry_after=300),
    ]
    await crew.start(main=steps(pages(3), "NEXT"), coder=echo, reviewer=Gate("LATE"))
    crew.ask(crew.member, crew.general, "one")
    crew.ask(crew.member, crew.general, "two")
    await crew.delegate("job", channel=crew.dev, agent="reviewer", thread=True)
    await crew.until(lambda: stuck.hits and no_thread.hits)
    crew.say(crew.member, crew.dev, "@coder ELSEWHERE")
    await crew.sees("RE-ELSEWHERE", crew.dev)
    assert len(crew.shown(channel=crew.general)) == 1
    crew.rest.faults.clear()
    await crew.sees("NEXT")
    assert [post.text.split()[0] for post in crew.shown(channel=crew.general)] == ["PAGE-0", "PAGE-1", "PAGE-2", "NEXT"]


async def test_discords_rate_limit_headers_are_obeyed_before_it_has_to_refuse(crew):
    crew.rest.rate_limited = True
    await crew.start(main=steps(pages(3)))
    crew.ask(crew.member, crew.general, "one")
    crew.ask(crew.member, crew.general, "two")
    await crew.until(lambda: len(crew.shown("PAGE-")) == 6)
    assert not [call for call in crew.rest.calls if call.status == 429]


async def test_a_result_falls_back_to_a_dm_and_never_to_a_more_public_place(crew):
    gate, member, other, moderator = Gate(echo), crew.member, crew.other, crew.moderator
    private = crew.guild.add_thread(crew.general, "private", other, type=PRIVATE_THREAD)
    crew.add_to_thread(private, crew.bot)
    await crew.start(coder=gate)
    await crew.delegate("MUTED", member, crew.dev)
    await crew.delegate("SECRET", other, private)
    await crew.delegate("NOWHERE", moderator, crew.staff)
    await crew.calls("coder", 3)
    crew.overwrite(crew.dev, crew.bot, deny=["send_messages"])
    crew.overwrite(crew.general, crew.bot, deny=["send_messages_in_threads"])
    crew.overwrite(crew.staff, crew.bot, deny=["send_messages"])
    crew.close_dms(moderator)
    gate.open()
    assert f"<#{crew.dev}>" in (await crew.once("RE-MUTED", crew.guild.dm_with(member))).text
    await crew.once("RE-SECRET", crew.guild.dm_with(other))
    assert len(crew.shown("RE-")) == 2 and not crew.shown(channel=crew.general)
    ((run,),) = crew.query("SELECT id FROM runs WHERE task = 'NOWHERE'")
    assert "RE-NOWHERE" in (await crew.command(moderator, crew.general, "subagents log", target=run)).text
    crew.say(member, crew.dev, "@coder")
    await crew.sees("task is empty", crew.guild.dm_with(member))


async def test_long_text_and_files_arrive_with_whatever_permissions_there_are(crew):
    (crew.cwd("coder") / "résumé 1.txt").write_text("FILE-BODY")
    crew.overwrite(crew.dev, crew.bot, deny=["attach_files", "read_message_history"])
    code = "```py\n" + "print('a line of code')\n" * 150 + "```"
    await crew.start(main=steps(pages(9)), coder=steps(Tool("attach", {"path": "résumé 1.txt"}), code))
    crew.ask(crew.member, crew.general, "go")
    whole = await crew.once("PAGE-0", crew.general)
    assert whole.files == {"message.md": pages(9).strip().encode()}
    crew.say(crew.member, crew.staff, "@coder go")
    await crew.once("FILE-BODY", crew.staff)
    parts = [post.data["content"] for post in crew.shown("a line of code", crew.staff)]
    assert sum(part.count("a line of code") for part in parts) == 150 and {part.count("```") for part in parts} == {2}
    crew.ask(crew.other, crew.dev, "go")
    assert not (await crew.once("PAGE-0", crew.dev)).files
    assert (await crew.once("PAGE-8", crew.guild.dm_with(crew.other))).files == whole.files


async def test_model_text_and_tasks_ping_nobody_in_any_post_or_edit(crew):
    role = crew.guild.add_role("staff", [])
    noise = f"@everyone @here <@{crew.other}> <@&{role}>"
    stream = Stream(f"{noise} DRAFT")
    await crew.start(main=steps(spawn(noise, thread=True, label=noise), stream), coder=steps(f"{noise} RESULT"))
    crew.ask(crew.member, crew.general, "go")
    await crew.sees("DRAFT")
    stream.end(" FINAL")
    await crew.sees("FINAL")
    await crew.delegate(noise)
    await crew.quiet()
    assert set().union(*(post.pinged for post in crew.shown())) == {crew.member}
    assert [post.notified for post in crew.shown("RESULT", crew.general)] == [{crew.member}] * 2


async def test_a_draft_becomes_the_answer_or_goes(crew):
    endings = {"SHORT": " FINAL", "LONG": "\n\n" + pages(2), "DELETED": " FINAL", "TOOL": Tool("agents_list")}
    channels = {word: crew.guild.add_channel(word.lower()) for word in endings}
    streams = {word: Stream(f"<think>PRIVATE</think>{word} so far") for word in endings}
    streams["TOOL"] = Stream("Let me look.")
    await crew.start(main=steps(lambda prompt: streams[echo(prompt)[3:]], "NO_REPLY"))
    for word, channel in channels.items():
        crew.ask(crew.member, channel, word)
    drafts = {word: await crew.sees(CURSOR, channel) for word, channel in channels.items()}
    crew.delete(drafts["DELETED"])
    for word, ending in endings.items():
        streams[word].end(ending)
    await crew.once("DELETED so far FINAL", channels["DELETED"])
    assert crew.shown(channel=channels["SHORT"]) == [drafts["SHORT"]] and drafts["SHORT"].text == "SHORT so far FINAL"
    assert [len(crew.shown(text)) for text in ("LONG so far", "PAGE-0", "PAGE-1")] == [1, 1, 1]
    assert not (crew.shown(channel=channels["TOOL"]) or crew.shown(CURSOR))
    assert not [call for call in crew.rest.calls if "PRIVATE" in call.text]


@pytest.mark.parametrize("fate", ["finished", "killed"])
async def test_a_draft_whose_fate_a_crash_hid_is_found_again(crew, fate):
    stream = Stream("HALF")
    crew.rest.faults.append(fault := Fault(carrying("HALF"), "hang"))
    await crew.start(coder=steps(stream))
    await crew.delegate("job", thread=True)
    await crew.until(lambda: fault.hits)
    crew.rest.nonces.clear()
    await crew.restart()
    thread = await crew.thread()
    if fate == "finished":
        stream.end(" AND WHOLE")
        await crew.once("HALF AND WHOLE", thread)
    else:
        await crew.command(crew.member, crew.general, "subagents kill", target="1")
        await crew.quiet()
    assert not crew.shown(CURSOR)


async def test_a_draft_that_is_refused_as_its_answer_comes_does_not_take_the_answer_with_it(crew):
    stream = Stream("HALF")
    await crew.start(main=steps(stream))
    crew.overwrite(crew.dev, crew.bot, deny=["send_messages"])
    crew.rest.faults.append(slow := Fault(carrying(CURSOR), "delay"))
    crew.ask(crew.member, crew.dev, "go")
    await crew.until(lambda: slow.hits)
    stream.end(" AND WHOLE")
    await crew.until(lambda: crew.query("SELECT 1 FROM runs WHERE status = 'done'"))
    slow.released.set()
    await crew.once("HALF AND WHOLE", crew.guild.dm_with(crew.member))


async def test_a_slash_commands_card_shows_once_though_its_reply_is_lost_or_refused(crew):
    crew.rest.faults.append(Fault(lambda call: call.path.endswith("/callback") and "LOST" in call.text, "drop"))
    crew.rest.faults.append(Fault(lambda call: call.path.endswith("/callback") and "NEVER" in call.text, "refuse", 9))
    await crew.start(coder=Gate("LATE"))
    await crew.delegate("LOST", thread=True)
    await crew.enter(crew.member, crew.dev, "subagents spawn", agent="coder", task="NEVER")
    await crew.once("NEVER", crew.dev)
    assert [card.id for card in crew.shown("LOST")] == [await crew.thread()]


async def test_a_run_that_ends_before_its_command_is_answered_has_one_card(crew):
    crew.rest.faults.append(slow := Fault(lambda call: call.path.endswith("/callback"), "delay"))
    await crew.start(coder=steps("RESULT"))
    await crew.enter(crew.member, crew.general, "subagents spawn", agent="coder", task="job")
    await crew.sees("RESULT")
    slow.released.set()
    await crew.quiet()
    assert len(crew.shown()) == 2 and not crew.shown("running")
