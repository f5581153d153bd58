"""Runs of an external agent: the engine in this process, and a scripted ACP agent in one of its own."""

import asyncio
import os
import re
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from tests.acp.harnesses import KEY, Scripted
from tests.core.settings import CHANNEL, DM, THREAD
from tests.documents.samples import picture
from tests.engine.harness import ANN, MOD, OWNER, spawn, tool
from tests.workdirs.support import eventually
from threadcrew.acp import acp_process, prompt_exchange
from threadcrew.config.sections.agents import Acp, AcpLaunch
from threadcrew.config.sections.discord import Binding
from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.status import Status

APPROVE, ALLOW_FOR_RUN, DENY = range(3)  # the buttons of an approval
SETTINGS_FILE = Attachment(name="opencode.json", url="MEMBER", size=6)


@pytest.fixture
def open_external(harness, tmp_path_factory, monkeypatch):
    """Open the engine with `coder` as an external agent, and return its scripted stand-in."""
    monkeypatch.setattr(acp_process, "_SAVE_SECONDS", 0.05)  # the stand-in saves before it answers

    async def open_(*quirks, launch=None, coder=None, main=None, **fields):
        scripted = Scripted(tmp_path_factory.mktemp("acp") / "agent", *quirks)
        coder = {"acp": AcpLaunch(**scripted.launch | (launch or {})), **(coder or {})}
        await harness.open(agents={"coder": coder, "main": main or {}}, **fields)
        return scripted

    return open_


async def wait_for_post(harness, text):
    await eventually(lambda: harness.posts(text))
    await harness.settle()
    return harness.posts(text)[-1]


async def wait_for_end(harness, number=1):
    await eventually(lambda: not harness.run(number).status.live)
    await harness.settle()
    return harness.run(number).status


async def wait_for_tool(harness, name):
    await eventually(lambda: name in harness.run(1).progress.activity)


async def wait_for_approval(harness, text):
    return (await eventually(lambda: [post for post in harness.posts(text) if "🔐" in post.text and post.buttons]))[0]


async def press(harness, text, button):
    await harness.command((await wait_for_approval(harness, text)).buttons[0][button], OWNER)


def read_start_folder(scripted):
    (folder,) = {Path(start["cwd"]) for start in scripted.entries("env")}
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


async def test_a_parents_file_arrives_under_a_name_that_is_not_the_external_agents_settings(harness, open_external):
    scripted, name = await open_external(), ".claude/settings.local.json"
    await harness.ask("go")
    await harness.answer("main", tool("write", path=name, content="PARENT"), spawn("do:echo-one", files=[name]))
    await wait_for_end(harness)
    saved = "attachments/copy-of-settings.local.json"
    assert read_start_folder(scripted) == {saved: "PARENT"} and saved in scripted.prompts[0]


async def test_a_follow_ups_file_arrives_under_a_name_that_is_not_the_external_agents_settings(harness, open_external):
    scripted = await open_external()
    await start_in_thread(harness, "do:echo-one")
    await harness.say("do:echo-two", ANN, THREAD, attachments=(SETTINGS_FILE,))
    await wait_for_post(harness, "ECHO-two")
    saved = "attachments/copy-of-opencode.json"
    assert read_start_folder(scripted) == {saved: "MEMBER"} and saved in scripted.prompts[1]


async def test_files_from_before_an_agent_became_external_are_moved_aside(harness, tmp_path_factory):
    await harness.open()
    await harness.say("look", mentions_bot=True, attachments=(SETTINGS_FILE,))
    await harness.until_called("main")
    await harness.answer("main", "SEEN")
    scripted, agents = Scripted(tmp_path_factory.mktemp("acp") / "agent"), harness.settings.agents
    await harness.restart(agents=agents | {"main": replace(agents["main"], acp=AcpLaunch(**scripted.launch))})
    await harness.ask("do:echo-one")
    await wait_for_post(harness, "ECHO-one")
    earlier = Path(re.search(r"are in (\S+)\.", scripted.prompts[0])[1])
    assert not read_start_folder(scripted) and (earlier / "opencode.json").read_text() == "MEMBER"


async def test_tool_calls_show_in_the_log_in_order_and_not_in_the_channel(harness, open_external):
    await open_external()
    await harness.command("/subagents spawn coder do:tools")
    await wait_for_post(harness, "TOOLS-DONE")
    assert not harness.posts("PREFACE") and not harness.posts("PONDERING")
    log = await harness.command("/subagents log 1 --tools")
    order = [log.index(word) for word in ("PREFACE", "FIRST", "ARGUMENT", "OUTPUT-A", "SECOND", "OUTPUT-B")]
    assert order == sorted(order)


async def test_a_tool_call_is_on_the_timeline_with_its_duration(harness, open_external):
    scripted = await open_external()
    await harness.command("/subagents spawn coder do:paced")
    await wait_for_tool(harness, "PACED-TOOL")
    began = harness.clock.now()
    await harness.pass_time(7)
    os.kill(scripted.running[0], signal.SIGUSR1)
    query = "SELECT started_at, seconds, failed FROM timings WHERE kind = 'tool'"
    await eventually(lambda: harness.store._db.execute(query).fetchall())
    assert harness.store._db.execute(query).fetchall() == [pytest.approx((began, 7, 0), abs=0.01)]


async def test_tool_calls_count_as_steps(harness, open_external):
    scripted = await open_external(limits=Limits(stepsPerRun=8))
    await harness.command("/subagents spawn coder do:count")
    await wait_for_post(harness, "steps for one run")
    assert (harness.run(1).progress.steps, harness.run(1).status) == (8, "limit reached")
    await eventually(lambda: not scripted.running)


async def test_a_loop_of_tool_calls_is_stopped(harness, open_external):
    scripted = await open_external()
    await harness.command("/subagents spawn coder do:loop")
    await wait_for_post(harness, "in a loop")
    await eventually(lambda: not scripted.running)


@pytest.mark.parametrize("task", ["do:edits", "do:polls"])
async def test_calls_that_differ_only_in_their_diff_or_streamed_output_are_no_loop(harness, open_external, task):
    await open_external()
    await harness.command(f"/subagents spawn coder {task}")
    assert await wait_for_end(harness) is Status.DONE
    assert "LINE-5" in await harness.command("/subagents log 1 --tools")


@pytest.mark.parametrize(
    ("quirks", "launch", "task", "reason"),
    [
        ([], {"command": "no-such-agent"}, "x", "`no-such-agent` was not found"),
        (["logged-out"], {}, "x", "not logged in"),
        ([], {}, "do:exit", "exited with code 1"),
        ([], {}, "do:garbage", "not the Agent Client Protocol"),
        ([], {}, "do:error", "with an error"),
        ([], {}, "do:outage", "with an error"),
        ([], {}, "do:refuse", "refused to go on"),
    ],
)
async def test_a_broken_external_agent_fails_its_run_with_the_reason(
    harness, open_external, quirks, launch, task, reason
):
    scripted = await open_external(*quirks, launch=launch)
    await harness.command(f"/subagents spawn coder {task}")
    assert await wait_for_end(harness) is Status.FAILED and harness.posts(reason)
    await eventually(lambda: not scripted.running)


@pytest.mark.parametrize("task", ["do:exit", "do:error", "do:outage", "do:warn"])
async def test_a_failures_details_go_to_the_log_alone_and_without_the_key(harness, open_external, caplog, task):
    await open_external()
    await harness.command(f"/subagents spawn coder {task}")
    await wait_for_end(harness)
    assert not harness.posts("PRIVATE-WORDS") and "PRIVATE-WORDS" in caplog.text and KEY not in caplog.text


async def test_an_external_agent_that_recovers_from_an_error_is_heard(harness, open_external):
    await open_external()
    await harness.command("/subagents spawn coder do:recover")
    assert await wait_for_end(harness) is Status.DONE and harness.posts("RECOVERED")


async def test_an_external_agent_that_exits_leaves_its_partial_work_and_other_runs_alone(harness, open_external):
    scripted = await open_external()
    await harness.command("/subagents spawn coder do:paced")
    await wait_for_tool(harness, "PACED-TOOL")
    await harness.command("/subagents spawn coder do:exit")
    assert "PARTIAL" in (await wait_for_post(harness, "exited with code 1")).text
    await eventually(lambda: len(scripted.running) == 1)
    assert harness.run(1).status is Status.RUNNING


async def test_an_external_agents_plan_and_present_call_show_on_the_board(harness, open_external):
    await open_external()
    await harness.command("/subagents spawn coder do:plan")
    await wait_for_tool(harness, "SLOW-TOOL")
    await harness.pass_time(2)
    (board,) = harness.posts("▸ MEND")
    assert "running SLOW-TOOL" in board.text


async def test_a_timeout_ends_an_external_agent_that_does_not_listen(harness, open_external):
    scripted = await open_external()
    await harness.command("/subagents spawn coder do:deaf --timeout 1")
    await wait_for_tool(harness, "DEAF-TOOL")
    await harness.pass_time(2)
    assert await wait_for_end(harness) is Status.TIMED_OUT and harness.posts("timed out")
    await eventually(lambda: not scripted.running)


async def test_a_steer_cancels_the_prompt_and_sends_only_what_is_new(harness, open_external):
    scripted = await open_external()
    await harness.command("/subagents spawn coder do:slow")
    await wait_for_tool(harness, "SLOW-TOOL")
    await harness.command("/subagents steer 1 do:echo-steered")
    await wait_for_post(harness, "ECHO-steered")
    assert len(scripted.got("session/cancel")) == len(scripted.entries("env")) == 1
    assert "do:slow" not in scripted.prompts[1]


async def test_a_send_waits_for_the_tool_call_under_way(harness, open_external, monkeypatch):
    scripted = await open_external()
    await harness.command("/subagents spawn coder do:paced")
    await wait_for_tool(harness, "PACED-TOOL")
    with monkeypatch.context() as patch:
        patch.setattr(prompt_exchange, "CANCEL_SECONDS", 0)  # so a cancel during the call would replace the process
        await harness.command("/subagents send 1 do:echo-sent")
    os.kill(scripted.running[0], signal.SIGUSR1)
    await wait_for_post(harness, "ECHO-sent")
    assert len(scripted.entries("env")) == len(scripted.got("session/cancel")) == 1


async def test_an_external_agent_that_ignores_a_cancel_is_replaced_and_its_session_reloaded(
    harness, open_external, monkeypatch
):
    monkeypatch.setattr(prompt_exchange, "CANCEL_SECONDS", 0.05)
    scripted = await open_external()
    await harness.command("/subagents spawn coder do:deaf")
    await wait_for_tool(harness, "DEAF-TOOL")
    await harness.command("/subagents steer 1 do:paced")
    await wait_for_tool(harness, "PACED-TOOL")
    assert scripted.running == [scripted.entries("env")[1]["pid"]] and len(scripted.got("session/load")) == 1


async def test_a_kill_ends_the_external_agent_and_what_it_started(harness, open_external):
    scripted = await open_external()
    await harness.command("/subagents spawn coder do:slow")
    await eventually(lambda: len(scripted.running) == 2)
    await harness.command("/subagents kill 1", MOD)
    await eventually(lambda: not scripted.running)
    assert harness.run(1).status is Status.KILLED


async def test_each_request_needs_its_own_approval(harness, open_external, tmp_path_factory):
    work = tmp_path_factory.mktemp("project")
    scripted = await open_external(launch={"cwd": work})
    await harness.command("/subagents spawn coder do:twice-a")
    assert "CONTENT" in (await wait_for_approval(harness, "Write a")).text and not (work / "a").exists()
    await press(harness, "Write a", APPROVE)
    await press(harness, "Write a", DENY)
    await wait_for_post(harness, "TWICE-allow_once-reject_once")
    assert (work / "a").read_text() == "CONTENT" and len(scripted.entries("env")) == 1


async def test_a_steer_reaches_an_external_agent_that_waits_for_approval(harness, open_external):
    await open_external()
    await harness.command("/subagents spawn coder do:write-a")
    await wait_for_approval(harness, "Write a")
    await harness.command("/subagents steer 1 do:echo-steered")
    await wait_for_post(harness, "ECHO-steered")
    assert not list(harness.home.glob("work/**/a"))


@pytest.mark.parametrize("stop_reason", ["cancelled", "end_turn"])
async def test_an_external_agent_that_stops_at_a_denial_is_told_to_go_on(harness, open_external, stop_reason):
    scripted = await open_external()
    await harness.command(f"/subagents spawn coder do:quit-{stop_reason}")
    await press(harness, "Write a", DENY)
    assert await wait_for_end(harness) is Status.DONE and harness.posts("WENT-ON")
    assert len(scripted.prompts) == 2 and scripted.prompts[1].startswith("This was not run: it was denied.\nWrite a")


async def test_allow_for_this_run_covers_its_later_requests(harness, open_external):
    await open_external()
    await harness.command("/subagents spawn coder do:twice-a")
    await press(harness, "Write a", ALLOW_FOR_RUN)
    await wait_for_post(harness, "TWICE-allow_once-allow_once")
    assert len(harness.posts("🔐")) == 1


async def test_runs_that_wait_for_approval_keep_to_the_cap_on_processes(harness, open_external):
    scripted = await open_external(acp=Acp(maxConcurrentSessions=1))
    for name in "ab":
        await harness.command(f"/subagents spawn coder do:write-{name}")
        await wait_for_approval(harness, f"Write {name}")
    assert len(scripted.running) == 1
    for name in "ab":
        await press(harness, f"Write {name}", APPROVE)
        await wait_for_post(harness, f"WROTE-{name}-allow_once")
    assert len(harness.posts("🔐")) == 2


async def start_in_thread(harness, task):
    await harness.command(f"/subagents spawn coder {task}")
    await wait_for_end(harness)
    await harness.command("/focus 1", ANN, THREAD)


async def write_as_guest(harness):
    await start_in_thread(harness, "do:echo-one")
    await harness.ask("do:write-mine", MOD, THREAD)
    await press(harness, "mine", APPROVE)
    await wait_for_end(harness, 2)


async def test_a_guests_run_goes_on_with_their_files_when_the_owner_is_forgotten(harness, open_external):
    scripted = await open_external()
    await write_as_guest(harness)
    await harness.ask("do:slow", MOD, THREAD)
    await eventually(lambda: "SLOW-TOOL" in harness.run(3).progress.activity)
    assert "Erased" in await harness.command("/crew forget")
    await eventually(lambda: any("erased just now" in prompt for prompt in scripted.prompts))
    await harness.command("/subagents steer 3 do:echo-end", MOD)
    assert await wait_for_end(harness, 3) is Status.DONE and len(harness.posts("ECHO-end")) == 1
    assert [path.read_text() for path in harness.home.glob("work/**/*mine")] == ["CONTENT"]


async def test_what_an_external_agent_made_for_a_guest_goes_when_they_are_forgotten(harness, open_external):
    await open_external()
    await write_as_guest(harness)
    assert "Erased" in await harness.command("/crew forget", MOD)
    assert not list(harness.home.glob("work/**/*mine"))


async def test_a_follow_up_continues_the_external_agents_session(harness, open_external):
    scripted = await open_external(limits=Limits(stepsPerRun=0, callsPerRequest=0))
    await start_in_thread(harness, "do:chatter-first")
    await harness.say("do:echo-kept", ANN, THREAD)
    await wait_for_post(harness, "ECHO-kept")
    assert re.fullmatch(r"<crew:place>[^<]*</crew:place>\n\n.*ann: do:echo-kept", scripted.prompts[-1])
    assert not harness.posts("REPLAYED")


async def test_an_external_agents_session_is_left_behind_once_words_that_it_holds_are_deleted(harness, open_external):
    scripted = await open_external(limits=Limits(stepsPerRun=0, callsPerRequest=0))
    await start_in_thread(harness, "do:chatter-first")
    slip = await harness.say("do:echo-one SLIP", ANN, THREAD)
    await wait_for_post(harness, "ECHO-one")
    await harness.delete(slip)
    await harness.say("do:echo-two", ANN, THREAD)
    await wait_for_post(harness, "ECHO-two")
    assert len(scripted.got("session/new")) == 2
    assert "CHATTED-first" in scripted.prompts[-1] and "SLIP" not in scripted.prompts[-1]


@pytest.mark.parametrize("quirk", ["lenient", "strict", "forgetful", "unsaved"])
async def test_a_follow_up_carries_the_transcript_over_if_the_session_is_lost(harness, open_external, quirk):
    scripted = await open_external(quirk, limits=Limits(stepsPerRun=0, callsPerRequest=0))
    await start_in_thread(harness, "do:chatter-first")
    await eventually(lambda: not scripted.running)
    if quirk != "unsaved":
        (scripted.folder / scripted.got("session/prompt")[0]["sessionId"]).unlink()
    await harness.say("do:echo-lost", ANN, THREAD)
    await wait_for_post(harness, "ECHO-lost")
    assert "CHATTED-first" in scripted.prompts[-1] and "could not be reloaded" in scripted.prompts[-1]
    assert not harness.posts("REPLAYED")


async def test_a_model_can_delegate_to_an_external_agent(harness, open_external):
    await open_external()
    await harness.ask("go")
    await harness.answer("main", spawn("do:echo-tool", runtime="acp"))
    await harness.answer("main", "STARTED")
    await wait_for_post(harness, "ECHO-tool")
    assert not harness.open_calls()


@pytest.mark.parametrize(
    ("option", "cause"), [({"context": "fork"}, "fork"), ({"sandbox": "require"}, "external agent")]
)
async def test_a_spawn_that_an_external_agent_cannot_honour_is_refused(harness, open_external, option, cause):
    await open_external()
    await harness.ask("go")
    await harness.answer("main", spawn(runtime="acp", **option))
    assert cause in harness.results("main")[0] and not harness.run(1)


async def test_a_binding_gives_a_channel_to_an_external_agent(harness, open_external):
    await open_external(bindings=(Binding(type="acp", agentId="coder", match={"peer": {"id": CHANNEL.channel}}),))
    await harness.ask("do:echo-bound")
    await wait_for_post(harness, "ECHO-bound")
    assert not harness.model.calls


async def test_each_session_of_an_external_agent_starts_in_a_folder_of_its_own(harness, open_external):
    scripted = await open_external()
    for number in (1, 2):
        await harness.command("/subagents spawn coder do:echo-one")
        await wait_for_end(harness, number)
    assert len({start["cwd"] for start in scripted.entries("env")}) == 2


async def test_an_external_agents_process_ends_with_its_run(harness, open_external):
    scripted = await open_external()
    await harness.say("@coder do:echo-one")
    assert await wait_for_end(harness) is Status.DONE
    await eventually(lambda: not scripted.running)


async def test_an_external_agent_gets_its_own_variables_and_none_of_the_bots(harness, open_external, monkeypatch):
    monkeypatch.setenv("DISCORD_BOT_TOKEN", "the-bots")
    scripted = await open_external()
    await harness.say("@coder do:echo-one")
    await wait_for_end(harness)
    (start,) = scripted.entries("env")
    assert start["env"]["KEY"] == KEY
    assert set(start["env"]) <= {"KEY", "PATH", "HOME", "USER", "LANG", "TERM", "PWD", "SHLVL", "_"}


async def test_an_external_agent_gets_an_image_in_its_prompt_and_as_a_file(harness, open_external):
    scripted, image = await open_external(), picture("PNG")
    harness.surface.download = lambda attachment: asyncio.sleep(0, image)
    await harness.say("@coder do:echo-one", attachments=(Attachment(name="a.png", url="url", size=len(image)),))
    await wait_for_end(harness)
    assert scripted.got("session/prompt")[0]["prompt"][1]["mimeType"] == "image/png"
    assert Path(scripted.entries("env")[0]["cwd"], "attachments/copy-of-a.png").read_bytes() == image


async def test_an_external_agent_is_given_its_persona(harness, open_external, tmp_path_factory):
    ((workspace := tmp_path_factory.mktemp("workspace")) / "SOUL.md").write_text("THE-SOUL")
    scripted = await open_external(coder={"workspace": workspace})
    await harness.say("@coder do:echo-one")
    await wait_for_end(harness)
    assert "THE-SOUL" in scripted.prompts[0]


async def test_an_external_agent_gets_only_the_memories_that_may_be_shown_here(harness, open_external):
    scripted = await open_external(coder={"memory_group": "all"}, main={"memory_group": "all"})
    for place, fact in ((CHANNEL, "Uses WINDOWS"), (DM, "Is UNWELL")):
        assert "Remembered" in await harness.command(f"/memory add {fact}", ANN, place)
    await harness.say("@coder do:echo-one")
    await wait_for_end(harness)
    assert "WINDOWS" in scripted.prompts[0] and "UNWELL" not in scripted.prompts[0]


async def test_an_external_agent_is_told_of_a_shared_folder_and_starts_outside_it(
    harness, open_external, tmp_path_factory
):
    shared = tmp_path_factory.mktemp("shared")
    scripted = await open_external(coder={"shared_folder": shared}, main={"cwd": shared})
    await harness.say("go", mentions_bot=True, attachments=(SETTINGS_FILE,))
    await harness.until_called("main")
    await harness.answer("main", spawn("do:echo-one", files=[]))
    await wait_for_end(harness)
    assert str(shared) in scripted.prompts[0] and not read_start_folder(scripted) and not any(shared.iterdir())
