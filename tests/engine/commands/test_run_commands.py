"""Seeing, redirecting and stopping runs, by command and through the model."""

import json
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.harness import ANN, BOB, MOD, OWNER, spawn, tool, yield_turn
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.tools import Tools
from threadcrew.core.chat.commands import Command
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.errors import RunFailed
from threadcrew.core.status import Status

STAFF = replace(CHANNEL, channel="20", name="staff")


async def test_every_form_of_target_finds_its_run(harness):
    await harness.open()
    await harness.command('/subagents spawn coder one --name sorter --label "Big Sort"')
    run = harness.run(1)
    for target in ("#1", "1", "SORTER", "big sort", "last", run.id, run.id[:8], run.session):
        assert run.id in await harness.command(Command("subagents info", {"target": target})), target


async def test_an_unknown_or_ambiguous_target_lists_the_candidates_and_kills_nothing(harness):
    await harness.open()
    for task in ("one", "two"):
        await harness.command(f"/subagents spawn coder {task} --label same")
    for target in ("same", "#9", "nothing", ""):
        refusal = await harness.command(f"/subagents kill {target}")
        assert "#1" in refusal and "#2" in refusal
    assert len(harness.open_calls()) == 2


async def test_only_the_requester_and_this_servers_moderators_control_a_run(harness):
    await harness.open()
    await harness.command("/subagents spawn coder SECRET-TASK")
    for command in ("kill 1", "steer 1 x", "send 1 x", "log 1", "retry 1"):
        assert (
            f"<@{ANN.id}>" in (refusal := await harness.command(f"/subagents {command}", BOB))
            and "moderator" in refusal
        )
    assert "no active run" in await harness.command("/subagents kill all", BOB)
    assert "moderator" in await harness.command(f"/subagents kill <@{ANN.id}>", BOB)
    elsewhere = replace(STAFF, guild="6")
    assert "No run matches" in await harness.command(f"/subagents kill {harness.run(1).id}", MOD, elsewhere)
    assert "SECRET" not in await harness.command("/subagents list server", BOB, STAFF)
    assert harness.run(1).status is Status.RUNNING


async def test_one_dm_cannot_reach_another(harness):
    await harness.open()
    await harness.command("/subagents spawn coder SECRET-TASK", ANN, DM)
    other = replace(DM, channel="13")
    for command in (f"info {harness.run(1, DM.channel).id}", "list server", "kill all --scope server"):
        assert "SECRET" not in await harness.command(f"/subagents {command}", BOB, other)
    assert harness.open_calls()


async def test_a_moderator_can_kill_but_not_read_in_a_channel_they_cannot_view(harness):
    await harness.open()
    harness.surface.directory.restrict(STAFF.channel, ANN.id)
    await harness.command("/subagents spawn coder SECRET-TASK", ANN, STAFF)
    run = harness.run(1, STAFF.channel).id
    for command in ("list server", f"info {run}", f"log {run}"):
        assert "hidden" in (text := await harness.command(f"/subagents {command}", MOD)) and "SECRET" not in text
    assert "SECRET" not in str(
        harness.engine.autocomplete(CHANNEL, MOD, Command("subagents kill", {"scope": "server"}), "target", "")
    )
    assert "Killed 1 run" in await harness.command(f"/subagents kill <@{ANN.id}>", MOD)


async def test_a_moderator_is_past_the_allowlists_only_to_moderate(harness):
    await harness.open(accounts={"default": Account(guilds={"5": {"users": [ANN.id], "channels": {"10": {}}}})})
    await harness.command("/subagents spawn coder job")
    assert "not available" in await harness.command("/subagents spawn coder job", MOD)
    assert not harness.engine.autocomplete(CHANNEL, BOB, Command("subagents spawn"), "agent", "")
    await harness.say("/subagents kill all --scope server", MOD, STAFF)
    assert harness.run(1).status is Status.KILLED and harness.posts("Killed 1 run", STAFF.channel)


async def test_a_kill_posts_one_notice_and_the_waiting_parent_reports_once_without_tools(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(), spawn(), spawn(), yield_turn())
    await harness.answer("coder", "FINISHED")
    harness.open_calls("coder")[0].meter.add_text("HALF-WAY")
    assert "Killed 2 runs" in await harness.command("/subagents kill all", MOD)
    (notice,) = harness.posts("Killed by mod")
    assert "HALF-WAY" in notice.text
    woken = await harness.answer("main", "REPORT", spawn())
    assert not woken.tools and "FINISHED" in woken.text and harness.posts("REPORT") and not harness.open_calls()
    assert "already ended" in await harness.command("/subagents kill 2") and len(harness.posts("Killed by")) == 1


async def test_after_a_kill_a_running_parent_may_spawn_no_more(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn())
    await harness.command("/subagents kill 1")
    await harness.answer("main", spawn())
    assert json.loads(harness.results("main")[0])["status"] == "forbidden"


async def test_stop_ends_the_callers_turn_and_runs_and_nobody_elses(harness):
    await harness.open()
    await harness.command("/subagents spawn reviewer job", BOB)
    await harness.ask("go")
    await harness.answer("main", spawn(), yield_turn())
    assert "1 run and 1 answer" in await harness.command("/stop")
    assert [call.agent for call in harness.open_calls()] == ["reviewer"]


async def test_deleting_the_request_or_picking_it_in_the_menu_kills_what_it_started(harness):
    await harness.open()
    deleted, picked = await harness.say("@coder one"), await harness.say("@coder two")
    harness.engine.handle_message_deleted(deleted)
    assert "moderator" in await harness.command(Command("Kill this run", message=ChatMessage(id=picked, text="")), BOB)
    assert [harness.run(n).status for n in (1, 2)] == [Status.KILLED, Status.RUNNING]
    await harness.command(Command("Kill this run", message=ChatMessage(id=picked, text="")), MOD)
    assert not harness.open_calls()


async def test_a_timeout_shows_partial_work_and_continue_goes_on_from_the_transcript(harness, later):
    await harness.open()
    await harness.command("/subagents spawn coder THE-TASK --timeout 10")
    await harness.answer("coder", "STEP-ONE", tool("nothing"))
    harness.open_calls()[0].meter.add_text("STEP-TWO<think>private")
    await later(11)
    (notice,) = harness.posts("STEP-ONE")
    assert "timed out" in notice.text and "STEP-TWO" in notice.text and "private" not in notice.text
    ((button,),) = notice.buttons
    await harness.command(button)
    assert "already continued" in await harness.command(button)
    (resumed,) = harness.open_calls()
    assert (
        "THE-TASK" in resumed.text and "STEP-ONE" in resumed.text and harness.run(2).request != harness.run(1).request
    )


async def test_unread_messages_are_bounded_and_none_is_dropped(harness):
    await harness.open(limits=Limits(requestsPerMinute=0))
    await harness.command("/subagents spawn coder job")
    replies = [await harness.command(f"/subagents send 1 note-{n}.") for n in range(21)]
    assert "unread" in replies[-1] and "unread" not in replies[-2]
    await harness.answer("coder", RunFailed("It broke."))
    await harness.command("/subagents retry 1")
    assert all(f"note-{n}." in harness.open_calls()[0].text for n in range(20))


async def test_focus_binds_a_thread_whose_default_target_is_its_child_until_a_kill(harness):
    await harness.open()
    await harness.say("@coder job")
    await harness.answer("coder", "FIRST")
    assert "moderator" in await harness.command("/focus 1", BOB, THREAD)
    await harness.command("/focus 1", ANN, THREAD)
    assert "bound" in await harness.command("/agents", ANN, THREAD) and f"<#{THREAD.channel}>" in await harness.command(
        "/agents"
    )
    await harness.say("more", ANN, THREAD)
    await harness.say("not for the bot", BOB, THREAD)
    await harness.ask("BOBS-TURN", BOB, THREAD)
    assert "BOBS-TURN" not in (await harness.answer("coder", "SECOND")).text
    assert "BOBS-TURN" in (await harness.answer("coder", "THIRD")).text
    assert [len(harness.posts("SECOND", channel)) for channel in (THREAD.channel, CHANNEL.channel)] == [1, 0]
    assert "now closed" in await harness.command("/subagents kill", MOD, THREAD)
    await harness.say("anyone?", ANN, THREAD)
    assert not harness.open_calls()


@pytest.mark.parametrize("rule", ["idleHours", "maxAgeHours"])
async def test_a_binding_expires_when_the_config_says_so(harness, later, rule):
    await harness.open(accounts={"default": Account(groupPolicy="open", threadBindings={rule: 1})})
    await harness.command("/subagents spawn coder job --thread")
    await harness.answer("coder", "FIRST")
    await later(3601)
    await harness.say("more", ANN, replace(THREAD, channel=harness.store.sessions[harness.run(1).session].thread))
    assert not harness.open_calls()


async def test_new_forgets_the_conversation_but_not_over_others_pending_work(harness):
    await harness.open()
    await harness.ask("OLD")
    await harness.answer("main", spawn())
    await harness.answer("main", "started")
    assert "moderator" in await harness.command("/new", BOB)
    await harness.command("/new", MOD)
    await harness.ask("fresh")
    assert "OLD" not in harness.open_calls("main")[0].text and harness.open_calls("coder")


async def test_typed_log_and_info_go_by_dm_and_a_long_log_is_a_file(harness):
    await harness.open()
    await harness.say("@coder job")
    await harness.answer("coder", "<think>private</think>" + "long " * 500)
    await harness.say("/subagents log 1")
    await harness.say("/subagents info 1")
    log, info = harness.posts(channel=f"dm:{ANN.id}")
    assert b"long" in log.files[0].data and b"private" not in log.files[0].data and harness.run(1).id in info.text
    assert not harness.posts(harness.run(1).id, CHANNEL.channel)


async def test_no_member_reaches_anothers_run_through_the_model(harness):
    await harness.open()
    await harness.command("/subagents spawn coder SECRET-TASK --name job")
    await harness.ask("interfere", BOB)
    attempts = [
        tool("subagents", action="kill", target="job"),
        tool("sessions_send", label="job", message="x"),
        tool("sessions_history", sessionKey=harness.run(1).session),
    ]
    await harness.answer("main", *attempts, tool("subagents", action="kill", target="all"), tool("sessions_list"))
    results = harness.results("main")
    assert [json.loads(result)["status"] for result in results[:3]] == ["forbidden"] * 3 and results[-1] == "[]"
    assert harness.run(1).status is Status.RUNNING
    await harness.answer("main", "no")
    await harness.ask("my own")
    assert "active_children" in harness.open_calls("main")[0].prompt.messages[-1].text
    await harness.answer("main", tool("sessions_history", taskName="job"), tool("subagents", action="kill", target="1"))
    assert "SECRET-TASK" in harness.results("main")[0] and harness.run(1).status is Status.KILLED


async def test_sessions_send_starts_a_new_run_in_an_idle_session_child_that_can_be_waited_for(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(mode="session", taskName="pal"), yield_turn())
    await harness.answer("coder", "FIRST")
    await harness.answer("main", tool("sessions_send", target="pal", message="MORE"), yield_turn())
    assert "FIRST" in (await harness.answer("coder", "SECOND")).text
    assert "SECOND" in harness.open_calls("main")[0].prompt.messages[-1].text


async def test_a_question_holds_no_slot_takes_only_its_askers_answer_and_expires(harness, later):
    await harness.open(max_concurrent_runs=1)
    await harness.command("/subagents spawn coder job --timeout 60")
    await harness.answer("coder", tool("ask_user", question="WHICH?", choices=["tabs", "spaces"]))
    await harness.command("/subagents spawn reviewer job", BOB)
    await harness.answer("reviewer", "meanwhile")
    button = harness.posts("WHICH?")[0].buttons[0][1]
    assert "moderator" in await harness.command(button, BOB)
    await harness.restart()
    await harness.command(button)
    assert harness.results("coder") == ["spaces"] and not harness.posts("WHICH?")[0].buttons
    await harness.answer("coder", tool("ask_user", question="AND?"))
    await later(1801)
    assert "Nobody answered" in harness.results("coder")[0] and "Expired" in harness.posts("AND?")[0].text


async def test_each_command_needs_its_own_approval_unless_the_run_is_allowed(harness):
    await harness.open(tools=Tools(exec={"approvers": [BOB.id]}))
    await harness.ask("go")
    await harness.answer("main", *(tool("exec", command=f"echo {word}") for word in ("ONE", "TWO", "THREE")))
    await harness.ask("meanwhile", BOB)
    await harness.answer("main", "FOR-BOB")
    _, _, deny = harness.posts("echo ONE")[0].buttons[0]
    assert "owner" in await harness.command(deny, MOD)
    await harness.command(deny, BOB)
    assert "already answered" in await harness.command(replace(deny, text="once"), OWNER)
    _, allow, _ = harness.posts("echo TWO")[0].buttons[0]
    await harness.command(allow, OWNER)
    await harness.until_called("main")
    assert [result.split("\n")[0] for result in harness.results("main")[1:]] == ["TWO", "THREE"]
    assert "denied" in harness.results("main")[0] and not harness.posts("echo THREE")
