"""Seeing, redirecting and stopping runs, by command and through the model."""

import json
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.office import ANN, BOB, MOD, OWNER, spawn, tool, yield_turn
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.tools import Tools
from threadcrew.core.commands import Command
from threadcrew.core.errors import RunFailed
from threadcrew.core.incoming import Quote
from threadcrew.core.status import Status

STAFF = replace(CHANNEL, channel="20", name="staff")


async def test_every_form_of_target_finds_its_run(office):
    await office.open()
    await office.do('/subagents spawn coder one --name sorter --label "Big Sort"')
    run = office.run(1)
    for target in ("#1", "1", "SORTER", "big sort", "last", run.id, run.id[:8], run.session):
        assert run.id in await office.do(Command("subagents info", {"target": target})), target


async def test_an_unknown_or_ambiguous_target_lists_the_candidates_and_kills_nothing(office):
    await office.open()
    for task in ("one", "two"):
        await office.do(f"/subagents spawn coder {task} --label same")
    for target in ("same", "#9", "nothing", ""):
        refusal = await office.do(f"/subagents kill {target}")
        assert "#1" in refusal and "#2" in refusal
    assert len(office.open_calls()) == 2


async def test_only_the_requester_and_this_servers_moderators_control_a_run(office):
    await office.open()
    await office.do("/subagents spawn coder SECRET-TASK")
    for command in ("kill 1", "steer 1 x", "send 1 x", "log 1", "retry 1"):
        assert f"<@{ANN.id}>" in (refusal := await office.do(f"/subagents {command}", BOB)) and "moderator" in refusal
    assert "no active run" in await office.do("/subagents kill all", BOB)
    assert "moderator" in await office.do(f"/subagents kill <@{ANN.id}>", BOB)
    elsewhere = replace(STAFF, guild="6")
    assert "No run matches" in await office.do(f"/subagents kill {office.run(1).id}", MOD, elsewhere)
    assert "SECRET" not in await office.do("/subagents list server", BOB, STAFF)
    assert office.run(1).status is Status.RUNNING


async def test_one_dm_cannot_reach_another(office):
    await office.open()
    await office.do("/subagents spawn coder SECRET-TASK", ANN, DM)
    other = replace(DM, channel="13")
    for command in (f"info {office.run(1, DM.channel).id}", "list server", "kill all --scope server"):
        assert "SECRET" not in await office.do(f"/subagents {command}", BOB, other)
    assert office.open_calls()


async def test_a_moderator_can_kill_but_not_read_in_a_channel_they_cannot_view(office):
    await office.open()
    office.wall.directory.restrict(STAFF.channel, ANN.id)
    await office.do("/subagents spawn coder SECRET-TASK", ANN, STAFF)
    run = office.run(1, STAFF.channel).id
    for command in ("list server", f"info {run}", f"log {run}"):
        assert "hidden" in (text := await office.do(f"/subagents {command}", MOD)) and "SECRET" not in text
    assert "SECRET" not in str(
        office.engine.complete(CHANNEL, MOD, Command("subagents kill", {"scope": "server"}), "target", "")
    )
    assert "Killed 1 run" in await office.do(f"/subagents kill <@{ANN.id}>", MOD)


async def test_a_moderator_is_past_the_allowlists_only_to_moderate(office):
    await office.open(accounts={"default": Account(guilds={"5": {"users": [ANN.id], "channels": {"10": {}}}})})
    await office.do("/subagents spawn coder job")
    assert "not available" in await office.do("/subagents spawn coder job", MOD)
    assert not office.engine.complete(CHANNEL, BOB, Command("subagents spawn"), "agent", "")
    await office.say("/subagents kill all --scope server", MOD, STAFF)
    assert office.run(1).status is Status.KILLED and office.shown("Killed 1 run", STAFF.channel)


async def test_a_kill_posts_one_notice_and_the_waiting_parent_reports_once_without_tools(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn(), spawn(), spawn(), yield_turn())
    await office.answer("coder", "FINISHED")
    office.open_calls("coder")[0].meter.text("HALF-WAY")
    assert "Killed 2 runs" in await office.do("/subagents kill all", MOD)
    (notice,) = office.shown("Killed by mod")
    assert "HALF-WAY" in notice.text
    woken = await office.answer("main", "REPORT", spawn())
    assert not woken.tools and "FINISHED" in woken.text and office.shown("REPORT") and not office.open_calls()
    assert "already ended" in await office.do("/subagents kill 2") and len(office.shown("Killed by")) == 1


async def test_after_a_kill_a_running_parent_may_spawn_no_more(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn())
    await office.do("/subagents kill 1")
    await office.answer("main", spawn())
    assert json.loads(office.results("main")[0])["status"] == "forbidden"


async def test_stop_ends_the_callers_turn_and_runs_and_nobody_elses(office):
    await office.open()
    await office.do("/subagents spawn reviewer job", BOB)
    await office.ask("go")
    await office.answer("main", spawn(), yield_turn())
    assert "1 run and 1 turn" in await office.do("/stop")
    assert [call.agent for call in office.open_calls()] == ["reviewer"]


async def test_deleting_the_request_or_picking_it_in_the_menu_kills_what_it_started(office):
    await office.open()
    deleted, picked = await office.say("@coder one"), await office.say("@coder two")
    office.engine.message_deleted(deleted)
    assert "moderator" in await office.do(Command("Kill this run", message=Quote(id=picked, text="")), BOB)
    assert [office.run(n).status for n in (1, 2)] == [Status.KILLED, Status.RUNNING]
    await office.do(Command("Kill this run", message=Quote(id=picked, text="")), MOD)
    assert not office.open_calls()


async def test_a_timeout_shows_partial_work_and_continue_goes_on_from_the_transcript(office, later):
    await office.open()
    await office.do("/subagents spawn coder THE-TASK --timeout 10")
    await office.answer("coder", "STEP-ONE", tool("nothing"))
    office.open_calls()[0].meter.text("STEP-TWO<think>private")
    await later(11)
    (notice,) = office.shown("STEP-ONE")
    assert "timed out" in notice.text and "STEP-TWO" in notice.text and "private" not in notice.text
    ((button,),) = notice.buttons
    await office.do(button)
    assert "already continued" in await office.do(button)
    (resumed,) = office.open_calls()
    assert "THE-TASK" in resumed.text and "STEP-ONE" in resumed.text and office.run(2).request != office.run(1).request


async def test_unread_messages_are_bounded_and_none_is_dropped(office):
    await office.open()
    await office.do("/subagents spawn coder job")
    replies = [await office.do(f"/subagents send 1 note-{n}.") for n in range(21)]
    assert "unread" in replies[-1] and "unread" not in replies[-2]
    await office.answer("coder", RunFailed("It broke."))
    await office.do("/subagents retry 1")
    assert all(f"note-{n}." in office.open_calls()[0].text for n in range(20))


async def test_focus_binds_a_thread_whose_default_target_is_its_child_until_a_kill(office):
    await office.open()
    await office.say("@coder job")
    await office.answer("coder", "FIRST")
    assert "moderator" in await office.do("/focus 1", BOB, THREAD)
    await office.do("/focus 1", ANN, THREAD)
    assert "bound" in await office.do("/agents", ANN, THREAD) and f"<#{THREAD.channel}>" in await office.do("/agents")
    await office.say("more", ANN, THREAD)
    await office.say("not for the bot", BOB, THREAD)
    await office.ask("BOBS-TURN", BOB, THREAD)
    assert "BOBS-TURN" not in (await office.answer("coder", "SECOND")).text
    assert "BOBS-TURN" in (await office.answer("coder", "THIRD")).text
    assert [len(office.shown("SECOND", channel)) for channel in (THREAD.channel, CHANNEL.channel)] == [1, 0]
    assert "now closed" in await office.do("/subagents kill", MOD, THREAD)
    await office.say("anyone?", ANN, THREAD)
    assert not office.open_calls()


@pytest.mark.parametrize("rule", ["idleHours", "maxAgeHours"])
async def test_a_binding_expires_when_the_config_says_so(office, later, rule):
    await office.open(accounts={"default": Account(groupPolicy="open", threadBindings={rule: 1})})
    await office.do("/subagents spawn coder job --thread")
    await office.answer("coder", "FIRST")
    await later(3601)
    await office.say("more", ANN, replace(THREAD, channel=office.store.sessions[office.run(1).session].thread))
    assert not office.open_calls()


async def test_new_forgets_the_conversation_but_not_over_others_pending_work(office):
    await office.open()
    await office.ask("OLD")
    await office.answer("main", spawn())
    await office.answer("main", "started")
    assert "moderator" in await office.do("/new", BOB)
    await office.do("/new", MOD)
    await office.ask("fresh")
    assert "OLD" not in office.open_calls("main")[0].text and office.open_calls("coder")


async def test_typed_log_and_info_go_by_dm_and_a_long_log_is_a_file(office):
    await office.open()
    await office.say("@coder job")
    await office.answer("coder", "<think>private</think>" + "long " * 500)
    await office.say("/subagents log 1")
    await office.say("/subagents info 1")
    log, info = office.shown(channel=f"dm:{ANN.id}")
    assert b"long" in log.files[0].data and b"private" not in log.files[0].data and office.run(1).id in info.text
    assert not office.shown(office.run(1).id, CHANNEL.channel)


async def test_no_member_reaches_anothers_run_through_the_model(office):
    await office.open()
    await office.do("/subagents spawn coder SECRET-TASK --name job")
    await office.ask("interfere", BOB)
    attempts = [
        tool("subagents", action="kill", target="job"),
        tool("sessions_send", label="job", message="x"),
        tool("sessions_history", sessionKey=office.run(1).session),
    ]
    await office.answer("main", *attempts, tool("subagents", action="kill", target="all"), tool("sessions_list"))
    results = office.results("main")
    assert [json.loads(result)["status"] for result in results[:3]] == ["forbidden"] * 3 and results[-1] == "[]"
    assert office.run(1).status is Status.RUNNING
    await office.answer("main", "no")
    await office.ask("my own")
    assert "active_children" in office.open_calls("main")[0].prompt.messages[-1].text
    await office.answer("main", tool("sessions_history", taskName="job"), tool("subagents", action="kill", target="1"))
    assert "SECRET-TASK" in office.results("main")[0] and office.run(1).status is Status.KILLED


async def test_sessions_send_starts_a_new_run_in_an_idle_session_child_that_can_be_waited_for(office):
    await office.open()
    await office.ask("go")
    await office.answer("main", spawn(mode="session", taskName="pal"), yield_turn())
    await office.answer("coder", "FIRST")
    await office.answer("main", tool("sessions_send", target="pal", message="MORE"), yield_turn())
    assert "FIRST" in (await office.answer("coder", "SECOND")).text
    assert "SECOND" in office.open_calls("main")[0].prompt.messages[-1].text


async def test_a_question_holds_no_slot_takes_only_its_askers_answer_and_expires(office, later):
    await office.open(max_concurrent_runs=1)
    await office.do("/subagents spawn coder job --timeout 60")
    await office.answer("coder", tool("ask_user", question="WHICH?", choices=["tabs", "spaces"]))
    await office.do("/subagents spawn reviewer job", BOB)
    await office.answer("reviewer", "meanwhile")
    button = office.shown("WHICH?")[0].buttons[0][1]
    assert "moderator" in await office.do(button, BOB)
    await office.restart()
    await office.do(button)
    assert office.results("coder") == ["spaces"] and not office.shown("WHICH?")[0].buttons
    await office.answer("coder", tool("ask_user", question="AND?"))
    await later(1801)
    assert "Nobody answered" in office.results("coder")[0] and "Expired" in office.shown("AND?")[0].text


async def test_each_command_needs_its_own_approval_unless_the_run_is_allowed(office):
    await office.open(tools=Tools(exec={"approvers": [BOB.id]}))
    await office.ask("go")
    await office.answer("main", *(tool("exec", command=f"echo {word}") for word in ("ONE", "TWO", "THREE")))
    await office.ask("meanwhile", BOB)
    await office.answer("main", "FOR-BOB")
    _, _, deny = office.shown("echo ONE")[0].buttons[0]
    assert "owner" in await office.do(deny, MOD)
    await office.do(deny, BOB)
    assert "already answered" in await office.do(replace(deny, text="once"), OWNER)
    _, allow, _ = office.shown("echo TWO")[0].buttons[0]
    await office.do(allow, OWNER)
    await office.until_called("main")
    assert [result.split("\n")[0] for result in office.results("main")[1:]] == ["TWO", "THREE"]
    assert "denied" in office.results("main")[0] and not office.shown("echo THREE")
